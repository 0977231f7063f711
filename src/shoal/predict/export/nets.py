"""A network's layers, as they work at test time. `nn/layers.py` has the formulas."""

from shoal.compute.graph import Graph
from shoal.nn import cells, layers
from shoal.nn.network import Network
from shoal.nn.network_layers import (
    Activation,
    Affine,
    BatchNorm,
    ClassScores,
    LayerNorm,
    Params,
    RegionMean,
    SharedAffine,
)
from shoal.predict.classifiers import FittedNet
from shoal.predict.export.steps import Writer, writer_of


def net_scores(graph: Graph, x: str, net: FittedNet) -> str:
    """(N, D) -> (N, C)"""
    for layer in Network(net.params, net.activation, sharing=net.sharing).layers:
        x = writer_of(layer, LAYERS)(graph, x, layer, net.params)
    return x


def _affine(graph: Graph, x: str, layer: Affine, params: Params) -> str:
    return graph.op("Add", graph.op("MatMul", x, params[layer.w]), params[layer.b])


def _shared_affine(graph: Graph, x: str, layer: SharedAffine, params: Params) -> str:
    """It is a convolution. Between layers, the cells are held as (N, Y, X, D)."""
    w = params[layer.w]
    filters = w.reshape(layer.size, layer.size, -1, w.shape[1]).transpose(3, 2, 0, 1)
    x = graph.op("Reshape", x, [-1, *layer.grid, filters.shape[1]])
    out = graph.op("Conv", graph.op("Transpose", x, perm=[0, 3, 1, 2]), filters, params[layer.b])
    return graph.op("Transpose", out, perm=[0, 2, 3, 1])


def _region_mean(graph: Graph, x: str, layer: RegionMean, params: Params) -> str:
    means = []
    for ys, xs in cells.regions(layer.grid):
        region = graph.op("Slice", x, [ys.start, xs.start], [ys.stop, xs.stop], [1, 2])
        means.append(graph.op("ReduceMean", region, [1, 2], keepdims=0))
    return graph.op("Concat", *means, axis=1)


def _batch_norm(graph: Graph, x: str, layer: BatchNorm, params: Params) -> str:
    gain = params[layer.gamma] * (params[layer.var] + layers.NORM_EPSILON) ** -0.5
    centred = graph.op("Sub", x, params[layer.mean])
    return graph.op("Add", graph.op("Mul", centred, gain), params[layer.beta])


def _layer_norm(graph: Graph, x: str, layer: LayerNorm, params: Params) -> str:
    gamma, beta = params[layer.gamma], params[layer.beta]
    return graph.op("LayerNormalization", x, gamma, beta, epsilon=layers.NORM_EPSILON)


def _activation(graph: Graph, x: str, layer: Activation, params: Params) -> str:
    return ACTIVATIONS[layer.function](graph, x)


def _gelu(graph: Graph, x: str) -> str:
    op = graph.op
    slope = op("Add", op("Mul", op("Mul", x, x), layers.GELU_B), layers.GELU_A)
    return op("Mul", x, op("Add", op("Mul", op("Tanh", op("Mul", slope, x)), 0.5), 0.5))


LAYERS: dict[type, Writer] = {
    Affine: _affine,
    ClassScores: _affine,
    SharedAffine: _shared_affine,
    RegionMean: _region_mean,
    BatchNorm: _batch_norm,
    LayerNorm: _layer_norm,
    Activation: _activation,
}
ACTIVATIONS: dict[object, Writer] = {
    layers.relu_forward: lambda graph, x: graph.op("Relu", x),
    layers.leaky_relu_forward: lambda graph, x: graph.op("LeakyRelu", x, alpha=layers.LEAKY_SLOPE),
    layers.sigmoid_forward: lambda graph, x: graph.op("Sigmoid", x),
    layers.gelu_forward: _gelu,
}
