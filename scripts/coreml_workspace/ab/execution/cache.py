"""Keep what workers found, and find it again for as long as it is valid.

An answer from one tree is valid on another if their difference touches nothing that it executed.
"""

import uuid
from collections.abc import Iterator
from dataclasses import replace

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.code.difference import Difference
from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.execution.conditions import Conditions
from coreml_workspace.ab.execution.sources import Sources
from coreml_workspace.ab.execution.store import Store, digest
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import CaseRun, Validity
from coreml_workspace.ab.results.document import Findings
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.ab.worker.messages import Listed, Listing, ListTests, Query

# Each other tree that is tried costs a diff.
NEWEST_TREES_TRIED = 3
# The key of a value that changes whenever cases run. It is part of the key of every whole A/B.
GENERATION = "generation"


class RunCache:
    def __init__(
        self, store: Store, sources: Sources, conditions: Conditions, pin_tree: str
    ) -> None:
        self.store, self.sources, self.conditions = store, sources, conditions
        self.pin_tree = pin_tree
        # This turns false once a worker has given an answer that must not be reused.
        self._has_every_answer = True
        # Imports are the same for thousands of cases, so each is stored, and checked, once.
        self._kept_imports: dict[str, list[tuple[Footprint, str]]] = {}
        self._carried_imports: dict[tuple[str, str, str], Footprint | None] = {}

    def run(self, tree: Tree, case_id: NodeId) -> CaseRun | None:
        key = self.conditions.key(tree, case_id, case_id)
        for origin, difference in self._origins(key, tree):
            stored: tuple[CaseRun, str] | None = self.store.get(key, origin)
            if not stored or (imports := self._imports(stored[1], origin, tree)) is None:
                continue
            run = stored[0]
            if origin == tree.id:
                return replace(run, imports=imports)
            if not (
                run.validity == Validity.THIS_TREE
                or difference.touches(run.executed)
                or difference.touches(run.inherited)
                or difference.touches_test(case_id.names[-1])
            ):
                executed, inherited = map(difference.carry, (run.executed, run.inherited))
                return replace(run, executed=executed, inherited=inherited, imports=imports)
        return None

    def keep_run(self, tree: Tree, case_id: NodeId, run: CaseRun) -> None:
        key = self.conditions.key(tree, case_id, case_id)
        is_steady = len({(each.outcome, each.judgement) for each in run.attempts}) == 1
        # A user's model file may read anything.
        if is_steady and run.validity != Validity.THIS_RUN and case_id.function != ids.MODEL:
            imports_key = self._keep_imports(tree, run.imports)
            self.store.put(key, tree.id, (replace(run, imports={}), imports_key))
        else:
            self._has_every_answer = False
            self.store.put(key, tree.id, None)  # An earlier answer is now in doubt too.

    def listing(self, tree: Tree, query: Query) -> Listing | None:
        key = self._key_of(tree, query)
        for origin, difference in self._origins(key, tree):
            listed: Listed | None = self.store.get(key, origin)
            if listed and not difference.touches_collection(listed.imports):
                # A new test file is in no footprint, and a folder's listing must show it.
                unseen = difference.files.keys() - listed.imports.keys()
                if not any(_target(query) in NodeId(path).enclosing for path in unseen):
                    return listed.listing
        return None

    def keep_listing(self, tree: Tree, query: Query, listed: Listed) -> None:
        if listed.validity == Validity.THIS_RUN:
            self._has_every_answer = False
        else:
            self.store.put(self._key_of(tree, query), tree.id, listed)

    def findings(self, tree: Tree, question: str) -> Findings | None:
        """Look up a whole A/B of this tree, or of one that differs only in comments or layout."""
        key = digest([question, self.store.get(GENERATION)])
        for origin, difference in self._origins(key, tree):
            stored: Findings | None = self.store.get(key, origin) if difference.is_empty else None
            if stored:
                moved = [
                    replace(
                        code,
                        hunks=[difference.carry_lines(code.path, hunk) for hunk in code.hunks],
                        executed=difference.carry_lines(code.path, code.executed),
                    )
                    for code in stored.changed_code
                ]
                return replace(stored, changed_code=moved)
        return None

    def keep_findings(self, tree: Tree, question: str, findings: Findings) -> None:
        # The files that explain a red case are made afresh in each run.
        if self._has_every_answer and not any(case.kept for case in findings.tests):
            self.store.put(digest([question, self.store.get(GENERATION)]), tree.id, findings)

    def forget_findings(self) -> None:
        """Call this before cases run: a new result may contradict a stored A/B that has it."""
        self.store.put(GENERATION, "", uuid.uuid4().hex)

    def _key_of(self, tree: Tree, query: Query) -> str:
        return self.conditions.key(tree, _target(query), digest(repr(query)))

    def _origins(self, key: str, tree: Tree) -> Iterator[tuple[str, Difference]]:
        """Yield the trees to look in: this one, or else the newest few and the pin's."""
        known = self.store.trees(key)
        others = [*known[:NEWEST_TREES_TRIED], *{self.pin_tree}.intersection(known)]
        for origin in [tree.id] if tree.id in known else dict.fromkeys(others):
            difference = self.sources.difference(origin, tree.id)
            if not difference.opaque:
                yield origin, difference

    def _keep_imports(self, tree: Tree, imports: Footprint) -> str:
        kept = self._kept_imports.setdefault(tree.id, [])
        for footprint, key in reversed(kept):
            if footprint == imports:
                return key
        key = digest(footprints.as_json(imports))
        self.store.put(key, tree.id, imports)
        kept.append((imports, key))
        return key

    def _imports(self, key: str, origin: str, tree: Tree) -> Footprint | None:
        """Return them in this tree's lines, or None if importing would go differently here."""
        if (key, origin, tree.id) not in self._carried_imports:
            imports = self.store.get(key, origin)
            difference = self.sources.difference(origin, tree.id)
            is_valid = imports is not None and not difference.touches(imports)
            carried = difference.carry(imports) if is_valid else None
            self._carried_imports[key, origin, tree.id] = carried
        return self._carried_imports[key, origin, tree.id]


def _target(query: Query) -> NodeId:
    return query.target if isinstance(query, ListTests) else ids.GENERATED
