"""Resizing as Pillow does it, for images whose size is known only when the graph runs.

ONNX's own `Resize` rounds otherwise, and does not average boxes of pixels first. The backbone's
8-bit products magnify a difference of one level in a few pixels, enough to change 1% of labels.
"""

from typing import Any

import numpy as np

from shoal.compute.graph import Graph
from shoal.inputs.images import REDUCING_GAP, Size

HALF_BITS = 2.0**11  # Pillow's weights have 22
GREY_WEIGHTS = np.array([[19595], [38470], [7471]]) / 2**16  # of red, green and blue


def as_decoded(graph: Graph, images: str, shape: tuple[int, int, int]) -> str:
    """uint8 (N, any, any, 1 or 3) -> float32 (N, *shape), in whole numbers from 0 to 255"""
    x = resized(graph, graph.cast(images, np.float32), shape[:2], REDUCING_GAP)
    x = graph.op("Expand", x, [1, 1, 1, 3])
    return x if shape[2] == 3 else _to_bytes(graph, graph.op("MatMul", x, GREY_WEIGHTS))


def resized(graph: Graph, x: str, size: Size, reducing_gap: int | None = None) -> str:
    """Pillow's bicubic `resize`, of whole numbers from 0 to 255.  (N, H, W, C) -> (N, *size, C)"""
    height, width = size
    x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
    old_height, old_width = graph.length(x, 2), graph.length(x, 3)
    x, box_height = _box_means(graph, x, height, reducing_gap)
    x, box_width = _box_means(graph, _turned(graph, x), width, reducing_gap)
    across = _bicubic(graph, old_width, box_width, width)
    down = _bicubic(graph, old_height, box_height, height)
    x = _weighted_sums(graph, across, _to_bytes(graph, x))
    x = _weighted_sums(graph, down, _turned(graph, x))
    return graph.op("Transpose", x, perm=[0, 2, 3, 1])


def _weighted_sums(graph: Graph, shares: str, x: str) -> str:
    """shares @ x in Pillow's fixed point, where 2²² stands for 1, and then rounded to bytes.

    float32 cannot hold such sums, but it does hold those for each half of the shares' bits.
    """
    op = graph.op
    high = op("Round", op("Div", shares, HALF_BITS))
    low = op("Sub", shares, op("Mul", high, HALF_BITS))
    carried = op("Floor", op("Div", op("MatMul", low, x), HALF_BITS))
    return _to_bytes(graph, op("Div", op("Add", op("MatMul", high, x), carried), HALF_BITS))


def _to_bytes(graph: Graph, x: str) -> str:
    """Round to whole numbers from 0 to 255, with halves going up. They stay float32."""
    return graph.op("Clip", graph.op("Floor", graph.op("Add", x, 0.5)), 0.0, 255.0)


def _turned(graph: Graph, x: str) -> str:
    return graph.op("Transpose", x, perm=[0, 1, 3, 2])


def _box_means(graph: Graph, x: str, wanted: int, gap: int | None) -> tuple[str, str]:
    """Average runs of `box` lines, leaving `gap` for each wanted one; returns `box` too.

    (N, C, L, any) -> (N, C, ⌈L / box⌉, any). The last run may be shorter.
    """
    if gap is None:
        return x, graph.constant([1])
    op, length = graph.op, graph.length(x, 2)
    box = op("Max", op("Div", length, [gap * wanted]), [1])
    missing = op("Mod", op("Neg", length), box)
    padded = op("Pad", x, op("Concat", [0] * 6, missing, [0], axis=0))
    boxes = op("Reshape", padded, op("Concat", [0, 0, -1], box, graph.length(x, 3), axis=0))
    starts = op("Range", 0, op("Squeeze", length), op("Squeeze", box))
    counts = graph.cast(op("Min", op("Sub", length, starts), box), np.float32)
    return op("Div", op("ReduceSum", boxes, [3], keepdims=0), op("Unsqueeze", counts, [1])), box


def _bicubic(graph: Graph, length: str, box: str, wanted: int) -> str:
    """Each box's share in each new line, as a whole number of 2⁻²².  (wanted, boxes)

    It is Keys's cubic, widened when shrinking. Only float64 rounds the shares as Pillow does.
    """

    def op(kind: str, *inputs: Any) -> str:
        return graph.op(kind, *(graph.cast(each, np.float64) for each in inputs))

    def polynomial(t: str, *coefficients: float) -> str:
        value: Any = coefficients[0]  # of the highest power
        for coefficient in coefficients[1:]:
            value = op("Add", op("Mul", value, t), coefficient)
        return value

    length, box = graph.op("Squeeze", length), graph.op("Squeeze", box)
    # Positions are counted in 1 / (2 · wanted) of an old line, so that they are whole numbers.
    old = op("Mul", op("Add", op("Mul", graph.op("Range", 0, length, box), 2), box), wanted)
    new = op("Mul", 2 * np.arange(wanted)[:, None] + 1, length)
    spacing = op("Mul", op("Max", length, wanted), 2)
    t = op("Min", op("Div", op("Abs", op("Sub", old, new)), spacing), 2)
    near, far = polynomial(t, 1.5, -2.5, 0, 1), polynomial(t, -0.5, 2.5, -4, 2)
    shares = graph.op("Where", op("Less", t, 1), near, far)
    shares = op("Mul", op("Div", shares, graph.op("ReduceSum", shares, [1])), HALF_BITS**2)
    rounded = graph.cast(op("Add", shares, op("Mul", op("Sign", shares), 0.5)), np.int64)
    return graph.cast(rounded, np.float32)
