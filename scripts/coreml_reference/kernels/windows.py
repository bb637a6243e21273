"""The sliding windows of pooling and convolution, over a tensor's last axes."""

from collections.abc import Sequence

from numpy.lib.stride_tricks import sliding_window_view

from coreml_reference.arrays import Array, Pads, last_axes
from coreml_reference.kernels.shapes import require


def check_geometry(rank: int, *amounts: Sequence[int]) -> None:
    """Require a kernel, strides or dilations to have a positive number for each of `rank` axes."""
    for given in amounts:
        require(len(given) == rank and min(given) > 0, f"{list(given)} for {rank} spatial axes")


def spans(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    """Return how far a dilated kernel reaches along each axis."""
    return [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]


def same_pads(
    sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int], *, lower: bool = False
) -> Pads:
    """Pad for ceil(size / stride) windows. The odd element goes last unless `lower` is set."""
    pads = []
    for size, k, stride in zip(sizes, kernel, strides, strict=True):
        total = max((-(-size // stride) - 1) * stride + k - size, 0)
        before = (total + lower) // 2
        pads.append((before, total - before))
    return pads


def window_counts(
    sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int], pads: Pads
) -> list[int]:
    axes = zip(sizes, kernel, strides, pads, strict=True)
    counts = [(size + sum(pair) - k) // stride + 1 for size, k, stride, pair in axes]
    require(min(counts) > 0, f"a kernel of {list(kernel)} does not fit {list(sizes)} and {pads}")
    return counts


def windows(x: Array, kernel: Sequence[int], strides: Sequence[int]) -> Array:
    """Return a view of shape (*leading axes, *window positions, *kernel)."""
    rank = len(kernel)
    view = sliding_window_view(x, tuple(kernel), tuple(range(-rank, 0)))
    return view[last_axes((slice(None, None, stride) for stride in strides), whole=rank)]
