"""The contents of the zoo's results.json, and the figures that follow from them."""

from collections import Counter
from pathlib import Path
from typing import Literal, Self

import msgspec

from coreml_conformance import Judgement, Kind, ZooCase
from coreml_conformance.generating.zoo import ARCHITECTURES, DEFAULT_CELLS
from coreml_workspace import files
from coreml_workspace.ab.results.cases import CaseRun
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, some
from coreml_workspace.sharding import require_one_run

# The kind of a case that crashed or hung, could not be built, or met a fault of the reference.
UNJUDGED = "unjudged"


class ModelResult(msgspec.Struct):
    """One architecture in one cell, at one size or at two."""

    name: str
    cell: str
    kind: str
    message: str
    where: str
    task: str
    # Where Core ML and the reference differ, under `--runtime both`.
    disagreements: tuple[str, ...] = ()
    flexible: bool = False

    @classmethod
    def of(cls, case: ZooCase, run: CaseRun) -> Self:
        entry, judgement = ARCHITECTURES[case.name], run.judgement
        found = _described(judgement) if judgement else (UNJUDGED, run.first.message, "")
        disagreements = run.first.disagreements
        return cls(case.name, str(case.cell), *found, entry.task, disagreements, case.flexible)

    @property
    def column(self) -> str:
        return self.cell + "/flexible" * self.flexible


def _described(judgement: Judgement) -> tuple[str, str, str]:
    where = judgement.where or judgement.rule
    # Many translations raise in one shared line, such as MIL's check of an op's inputs.
    if judgement.kind == Kind.RAISES and len(judgement.suspects) == 1:
        where += f", translating {judgement.suspects[0]}"
    return judgement.kind.value, judgement.message, where


class Blocker(msgspec.Struct):
    kind: str
    message: str
    where: str
    # The models that it stops first, each with its columns.
    models: dict[str, list[str]]


class Results(msgspec.Struct):
    format: Literal[1]
    tree: str
    shard: tuple[int, int] | None
    # What the shards of one run have in common.
    scope: dict[str, object]
    models: list[ModelResult]

    def causes(self) -> list[Blocker]:
        """Group the models that are not right. The cause that blocks most of them comes first."""
        found: dict[tuple[str, str], Blocker] = {}
        for model in self.models:
            if model.kind in (Kind.RIGHT, Kind.UNCAPTURED):
                continue
            # Wrong numbers do not show their cause, so each such model counts as one.
            symptoms: dict[str, str] = {Kind.WRONG: model.name, Kind.MISSING: model.message}
            key = model.kind, symptoms.get(model.kind, model.where or model.message)
            cause = found.setdefault(key, Blocker(model.kind, model.message, model.where, {}))
            cause.models.setdefault(model.name, []).append(model.column)
        return sorted(found.values(), key=lambda each: (-len(each.models), each.kind != Kind.WRONG))

    def scores(self) -> list[str]:
        """Give a line for each column. A model that torch cannot capture counts for nothing."""
        lines = []
        for column in sorted({model.column for model in self.models}):
            kinds = Counter(model.kind for model in self.models if model.column == column)
            right, uncaptured = kinds.pop(Kind.RIGHT, 0), kinds.pop(Kind.UNCAPTURED, 0)
            total = right + kinds.total()
            parts = [f"{right} of {total} right" + (f" ({100 * right // total}%)" if total else "")]
            parts += [f"{number} {kind}" for kind, number in sorted(kinds.items())]
            rest = f"; torch cannot capture {uncaptured} more" if uncaptured else ""
            lines.append(f"{column}: {', '.join(parts)}{rest}")
        if disputed := sorted({model.name for model in self.models if model.disagreements}):
            lines.append(f"Core ML and the reference disagree on {some(disputed)}")
        return lines

    def surprises(self) -> list[str]:
        """Name the models that the patched tree converts better or worse than expected."""
        captures = {str(cell): cell.capture for cell in DEFAULT_CELLS}
        lines = []
        for model in self.models if self.tree == "patched" else ():
            if model.cell in captures and (entry := ARCHITECTURES.get(model.name)):
                key = captures[model.cell] + "/flexible" * model.flexible
                expected = entry.expected.get(key, Kind.RIGHT)
                if model.kind != expected:
                    found = f"{model.name} in {model.column}: {model.kind}"
                    lines.append(f"{found}, expected {expected}")
        return lines

    def headline(self) -> str:
        shard = f", shard {self.shard[0]}/{self.shard[1]}" if self.shard else ""
        return f"{count(len({model.name for model in self.models}), 'model')} ({self.tree}{shard})"


def in_order(models: list[ModelResult]) -> list[ModelResult]:
    return sorted(models, key=lambda model: (model.task, model.name, model.column))


def merge(paths: list[Path]) -> Results:
    shards = list(map(_read, paths))
    places = [shard.shard or (1, 1) for shard in shards]
    require_one_run("zoo", places, [shard.scope for shard in shards])
    models = in_order([model for shard in shards for model in shard.models])
    return msgspec.structs.replace(shards[0], shard=None, models=models)


def _read(path: Path) -> Results:
    try:
        return msgspec.json.decode(files.read_text(path), type=Results)
    except msgspec.DecodeError as error:
        raise WorkspaceError(
            f"{path} is not the results.json of a `zoo --shard` ({error}): run that again"
        ) from None
