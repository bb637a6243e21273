"""Take a case through the steps, by its id: judge it, or shrink it and write it out."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from coreml_conformance import shipping
from coreml_conformance.cases import (
    CaseId,
    ChainCase,
    ModelCase,
    PassCase,
    RecipeCase,
    SampleCase,
    ZooCase,
    parse,
)
from coreml_conformance.emitting import passes as written_passes
from coreml_conformance.emitting.findings import Example
from coreml_conformance.emitting.models import Reproducer
from coreml_conformance.errors import ConformanceError
from coreml_conformance.generating import model_file, recipes
from coreml_conformance.generating.chains import building as chains
from coreml_conformance.generating.modules import TorchProgram
from coreml_conformance.generating.passes import listing as passes
from coreml_conformance.generating.samples import building
from coreml_conformance.generating.samples.plausibility import InvalidSample
from coreml_conformance.generating.zoo import building as zoo
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging import judge
from coreml_conformance.minimizing import chains as small_chains
from coreml_conformance.minimizing import passes as small_passes
from coreml_conformance.minimizing import samples as small_samples
from coreml_reference.tolerances import CHAIN, WHOLE_MODEL


def run(
    case: CaseId | str, *, keep: str | os.PathLike[str] | None = None, debug: bool = False
) -> Judgement:
    """Judge a case, with the options of `judge`. One that makes no model is INVALID.

    Raises ConformanceError for text that is no id, a bad model file, or a torch without samples.
    """
    case = parse(case) if isinstance(case, str) else case
    if isinstance(case, PassCase):
        return _run_pass(case, Path(keep) if keep else None, debug)
    if isinstance(case, RecipeCase):
        return _run_recipe(case, Path(keep) if keep else None, debug)
    if isinstance(case, ZooCase):
        tolerance = WHOLE_MODEL[case.cell.precision]
        model, inputs = zoo.build(case.name, case.flexible)
        return judge(model, inputs, case.cell, tolerance=tolerance, keep=keep, debug=debug)
    if isinstance(case, ModelCase):
        return shipping.judge(model_file.load(case.path), case.cell, keep=keep, debug=debug)
    program: TorchProgram
    try:
        if isinstance(case, ChainCase):
            program, tolerance = chains.build(case), CHAIN[case.cell.precision]
        else:
            program, tolerance = building.build(case), building.tolerance_of(case)
    except InvalidSample as reason:
        return Judgement(Kind.INVALID, str(reason))
    return judge(
        program.model(), program.runs(), case.cell, tolerance=tolerance, keep=keep, debug=debug
    )


def _run_pass(case: PassCase, keep: Path | None, debug: bool) -> Judgement:
    """`keep` is a folder for a script that has the program and its inputs."""
    judgement = passes.judge(case, debug)
    if keep and judgement.kind != Kind.INVALID:
        keep.mkdir(parents=True, exist_ok=True)
        script = written_passes.script(case.name, passes.graph_of(case), judgement)
        (keep / "program.py").write_text(script, "utf-8")
    return judgement


def _run_recipe(case: RecipeCase, keep: Path | None = None, debug: bool = False) -> Judgement:
    """`keep` is a folder for its model file."""
    with tempfile.TemporaryDirectory() as scratch:
        path = (keep or Path(scratch)) / "recipe.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(recipes.source(case), "utf-8")
        judgement = shipping.judge_recipe(path, debug)
    # A hunt groups faults by their suspects.
    return replace(judgement, suspects=(case.option,)) if judgement.kind.is_fault else judgement


def shrink(case: CaseId | str) -> Example | None:
    """Return None if the case shows no fault, or one too slight for upstream's tests."""
    case = parse(case) if isinstance(case, str) else case
    if isinstance(case, PassCase):
        program = small_passes.smallest(case)
        return written_passes.example(*program) if program else None
    if isinstance(case, RecipeCase):  # It is small already.
        judgement, model = _run_recipe(case), f"{case.model}, {case.option}"
        test = "# No test is written for a recipe. Its script has the model and the conversion.\n"
        example = Example(case, judgement, model, "", recipes.source(case), test)
        return example if judgement.is_reportable else None
    if isinstance(case, ChainCase):
        return _example_of_chain(*small_chains.smallest(case))
    if not isinstance(case, SampleCase):
        raise ConformanceError(f"{case} cannot be shrunk: name a sample case")
    if not (trial := small_samples.smallest(case)):
        return None
    case, snippet = trial.case, trial.snippet
    reproducer = Reproducer(snippet, case.cell, building.tolerance_of(case), trial.judgement)
    test = reproducer.upstream_test(case.sample.op, in_every_cell=True)
    return reproducer.example(case, test, {snippet.name_of(x): x.value for x in snippet.operands})


def _example_of_chain(case: ChainCase, judgement: Judgement) -> Example | None:
    if not judgement.is_reportable:
        return None
    chain = chains.build(case)
    reproducer = Reproducer(chain, case.cell, CHAIN[case.cell.precision], judgement)
    tensors = {name: each[0].value for name, each in chain.inputs.items()}
    return reproducer.example(case, reproducer.upstream_test("chain"), tensors)
