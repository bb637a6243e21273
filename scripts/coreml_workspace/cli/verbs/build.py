"""Apply patches/series on the pin, and make both trees ready to test.

.work/patched is a git repository: the pin, then one commit a patch. .work/base is the pin with only
the series' tests. Unsaved work in .work/patched is never overwritten. Every option but
--set-aside lasts until you choose again.

examples:
  coreml-workspace build
  coreml-workspace build --python python3.12 --torch 2.8.0
  coreml-workspace build --executorch --with torchvision
  coreml-workspace build --source submodule --native wheel
  coreml-workspace build --set-aside
"""

import argparse
import re

from coreml_workspace import config, environment
from coreml_workspace.environment.versions import Choices, package_name
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, note, say
from coreml_workspace.series import series_file, stack, state
from coreml_workspace.series.state import State
from coreml_workspace.sync import layout
from coreml_workspace.upstream import libraries, sources, submodule
from coreml_workspace.workspace import Workspace

_DECLINED = "use-sdist"  # a file that says: not the submodule, although it is checked out


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        choices=("sdist", "submodule"),
        help="where upstream comes from (default: the submodule if it is checked out)",
    )
    parser.add_argument(
        "--native",
        choices=("wheel", "cmake"),
        help="where the native libraries come from (default: cmake with the submodule)",
    )
    parser.add_argument("--torch", metavar="VERSION", type=_version, help="another torch")
    parser.add_argument("--python", metavar="PATH", help="the Python of .work/venv")
    parser.add_argument(
        "--executorch",
        action=argparse.BooleanOptionalAction,
        help="install ExecuTorch, which upstream's tests then take as a third frontend",
    )
    for flag, meaning in (("with", "add a package to .work/venv"), ("without", "take one out")):
        parser.add_argument(
            f"--{flag}", action="append", metavar="PACKAGE", type=_requirement, help=meaning
        )
    parser.add_argument(
        "--set-aside",
        action="store_true",
        help="move unsaved work to a backup ref, and build patches/ as they are",
    )


def _version(text: str) -> str:
    if not re.fullmatch(rf"{config.VERSION}(\+[\w.]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 2.8.0")
    return text


def _requirement(text: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import

    try:
        name = package_name(Requirement(text).name)
    except InvalidRequirement:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a package such as torchvision or 'numpy<2'"
        ) from None
    if name == "torch":
        raise argparse.ArgumentTypeError("choose torch with --torch VERSION")
    if name in ("coremltools", "coreml-workspace", *environment.versions_of("tool")):
        raise argparse.ArgumentTypeError(f"the workspace provides {name} itself")
    return text.strip()


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    pin, old = config.load(workspace).pin, state.read(workspace)
    if unlisted := series_file.unlisted(workspace):
        note(f"Not in patches/series, so not applied: {', '.join(unlisted)}")
    stack.require_at_rest(workspace)
    source, native = _choose(workspace, old, args)
    chosen = _choices(environment.choices(workspace), args)
    python = environment.choose_python(workspace, args.python, chosen.torch_version)
    libraries_fit = bool(
        old
        and (old.origin.source, old.origin.native) == (source, native)
        and sources.suit(old.origin, python)
        and libraries.is_stored(workspace, old.origin.native_id)
    )
    if native == "wheel" and not libraries_fit:
        sources.released_tag(pin, python)  # before gigabytes are fetched in vain
    environment.use_python(workspace, python)
    if source == "submodule" and not submodule.is_checked_out(workspace):
        submodule.check_out(workspace, pin)
    environment.ensure(workspace, "trees", chosen)
    current = old and libraries_fit and not args.set_aside and not stack.outdated(workspace, old)
    if not current:
        from coreml_workspace.sync import (
            building,  # slow to import, and most builds have nothing to do
        )

        building.rebuild(
            workspace, source, native, set_aside=args.set_aside, recheck_libraries=not libraries_fit
        )
    if source == "submodule":
        (workspace.work / _DECLINED).unlink(missing_ok=True)
    elif submodule.is_checked_out(workspace):
        (workspace.work / _DECLINED).touch()
    layout.refresh(workspace)
    _summarise(workspace, "Up to date" if current else "Built", chosen)
    return 0


def _choose(workspace: Workspace, old: State | None, args: argparse.Namespace) -> tuple[str, str]:
    checked_out = submodule.is_checked_out(workspace)
    declined = (workspace.work / _DECLINED).exists()
    source = args.source or ("submodule" if checked_out and not declined else "sdist")
    native = "cmake" if source == "submodule" else "wheel"
    if old and old.origin.source == source:
        native = old.origin.native
    if (source, args.native) == ("sdist", "cmake"):
        raise WorkspaceError("an sdist has no C++ to compile: add `--source submodule`")
    return source, args.native or native


def _choices(old: Choices, args: argparse.Namespace) -> Choices:
    extras = {package_name(extra): extra for extra in old.extras}
    for name in map(package_name, args.without or ()):
        extras.pop(name, None)
    extras |= {package_name(extra): extra for extra in getattr(args, "with") or ()}
    executorch = old.executorch if args.executorch is None else args.executorch
    chosen = Choices(args.torch or old.torch, executorch, tuple(extras.values()))
    chosen.additions()  # raises for an ExecuTorch that suits no such torch
    return chosen


def _summarise(workspace: Workspace, outcome: str, chosen: Choices) -> None:
    built = state.require(workspace)
    origin, packages = built.origin, [f"torch {chosen.torch_version}", *chosen.additions()]
    say(
        f"{outcome}: coremltools {origin.version} ({origin.source}, libraries from "
        f"{origin.native}) with {count(len(built.patches), 'patch')}, {', '.join(packages)}"
    )
