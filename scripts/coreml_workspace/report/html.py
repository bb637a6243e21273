"""The report as one self-contained page. Its script sets only text, never markup."""

import json
from importlib import resources

from coreml_workspace.ab.results import Results, exit_status
from coreml_workspace.ab.verdicts import VERDICTS, is_bad
from coreml_workspace.report import summary


def render(results: Results) -> str:
    cases = results["tests"]
    data = {
        "headline": summary.headline(results),
        "status": exit_status(results),
        "complaints": [*summary.complaints(results), *summary.disagreements(cases)],
        "tables": summary.tables(results),
        "evidence": summary.evidence(cases),
        "provenance": summary.provenance(results),
        "verdicts": VERDICTS,
        "cases": [
            case | {"bad": is_bad(case), "rerun": summary.rerun(results, case)} for case in cases
        ],
    }
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # No "<" may reach the page: a message could otherwise close the script element.
    return page.replace("{{data}}", json.dumps(data).replace("<", "\\u003c"))
