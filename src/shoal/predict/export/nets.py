"""A network's layers, as they work at test time. `nn/layers.py` has the formulas."""

from shoal.compute.graph import Graph
from shoal.nn import layers
from shoal.nn.network import Activation, Affine, BatchNorm, LayerNorm, Network, Params
from shoal.predict.classifiers import FittedNet
from shoal.predict.export.steps import Writer, writer_of


def net_scores(graph: Graph, x: str, net: FittedNet) -> str:
    """(N, D) -> (N, C)"""
    for layer in Network(net.params, net.activation).layers:
        x = writer_of(layer, LAYERS)(graph, x, layer, net.params)
    return x


def _affine(graph: Graph, x: str, layer: Affine, params: Params) -> str:
    return graph.op("Add", graph.op("MatMul", x, params[layer.w]), params[layer.b])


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
