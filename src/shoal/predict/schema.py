"""A predictor as JSON and tensors, in format version 2. See `docs/model-file.md`.

Each kind of value has its name and its fields written out here, so that renaming something in the
code cannot change the format unnoticed.
"""

import os
from typing import Any

import numpy as np

from shoal.data.rows import Rows
from shoal.data.seen import Seen
from shoal.features.base import ImageStep
from shoal.features.color import FittedColors
from shoal.features.hog import FittedHOG
from shoal.features.patches import FittedPatches
from shoal.features.pca import FittedPCA
from shoal.features.pretrained import FittedPretrained
from shoal.features.scaling import Scaler
from shoal.inputs.levels import Levels
from shoal.inputs.spec import InputSpec
from shoal.nn.cells import Sharing
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.unknown import UnknownTest

Tensors = dict[str, np.ndarray]

KINDS: dict[str, tuple[type, str]] = {
    "predictor": (Predictor, "spec steps classifier classes label seen unknown_test"),
    "spec": (InputSpec, "shape dtype levels white columns"),
    "seen": (Seen, "digests places of_bytes sketches"),
    "levels": (Levels, "low high whole"),
    "images": (ImageStep, "shape kinds mirror"),
    "hog": (FittedHOG, "cells orientations contrast"),
    "colors": (FittedColors, "bins cells grey contrast"),
    "patches": (FittedPatches, "size cells contrast filters"),
    "pretrained": (FittedPretrained, "backbone revision size length black white method"),
    "pca": (FittedPCA, "mean components variance variance_ratio whiten"),
    "scaling": (Scaler, "mean scale"),
    "net": (FittedNet, "params activation loss history temperature sharing"),
    "sharing": (Sharing, "grid windows"),
    "knn": (FittedKNN, "rows n_neighbors metric weights temperature"),
    "unknown": (UnknownTest, "rows threshold after_steps first_column"),
}
_NAMES = {kind: name for name, (kind, _) in KINDS.items()}


def encode(value: Any, path: str, tensors: Tensors) -> Any:
    """`value` as JSON, with its numeric arrays moved to `tensors` under names from `path`."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: encode(item, f"{path}.{key}", tensors) for key, item in items.items()}

    if name := _NAMES.get(type(value)):
        return {"kind": name} | each({key: getattr(value, key) for key in KINDS[name][1].split()})
    if isinstance(value, Rows):
        rows = {"values": value.stored(), "labels": value.labels, "classes": value.classes}
        return {"kind": "rows"} | each(rows | {"weights": value.weights})
    if isinstance(value, np.ndarray):
        return _encode_array(value, path, tensors)
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, list | tuple):
        return [encode(item, f"{path}.{i}", tensors) for i, item in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, tensors: Tensors) -> Any:
    def each(items: dict[Any, Any]) -> dict[str, Any]:
        return {key: decode(item, tensors) for key, item in items.items()}

    match value:
        case {"kind": "rows", **fields}:
            return labelled_rows(**each(fields))
        case {"kind": name, **fields}:
            return KINDS[name][0](**each(fields))
        case {"tensor": name}:
            return tensors[name]
        case {"array": items, "dtype": dtype}:
            return _decode_array(items, np.dtype(dtype))
        case {"dict": items}:
            return each(items)
        case dict():
            return each(value)
        case list():
            return tuple(decode(item, tensors) for item in value)
    return value


def labelled_rows(
    values: np.ndarray, labels: np.ndarray, classes: np.ndarray, weights: np.ndarray | None = None
) -> Rows:
    spec, index = InputSpec(values.shape[1:]), np.arange(len(values))
    return Rows(values, spec, index, labels, classes, private=True, weights=weights)


def _encode_array(array: np.ndarray, path: str, tensors: Tensors) -> dict[str, Any]:
    """Whatever is no tensor is an array of labels: text, bytes, dates or durations."""
    kind = array.dtype.kind
    if kind in "biuf" and array.itemsize <= 8:
        tensors[path] = np.require(array, array.dtype.newbyteorder("="), "C")
        return {"tensor": path}
    if kind == "S":
        items = [item.decode("latin-1") for item in array.tolist()]  # one letter for each byte
    elif kind in "mMf":
        items = array.astype(np.int64).tolist()
    else:
        items = encode(array.tolist(), path, tensors)
    return {"array": items, "dtype": "T" if kind == "T" else array.dtype.str}


def _decode_array(items: list[Any], dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "S":
        items = [item.encode("latin-1") for item in items]
    return np.array(items, dtype)
