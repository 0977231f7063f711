"""The steps before a classifier. Each takes float32 rows (N, D), and gives others."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shoal.compute.graph import Graph
from shoal.features.base import ImageStep, cell_weights
from shoal.features.patches import FLAT, THRESHOLD, FittedPatches, patch_starts
from shoal.features.pca import FittedPCA
from shoal.features.pretrained import FittedPretrained
from shoal.features.scaling import Scaler
from shoal.predict.export.images import resized

Shape = tuple[int, int, int]
Writer = Callable[..., str]

NAMES = {"FittedHOG": "HOG features", "FittedColors": "colour histograms"}


def writer_of(part: object, writers: Mapping[type, Writer]) -> Writer:
    if (kind := type(part)) not in writers:
        raise ValueError(
            f"{NAMES.get(kind.__name__, kind.__name__)} cannot be exported; "
            "train again with --features pretrained, patches or pixels"
        )
    return writers[kind]


def add_step(graph: Graph, x: str, step: Any) -> str:
    return writer_of(step, STEPS)(graph, x, step)


def _scaling(graph: Graph, x: str, scaler: Scaler) -> str:
    return graph.op("Mul", graph.op("Sub", x, scaler.mean), scaler.scale)


def _pca(graph: Graph, x: str, pca: FittedPCA) -> str:
    return graph.op("MatMul", graph.op("Sub", x, pca.mean), pca.projection().matrix)


def _image_features(graph: Graph, x: str, step: ImageStep) -> str:
    """With `mirror`, the rows of the mirror images follow."""
    images = graph.op("Reshape", x, [-1, *step.shape])
    if step.mirror:
        mirrored = graph.op("Gather", images, np.arange(step.shape[1])[::-1], axis=2)
        images = graph.op("Concat", images, mirrored, axis=0)
    parts = [writer_of(kind, FEATURES)(graph, images, kind, step.shape) for kind in step.kinds]
    return graph.op("Concat", *parts, axis=1) if parts else graph.op("Flatten", images)


def _patches(graph: Graph, images: str, kind: FittedPatches, shape: Shape) -> str:
    op, length = graph.op, len(kind.filters)
    ys, xs = (patch_starts(side - kind.size + 1) for side in shape[:2])
    x = op("Div", images, float(kind.contrast))
    x = op("Gather", x, xs[:, None] + np.arange(kind.size), axis=2)
    x = op("Gather", x, ys[:, None] + np.arange(kind.size), axis=1)  # (N, Y, size, X, size, C)
    x = op("Reshape", op("Transpose", x, perm=[0, 1, 3, 2, 4, 5]), [0, -1, length])
    x = op("Sub", x, op("ReduceMean", x, [2]))  # first, so that an offset costs no precision
    x = op("LayerNormalization", x, np.ones(length), epsilon=FLAT)
    x = op("MatMul", x, np.hstack([kind.filters, -kind.filters]))
    x = op("Relu", op("Sub", x, THRESHOLD))
    down, across = (cell_weights(len(p), kind.cells) * (kind.cells / len(p)) for p in (ys, xs))
    x = op("MatMul", down, op("Reshape", x, [0, len(ys), -1]))
    x = op("MatMul", across, op("Reshape", x, [0, kind.cells, len(xs), -1]))
    return op("Flatten", op("Sqrt", x))


def _backbone(graph: Graph, images: str, kind: FittedPretrained, shape: Shape) -> str:
    return graph.call(kind.onnx_model(), backbone_input(graph, images, kind, shape))


def backbone_input(graph: Graph, images: str, kind: FittedPretrained, shape: Shape) -> str:
    """float32 (N, *shape) -> uint8 (N, size, size, 3)"""
    x = graph.op("Sub", images, float(kind.black))
    x = graph.op("Mul", x, 255 / (kind.white - kind.black))
    x = graph.op("Round", graph.op("Clip", x, 0.0, 255.0))
    if shape[:2] != (kind.size, kind.size):
        x = resized(graph, x, (kind.size, kind.size))
    return graph.cast(graph.op("Expand", x, [1, 1, 1, 3]), np.uint8)


STEPS: dict[type, Writer] = {Scaler: _scaling, FittedPCA: _pca, ImageStep: _image_features}
FEATURES: dict[type, Writer] = {FittedPatches: _patches, FittedPretrained: _backbone}
