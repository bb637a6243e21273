"""The map from code to upstream's tests: a few cases of each test, and what they executed on main.

They are records like any other. So the survey is made once, resumes, and is main's results too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.execution.runner import Runner, together
from coreml_workspace.ab.execution.sources import is_test_module
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.selection.names import TORCH_OPS
from coreml_workspace.ab.worker.messages import ListedCase, Listing, ListTests, Query, Record
from coreml_workspace.output import count, note

MIL = "coremltools/converters/mil"
PASS_TESTS, OP_TESTS = f"{MIL}/mil/passes/tests", f"{MIL}/mil/ops/tests"
# The tests that are surveyed for a change in a folder. The first folder that fits counts.
SUITES = {
    # The second calls the translations by their Python names.
    f"{MIL}/frontend/torch": (TORCH_OPS, f"{MIL}/frontend/torch/test/test_internal_graph.py"),
    f"{MIL}/frontend": (),
    f"{MIL}/mil/passes": (PASS_TESTS, TORCH_OPS),
    f"{MIL}/mil/ops": (OP_TESTS, TORCH_OPS),
    f"{MIL}/backend": (OP_TESTS, TORCH_OPS),
    "coremltools/converters": (PASS_TESTS, TORCH_OPS),
    "coremltools": (),
}
NATIVE_SUITES = (TORCH_OPS, "coremltools/test/blob", "coremltools/test/modelpackage")
# Of more test files than this near a change, only those that name the changed code are surveyed.
MOST_NEARBY_FILES = 12


@dataclass
class Survey:
    runner: Runner
    tree: Tree
    # All cases of each test function, and the records of those that were run.
    functions: dict[str, list[ListedCase]] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    # Why a file could not be surveyed, and the package that a file lacks.
    errors: list[str] = field(default_factory=list)
    needs: dict[str, str] = field(default_factory=dict)
    _targets: set[str] = field(default_factory=set)

    async def extend_for(self, pieces: list[Piece]) -> None:
        """Survey the suites for these changes and, for what those miss, the tests nearby."""
        files = self._test_files()
        await self.add(file for piece in pieces for file in _suites(piece, files))
        missed = [piece for piece in pieces if piece.on_main and not self._executes(piece)]
        missed += [piece for piece in pieces if not _suites(piece, files)]
        await self.add(file for piece in missed for file in self._nearby(piece, files))

    async def add(self, targets: Iterable[str]) -> None:
        fresh = sorted(set(targets) - self._targets)
        self._targets.update(fresh)
        await self.add_queries([ListTests(target) for target in fresh], "upstream's tests")

    async def add_queries(self, queries: list[Query], what: str) -> list[Listing]:
        listings = await together(*(self.runner.listing(self.tree, query) for query in queries))
        few = [case_id for listing in listings for case_id in self._take(listing)]
        found = self.records | self.runner.stored(self.tree, few)
        if missing := [case_id for case_id in few if case_id not in found]:
            note(
                f"Surveying {count(len(missing), 'case')} of {what} on main, to learn what each "
                "executes. This is done once, and resumes if you stop it."
            )
            found |= await self.runner.run(self.tree, missing)
        # As listed, not as the workers finished: a new survey must choose as a stored one does.
        self.records |= {case_id: found[case_id] for case_id in few}
        return listings

    def load_stored(self, pieces: list[Piece]) -> bool:
        """Take what the store has of these changes' suites, and say whether that is all of it."""
        files = self._test_files()
        wanted = {file for piece in pieces for file in _suites(piece, files)}
        wanted = wanted or {file for piece in pieces for file in self._nearby(piece, files)}
        listings = [self.runner.records.listing(self.tree, ListTests(f)) for f in sorted(wanted)]
        if not all(listings):
            return False
        few = [case_id for listing in filter(None, listings) for case_id in self._take(listing)]
        self.records |= self.runner.stored(self.tree, few)
        return len(self.records) > len(few) / 2  # a crash or a timeout is never stored

    def _take(self, listing: Listing) -> list[str]:
        self.errors += listing.errors
        self.needs |= listing.needs
        for case in listing.cases:
            self.functions.setdefault(ids.function_of(case.id), []).append(case)
        return [case.id for case in listing.cases if case.covers]

    def _test_files(self) -> list[str]:
        return list(filter(is_test_module, self.runner.sources.files(self.tree.id)))

    def _executes(self, piece: Piece) -> bool:
        return any(footprints.overlap(r.executed, piece.nearest) for r in self.records.values())

    def _nearby(self, piece: Piece, files: list[str]) -> list[str]:
        """The tests in the change's own folder, or in the first above it that has any."""
        for folder in (*PurePosixPath(piece.path).parents, "coremltools"):
            homes = (f"{folder}/test_", f"{folder}/test/", f"{folder}/tests/")
            if near := [file for file in files if file.startswith(homes)]:
                if len(near) <= MOST_NEARBY_FILES:
                    return near
                names = (piece.name.partition(".")[0], PurePosixPath(piece.path).stem)
                for name in names:
                    if naming := set(self.runner.sources.with_word(self.tree.id, name)) & set(near):
                        return sorted(naming)[:MOST_NEARBY_FILES]
                break
        return []


def _suites(piece: Piece, files: list[str]) -> list[str]:
    fitting = (each for home, each in SUITES.items() if piece.path.startswith(f"{home}/"))
    suites = next(fitting, NATIVE_SUITES)
    return [file for file in files if not set(suites).isdisjoint(ids.enclosing(file))]
