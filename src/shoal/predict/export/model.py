"""The whole graph: from the input, through a predictor's steps, to its two outputs."""

import json

import numpy as np
import onnx

from shoal import __version__
from shoal.compute.graph import Graph, tensor
from shoal.inputs.spec import InputSpec
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.export.images import as_decoded
from shoal.predict.export.neighbors import is_unknown, vote_shares
from shoal.predict.export.nets import net_scores
from shoal.predict.export.steps import Writer, add_step, writer_of
from shoal.predict.predictor import Predictor

CLASSIFIERS: dict[type, Writer] = {FittedNet: net_scores, FittedKNN: vote_shares}


def takes_photos(spec: InputSpec) -> bool:
    """Images on other scales, such as 16-bit ones, do not fit in bytes, and come as flat rows."""
    return spec.is_image and spec.white in (1, 255)


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    graph, spec, classifier = Graph("shoal"), predictor.spec, predictor.classifier
    given, x = _input(graph, spec)
    count, width = graph.length("input", 0), len(predictor.classes)
    for step in predictor.steps[: predictor.embedding_steps]:
        x = add_step(graph, x, step)
    if predictor.unknown_test:
        unmirrored = graph.op("Slice", x, [0], count, [0])
        graph.name(is_unknown(graph, unmirrored, predictor.unknown_test), "unknown")
    else:
        graph.name(graph.op("Expand", False, count), "unknown")
    for step in predictor.steps[predictor.embedding_steps :]:
        x = add_step(graph, x, step)
    x = writer_of(classifier, CLASSIFIERS)(graph, x, classifier)

    views = graph.op("Reshape", x, graph.op("Concat", [-1], count, [width], axis=0))
    x = graph.op("ReduceMean", views, [0], keepdims=0)  # of an image and any mirror image
    if classifier.score_kind == "probability":
        x = graph.op("Softmax", graph.op("Div", x, float(classifier.temperature)))
    graph.name(x, "probabilities")

    outputs = tensor("probabilities", np.float32, ["N", width]), tensor("unknown", bool, ["N"])
    model = graph.model([given], outputs)
    model.producer_name, model.producer_version = "shoal", __version__
    metadata = {
        "classes": json.dumps(predictor.classes.tolist(), default=str),
        "score_kind": classifier.score_kind,
    }
    if spec.columns:
        metadata["columns"] = json.dumps(spec.columns)
    onnx.helper.set_model_props(model, metadata)
    return model


def decoding_model(spec: InputSpec) -> onnx.ModelProto:
    """Only the first part of such a graph, to the "rows" that the steps get."""
    graph = Graph("shoal")
    given, x = _input(graph, spec)
    graph.name(x, "rows")
    return graph.model([given], [tensor("rows", np.float32, ["N", spec.width])])


def _input(graph: Graph, spec: InputSpec) -> tuple[onnx.ValueInfoProto, str]:
    """The graph's input, and that as float32 rows on the scale of the training rows."""
    if not takes_photos(spec):
        return tensor("input", np.float32, ["N", spec.width]), "input"
    rows = graph.op("Flatten", as_decoded(graph, "input", spec.image_shape))
    if spec.white == 1:
        rows = graph.op("Div", rows, 255.0)
    return tensor("input", np.uint8, ["N", "H", "W", "C"]), rows
