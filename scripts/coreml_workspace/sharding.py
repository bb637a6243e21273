"""Check that the files given to a `--merge` make up one run."""

from collections.abc import Sequence

from coreml_workspace.errors import WorkspaceError


def require_one_run(verb: str, places: list[tuple[int, int]], scopes: Sequence[object]) -> None:
    """A place is a shard's I and N. A scope is what the shards of one run have in common."""
    if sorted(places) != [(number + 1, len(places)) for number in range(len(places))]:
        raise WorkspaceError(f"these are not all the shards of one `{verb}`: give each once")
    if any(scope != scopes[0] for scope in scopes):
        raise WorkspaceError(
            "the shards differ in their tree, libraries or options: run them again, alike"
        )
