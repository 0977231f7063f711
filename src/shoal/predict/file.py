"""The model file: one safetensors file, with nothing pickled. See `docs/model-file.md`."""

import json
import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from shoal import __version__
from shoal.features.base import ImageStep
from shoal.features.pretrained import FittedPretrained
from shoal.files import errors_naming, write_atomically
from shoal.predict import version1
from shoal.predict.predictor import Predictor
from shoal.predict.schema import Tensors, decode, encode
from shoal.predict.steps import Step

FORMAT_VERSION = 2
NAME_IN_RUN = "model.safetensors"

Settings = dict[str, Any]  # of the estimator that was trained, for `load_model`


def load_predictor(path: str | os.PathLike[str]) -> Predictor:
    """Read a model file, or a run's folder, only to predict. This needs no scikit-learn."""
    return read_model(path)[0]


def write_model(predictor: Predictor, settings: Settings, path: str | os.PathLike[str]) -> None:
    tensors: Tensors = {}
    parts = {"predictor": predictor, "estimator": settings}
    description = json.dumps({name: encode(part, name, tensors) for name, part in parts.items()})
    metadata = {
        "format": "shoal-model",
        "format_version": str(FORMAT_VERSION),
        "shoal_version": __version__,
        "model": description,
        "checksum": _checksum(description, tensors),
    }
    write_atomically(Path(path), safetensors.numpy.save(tensors, metadata))


def read_model(path: str | os.PathLike[str]) -> tuple[Predictor, Settings]:
    path = Path(path, NAME_IN_RUN) if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file at {path}")
    try:
        with errors_naming(path), safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            version = _format_version(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is cut short or is not a safetensors file (shoal never opens pickles); "
            "copy or train the model again"
        ) from error
    if metadata.get("checksum") != _checksum(metadata.get("model", ""), tensors):
        raise ValueError(f"{path} is damaged: its checksum is wrong; copy or train the model again")
    try:
        model = decode(json.loads(metadata["model"]), tensors)
        predictor, settings = (
            version1.upgraded(model) if version == 1 else (model["predictor"], model["estimator"])
        )
    except (KeyError, TypeError) as error:
        raise too_new(path, error) from error
    steps = tuple(_with_backbones_found(step, path) for step in predictor.steps)
    return replace(predictor, steps=steps), settings


def too_new(path: object, error: Exception) -> ValueError:
    return ValueError(
        f"{path} uses something that shoal {__version__} lacks ({error}); upgrade shoal"
    )


def _with_backbones_found(step: Step, path: Path) -> Step:
    if not isinstance(step, ImageStep):
        return step
    kinds = (k.found_from(path) if isinstance(k, FittedPretrained) else k for k in step.kinds)
    return replace(step, kinds=tuple(kinds))


def _format_version(path: Path, metadata: dict[str, str]) -> int:
    version = metadata.get("format_version", "")
    if metadata.get("format") != "shoal-model" or not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not a shoal model")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, but shoal {__version__} reads up to version "
            f"{FORMAT_VERSION}; upgrade shoal"
        )
    return int(version)


def _checksum(description: str, tensors: Tensors) -> str:
    crc = zlib.crc32(description.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.data, crc)
    return f"{crc:08x}"
