"""List a pass's cases, and run one by its id."""

import contextlib
import itertools
import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from coremltools.converters.mil.converter import _reset_conversion_state

from coreml_conformance.cases import PassCase
from coreml_conformance.errors import one_line
from coreml_conformance.generating.ordering import NoveltyOrder, round_robin
from coreml_conformance.generating.passes import registry, templates
from coreml_conformance.generating.passes.edits import edited, edits
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging.passes import judge as judging
from coreml_conformance.judging.passes.graphs import Graph, digest

# A pass with fewer templates of its own than FEW borrows from the tests of other passes.
FEW_TEMPLATES, MOST_BORROWED, MOST_TEMPLATES = 2, 4, 16
# It puts the results of MIL's value inference in the place of ops, so every op is its template.
FOLDING = "common::const_elimination"
# A template is used up when so many draws in a row give no new program.
MOST_MISSES = 30


def unedited_cases(passes: Sequence[str]) -> dict[str, tuple[PassCase, ...]]:
    """Choose templates that run, and that each pass rewrites."""
    if not passes:
        return {}
    loaded = templates.load_all()
    found: dict[str, dict[str, Graph]] = {each: {} for each in passes}

    def try_on(name: str, candidates: list[str]) -> None:
        for each in _rewriting(loaded[name].graph, candidates):
            found[each][name] = loaded[name].graph

    judged = [each for each in passes if each not in registry.NOT_JUDGED]
    for name, template in loaded.items():
        try_on(name, [each for each in judged if registry.is_a(each, template.applied)])
    # Some passes are tested only through a whole conversion, or not at all.
    lacking = [each for each in judged if len(found[each]) < FEW_TEMPLATES]
    for name in (name for name in loaded if name.endswith((":0", ":1"))):
        try_on(name, lacking)
    chosen = {}
    for each, graphs in found.items():
        valid = (name for name in _varied(graphs) if _runs(each, graphs[name]))
        names = itertools.islice(valid, MOST_BORROWED if each in lacking else MOST_TEMPLATES)
        chosen[each] = tuple(PassCase(each, name) for name in names)
    if FOLDING in chosen:
        graphs = templates.of_ops()
        folded = (name for name, graph in graphs.items() if any(_rewriting(graph, [FOLDING])))
        chosen[FOLDING] += tuple(PassCase(FOLDING, n) for n in folded if _runs(FOLDING, graphs[n]))
    return chosen


def _rewriting(graph: Graph, passes: list[str]) -> Iterator[str]:
    program = None
    for name in passes:
        if not (program := program or _built(lambda: graph)):
            return
        if _rewritten(name, program):
            program = None
            yield name


def _rewritten(pass_name: str, program: Any) -> str:
    """Apply a pass. Return a digest of its result, or "" if it declines."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return digest(program) if judging.rewrites(pass_name, program) else ""
    except Exception as error:  # The case that runs it will judge this.
        return type(error).__name__


def _runs(pass_name: str, graph: Graph) -> bool:
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        return bool(judging.original(pass_name, graph).predict(judging.data_of(graph)))
    return False


def _varied(graphs: dict[str, Graph]) -> Iterator[str]:
    """Prefer templates that differ in their ops, and otherwise small ones."""
    by_size = sorted(graphs, key=lambda name: len(graphs[name].nodes))
    features = {name: _features(graphs[name]) for name in by_size}
    order = NoveltyOrder()
    for name in order.order(features):
        order.note(features[name])
        yield name


def _features(graph: Graph) -> set[object]:
    ops = tuple(node.op for node in graph.nodes)
    words = tuple(v for node in graph.nodes for v in node.arguments.values() if type(v) is str)
    return {ops, (ops, words), frozenset(ops), tuple(len(each.shape) for each in graph.inputs)}


def rewrites(starts: Sequence[PassCase], seed: int = 0) -> Iterator[tuple[PassCase, str]]:
    """Yield edits of each of these cases in turn, each with what `_rewritten` says of it.

    This runs no model, so it takes a fraction of the time of a judgement.
    """
    for case, program in round_robin(_programs(start, seed) for start in starts):
        yield case, _rewritten(case.name, program)


def _programs(start: PassCase, seed: int) -> Iterator[tuple[PassCase, Any]]:
    try:
        template = templates.load(start.template)
    except templates.BrokenTest:  # In an A/B, main may lack what a new test uses.
        return
    if not template:
        return
    generator = random.Random(f"{seed} {start}")
    singles = dict(edits(template.graph))
    valid: dict[str, Graph] = {}

    def once() -> Iterator[tuple[tuple[str, ...], Any]]:
        for label in _spread(singles, generator):
            if program := _built(singles[label]):
                valid[label] = singles[label]()
                yield (label,), program

    def twice() -> Iterator[tuple[tuple[str, ...], Any]]:
        seen: set[frozenset[str]] = set()
        misses = 0
        while valid and misses < MOST_MISSES:
            first = generator.choice(list(valid))
            seconds = dict(edits(valid[first]))
            second = next(_spread(seconds, generator))
            misses += 1
            if frozenset([first, second]) not in seen and first != second:
                seen.add(frozenset([first, second]))
                if program := _built(seconds[second]):
                    misses = 0
                    yield (first, second), program

    if program := _built(lambda: template.graph):
        yield start, program
    # Single edits are the likelier to come near a guard, so they get three turns of four.
    single = once()
    for labels, program in round_robin([single, single, single, twice()]):
        yield PassCase(start.name, start.template, labels), program


def _spread(labels: Iterable[str], generator: random.Random) -> Iterator[str]:
    """Shuffle labels so that a subject with many edits does not crowd out one with few."""
    subjects: defaultdict[str, list[str]] = defaultdict(list)
    for label in sorted(labels):
        subject = label.partition("=")[0]
        is_shared = "." in subject or subject.startswith("size")
        subjects[subject if is_shared else label].append(label)
    groups = generator.sample(list(subjects.values()), len(subjects))
    return round_robin(generator.sample(group, len(group)) for group in groups)


def _built(make: Callable[[], Graph]) -> Any:
    """Return the program, or None if the edit does not fit or MIL's definitions rule it out."""
    _reset_conversion_state()  # New names come from its counters.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        return make().program()
    return None


def graph_of(case: PassCase) -> Graph:
    """Raises KeyError if this tree's tests do not give that program."""
    if not (template := templates.load(case.template)):
        raise KeyError(case.template)
    return edited(template.graph, case.edits)


def judge(case: PassCase, debug: bool = False) -> Judgement:
    try:
        graph = graph_of(case)
    except KeyError as error:
        return Judgement(Kind.INVALID, f"upstream's tests give no such program: {error} is unknown")
    except Exception as error:  # A typed id may name an edit that does not fit.
        return Judgement(Kind.INVALID, one_line(error))
    return judging.judge_graph(case.name, graph, debug=debug)
