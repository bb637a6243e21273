"""Keep what workers found, and find it again for as long as it holds.

An answer from one tree holds on another if their difference touches nothing that it executed.
"""

from collections.abc import Iterator
from dataclasses import replace

from coreml_workspace.ab.code.difference import Difference
from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.execution.conditions import Conditions, digest
from coreml_workspace.ab.execution.sources import Sources
from coreml_workspace.ab.execution.store import Store
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import Trial
from coreml_workspace.ab.worker.messages import Holds, Listed, Listing, ListTests, Query, Record

# Each other tree that is tried costs a diff.
NEWEST_TREES_TRIED = 3


class Records:
    def __init__(
        self, store: Store, sources: Sources, conditions: Conditions, pin_tree: str
    ) -> None:
        self.store, self.sources, self.conditions = store, sources, conditions
        self.pin_tree = pin_tree
        # Imports are the same for thousands of cases, so each is stored, and checked, once.
        self._kept_imports: dict[str, list[tuple[Footprint, str]]] = {}
        self._carried_imports: dict[tuple[str, str, str], Footprint | None] = {}

    def record(self, tree: Tree, case_id: str) -> Record | None:
        key = self.conditions.key(tree, case_id, case_id)
        for origin, difference in self._origins(key, tree):
            stored: tuple[Record, str] | None = self.store.get(key, origin)
            if not stored or (imports := self._imports(stored[1], origin, tree)) is None:
                continue
            record = stored[0]
            if origin == tree.id:
                return replace(record, imports=imports)
            if not (
                record.holds == Holds.FOR_THIS_TREE
                or difference.touches(record.executed)
                or difference.touches(record.inherited)
                or difference.touches_test(ids.function_of(case_id).rpartition("::")[2])
            ):
                executed, inherited = map(difference.carry, (record.executed, record.inherited))
                return Record(record.trial, executed, inherited, imports)
        return None

    def keep_record(self, tree: Tree, case_id: str, record: Record) -> None:
        key = self.conditions.key(tree, case_id, case_id)
        # A user's model file may read anything.
        is_model = ids.function_of(case_id) == ids.MODEL
        keep = record.holds != Holds.ONCE and _is_repeatable(record.trial) and not is_model
        stored = (replace(record, imports={}), self._keep_imports(tree, record.imports))
        # None replaces an earlier record that this one has put in doubt.
        self.store.put(key, tree.id, stored if keep else None)

    def listing(self, tree: Tree, query: Query) -> Listing | None:
        key = self._key_of(tree, query)
        for origin, difference in self._origins(key, tree):
            listed: Listed | None = self.store.get(key, origin)
            if listed and not difference.touches_collection(listed.imports):
                # A new test file is in no footprint, and a folder's listing must show it.
                unseen = difference.files.keys() - listed.imports.keys()
                target = query.target if isinstance(query, ListTests) else ""
                if not any(target in ids.enclosing(path) for path in unseen):
                    return listed.listing
        return None

    def keep_listing(self, tree: Tree, query: Query, listed: Listed) -> None:
        if listed.holds != Holds.ONCE:
            self.store.put(self._key_of(tree, query), tree.id, listed)

    def _key_of(self, tree: Tree, query: Query) -> str:
        target = query.target if isinstance(query, ListTests) else ids.GENERATED
        return self.conditions.key(tree, target, repr(query))

    def _origins(self, key: str, tree: Tree) -> Iterator[tuple[str, Difference]]:
        """The trees to look in: this one, else the newest few and the pin's."""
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
        key = digest({path: hex(lines) for path, lines in imports.items()})
        self.store.put(key, tree.id, imports)
        kept.append((imports, key))
        return key

    def _imports(self, key: str, origin: str, tree: Tree) -> Footprint | None:
        """In this tree's lines, or None if they would go differently here."""
        if (key, origin, tree.id) not in self._carried_imports:
            imports = self.store.get(key, origin)
            difference = self.sources.difference(origin, tree.id)
            holds = imports is not None and not difference.touches(imports)
            self._carried_imports[key, origin, tree.id] = (
                difference.carry(imports) if holds else None
            )
        return self._carried_imports[key, origin, tree.id]


def _is_repeatable(trial: Trial) -> bool:
    """The machine, not the tree, may have caused a flake, a full disk or a lack of memory."""
    return all(
        (attempt.outcome, attempt.judgement) == (trial.first.outcome, trial.first.judgement)
        and not attempt.fault
        and not any(cause in attempt.message for cause in ("OSError", "MemoryError"))
        for attempt in trial.attempts
    )
