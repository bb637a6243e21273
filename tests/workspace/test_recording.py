"""The notes compiled into a tree say what coverage.py says, on code not written for them."""

import argparse
import ast
import configparser
import difflib
import tomllib._parser
from pathlib import Path

import coverage
import pytest

from coreml_workspace.ab.code import footprints, outline
from coreml_workspace.ab.code.changes import compare
from coreml_workspace.ab.worker.recording import NOTES, compile_with_notes

PROJECT = Path(__file__).parents[2]


def use_argparse(space):
    parser = space["ArgumentParser"](prog="p")
    parser.add_argument("-x", type=int, nargs="+", help="some " * 40)
    parser.add_subparsers().add_parser("verb").add_argument("name")
    with pytest.raises(SystemExit):
        parser.parse_args(["-x", "one"])
    return parser.format_help(), parser.parse_args(["verb", "n"]).name


def use_configparser(space):
    parser = space["ConfigParser"]()
    parser.read_string("[a]\nx = 1\n  2\ny = %(x)s\n")
    return parser.get("a", "y"), parser.get("b", "z", fallback=3)


USES = {
    argparse: use_argparse,
    configparser: use_configparser,
    difflib: lambda space: list(space["ndiff"](["one\n", "two\n"], ["ore\n", "tree\n"])),
    tomllib._parser: lambda space: space["loads"]((PROJECT / "pyproject.toml").read_text()),
}


@pytest.mark.parametrize("module", USES, ids=lambda module: module.__name__)
def test_the_same_statements_and_the_same_results(module, tmp_path):
    source = Path(module.__file__).read_bytes()
    (copy := tmp_path / "copy.py").write_bytes(source)
    plain, noted = ({"__name__": "copy", "__package__": module.__package__} for _ in range(2))
    noted[NOTES] = notes = [False] * (source.count(b"\n") + 1)
    exec(compile(source, copy, "exec"), plain)
    exec(compile_with_notes(source, "noted"), noted)
    notes[:] = [False] * len(notes)

    tracer = coverage.Coverage(data_file=None, config_file=False, include=[str(copy)])
    with tracer.collect():
        expected = USES[module](plain)
    assert USES[module](noted) == expected

    statements = {s.line for f in outline.parse(source).functions.values() for s in f.statements}
    # No instruction stands for these, so a tracer may not see them.
    silent = (ast.Global, ast.Nonlocal, ast.Try)
    statements -= {node.lineno for node in ast.walk(ast.parse(source)) if isinstance(node, silent)}
    _, known, _, missing, _ = tracer.analysis2(str(copy))
    traced = (set(known) - set(missing)) & statements
    assert len(traced) > 100
    assert {line for line in statements if notes[line]} == traced


def test_lines_are_carried_across_comments_and_layout():
    before = b"def f(x):\n    if x:\n        return 1\n    return 2\n\n\ndef g():\n    return 3\n"
    after = b"def f(x):\n    # why\n    if (\n x):\n        return 1\n    return 2\n"
    after += b"def g():\n    return 3\n"
    change = compare(outline.parse(before), outline.parse(after), holds_tests=False)
    assert (change.functions, change.affects_importers) == ([], False)
    assert change.carry(footprints.lines([0, 2, 4, 8])) == footprints.lines([0, 3, 6, 8])


@pytest.mark.parametrize(
    ("old", "new", "hunks"),
    [
        ("b = 2", "b = 3", ((4,),)),
        ("        b = 2\n", "", ((3,),)),
        ("        b = 2\n", "    b = 2\n", ((4,),)),
        ("        a = 1\n", "", ((3,),)),
        ("return x", "if y:\n        raise E\n    return x", ((5, 6),)),
        ("f(x)", "f(x, y=1)", ((2,),)),
    ],
)
def test_a_change_lies_at_statements_that_a_case_can_execute(old, new, hunks):
    source = "def f(x):\n    if x:\n        a = 1\n        b = 2\n    return x\n"
    versions = (outline.parse(text.encode()) for text in (source, source.replace(old, new)))
    (function,) = compare(*versions, holds_tests=False).functions
    assert function.hunks == hunks
