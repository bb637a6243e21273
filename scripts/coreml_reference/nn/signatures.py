"""How many inputs and outputs each layer takes, and of what rank, as Apple's validator has it."""

from typing import NamedTuple

_MANY = 2**31


class Signature(NamedTuple):
    inputs: range
    outputs: range
    # Of the first input, where the layer limits it. Its first output then has the same rank.
    ranks: range | None


# inputs, outputs and rank: a number, "LOW-HIGH", or "LOW+"
_TABLE = {
    ("0", "1", ""): "loadConstant loadConstantND fillStatic rangeStatic",
    ("0", "0", ""): "loopBreak loopContinue",
    ("0-1", "0", ""): "loop",
    ("1", "0", ""): "branch",
    ("1-2", "1", ""): """batchedMatmul tile oneHot cumSum
        equal notEqual lessThan lessEqual greaterThan greaterEqual""",
    ("0-3", "1", ""): "rangeDynamic",
    ("1+", "1", ""): "add multiply average max min",
    ("2", "1", ""): """logicalAnd logicalOr logicalXor reshapeLike reshapeDynamic reverseSeq
        broadcastToLike broadcastToDynamic gather gatherND gatherAlongAxis sliceBySize
        addBroadcastable subtractBroadcastable multiplyBroadcastable divideBroadcastable
        floorDivBroadcastable modBroadcastable minBroadcastable maxBroadcastable
        powBroadcastable""",
    ("2+", "1", ""): "concatND stack",
    ("2-7", "1", ""): "sliceDynamic",
    ("3", "1", ""): "whereBroadcastable scatter scatterND scatterAlongAxis",
    ("1", "2+", ""): "splitND",
    ("1", "1", "1+"): "unary argSort rankPreservingReshape slice reduce",
    ("1", "1", "1-5"): "innerProduct",
    ("1", "1", "2+"): "padding",
    ("1", "1", "2-5"): "embeddingND",
    ("1", "1", "3+"): """batchnorm lrn mvn l2normalize softmax bias scale flatten reorganizeData
        upsample resizeBilinear""",
    ("1", "1", "4+"): "pooling embedding",
    ("1", "1", "5"): "convolution3d pooling3d globalPooling3d reshape permute sequenceRepeat",
    ("1", "2+", "3+"): "split",
    ("1-2", "1", "1+"): "constantPad",
    ("1-2", "1", "3+"): "crop",
    ("1-2", "1", "4+"): "convolution",
    ("1-2", "2", "1+"): "topK",
    ("2", "1", "3+"): "dot",
    ("2+", "1", "3+"): "concat",
    ("2", "2", "5"): "simpleRecurrent",
    ("1-2", "2", "5"): "gru",
    ("1-3", "3", "5"): "uniDirectionalLSTM",
    ("1-5", "5", "5"): "biDirectionalLSTM",
}


def _span(text: str) -> range:
    low, _, high = text.removesuffix("+").partition("-")
    return range(int(low), _MANY if text.endswith("+") else int(high or low) + 1)


def span_text(span: range) -> str:
    if len(span) == 1:
        return str(span.start)
    return f"{span.start} or more" if span.stop == _MANY else f"{span.start} to {span.stop - 1}"


SIGNATURES = {
    name: Signature(_span(inputs), _span(outputs), _span(ranks) if ranks else None)
    for (inputs, outputs, ranks), names in _TABLE.items()
    for name in names.split()
}
# Every other layer that is implemented here.
ONE_TO_ONE = Signature(_span("1"), _span("1"), None)
