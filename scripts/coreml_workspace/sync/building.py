"""Brings .work/patched up to date with the pin and patches/."""

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import is_ancestor
from coreml_workspace.output import note, say
from coreml_workspace.series import patchfile, repository, series_file, stack, state
from coreml_workspace.series.state import State
from coreml_workspace.sync import saving, transaction
from coreml_workspace.upstream import sources
from coreml_workspace.workspace import Workspace


def rebuild(
    workspace: Workspace, source: str, native: str, *, set_aside: bool, recheck_libraries: bool
) -> None:
    """Everything that can fail happens on dangling commits, before a working file is touched."""
    pin, old = config.load(workspace).pin, state.read(workspace)
    patches = series_file.digests(workspace)
    same_pin = old and (old.pin_digest, old.origin.source) == (state.digest_of(pin), source)
    if old and same_pin and old.patches == patches and not set_aside:
        origin = sources.provide_libraries(workspace, pin, old.pin_commit, source, native)
        state.write(workspace, State(origin, old.pin_digest, old.pin_commit, old.head, patches))
        return

    repository.create(workspace)
    _require_no_loss(workspace, old, set_aside)
    pin_commit = old.pin_commit if old and same_pin else sources.commit_of(workspace, pin, source)
    head = _apply_series(workspace, pin_commit, patches)
    if old and same_pin and not recheck_libraries:
        origin = old.origin
    else:
        origin = sources.provide_libraries(workspace, pin, pin_commit, source, native)

    # The user may have gone on editing while the libraries were compiled.
    unsaved = _require_no_loss(workspace, old, set_aside)
    work = repository.commit_everything(workspace.patched) if unsaved else None
    if work:
        _explain_backup(workspace, old, work)
    new = State(origin, state.digest_of(pin), pin_commit, head, patches)
    transaction.commit(workspace, new, replacing=work)


def _require_no_loss(workspace: Workspace, old: State | None, set_aside: bool) -> bool:
    """Raise if work would be lost. Return whether there is work to set aside."""
    stack.require_idle(workspace)
    repository.require_branch(workspace)
    unsaved = stack.unsaved(workspace, old)
    if unsaved and not set_aside:
        can_save = old and not stack.outdated(workspace, old)
        first = "commit and `save` first, or " if can_save else ""
        raise WorkspaceError(
            f"building would overwrite {unsaved} in .work/patched: {first}"
            "run `build --set-aside`, which keeps that work and says how to reapply it"
        )
    return bool(unsaved)


def _apply_series(workspace: Workspace, head: str, patches: list[tuple[str, str]]) -> str:
    hints = patchfile.hints_for_series(workspace, head)
    for slug, _ in patches:
        path = series_file.path_of(workspace, slug)
        name = str(path.relative_to(workspace.root))
        text = patchfile.read(path)
        made = patchfile.apply_text(workspace, text, head, name, hints)
        if len(made) != 1:
            raise WorkspaceError(
                f"{name} holds {len(made)} commits, and a patch is one: take it out of patches/ "
                "and the series, then `import` it"
            )
        if not saving.applies_in_fresh_clone(workspace, text, made[0]):
            note(f"{name} was made for another tree, and is merged: run `save` to rewrite it")
        head = made[0].id
    return head


def _explain_backup(workspace: Workspace, old: State | None, work: str) -> None:
    backup = repository.back_up(workspace, work)
    say(f"Your unsaved work is kept as {backup}. To reapply it, in .work/patched:")
    if not old:
        say(f"  git diff HEAD {backup}    (shows how it differs)")
    elif is_ancestor(workspace.patched, old.head, work):
        say(f"  git cherry-pick {old.head[:12]}..{backup}")
    else:
        say(f"  git diff-tree -p --binary {old.head[:12]} {backup} | git apply --3way")
