"""The report for a pull request or a CI summary."""

import re

from coreml_workspace.ab.results import Results
from coreml_workspace.report import summary

FAILURES_SHOWN = 20
MODEL_DIFFS_SHOWN = 5
CODE_SPAN = re.compile(r"((?<![\\`])`[^`\n]+`(?!`))")


def render(results: Results) -> str:
    cases = results["tests"]
    failures = summary.failures(results)
    blocks = [
        f"## {summary.headline(results)}",
        bullets(summary.complaints(results)),
        *map(table, summary.tables(results)),
        bullets([*summary.evidence(cases), *summary.provenance(results)]),
        bullets([f"The runtimes disagree: {line}" for line in summary.disagreements(cases)]),
    ]
    for failure in failures[:FAILURES_SHOWN]:
        blocks += [f"**{escape(failure.title)}**", fenced(f"{failure.cause}\n{failure.rerun}")]
    if len(failures) > FAILURES_SHOWN:
        blocks.append(f"{len(failures) - FAILURES_SHOWN} more failures are in report.html.")
    for case in summary.changed_models(cases)[:MODEL_DIFFS_SHOWN]:
        title = f"The model changed in {escape(summary.short_id(case['id']))}:"
        blocks += [title, fenced(case["model_diff"], "diff")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def escape(text: str) -> str:
    """Text that shows as typed, and makes no link, image, tag or mention."""
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", text).replace("@", "@<!-- -->")


def prose(text: str) -> str:
    """A commit message: its code spans, indented code and URLs stay what they are."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if all(line.startswith("    ") for line in paragraph.splitlines()):
            paragraphs.append(fenced(paragraph))
        else:
            # GitHub shows every line break; keep only those that start a list item.
            parts = CODE_SPAN.split(re.sub(r"\n(?![-*] )\s*", " ", paragraph))
            parts[0::2] = [_escape_around_urls(part) for part in parts[0::2]]
            paragraphs.append("".join(parts))
    return "\n\n".join(paragraphs)


def _escape_around_urls(text: str) -> str:
    parts = re.split(r"(https://[\w./#?=-]+)", text)
    parts[0::2] = map(escape, parts[0::2])
    return "".join(parts)


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {escape(' '.join(line.split()))}" for line in lines)


def table(rows: summary.Table) -> str:
    lines = [" | ".join(map(escape, row)) for row in rows]
    lines.insert(1, " | ".join("---" if column < 2 else "--:" for column in range(len(rows[0]))))
    return "\n".join(f"| {line} |" for line in lines)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
