"""Put a selection together: what was named, or else all that the change calls for."""

import coreml_conformance
from coreml_workspace import config
from coreml_workspace.ab.execution.runner import Runner, together
from coreml_workspace.ab.execution.tree import InvalidRun
from coreml_workspace.ab.results import generated_ids, ids
from coreml_workspace.ab.selection import budget, changed_code, changed_tests, reach
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.generated import Generator
from coreml_workspace.ab.selection.names import Names
from coreml_workspace.ab.selection.subject import Subject, Whose, Wishes
from coreml_workspace.ab.selection.survey import Survey
from coreml_workspace.ab.worker.messages import ListedCase, Listing, ListTests
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import some


class Chooser:
    """Raises WorkspaceError for a name that is nowhere, and for a file that is not Python."""

    def __init__(self, runner: Runner, subject: Subject, wishes: Wishes) -> None:
        self.runner, self.subject, self.wishes = runner, subject, wishes
        workspace, sources, tip = runner.workspace, runner.sources, subject.patched.id
        slices = config.load(workspace).slices
        self.named = Names(workspace, sources, tip, slices).resolve(wishes.names)
        self.slices = sorted({target for each in slices.values() for target in each})
        self.sweeps = [ids.SWEEPS] if any(workspace.sweeps.rglob("test_*.py")) else []
        self.tests = changed_tests.between(sources, subject.base, tip)
        pieces = changed_code.between(sources, subject.base, tip)
        pieces = [piece for piece in pieces if piece.path not in subject.uncompiled]
        self.selection = Selection(pieces, self._own())

    async def choose(self) -> Selection:
        subject, selection = self.subject, self.selection
        survey, pieces = Survey(self.runner, subject.surveyed), selection.pieces
        if tree_of(self.runner.workspace.patched, subject.base) != survey.tree.id:
            pieces = changed_code.located(
                self.runner.sources, pieces, survey.tree.id, subject.patched.id
            )
        if self.named or self.wishes.model:
            await self._add_named()
            reach.describe_the_rest(selection, survey, pieces)
            return selection
        if lost := sorted({op for piece in selection.pieces for op in piece.lost_ops}):
            selection.unproven.append(
                f"no translation is registered for {some(lost)} any more: register it again, or "
                "name the tests that show that such models still convert"
            )
        await self._add_own()
        is_series = subject.whose == Whose.SERIES
        if is_series:
            await self._add_whole("the slices of workspace.toml", self.slices)
            await self._add_whole("the sweeps", self.sweeps)
        await self._add_classes()
        if self.wishes.keyword:
            await self._add_matching(survey, pieces)
            return selection
        # The survey has the old cases of an edited test, which the patched tree may not have.
        excluded = {*selection.targets, *(test for test in self.tests.edited if "::" in test)}
        slices = self.slices if self.sweeps and not is_series else []
        await reach.add_reached(selection, survey, pieces, slices, excluded, self.wishes.budget)
        await Generator(self.runner, subject, self.wishes, selection).add(pieces)
        return selection

    def _own(self) -> dict[str, list[str]]:
        own: dict[str, list[str]] = {target: [] for target in self.tests.to_run}
        for patch in self.subject.patches:
            for target in changed_tests.in_commit(self.runner.sources, patch).to_run:
                if not self.tests.to_run.isdisjoint(ids.enclosing(target)):
                    own.setdefault(target, []).append(patch.slug)
        return own | ({ids.SWEEPS: []} if self.subject.whose == Whose.SERIES else {})

    async def _add_named(self) -> None:
        cases = coreml_conformance.model_cases(self.wishes.model) if self.wishes.model else []
        self.selection.add("your model, in every cell", map(_listed, cases))
        typed = [target for target in self.named if ids.is_generated(target)]
        parsed = (coreml_conformance.parse(ids.parameters_of(target)) for target in typed)
        self.selection.add("the generated cases that you named", map(_listed, parsed))
        self.selection.targets += typed
        await self._add_whole("the tests that you named", [t for t in self.named if t not in typed])

    async def _add_own(self) -> None:
        targets = sorted(self.tests.to_run)
        found = await self._listings(targets)
        for target, (_, patched) in found.items():
            if package := next(iter(patched.needs.values()), None):
                self.selection.unproven.append(
                    f"{ids.short(target)} cannot run without {package}: "
                    f"run `build --with {package}`"
                )
            elif not patched.matched and _should_have_cases(target):
                self.selection.problems.append(
                    f"pytest finds no test in {target}, so it never runs: name its class Test..., "
                    "and define it whatever the conditions"
                )
        self._take("the tests that it adds or edits", found)

    async def _add_whole(self, why: str, targets: list[str]) -> None:
        found = await self._listings(targets)
        for target, (main, patched) in found.items():
            if package := next(iter(patched.needs.values()), None):
                self.selection.notes.append(
                    f"Not run without {package} (`build --with {package}`): "
                    f"{some(sorted(map(ids.short, patched.needs)))}."
                )
            elif not (main.matched or patched.matched):
                self.selection.invalid.append(f"no test matches {target}: correct the name")
        self._take(why, found)

    async def _add_classes(self) -> None:
        classes = {test.rpartition("::")[0] for test in self.tests.added if test.count("::") > 1}
        whole = set(self.selection.targets)
        wanted = sorted(name for name in classes if whole.isdisjoint(ids.enclosing(name)))
        for name, listings in (await self._listings(wanted)).items():
            others: dict[str, list[ListedCase]] = {}
            for case in {case.id: case for found in listings for case in found.cases}.values():
                if case.id not in self.selection.cells:
                    others.setdefault(ids.function_of(case.id), []).append(case)
            cases = budget.of_tests(others, budget.FOR_A_CLASS if self.wishes.budget else None)
            left_out = sum(map(len, others.values())) - len(cases)
            self.selection.add(
                f"the rest of {ids.short(name)}, which gains a test", cases, left_out
            )

    async def _add_matching(self, survey: Survey, pieces: list[Piece]) -> None:
        """With -k alone: the matching cases of all tests that reach the change, with no budget."""
        await survey.extend_for(pieces)
        hits = {case_id for piece in pieces for case_id in budget.reaching(piece, survey.records)}
        reached = set(map(ids.function_of, hits))
        files = sorted(set(map(ids.path_of, reached)))
        queries = (ListTests(file, self.wishes.keyword) for file in files)
        found = await together(*(self.runner.listing(survey.tree, query) for query in queries))
        cases = (c for each in found for c in each.cases if ids.function_of(c.id) in reached)
        self.selection.add("tests that reach the change, and match -k", cases)
        self.selection.notes.append("This verdict is about the cases that match -k alone.")

    async def _listings(self, targets: list[str]) -> dict[str, tuple[Listing, Listing]]:
        """Main's and the patched tree's, so that a case which is gone is seen."""
        trees = (self.subject.main, self.subject.patched)
        asked = [(tree, target) for target in targets for tree in trees]
        found = await together(
            *(self.runner.listing(tree, ListTests(t, self.wishes.keyword)) for tree, t in asked)
        )
        for (tree, _), listing in reversed(list(zip(asked, found, strict=True))):
            if listing.errors:
                raise InvalidRun(tree, listing.errors[0])
        return dict(zip(targets, zip(found[::2], found[1::2], strict=True), strict=True))

    def _take(self, why: str, found: dict[str, tuple[Listing, Listing]]) -> None:
        self.selection.targets += found
        self.selection.add(why, (c for pair in found.values() for each in pair for c in each.cases))


def _should_have_cases(target: str) -> bool:
    """A new class or file may hold only helpers."""
    return target.rpartition("::")[2].startswith("test") and "::" in target


def _listed(case: coreml_conformance.CaseId) -> ListedCase:
    return ListedCase(generated_ids.id_of(case), generated_ids.cell_of(case))
