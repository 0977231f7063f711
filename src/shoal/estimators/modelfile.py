"""The model file: one safetensors file, with nothing pickled. See `docs/model-file.md`."""

import json
import os
import zlib
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from shoal import __version__
from shoal.estimators.base import Classifier
from shoal.estimators.knn import KNNClassifier
from shoal.estimators.model import INPUT_DESCRIPTION, Model
from shoal.estimators.nets import LinearClassifier, NetClassifier
from shoal.features import HOG, PCA, ColorHistogram, Patches, Pretrained
from shoal.files import write_atomically

FORMAT_VERSION = 1
STEPS = {
    step.__name__: step
    for step in (
        Model,
        KNNClassifier,
        LinearClassifier,
        NetClassifier,
        PCA,
        HOG,
        ColorHistogram,
        Patches,
        Pretrained,
    )
}

Tensors = dict[str, np.ndarray]


@runtime_checkable
class Convertible(Protocol):
    """A model of another shape, such as the course's."""

    def to_model(self) -> Model: ...


def save_model(model: Model | Classifier | Convertible, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or classifier. An earlier file is replaced whole, or not at all."""
    model = Model.around(model.to_model() if isinstance(model, Convertible) else model)
    check_is_fitted(model, "classifier_")
    tensors: Tensors = {}
    description = json.dumps(_encode(model, "model", tensors))
    metadata = {
        "format": "shoal-model",
        "format_version": str(FORMAT_VERSION),
        "shoal_version": __version__,
        "model": description,
        "checksum": _checksum(description, tensors),
    }
    write_atomically(Path(path), safetensors.numpy.save(tensors, metadata))


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save_model` or `shoal train` wrote."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file at {path}")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is cut short or is not a safetensors file (shoal never opens pickles); "
            "copy or train the model again"
        ) from error
    if metadata.get("checksum") != _checksum(metadata.get("model", ""), tensors):
        raise ValueError(f"{path} is damaged: its checksum is wrong; copy or train the model again")
    try:
        return Model.around(_decode(json.loads(metadata["model"]), tensors))
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{path} was written by shoal {metadata.get('shoal_version')} and uses something that "
            f"shoal {__version__} lacks ({error}); upgrade shoal"
        ) from error


def _check_format(path: object, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "shoal-model" or not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not a shoal model")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but shoal {__version__} reads up to version "
            f"{FORMAT_VERSION}; upgrade shoal"
        )


def _checksum(description: str, tensors: Tensors) -> str:
    crc = zlib.crc32(description.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.data, crc)
    return f"{crc:08x}"


def _encode(value: Any, name: str, tensors: Tensors) -> Any:
    """`value` as JSON, with its numeric arrays moved to `tensors` under paths from `name`."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _encode(item, f"{name}.{key}", tensors) for key, item in items.items()}

    if isinstance(value, BaseEstimator):
        if STEPS.get(type(value).__name__) is not type(value):
            raise TypeError(f"a model file cannot hold a {type(value).__name__}")
        fitted = {k: v for k, v in vars(value).items() if k in (*value.stored, *INPUT_DESCRIPTION)}
        settings = value.get_params(deep=False)
        for placement in ("device", "precision"):  # so that it loads on the CPU
            settings.pop(placement, None)
        return {"step": type(value).__name__, "settings": each(settings), "fitted": each(fitted)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        tensors[name] = np.ascontiguousarray(value)
        return {"tensor": name}
    if isinstance(value, np.ndarray):
        items = value.tolist() if value.dtype == object else value.astype(str).tolist()
        return {"array": _encode(items, name, tensors), "dtype": value.dtype.str}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, list | tuple):
        return [_encode(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, tensors: Tensors) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode(item, tensors) for key, item in items.items()}

    match value:
        case {"step": kind, "settings": settings, "fitted": fitted}:
            step = STEPS[kind](**each(settings))
            step.__dict__.update(each(fitted))
            return step
        case {"tensor": name}:
            return tensors[name]
        case {"array": items, "dtype": dtype}:
            return np.array(items, dtype)
        case {"dict": items}:
            return each(items)
        case list():
            return tuple(_decode(item, tensors) for item in value)
    return value
