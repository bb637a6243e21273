"""Run the old version of each edited test on the new source, beside the new version."""

import re
from dataclasses import replace

from coreml_workspace.ab.code.changes import is_test_name
from coreml_workspace.ab.edits import harms
from coreml_workspace.ab.edits.finding import Edit
from coreml_workspace.ab.edits.harms import Checked
from coreml_workspace.ab.execution.runner import Runner, together
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids, verdicts
from coreml_workspace.ab.results.document import EditedTest
from coreml_workspace.ab.selection import budget, changed_tests
from coreml_workspace.ab.selection.subject import Subject, Whose, Wishes
from coreml_workspace.ab.worker.messages import ListedCase, ListTests, Record
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import count
from coreml_workspace.series import trees

_ASSERTION = re.compile(r"^Assert\(|\b(id|attr)='(assert\w*|raises|warns)'")
UNMEASURED = "is shared code, so what it hides cannot be measured"


class Checker:
    def __init__(self, runner: Runner, subject: Subject, wishes: Wishes) -> None:
        self.runner, self.subject, self.wishes = runner, subject, wishes

    async def check(self, edit: Edit) -> EditedTest:
        shown = EditedTest(edit.name, edit.patch, self._diff(edit), edit.declared, [])
        if edit.declared and self.wishes.named:
            return shown
        if not (targets := changed_tests.affected(self.runner.sources, edit.before, edit.target)):
            return replace(shown, harms=[UNMEASURED])
        if edit.declared:
            # Only for the reader: a few cases of main's version, on the patched tree.
            tree = self._tree(self.subject.patched.id, tests=self.subject.base)
            few = [case.id for case in await self._cases(tree, targets) if case.covers]
            return _with_counts(shown, await self.runner.run(tree, few))
        return await self._measure(shown, edit, targets)

    def complaint(self, edited: EditedTest) -> str:
        """For an undeclared edit that does harm."""
        trailer, option = f"`Changes-Test: {edited.name}`", f"`--changes-test {edited.name}`"
        if self.subject.whose == Whose.THEIRS:
            way_out = f"accept it with {option} (its author can declare it with {trailer})"
        elif edited.patch:
            way_out = f"add {trailer} to the message of {edited.patch}"
        else:
            way_out = f"commit it with {trailer} in the message, or pass {option}"
        return (
            f"the edit to {edited.name} {' and '.join(edited.harms)}: if that is meant, {way_out}"
        )

    async def _measure(self, shown: EditedTest, edit: Edit, targets: list[str]) -> EditedTest:
        old_tree, new_tree = self._tree(edit.after, tests=edit.before), self._tree(edit.after)
        old, new = await together(*(self._cases(tree, targets) for tree in (old_tree, new_tree)))
        if not old:
            return replace(shown, harms=["cannot be measured, as its old version does not load"])
        heirs = harms.successors(old, new)
        functions: dict[str, list[ListedCase]] = {}
        for case in old:
            functions.setdefault(ids.function_of(case.id), []).append(case)
        limit = budget.FOR_A_CLASS if self.wishes.budget else None
        old_ids = [case.id for case in budget.of_tests(functions, limit)]
        new_ids = sorted({heir for case_id in old_ids for heir in heirs[case_id]})
        was, now = await together(
            self.runner.run(old_tree, old_ids), self.runner.run(new_tree, new_ids)
        )
        found = harms.find(heirs, self._checked(old_tree, was), self._checked(new_tree, now))

        not_passed = [case_id for case_id in old_ids if not was[case_id].trial.first.passed]
        earlier = await self.runner.run(self._tree(edit.before), not_passed)
        pairs = ((earlier[i].trial.first, was[i].trial.first) for i in not_passed)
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

    async def _cases(self, tree: Tree, targets: list[str]) -> list[ListedCase]:
        queries = (ListTests(target, with_values=True) for target in targets)
        found = await together(*(self.runner.listing(tree, query) for query in queries))
        return [case for listing in found for case in listing.cases]

    def _checked(self, tree: Tree, records: dict[str, Record]) -> dict[str, Checked]:
        assertions: dict[str, list[tuple[int, str]]] = {}
        checked = {}
        for case_id, record in records.items():
            path, _, name = ids.function_of(case_id).partition("::")
            if name not in assertions:
                function = self.runner.sources.outline(tree.id, path).functions.get(
                    name.replace("::", ".")
                )
                statements = function.statements if function else []
                assertions[name] = [
                    (s.line, s.code) for s in statements if _ASSERTION.search(s.code)
                ]
            # Under --no-shortcuts pytest compiles the tests, so all of it counts as executed.
            executed = record.executed.get(path, 0 if self.runner.options.shortcuts else -1)
            ran = frozenset(code for line, code in assertions[name] if executed >> line & 1)
            checked[case_id] = Checked(record.trial, ran)
        return checked

    def _diff(self, edit: Edit) -> str:
        key = f"diff {edit.target} {edit.before} {edit.after}"
        text: str | None = self.runner.store.get(key)
        if text is None:
            text = verdicts.diff(*(self._source(edit.target, t) for t in (edit.before, edit.after)))
            self.runner.store.put(key, "", text)
        return text

    def _source(self, target: str, tree: str) -> str:
        path, _, name = target.partition("::")
        text = self.runner.sources.text(tree, path)
        if text and is_test_name(name := name.replace("::", ".")):
            function = self.runner.sources.outline(tree, path).functions.get(name)
            text = function.source if function else b""
        return text.decode(errors="replace")


def _with_counts(shown: EditedTest, records: dict[str, Record]) -> EditedTest:
    first = [record.trial.first for record in records.values()]
    passed = sum(attempt.passed for attempt in first)
    return replace(shown, old_passed=passed, old_run=passed + sum(each.failed for each in first))
