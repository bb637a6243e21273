"""One outcome from the setup, call and teardown of a test."""

import re
import traceback
from typing import Any

import pytest

MESSAGE_LENGTH = 400
TRACEBACK_FRAMES = 6
PYTEST_ITSELF = re.compile(r"/(_pytest|pluggy)/")


def summarise(
    phases: list[tuple[pytest.TestReport, pytest.CallInfo[None]]], tree: str
) -> dict[str, Any]:
    observed: dict[str, Any] = {"evidence": "none"}
    for report, _ in phases:
        observed |= getattr(report, "coreml", {})
    for report, call in phases:
        if report.failed:
            if call.excinfo is None:
                return observed | {"outcome": "failed", "message": report.longreprtext}
            return observed | {"outcome": "failed", **_failure(call.excinfo.value, tree)}
    for report, call in phases:
        if report.skipped:
            outcome = "xfailed" if hasattr(report, "wasxfail") else "skipped"
            reason = getattr(report, "wasxfail", call.excinfo and call.excinfo.value)
            return observed | {"outcome": outcome, "message": _one_line(str(reason))}
    return observed | {"outcome": "passed"}


def _failure(error: BaseException, tree: str) -> dict[str, str]:
    frames = traceback.extract_tb(error.__traceback__, limit=-TRACEBACK_FRAMES)
    theirs = [frame for frame in frames if not PYTEST_ITSELF.search(frame.filename)]
    frames = traceback.StackSummary.from_list(theirs or frames)
    # A bare assert has no message: its source line stands in.
    cause = f"{type(error).__name__}: {str(error).strip() or frames[-1].line}"
    detail = "\n".join(["".join(frames.format()) + cause[:4000], *getattr(error, "__notes__", ())])
    return {"message": _one_line(cause), "detail": detail.replace(f"{tree}/", "")}


def _one_line(text: str) -> str:
    return " ".join(text.split())[:MESSAGE_LENGTH]
