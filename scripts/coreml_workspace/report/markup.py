"""Markdown in which text from patches and tests stays text."""

import re

from coreml_workspace.report.tables import Table

# Code is shown as it is: a fenced block, a line that is indented, or a span.
_CODE = re.compile(
    r"^(?P<fence>```+|~~~+)[^`\n]*\n.*?^(?P=fence)[`~]* *$"
    r"|(?:(?<=\n\n)|\A)(?:(?: {4}|\t)[^\n]*(?:\n|\Z))+"
    r"|(?<![\\`])(?P<ticks>`+)(?!`)(?:(?!\n\n).)+?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE | re.DOTALL,
)
# They stand for code while the text round it is worked on.
_SPAN, _BLOCK = "\x01", "\x02"
_STARTS_A_BLOCK = rf"\s*(?:[-*+] |\d+[.)] |[|>{_BLOCK}]|#+ |$)"
_ENDS_A_BLOCK = rf"\s*(?:[|{_BLOCK}]|#+ |$)"


def escape(text: str) -> str:
    """Text that shows as typed, and makes no link, image, tag or mention."""
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", text).replace("@", "@<!-- -->")


def sentence(text: str) -> str:
    """One of our own lines, with what is in backticks as code."""
    parts = re.split(r"((?<!`)`[^`]+`(?!`))", " ".join(text.split()))
    parts[0::2] = map(escape, parts[0::2])
    return "".join(parts)


def prose(message: str) -> str:
    """A commit message, with its Markdown. Only HTML, images and mentions lose their effect."""
    code: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        is_span = found["ticks"] is not None
        code.append(" ".join(found[0].split("\n")) if is_span else found[0].rstrip("\n"))
        return _SPAN if is_span else _BLOCK + "\n" * found[0].endswith("\n")

    text = _CODE.sub(set_aside, re.sub(f"[{_SPAN}{_BLOCK}]", "", message))
    text = re.sub(r"(?<!\\)(<(?!https://)|!(?=\[)|`)", r"\\\1", text)
    text = re.sub(r"(?<![\w/])@(?=\w)", "@<!-- -->", text)
    return re.sub(f"[{_SPAN}{_BLOCK}]", lambda _: code.pop(0), _unwrapped(text))


def _unwrapped(text: str) -> str:
    """GitHub shows every line break, so those within a paragraph or a list item go."""
    joined: list[str] = []
    for line in text.split("\n"):
        if (
            joined
            and not re.match(_ENDS_A_BLOCK, joined[-1])
            and not re.match(_STARTS_A_BLOCK, line)
        ):
            joined[-1] += f" {line.lstrip()}"
        else:
            joined.append(line)
    return "\n".join(joined)


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {sentence(line)}" for line in lines)


def table(content: Table) -> str:
    lines = [" | ".join(map(escape, row)) for row in content.rows]
    columns = range(len(content.rows[0]))
    lines.insert(1, " | ".join("---" if n in content.text_columns else "--:" for n in columns))
    return "\n".join(f"| {line} |" for line in lines)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def folded(title: str, blocks: list[str]) -> str:
    """`title` is our own words. Nothing, if there is nothing to fold."""
    body = document(blocks)
    return f"<details><summary>{title}</summary>\n\n{body}\n</details>" if body.strip() else ""


def document(blocks: list[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"
