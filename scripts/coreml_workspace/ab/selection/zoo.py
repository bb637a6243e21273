"""Choose the cases of the zoo."""

import difflib
from collections.abc import Collection, Sequence

from coreml_conformance import Cell, ZooCase
from coreml_conformance.generating.zoo import ARCHITECTURES, DEFAULT_CELLS
from coreml_workspace.environment.versions import VERSIONS
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, say

# Each release of torchvision imports beside one release of torch, and timm imports it.
TORCH_OF_TORCHVISION = "2.14.1"


def choose(
    installed: Collection[str], names: Sequence[str] = (), cells: Sequence[Cell] = DEFAULT_CELLS
) -> list[ZooCase]:
    """Return the named models, or else all that can be built, in each cell and at both sizes."""
    for name in names:
        if name not in ARCHITECTURES:
            close = difflib.get_close_matches(name.lower(), ARCHITECTURES, 1)
            hint = f"did you mean {close[0]}?" if close else "`zoo --list` names them"
            raise WorkspaceError(f"the zoo has no model {name!r}: {hint}")
    wanted = [ARCHITECTURES[name] for name in names or ARCHITECTURES]
    present = [each for each in wanted if each.library in installed]
    if lacking := dict.fromkeys(each.library for each in wanted if each.library not in installed):
        options = " ".join(f"--with {name}=={VERSIONS['zoo'][name]}" for name in lacking)
        if lacking.keys() & {"timm", "torchvision"}:
            options += f" --torch {TORCH_OF_TORCHVISION}"
        problem = f"{' and '.join(lacking)}: run `build {options}`"
        if names or not present:
            raise WorkspaceError(f"the zoo needs {problem}")
        say(f"Leaving out {count(len(wanted) - len(present), 'model')} for want of {problem}")
    return [
        ZooCase(each.name, cell, flexible)
        for each in present
        for cell in cells
        for flexible in (False, True)
        if each.has_two_sizes or not flexible
    ]
