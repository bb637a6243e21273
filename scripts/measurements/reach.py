"""Export the simplest sample of each public torch op, and count those that convert rightly.

It judges the coremltools that this Python imports, so PYTHONPATH chooses the tree.
"""

import argparse
import contextlib
import gc
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from coreml_conformance import Cell, Kind, SampleCase
from coreml_conformance.generating.samples import catalogue, listing, writes
from coreml_conformance.running import run


def cases(cell: Cell) -> Iterator[SampleCase]:
    for op in catalogue.ops():
        for case in listing.survey_cases(op.key)[:1]:
            if case.sample.is_public and op.key not in writes.KEYS:
                yield replace(case, cell=cell)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", type=Cell.parse, default="export-fp32")
    cell = parser.parse_args().cell
    logging.disable(logging.CRITICAL)
    kinds: Counter[Kind] = Counter()
    for case in cases(cell):
        with contextlib.redirect_stdout(sys.stderr):  # The converter prints.
            judgement = run(case)
        gc.collect()
        gc.freeze()
        kinds[judgement.kind] += 1
        if judgement.kind != Kind.RIGHT:
            print(case, judgement.kind, judgement.message, sep="\t", flush=True)
    others = ", ".join(f"{n} {kind}" for kind, n in kinds.most_common() if kind != Kind.RIGHT)
    right, total = kinds[Kind.RIGHT], kinds.total()
    print(f"{right} of {total} right ({right / total:.1%}); {others}")
    return 1 if kinds[Kind.WRONG] else 0


if __name__ == "__main__":
    raise SystemExit(main())
