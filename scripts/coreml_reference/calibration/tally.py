"""Classify each case of a calibration, and summarise them all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from coreml_reference.calibration.accepted import ACCEPTED, Accepted
from coreml_reference.calibration.command import GROUPS

NUMBERS, RANDOM, UNSUPPORTED, UNUSED, NO_MODEL, SKIPPED, LISTED, MISMATCH = _COLUMNS = (
    "numbers", "random", "unsupported", "no prediction", "no model", "skipped", "listed", "mismatch"
)  # fmt: skip


def _is_random(op: str) -> bool:
    return op.startswith("random") or op == "categoricalDistribution"


class Tally:
    def __init__(self) -> None:
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.listed: Counter[Accepted] = Counter()
        self.mismatches: list[str] = []
        self.uncollected: list[str] = []

    def add(self, test_id: str, outcome: str, message: str, record: Mapping[str, Any]) -> None:
        """Count one case. `record` is the plugin's, and is empty if the case was never called."""
        paths = (name for name, paths in GROUPS.items() if test_id.startswith(tuple(paths)))
        self.counts[next(paths, "others")][self._judge(test_id, outcome, message, record)] += 1

    def _judge(self, test_id: str, outcome: str, message: str, record: Mapping[str, Any]) -> str:
        # Upstream's own xfails count as skipped, but a fault of ours counts wherever it shows.
        if fault := record.get("fault"):
            self.mismatches.append(f"{test_id}: {fault}")
            return MISMATCH
        if outcome == "skipped":
            return SKIPPED
        if not record.get("models"):
            return NO_MODEL
        if outcome == "failed":
            if entry := next((e for e in ACCEPTED if e.covers(test_id, message)), None):
                self.listed[entry] += 1
                return LISTED
            self.mismatches.append(f"{test_id}: {' '.join(message.split())[:300]}")
            return MISMATCH
        if missing := record["unsupported"]:
            return RANDOM if any(map(_is_random, missing)) else UNSUPPORTED
        return NUMBERS if record["evidence"] == "reference" else UNUSED

    @property
    def status(self) -> int:
        if self.mismatches:
            return 1
        return 0 if any(row[NUMBERS] for row in self.counts.values()) else 2

    def lines(self) -> Iterator[str]:
        yield f"{'':20}cases  {'  '.join(_COLUMNS)}"
        for group in [*GROUPS, "others"]:
            if row := self.counts.get(group):
                cells = "  ".join(f"{row[column]:{len(column)}}" for column in _COLUMNS)
                yield f"{group:20}{row.total():5}  {cells}"
        if row := self.counts.get("torch ops"):
            made = row.total() - row[NO_MODEL] - row[SKIPPED] - row[RANDOM]
            got = made - row[UNSUPPORTED] - row[UNUSED]
            share = f" ({got / made:.1%})" if made else ""
            yield f"{got} of {made} torch op cases with a model, none random, got numbers{share}"
        for entry, count in self.listed.items():
            yield f"listed, {count}: {entry.reason} [{entry.source}]"
        yield from (f"could not be collected: {line}" for line in self.uncollected)
        yield from (f"MISMATCH {line}" for line in self.mismatches)
        yield {
            0: "CLEAN: no mismatch",
            1: f"NOT CLEAN: {len(self.mismatches)} to mend, or to list with a source",
            2: "NOTHING SHOWN: no case compared numbers",
        }[self.status]
