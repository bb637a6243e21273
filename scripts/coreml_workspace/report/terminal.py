"""The report for a terminal: short, and plain unless it is asked for colour."""

from coreml_workspace.ab.results import Results, exit_status
from coreml_workspace.output import printable
from coreml_workspace.report import summary

FAILURES_SHOWN = 12
MODEL_DIFFS_SHOWN = 1
DIFF_LINES = 14
COLOURS = {0: 32, 1: 31, 2: 33}


def render(results: Results, *, colour: bool = False) -> str:
    cases = results["tests"]
    blocks = [
        summary.provenance(results),
        *map(_table, summary.tables(results)),
        summary.evidence(cases),
        *map(_model_diff, summary.changed_models(cases)[:MODEL_DIFFS_SHOWN]),
        [f"The runtimes disagree: {line}" for line in summary.disagreements(cases)],
        _failures(summary.failures(results)),
        summary.complaints(results),
    ]
    texts = ["\n".join(map(printable, block)) for block in blocks]
    headline = summary.headline(results)
    if colour:
        headline = f"\x1b[1;{COLOURS[exit_status(results)]}m{headline}\x1b[0m"
    return "\n\n".join([*filter(None, texts), headline])


def _table(rows: summary.Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            text.ljust(width) if column < 2 else text.rjust(width)
            for column, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


def _model_diff(case: Results) -> list[str]:
    lines = case["model_diff"].splitlines()[:DIFF_LINES]
    return [f"For example, {summary.short_id(case['id'])}:", *(f"  {line[:160]}" for line in lines)]


def _failures(failures: list[summary.Failure]) -> list[str]:
    lines = []
    for failure in failures[:FAILURES_SHOWN]:
        lines += [failure.title, f"  {failure.cause}", f"  {failure.rerun}"]
    if len(failures) > FAILURES_SHOWN:
        lines.append(f"... and {len(failures) - FAILURES_SHOWN} more in report.html")
    return lines
