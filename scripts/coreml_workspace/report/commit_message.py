"""Show a commit message on GitHub with its Markdown, but without HTML, images or mentions."""

import re
from types import SimpleNamespace

from markdown_it import MarkdownIt
from mdformat.plugins import PARSER_EXTENSIONS
from mdformat.renderer import MDRenderer

_TABLES = PARSER_EXTENSIONS["tables"]
_NO_MENTIONS = SimpleNamespace(
    RENDERERS={},
    POSTPROCESSORS={"text": lambda text, *_: re.sub(r"(?<![\w/])@(?=\w)", "@<!-- -->", text)},
)
_OPTIONS = {
    # GitHub shows every line break, so each paragraph becomes one line.
    "mdformat": {"wrap": "no", "number": True, "compact_tables": True},
    "parser_extension": [_TABLES, _NO_MENTIONS],
}


def prose(message: str) -> str:
    # What the parser does not know stays text, and the renderer escapes it.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    return MDRenderer().render(parser.parse(f"{message}\n"), _OPTIONS, {}).rstrip("\n")
