"""Put a selection together: what was named, or else all that the change calls for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import coreml_conformance
from coreml_workspace import config
from coreml_workspace.ab.code.changes import is_test_name
from coreml_workspace.ab.execution.runner import Runner, gather
from coreml_workspace.ab.execution.store import digest
from coreml_workspace.ab.execution.tree import InvalidRun
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import ListedCase
from coreml_workspace.ab.results.document import SelectionFacts
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.ab.selection import (
    budget,
    changed_code,
    changed_tests,
    passes,
    reach,
    recipes,
    zoo,
)
from coreml_workspace.ab.selection.chains import Chains, Runs
from coreml_workspace.ab.selection.changed_code import ChangedSymbol
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.generated import GeneratedCases
from coreml_workspace.ab.selection.names import Names
from coreml_workspace.ab.selection.subject import ChangeKind, Criteria, Subject
from coreml_workspace.ab.selection.survey import Survey
from coreml_workspace.ab.worker.messages import Listing, ListMatching, ListTests
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import some


class Selector:
    """Raises WorkspaceError for a name that is nowhere, and for a file that is not Python."""

    def __init__(self, runner: Runner, subject: Subject, criteria: Criteria) -> None:
        self.runner, self.subject, self.criteria = runner, subject, criteria
        workspace, sources, tip = runner.workspace, runner.sources, subject.patched.id
        slices = config.load(workspace).slices
        self.named = Names(workspace, sources, tip, slices).resolve(criteria.names)
        self.slices = sorted({NodeId(target) for each in slices.values() for target in each})
        self.sweeps = [ids.SWEEPS] if any(workspace.sweeps.rglob("test_*.py")) else []
        self.tests = changed_tests.between(sources, subject.base, tip)
        # Reading a whole series would take longer than most named tests do.
        is_narrow = bool(self.named or criteria.model) and ids.PASSES not in self.named
        self.since = subject.before_new_work if is_narrow else subject.base
        symbols = changed_code.between(sources, self.since, tip)
        symbols = [symbol for symbol in symbols if symbol.path not in subject.uncompiled]
        self.selection = Selection(symbols, self._own())
        self.saved = self._of_saved_patches(symbols)
        if self.saved and self.saved == symbols:
            # Main has the pin's source. Surveyed there, a chosen case need not run on it again.
            self.subject = subject = replace(subject, surveyed=replace(subject.main, role="survey"))
        self.generated = GeneratedCases(runner, subject, criteria, self.selection)
        self.chains = Chains(runner, subject, criteria, self.selection)
        if subject.uncompiled:
            self.selection.unproven.append(
                f"the change to {some(subject.uncompiled)} was not compiled: run "
                "`build --source submodule --native cmake` (coremlpython/ needs a Mac)"
            )

    async def choose(self, *, starts_cases: bool = False) -> Selection:
        """With `starts_cases`, the first cases run while the survey finds the others."""
        # The zoo is listed first, so that a missing library does not wait for a survey.
        models = (
            zoo.choose(self.runner.conditions.environment.packages) if self.criteria.zoo else []
        )
        await self._add_tests(starts_cases)
        # All of it is chosen, and the store then supplies each model that the change misses.
        self.selection.add("the zoo", map(ListedCase.of_generated, models))
        return self.selection

    @property
    def probes(self) -> list[NodeId]:
        """List the chosen cases that run first, since their models decide what else is chosen."""
        return list(dict.fromkeys([*self.generated.probes, *self.chains.scouts]))

    async def follow_up(self, main: Runs, patched: Runs) -> None:
        """Given the probes' runs, add the cases that pay where the two trees' models differ."""
        await self.generated.follow_up(main, patched)
        await self.chains.add_chains(main, patched)

    async def _add_tests(self, starts_cases: bool) -> None:
        subject, selection = self.subject, self.selection
        survey, symbols = Survey(self.runner, subject.surveyed), selection.symbols
        pin = self.runner.cache.pin_tree
        if symbols and tree_of(self.runner.workspace.patched, self.since) != pin:
            symbols = changed_code.located(self.runner.sources, symbols, pin, subject.patched.id)
        if self.criteria.chains:
            await self.chains.add_scouts(symbols)
            return
        if self.named or self.criteria.model:
            await self._add_named()
            reach.note_what_else_is_reached(selection, survey, symbols)
            return
        if lost := sorted({op for symbol in selection.symbols for op in symbol.lost_ops}):
            selection.unproven.append(
                f"no translation is registered for {some(lost)} any more: register it again, or "
                "name the tests that show that such models still convert"
            )
        await self._add_own()
        is_series = subject.kind == ChangeKind.SERIES
        saved, new = self.saved, [symbol for symbol in symbols if symbol not in self.saved]
        if is_series:
            only_covering = bool(saved) and not new
            await self._add_whole("the slices of workspace.toml", self.slices, only_covering)
            await self._add_whole("the sweeps", self.sweeps, only_covering)
        await self._add_classes(subject.before_new_work if saved else subject.base)
        if starts_cases and not selection.invalid:
            self.runner.start(subject.patched, selection.in_shard(self.criteria.shard))
        if self.criteria.keyword:
            await self._add_matching(survey, symbols)
            return
        # The survey has the old cases of an edited test, which the patched tree may not have.
        excluded = {*selection.targets, *(test for test in self.tests.edited if test.names)}
        slices = self.slices if self.sweeps and not is_series else []
        await reach.add_reached(selection, survey, new, slices, excluded, self.criteria.budget)
        thin = Survey(self.runner, subject.surveyed, is_thin=True)
        await reach.add_reached(selection, thin, saved, [], excluded, limited=True)
        await self.generated.add(symbols)
        await self.chains.add_scouts(symbols)
        await recipes.add_cases(self.runner, subject, selection, symbols)
        await passes.add_cases(self.runner, subject, selection, self.criteria.budget)

    def _of_saved_patches(self, symbols: list[ChangedSymbol]) -> list[ChangedSymbol]:
        """List the symbols that get a thin sample: those of a long series that no new work alters.

        Each of its patches gets the whole budget while it is new, and whenever it is tried alone.
        """
        subject, criteria = self.subject, self.criteria
        if not criteria.budget or criteria.named or subject.before_new_work == subject.base:
            return []
        work = changed_code.between(
            self.runner.sources, subject.before_new_work, subject.patched.id
        )
        new = {(symbol.path, symbol.name) for symbol in work}
        saved = [symbol for symbol in symbols if (symbol.path, symbol.name) not in new]
        return saved if len(saved) > budget.LONG_SERIES else []

    def facts(self) -> SelectionFacts:
        """Describe what has been chosen so far, for results.json."""
        criteria, selection = self.criteria, self.selection
        targets = sorted(set(selection.targets))
        # What a change reaches need not fill the matrix. Slices and named classes must.
        is_whole_series = self.subject.kind == ChangeKind.SERIES and not criteria.named
        is_listed = bool(criteria.names) or is_whole_series
        single = all("::test" in target or target.is_generated for target in targets)
        return SelectionFacts(
            targets=list(map(str, targets)),
            keyword=criteria.keyword,
            shard=criteria.shard,
            whole_tests=not criteria.keyword and all(each == each.function for each in targets),
            size=len(selection.cases),
            whole_matrix=is_listed and not criteria.keyword and not single,
            named=criteria.named,
            reasons=selection.reasons,
            digest=digest(sorted(selection.cases)),
        )

    def _own(self) -> dict[NodeId, list[str]]:
        own: dict[NodeId, list[str]] = {target: [] for target in self.tests.to_run}
        sources, subject = self.runner.sources, self.subject
        is_needed = not (self.named or self.criteria.model) or changed_tests.reaches(
            sources, subject.base, subject.patched.id, self.named
        )
        for patch in subject.patches if is_needed else ():
            for target in changed_tests.in_commit(sources, patch).to_run:
                if not self.tests.to_run.isdisjoint(target.enclosing):
                    own.setdefault(target, []).append(patch.slug)
        return own | ({ids.SWEEPS: []} if self.subject.kind == ChangeKind.SERIES else {})

    async def _add_named(self) -> None:
        cases = coreml_conformance.model_cases(self.criteria.model) if self.criteria.model else []
        self.selection.add("your model", await self._matching(cases))
        typed = [target for target in self.named if target.is_generated]
        parsed = await self._matching([t.generated for t in typed if t != ids.PASSES])
        self.selection.add("the generated cases that you named", parsed)
        self.selection.targets += typed
        if ids.PASSES in typed:
            await passes.add_cases(self.runner, self.subject, self.selection, self.criteria.budget)
        await self._add_whole("the tests that you named", [t for t in self.named if t not in typed])

    async def _matching(self, cases: Sequence[coreml_conformance.CaseId]) -> list[ListedCase]:
        if not (cases and self.criteria.keyword):
            return list(map(ListedCase.of_generated, cases))
        query = ListMatching(tuple(map(ids.of_generated, cases)), self.criteria.keyword)
        return (await self.runner.listing(self.subject.patched, query)).cases

    async def _add_own(self) -> None:
        targets = sorted(self.tests.to_run)
        found = await self._listings(targets)
        for target, (_, patched) in found.items():
            if package := next(iter(patched.needs.values()), None):
                self.selection.unproven.append(
                    f"{target.short} cannot run without {package}: run `build --with {package}`"
                )
            elif not patched.matched and _should_have_cases(target):
                self.selection.problems.append(
                    f"pytest finds no test in {target}, so it never runs: name its class Test..., "
                    "and define it whatever the conditions"
                )
        is_all_saved = bool(self.saved) and self.subject.patched.id == tree_of(
            self.runner.workspace.patched, self.subject.before_new_work
        )
        self._take("the tests that it adds or edits", found, only_covering=is_all_saved)

    async def _add_whole(
        self, why: str, targets: list[NodeId], only_covering: bool = False
    ) -> None:
        found = await self._listings(targets)
        for target, (main, patched) in found.items():
            if package := next(iter(patched.needs.values()), None):
                self.selection.notes.append(
                    f"Not run without {package} (`build --with {package}`): "
                    f"{some(sorted(path.short for path in patched.needs))}."
                )
            elif not (main.matched or patched.matched):
                self.selection.invalid.append(f"no test matches {target}: correct the name")
        self._take(why, found, only_covering)

    async def _add_classes(self, since: str) -> None:
        added = changed_tests.between(self.runner.sources, since, self.subject.patched.id).added
        classes = {test.enclosing[-2] for test in added if len(test.names) > 1}
        whole = set(self.selection.targets)
        wanted = sorted(name for name in classes if whole.isdisjoint(name.enclosing))
        share = min(budget.FOR_A_CLASS, budget.FOR_ALL_CLASSES // max(len(wanted), 1))
        for name, listings in (await self._listings(wanted)).items():
            others = budget.by_test(self._not_chosen(listings))
            cases = budget.of_tests(others, share if self.criteria.budget else None)
            left_out = sum(map(len, others.values())) - len(cases)
            self.selection.add(f"the rest of {name.short}, which gains a test", cases, left_out)

    async def _add_matching(self, survey: Survey, symbols: list[ChangedSymbol]) -> None:
        """For -k without names, add the matching cases of all tests that reach the change."""
        await survey.extend_for(symbols)
        reached = {hit.function for symbol in symbols for hit in survey.reaching(symbol.on_main)}
        files = sorted({test.path for test in reached})
        queries = (ListTests(file, self.criteria.keyword) for file in files)
        found = await gather(*(self.runner.listing(survey.tree, query) for query in queries))
        cases = (c for each in found for c in each.cases if c.id.function in reached)
        self.selection.add("tests that reach the change, and match -k", cases)
        self.selection.notes.append("This verdict is about the cases that match -k alone.")

    async def _listings(self, targets: list[NodeId]) -> dict[NodeId, tuple[Listing, Listing]]:
        """List each target on both trees, so that a case which is gone is noticed."""
        trees = (self.subject.main, self.subject.patched)
        asked = [(tree, target) for target in targets for tree in trees]
        found = await gather(
            *(self.runner.listing(tree, ListTests(t, self.criteria.keyword)) for tree, t in asked)
        )
        for (tree, _), listing in reversed(list(zip(asked, found, strict=True))):
            if listing.errors:
                raise InvalidRun(tree, listing.errors[0], listing.failed_imports[0])
        return dict(zip(targets, zip(found[::2], found[1::2], strict=True), strict=True))

    def _take(
        self, why: str, found: dict[NodeId, tuple[Listing, Listing]], only_covering: bool = False
    ) -> None:
        self.selection.targets += found
        cases = self._not_chosen(listing for pair in found.values() for listing in pair)
        taken = [case for case in cases if case.covers or not only_covering]
        self.selection.add(why, taken, len(cases) - len(taken))

    def _not_chosen(self, listings: Iterable[Listing]) -> list[ListedCase]:
        cases = {case.id: case for listing in listings for case in listing.cases}
        return [case for case in cases.values() if case.id not in self.selection.cases]


def _should_have_cases(target: NodeId) -> bool:
    """A new class or file may hold only helpers."""
    return is_test_name(target.qualname)
