"""Leave out of a hunt the cases that torch accepts, but that nobody would write.

An A/B keeps them: there, only a change of judgement counts.
"""

import re

import torch

from coreml_conformance.cases import SampleCase
from coreml_conformance.samples import building, catalogue
from coreml_conformance.samples.snippets import Snippet

# They weigh elements and add them up. What 0 * inf does there is the kernel's affair.
_BLENDS = re.compile(
    r"fft|stft|interpolate|upsample|grid_sample|conv|mm$|mv$|matmul|linear|einsum|norm|loss|avg"
    r"|attention"
)
# Undefined for an infinity.
_WRAPS = re.compile(r"^(int|long|to)$|mod|remainder|unique")
# Layers and signal processing are for floats, unless they only move data.
_FOR_FLOATS = re.compile(r"^(nn\.functional|fft|linalg|masked|special)\.|softmax|pow|add.*m[mv]$")
_MOVES_DATA = re.compile(r"pad|one_hot|shuffle")
# A mask is combined, counted and moved about. It is not ordered or computed with.
_MASK_LOGIC = re.compile(r"logical|bitwise|__r(and|or|xor|mul)__|^(eq|ne|mul)$")
_NOT_FOR_MASKS = re.compile(r"full|scalar_tensor|sort|clamp|outer|scatter|index_put")


def is_worth_hunting(case: SampleCase) -> bool:
    name, variation = case.sample.name, case.sample.variation
    if variation == "infinities":
        return not _BLENDS.search(name) and not _WRAPS.search(name)
    if case.dtype == "float":
        return True
    if _FOR_FLOATS.search(name) and not _MOVES_DATA.search(name):
        return False
    return case.dtype != "bool" or _suits_a_mask(case, building.build(case))


def _suits_a_mask(case: SampleCase, snippet: Snippet) -> bool:
    name, variation = case.sample.name, case.sample.variation
    if variation in ("mixed", "float-scalar", "int-scalar"):
        return "mul" in name
    if catalogue.is_elementwise(case.sample.op):
        is_cast = snippet.calls[0].function == f"torch.Tensor.{name}" and "__" not in name
        return is_cast or bool(_MASK_LOGIC.search(name))
    return not _NOT_FOR_MASKS.search(name) and snippet.results[0].dtype != torch.float32
