"""Searches by brute force in float32: kNN's vote, and the test for unknown inputs."""

import numpy as np

from shoal.compute.graph import Graph
from shoal.predict.classifiers import FittedKNN
from shoal.predict.unknown import UnknownTest

TINY = np.finfo(np.float32).tiny


def is_unknown(graph: Graph, x: str, test: UnknownTest) -> str:
    """(N, D) -> bool (N,)"""
    embeddings = graph.op("Slice", x, [test.columns.start], [test.columns.stop], [1])
    distances = _cosine_distances(graph, embeddings, test.rows)
    return graph.op("Greater", graph.op("ReduceMin", distances, [1], keepdims=0), test.threshold)


def vote_shares(graph: Graph, x: str, knn: FittedKNN) -> str:
    """As `neighbors.votes.vote` counts them.  (N, D) -> (N, C)"""
    op, rows = graph.op, knn.rows.stored()
    if knn.metric == "cosine":
        distances = _cosine_distances(graph, x, rows)
    else:
        distances = _norms_of_differences(graph, x, rows, knn.metric)
    distances, found = graph.outputs(2, "TopK", distances, [knn.n_neighbors], largest=0)
    weight = _vote_weights(graph, distances, knn)
    if knn.rows.weights is not None:
        counted = op("Mul", weight, op("Gather", knn.rows.weights, found))
        weight = op("Where", op("Greater", op("ReduceMax", counted, [1]), 0.0), counted, weight)
    labels = op("Gather", knn.rows.labels.astype(np.int64), found)
    zeros = op("ConstantOfShape", op("Concat", graph.length(x, 0), [knn.width], axis=0))
    totals = op("ScatterElements", zeros, labels, weight, axis=1, reduction="add")
    return op("Div", totals, op("ReduceSum", weight, [1]))


def _vote_weights(graph: Graph, distances: str, knn: FittedKNN) -> str:
    op = graph.op
    nearest = op("ReduceMin", distances, [1])
    if knn.weights == "distance":
        return op("Where", op("Greater", distances, 0.0), op("Div", nearest, distances), 1.0)
    if knn.weights == "exp":
        return op("Exp", op("Div", op("Sub", nearest, distances), float(knn.temperature)))
    return op("Expand", 1.0, op("Shape", distances))


def _cosine_distances(graph: Graph, x: str, rows: np.ndarray) -> str:
    """The file holds the rows in their own type, which may be narrow.  (N, D) -> (N, M)"""
    columns = _unit_vectors(graph, graph.cast(rows.T, np.float32), axis=0)
    cosines = graph.op("MatMul", _unit_vectors(graph, x, axis=1), columns)
    return graph.op("Relu", graph.op("Sub", 1.0, cosines))


def _unit_vectors(graph: Graph, x: str, axis: int) -> str:
    return graph.op("Div", x, graph.op("Max", graph.op("ReduceL2", x, [axis]), TINY))


def _norms_of_differences(graph: Graph, x: str, rows: np.ndarray, metric: str) -> str:
    """For one query at a time, which bounds the memory. A matrix product would lose precision."""
    stored = graph.cast(rows, np.float32)

    def distances(body: Graph, query: str) -> str:
        norm = {"l1": "ReduceL1", "l2": "ReduceL2"}[metric]
        return body.op(norm, body.op("Sub", stored, query), [1], keepdims=0)

    return graph.for_each_row(x, distances)
