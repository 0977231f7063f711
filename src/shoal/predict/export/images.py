"""Resizing as Pillow does it, for images whose size is known only when the graph runs.

ONNX's own `Resize` does not round between the two passes, or average boxes of pixels first. The
backbone's 8-bit products would magnify the difference.
"""

import numpy as np

from shoal.compute.graph import Graph
from shoal.inputs.images import Size

REDUCING_GAP = 3  # with which `inputs.images` decodes photos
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
    x = graph.op("MatMul", across, _to_bytes(graph, x))
    x = graph.op("MatMul", down, _turned(graph, _to_bytes(graph, x)))
    return graph.op("Transpose", _to_bytes(graph, x), perm=[0, 2, 3, 1])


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
    """Each box's share in each new line: Keys's cubic, widened when shrinking.  (wanted, boxes)"""
    op = graph.op
    length, box = (graph.cast(op("Squeeze", each), np.float32) for each in (length, box))
    # Positions are counted in 1 / (2 · wanted) of an old line, so that they are whole numbers.
    old = op("Mul", op("Add", op("Mul", op("Range", 0.0, length, box), 2.0), box), float(wanted))
    new = op("Mul", 2.0 * np.arange(wanted)[:, None] + 1, length)
    spacing = op("Mul", op("Max", length, float(wanted)), 2.0)
    t = op("Min", op("Div", op("Abs", op("Sub", old, new)), spacing), 2.0)
    near, far = (_polynomial(graph, t, each) for each in ([1.5, -2.5, 0, 1], [-0.5, 2.5, -4, 2]))
    shares = op("Where", op("Less", t, 1.0), near, far)
    return op("Div", shares, op("ReduceSum", shares, [1]))


def _polynomial(graph: Graph, t: str, coefficients: list[float]) -> str:
    """The highest power's coefficient comes first."""
    value = graph.constant(coefficients[0])
    for coefficient in coefficients[1:]:
        value = graph.op("Add", graph.op("Mul", value, t), float(coefficient))
    return value
