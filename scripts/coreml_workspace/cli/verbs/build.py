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
from coreml_workspace.environment import stamp
from coreml_workspace.environment.versions import VERSIONS, PackageOptions, package_name
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, note, say
from coreml_workspace.series import series_file, stack, state
from coreml_workspace.series.state import State
from coreml_workspace.sync import building, layout
from coreml_workspace.upstream import libraries, sources, submodule
from coreml_workspace.workspace import Workspace

# This file in .work records `--source sdist` while the submodule is checked out.
_USE_SDIST = "use-sdist"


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
    from packaging.requirements import InvalidRequirement, Requirement  # It is slow to import.

    try:
        name = package_name(Requirement(text).name)
    except InvalidRequirement:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a package such as torchvision or 'numpy<2'"
        ) from None
    if name == "torch":
        raise argparse.ArgumentTypeError("choose torch with --torch VERSION")
    if name in ("coremltools", "coreml-workspace", *VERSIONS["tool"]):
        raise argparse.ArgumentTypeError(f"the workspace provides {name} itself")
    return text.strip()


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    pin, old = config.load(workspace).pin, state.read(workspace)
    if unlisted := series_file.unlisted(workspace):
        note(f"Not in patches/series, so not applied: {', '.join(unlisted)}")
    stack.require_idle(workspace)
    source, native = _origin(workspace, old, args)
    options = _package_options(stamp.read(workspace).options, args)
    packages = ", ".join([f"torch {options.torch}", *options.additions()])
    python = environment.choose_python(workspace, args.python, options.torch)
    libraries_fit = bool(
        old
        and (old.origin.source, old.origin.native) == (source, native)
        and sources.are_built_for(old.origin, python)
        and libraries.is_stored(workspace, old.origin.native_id)
    )
    if native == "wheel" and not libraries_fit:
        sources.released_tag(pin, python)  # Fail before gigabytes are fetched.
    if source == "submodule" and not submodule.is_checked_out(workspace):
        submodule.check_out(workspace, pin)
    environment.ensure(workspace, options=options, python=python if args.python else None)
    current = old and libraries_fit and not args.set_aside and not stack.outdated(workspace, old)
    if not current:
        building.rebuild(
            workspace, source, native, set_aside=args.set_aside, recheck_libraries=not libraries_fit
        )
    if source == "submodule":
        (workspace.work / _USE_SDIST).unlink(missing_ok=True)
    elif submodule.is_checked_out(workspace):
        (workspace.work / _USE_SDIST).touch()
    layout.refresh(workspace)
    built = state.require(workspace)
    say(
        f"{'Up to date' if current else 'Built'}: coremltools {built.origin.version} ({source}, "
        f"libraries from {native}) with {count(len(built.patches), 'patch')}, {packages}"
    )
    return 0


def _origin(workspace: Workspace, old: State | None, args: argparse.Namespace) -> tuple[str, str]:
    checked_out = submodule.is_checked_out(workspace)
    declined = (workspace.work / _USE_SDIST).exists()
    source = args.source or ("submodule" if checked_out and not declined else "sdist")
    native = "cmake" if source == "submodule" else "wheel"
    if old and old.origin.source == source:
        native = old.origin.native
    if (source, args.native) == ("sdist", "cmake"):
        raise WorkspaceError("an sdist has no C++ to compile: add `--source submodule`")
    return source, args.native or native


def _package_options(old: PackageOptions, args: argparse.Namespace) -> PackageOptions:
    removed = set(map(package_name, args.without or ()))
    kept = [extra for extra in old.extras if package_name(extra) not in removed]
    extras = {package_name(extra): extra for extra in [*kept, *(getattr(args, "with") or ())]}
    executorch = old.executorch if args.executorch is None else args.executorch
    return PackageOptions(args.torch or old.torch, executorch, list(extras.values()))
