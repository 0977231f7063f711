"""DINOv2 as an ONNX graph of standard operators, built from its weights.

A `Scan` takes the images one at a time, so the scale to which an activation is rounded, and with it
the embedding, depends on that image alone. The pixels' normalisation, the norms' gains and the
layer scales are folded into the weights, and the last block computes only the class token.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from shoal.compute.graph import Graph, tensor

EPSILON = 1e-6  # of the layer norms
LARGEST_CODE = 63  # of a weight. With 7 bits, no sum saturates on a CPU without VNNI.
LARGE_SIZE = 448  # pixels; beyond, the scores of all heads at once would fill the memory

Weights = Mapping[str, np.ndarray]  # under the names of transformers' `Dinov2Model`
Affine = tuple[np.ndarray, np.ndarray]  # W (D, H) and b (H,), of x @ W + b


def build_model(
    weights: Weights,
    size: int,
    heads: int,
    mean: Sequence[float],
    std: Sequence[float],
    rounded: bool = True,
) -> onnx.ModelProto:
    """From "images", uint8 (N, size, size, 3), to "embeddings", float32 (N, D).

    `mean` and `std` are of pixels from 0 to 1. Unless `rounded`, all products are in float32.
    """
    graph = _Graph(rounded, head_by_head=size > LARGE_SIZE)
    width = len(weights["layernorm.weight"])
    depth = sum(name.endswith(".norm1.weight") for name in weights)
    x = _tokens(graph, "image", weights, size, np.array(mean), np.array(std))
    for i in range(depth):
        block = _within(weights, f"encoder.layer.{i}.")
        x = _attention(graph, x, block, heads, only_class_token=i == depth - 1)
        x = _mlp(graph, x, block)
    gain, shift = weights["layernorm.weight"], weights["layernorm.bias"]
    x = graph.op("LayerNormalization", x, gain, shift, epsilon=EPSILON)
    embedding = graph.op("Reshape", x, [width])

    one = [tensor("image", np.uint8, [size, size, 3])], [tensor(embedding, np.float32, [width])]
    body = helper.make_graph(graph.nodes, "one_image", *one, graph.constants)
    outer = Graph("batch")
    outer.name(outer.op("Scan", "images", body=body, num_scan_inputs=1), "embeddings")
    images = tensor("images", np.uint8, ["N", size, size, 3])
    return outer.model([images], [tensor("embeddings", np.float32, ["N", width])])


class _Graph(Graph):
    """With the two layers that a transformer repeats."""

    def __init__(self, rounded: bool, head_by_head: bool) -> None:
        super().__init__("dinov2")
        self.rounded, self.head_by_head = rounded, head_by_head

    def normalise(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, np.ones(width), epsilon=EPSILON)

    def affine(self, x: str, layer: Affine) -> str:
        """x @ W + b. ONNX Runtime knows the rounded form, and runs it as one operator."""
        W, b = layer
        if not self.rounded:
            return self.op("Add", self.op("MatMul", x, W), b)
        steps = np.maximum(np.abs(W).max(axis=0) / LARGEST_CODE, np.finfo(np.float32).tiny)
        codes, step, zero = self.outputs(3, "DynamicQuantizeLinear", x)
        sums = self.op("MatMulInteger", codes, np.rint(W / steps).astype(np.int8), zero)
        floats = self.cast(sums, np.float32)
        return self.op("Add", self.op("Mul", floats, self.op("Mul", step, steps)), b)


def _tokens(
    graph: _Graph, image: str, weights: Weights, size: int, mean: np.ndarray, std: np.ndarray
) -> str:
    """The class token, then one for each patch.  (size, size, 3) -> (T, D)"""
    weights = _within(weights, "embeddings.")
    filters = weights["patch_embeddings.projection.weight"].astype(np.float64)  # (D, 3, P, P)
    width, _, patch, _ = filters.shape
    side = size // patch
    W = (filters.transpose(2, 3, 1, 0) / (255 * std[:, None])).reshape(-1, width)
    b = weights["patch_embeddings.projection.bias"] - filters.sum(axis=(2, 3)) @ (mean / std)
    positions = weights["position_embeddings"][0]

    x = graph.op("Slice", image, [0, 0], [side * patch] * 2, [0, 1])
    x = graph.op("Reshape", x, [side, patch, side, patch * 3])
    x = graph.op("Reshape", graph.op("Transpose", x, perm=[0, 2, 1, 3]), [side * side, -1])
    x = graph.op("MatMul", graph.cast(x, np.float32), W)
    x = graph.op("Add", x, b + _resized(positions[1:], side))
    return graph.op("Concat", weights["cls_token"][0] + positions[:1], x, axis=0)


def _attention(graph: _Graph, x: str, block: Weights, heads: int, only_class_token: bool) -> str:
    """x + softmax(q kᵀ / √d) v, projected.  (T, D) -> (T, D) or (1, D)"""
    width = len(block["norm1.weight"])
    head_width = width // heads
    (Wq, bq), (Wk, bk), (Wv, bv) = (
        _after_norm(block, "norm1", f"attention.attention.{name}")
        for name in ("query", "key", "value")
    )
    root = math.sqrt(head_width)
    layer = np.hstack([Wq / root, Wk, Wv]), np.hstack([bq / root, bk, bv])
    qkv = graph.affine(graph.normalise(x, width), layer)
    qkv = graph.op("Reshape", qkv, [-1, 3 * heads, head_width])
    qkv = graph.op("Transpose", qkv, perm=[1, 0, 2])
    q, k, v = graph.outputs(3, "Split", qkv, num_outputs=3)  # each (heads, T, d)
    if only_class_token:
        x, q = graph.op("Slice", x, [0], [1], [0]), graph.op("Slice", q, [0], [1], [1])
    if graph.head_by_head:
        each = (graph.outputs(heads, "Split", part, num_outputs=heads) for part in (q, k, v))
        mixes = [_mix(graph, *head) for head in zip(*each, strict=True)]
        mixed = graph.op("Concat", *mixes, axis=0)
    else:
        mixed = _mix(graph, q, k, v)
    mixed = graph.op("Reshape", graph.op("Transpose", mixed, perm=[1, 0, 2]), [-1, width])
    projection = _before_scale(block, "attention.output.dense", "layer_scale1")
    return graph.op("Add", x, graph.affine(mixed, projection))


def _mix(graph: _Graph, q: str, k: str, v: str) -> str:
    scores = graph.op("MatMul", q, graph.op("Transpose", k, perm=[0, 2, 1]))
    return graph.op("MatMul", graph.op("Softmax", scores), v)


def _mlp(graph: _Graph, x: str, block: Weights) -> str:
    """x + gelu(norm(x) W₁) W₂, where gelu(h) = h (1 + erf(h / √2)) / 2."""
    normal = graph.normalise(x, len(block["norm2.weight"]))
    h = graph.affine(normal, _after_norm(block, "norm2", "mlp.fc1"))
    gate = graph.op("Add", graph.op("Erf", graph.op("Div", h, math.sqrt(2))), 1.0)
    h = graph.op("Mul", graph.op("Mul", h, gate), 0.5)
    return graph.op("Add", x, graph.affine(h, _before_scale(block, "mlp.fc2", "layer_scale2")))


def _after_norm(block: Weights, norm: str, layer: str) -> Affine:
    """The layer, with the gain and the shift of the norm before it."""
    W, b = block[f"{layer}.weight"].T, block[f"{layer}.bias"]
    shift = (block[f"{norm}.bias"][:, None] * W).sum(axis=0, dtype=np.float64)
    return block[f"{norm}.weight"][:, None] * W, b + shift


def _before_scale(block: Weights, layer: str, scale: str) -> Affine:
    """The layer, with the scale after it."""
    gain = block[f"{scale}.lambda1"]
    return block[f"{layer}.weight"].T * gain, block[f"{layer}.bias"] * gain


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """Bicubic interpolation of a square grid, with Keys's a = −3/4.  (S², D) -> (side², D)"""
    old = math.isqrt(len(positions))
    centres = (np.arange(side)[:, None] + 0.5) * old / side - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t = np.abs(centres - taps)
    shares = np.where(t <= 1, (1.25 * t - 2.25) * t**2 + 1, -0.75 * (t - 1) * (t - 2) ** 2)
    matrix = np.zeros((side, old))
    np.add.at(matrix, (np.arange(side)[:, None], taps.clip(0, old - 1)), shares)
    down = (matrix @ positions.reshape(old, -1)).reshape(side, old, -1)
    return (matrix @ down).reshape(side * side, -1)


def _within(weights: Weights, prefix: str) -> Weights:
    return {name[len(prefix) :]: w for name, w in weights.items() if name.startswith(prefix)}
