"""Run the old version of each edited test on the new source, beside the new version."""

import re
from dataclasses import replace

from coreml_workspace.ab.code.changes import is_test_name
from coreml_workspace.ab.edits import harms
from coreml_workspace.ab.edits.finding import Edit, edits_of
from coreml_workspace.ab.edits.harms import Checked
from coreml_workspace.ab.execution.runner import Runner, gather
from coreml_workspace.ab.execution.sources import parse
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import verdicts
from coreml_workspace.ab.results.cases import CaseRun, ListedCase
from coreml_workspace.ab.results.document import EditedTest
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.ab.selection import budget, changed_tests
from coreml_workspace.ab.selection.subject import ChangeKind, Criteria, Subject
from coreml_workspace.ab.worker.messages import ListTests
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import count
from coreml_workspace.series import trees

_ASSERTION = re.compile(r"^Assert\(|\b(id|attr)='(assert\w*|raises|warns)'")
UNMEASURED = "is shared code, so what it hides cannot be measured"


class EditChecker:
    def __init__(self, runner: Runner, subject: Subject, criteria: Criteria) -> None:
        self.runner, self.subject, self.criteria = runner, subject, criteria

    async def check_all(self, named: list[NodeId]) -> tuple[list[EditedTest], list[str]]:
        """Return each edit, and a complaint about each undeclared one that does harm.

        If tests are named, only the edits that bear on them count.
        """
        shard = self.criteria.shard
        if shard and shard[0] != 1:  # The first shard checks the edits for all.
            return [], []
        if self.criteria.model and not self.criteria.names:  # No test has a part in this verdict.
            return [], []
        edits = edits_of(self.runner.sources, self.subject, self.criteria.accepted, named)
        edited = await gather(*map(self._check, edits))
        return edited, [self._complaint(one) for one in edited if one.harms and not one.declared]

    async def _check(self, edit: Edit) -> EditedTest:
        shown = EditedTest(edit.name, edit.patch, self._diff(edit), edit.declared, [])
        # Its old version would run only for the reader, who saw it when the patch was new.
        is_saved = self.subject.kind == ChangeKind.SERIES and edit.patch in self.runner.built.saved
        if edit.declared and (self.criteria.named or is_saved):
            return shown
        if not (targets := changed_tests.affected(self.runner.sources, edit.before, edit.target)):
            return replace(shown, harms=[UNMEASURED])
        if edit.declared:
            # Only for the reader: a few cases of main's version, on the patched tree.
            tree = self._tree(self.subject.patched.id, tests=self.subject.base)
            few = [case.id for case in await self._cases(tree, targets) if case.covers]
            return _with_counts(shown, await self.runner.run(tree, few))
        return await self._measure(shown, edit, targets)

    def _complaint(self, edited: EditedTest) -> str:
        trailer, option = f"`Changes-Test: {edited.name}`", f"`--changes-test {edited.name}`"
        if self.subject.kind == ChangeKind.THEIRS:
            way_out = f"accept it with {option} (its author can declare it with {trailer})"
        elif edited.patch:
            way_out = f"add {trailer} to the message of {edited.patch}"
        else:
            way_out = f"commit it with {trailer} in the message, or pass {option}"
        return (
            f"the edit to {edited.name} {' and '.join(edited.harms)}: if that is meant, {way_out}"
        )

    async def _measure(self, shown: EditedTest, edit: Edit, targets: list[NodeId]) -> EditedTest:
        old_tree, new_tree = self._tree(edit.after, tests=edit.before), self._tree(edit.after)
        old, new = await gather(*(self._cases(tree, targets) for tree in (old_tree, new_tree)))
        if not old:
            return replace(shown, harms=["cannot be measured, as its old version does not load"])
        replacements = harms.successors(old, new)
        limit = budget.FOR_AN_OLD_VERSION if self.criteria.budget else None
        old_ids = [case.id for case in budget.of_tests(budget.by_test(old), limit)]
        new_ids = sorted(
            {replacement for case_id in old_ids for replacement in replacements[case_id]}
        )
        was, now = await gather(
            self.runner.run(old_tree, old_ids), self.runner.run(new_tree, new_ids)
        )
        found = harms.find(replacements, self._checked(old_tree, was), self._checked(new_tree, now))

        not_passed = [case_id for case_id in old_ids if not was[case_id].first.passed]
        earlier = await self.runner.run(self._tree(edit.before), not_passed)
        pairs = ((earlier[i].first, was[i].first) for i in not_passed)
        if broken := sum(one.passed or verdicts.fails_worse(one, other) for one, other in pairs):
            found.insert(0, f"hides that the old version now fails in {count(broken, 'case')}")
        return replace(_with_counts(shown, was), harms=found)

    def _tree(self, source: str, tests: str | None = None) -> Tree:
        workspace, patched = self.runner.workspace, self.subject.patched
        tree_id = tree_of(workspace.patched, source)
        if tests:
            tree_id = trees.with_tests_of(workspace, tree_id, tests)
        known = (patched, self.subject.surveyed)
        fresh = Tree(tree_id, patched.native_id, role="patched")
        return next((tree for tree in known if tree.id == tree_id), fresh)

    async def _cases(self, tree: Tree, targets: list[NodeId]) -> list[ListedCase]:
        queries = (ListTests(target, with_values=True) for target in targets)
        found = await gather(*(self.runner.listing(tree, query) for query in queries))
        return [case for listing in found for case in listing.cases]

    def _checked(self, tree: Tree, runs: dict[NodeId, CaseRun]) -> dict[NodeId, Checked]:
        assertions: dict[str, list[tuple[int, str]]] = {}
        checked = {}
        for case_id, run in runs.items():
            path, name = case_id.path, case_id.qualname
            if name not in assertions:
                function = self.runner.sources.outline(tree.id, path).functions.get(name)
                statements = function.statements if function else []
                assertions[name] = [
                    (s.line, s.code) for s in statements if _ASSERTION.search(s.code)
                ]
            # Under --no-shortcuts pytest compiles the tests, so all of it counts as executed.
            executed = run.executed.get(path, 0 if self.runner.options.shortcuts else -1)
            ran = frozenset(code for line, code in assertions[name] if executed >> line & 1)
            checked[case_id] = Checked(run, ran)
        return checked

    def _diff(self, edit: Edit) -> str:
        def diff() -> str:
            return verdicts.diff(*(self._source(edit.target, t) for t in (edit.before, edit.after)))

        return self.runner.store.memo(["diff", edit.target, edit.before, edit.after], diff)

    def _source(self, target: NodeId, tree: str) -> str:
        text = self.runner.sources.text(tree, target.path)
        if text and is_test_name(target.qualname):
            # Parsing only the test's class is much faster than parsing upstream's whole file.
            part = changed_tests.only_class(text, target.names[0])
            function = parse(target.path, part).functions.get(target.qualname)
            text = function.source if function else b""
        return text.decode(errors="replace")


def _with_counts(shown: EditedTest, runs: dict[NodeId, CaseRun]) -> EditedTest:
    first = [run.first for run in runs.values()]
    passed = sum(attempt.passed for attempt in first)
    return replace(shown, old_passed=passed, old_run=passed + sum(each.failed for each in first))
