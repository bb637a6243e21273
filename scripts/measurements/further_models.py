"""Judge 20 architectures that are not in the zoo, to see how far its figures carry over.

It needs the zoo's libraries, and judges the coremltools that this Python imports.
"""

import argparse
import contextlib
import logging
import sys
from collections import Counter
from typing import Any

from coreml_conformance import Kind, ZooCase
from coreml_conformance.generating.zoo import ARCHITECTURES, DEFAULT_CELLS, Architecture
from coreml_conformance.generating.zoo import from_transformers as sizes
from coreml_conformance.generating.zoo.entry import Data, fixed_image, image
from coreml_conformance.running import run

IMAGE, FOUR = image(64, 64, "x"), (1, 1, 1, 1)
VIDEO = {"x": Data("floats", (1, 3, 4, 32, 32), (1, 3, 8, 48, 40))}


def _of_text(name: str, model: str, options: dict[str, Any]) -> Architecture:
    return Architecture(name, model, options, sizes.SENTENCES)


def _of_timm(model: str, inputs: dict[str, Data] = IMAGE, **options: Any) -> Architecture:
    return Architecture(model, model, dict(num_classes=10, **options), inputs, library="timm")


def _of_torchvision(model: str, inputs: dict[str, Data] = IMAGE, **options: Any) -> Architecture:
    options["num_classes"] = 10
    return Architecture(model.rpartition(".")[2], model, options, inputs, library="torchvision")


FURTHER = [
    _of_text("electra", "ElectraModel", sizes.TEXT | dict(embedding_size=16)),
    _of_text("roformer", "RoFormerModel", sizes.TEXT),
    _of_text("nystromformer", "NystromformerModel", sizes.TEXT),
    _of_text("olmo2", "Olmo2ForCausalLM", sizes.DECODER),
    _of_text("cohere2", "Cohere2ForCausalLM", sizes.DECODER | dict(sliding_window=4)),
    _of_text("starcoder2", "Starcoder2ForCausalLM", sizes.DECODER),
    _of_text("flex-olmo", "FlexOlmoForCausalLM", sizes.EXPERTS),
    Architecture("pegasus", "PegasusModel", sizes.TRANSLATOR, sizes.SENTENCE_PAIRS),
    Architecture("hubert", "HubertModel", sizes.WAV2VEC, sizes.WAVE),
    Architecture("sew", "SEWModel", sizes.WAV2VEC, sizes.WAVE),
    Architecture("pvt-v2", "PvtV2Model", sizes.PYRAMID, image()),
    Architecture("deit", "DeiTModel", sizes.VIT, fixed_image()),
    _of_timm("davit_tiny", fixed_image(64, "x"), depths=FOUR),
    _of_timm("inception_next_atto", depths=FOUR),
    _of_timm("mambaout_femto", depths=FOUR),
    _of_timm("repvit_m0_9", depth=(2, 2, 2, 2)),
    _of_timm("tiny_vit_5m_224", fixed_image(64, "x"), depths=FOUR),
    _of_torchvision("mnasnet0_5"),
    _of_torchvision("googlenet", aux_logits=False, init_weights=False),
    _of_torchvision("video.mc3_18", VIDEO),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these models")
    names = parser.parse_args().names
    logging.disable(logging.CRITICAL)
    ARCHITECTURES.update({each.name: each for each in FURTHER})
    cases = [
        ZooCase(each.name, cell, flexible)
        for each in FURTHER
        for cell in DEFAULT_CELLS
        for flexible in (False, True)
        if (not names or each.name in names) and (each.has_two_sizes or not flexible)
    ]
    kinds: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for case in cases:
        with contextlib.redirect_stdout(sys.stderr):  # The converter prints.
            judgement = run(case)
        kinds[case.flexible][judgement.kind.value] += 1
        if judgement.kind != Kind.RIGHT:
            print(case, judgement.kind, judgement.message, sep="\t", flush=True)
    print(f"fixed: {dict(kinds[False])}; flexible: {dict(kinds[True])}")
    return 1 if any(each[Kind.WRONG] for each in kinds.values()) else 0


if __name__ == "__main__":
    raise SystemExit(main())
