"""Predictions for files, folders, tables and arrays, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shoal.compute.blocks import blocks
from shoal.data.load import resized
from shoal.data.readers import npy, tables
from shoal.data.readers.folders import is_photo
from shoal.data.readers.names import files_under, part_named
from shoal.data.readers.options import Options
from shoal.data.survey import check_finite
from shoal.estimators import KNNClassifier, Model
from shoal.inputs.images import Photo
from shoal.text import listing

BATCH_VALUES, BATCH_ROWS = 2**24, 2**16

Batch = tuple[Sequence[str], np.ndarray]
Complain = Callable[[str], None]


@dataclass(frozen=True)
class Predictions:
    """For each of some inputs, its best classes and their scores, the best first."""

    inputs: Sequence[str]
    classes: np.ndarray  # (N, top) indices into the model's classes
    scores: np.ndarray  # (N, top)


def options_for(model: Model) -> Options:
    """How to read data for a trained model."""
    columns, label = tuple(getattr(model, "feature_names_in_", ())), getattr(model, "label_", None)
    return Options(shape=model.input_shape_, columns=columns, trained_label=label)


def score_kind(model: Model) -> str:
    if isinstance(model.classifier, KNNClassifier):
        return "vote share"
    return "probability" if hasattr(model, "predict_proba") else "margin"


def predict(
    model: Model, inputs: Sequence[Path], top: int, complain: Complain
) -> Iterator[Predictions]:
    """`complain` hears of each photo that cannot be read; the rest are still predicted."""
    if missing := [str(path) for path in inputs if not path.exists()]:
        raise FileNotFoundError(f"there is no {listing(missing)}")
    for names, X in _batches(model, inputs, complain):
        done = 0
        for scores in model.row_scores(X):
            some, done = names[done : done + len(scores)], done + len(scores)
            if top == 1:
                best = scores.argmax(axis=1, keepdims=True)
            else:
                best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
            if score_kind(model) != "margin":
                scores = model.classifier_.probabilities(scores)
            yield Predictions(some, best, np.take_along_axis(scores, best, 1))


def _batches(model: Model, inputs: Sequence[Path], complain: Complain) -> Iterator[Batch]:
    photos: list[str] = []  # neighbouring photo arguments are decoded together
    for path in inputs:
        suffix = path.suffix.lower()
        if path.is_dir():
            if not (found := list(filter(is_photo, files_under(path)))):
                raise ValueError(f"{path} has no photos; give tables and arrays by their own names")
            photos += found
        elif suffix in (*tables.SUFFIXES, ".npy", ".npz"):
            yield from _photo_batches(model, photos, photos, complain)
            yield from _array(model, path) if suffix[:3] == ".np" else _table(model, path, complain)
            photos = []
        else:
            photos.append(str(path))
    yield from _photo_batches(model, photos, photos, complain)


def _photo_batches(
    model: Model, photos: Sequence[Photo], names: Sequence[str], complain: Complain
) -> Iterator[Batch]:
    for positions, X, failures in model.decoded(photos):
        for i, reason in failures.items():
            complain(f"cannot read {names[i]} ({reason})")
        if kept := [names[i] for i in positions if i not in failures]:
            yield kept, X[[i not in failures for i in positions]]


def _table(model: Model, path: Path, complain: Complain) -> Iterator[Batch]:
    for chunk in tables.read_chunks(path, replace(options_for(model), labelled=False)):
        if isinstance(chunk.inputs, list):
            yield from _photo_batches(model, chunk.inputs, chunk.names, complain)
        else:
            yield chunk.names, chunk.inputs


def _array(model: Model, path: Path) -> Iterator[Batch]:
    """An .npz file's only array, or else its test inputs, or else its inputs."""
    with npy.open_arrays([path]) as arrays:
        keys = list(arrays) if len(arrays) == 1 else [k for k in arrays if npy.role_of(k) == "X"]
        keys = [key for key in keys if part_named(key) == "test"] or keys
        if len(keys) != 1:
            raise ValueError(f"{path} holds {listing(list(arrays))}; name the inputs X or x_test")
        X = arrays[keys[0]]()
    X, shape, file = np.atleast_1d(X), model.input_shape_, path.name
    X = X[None] if X.shape in (shape, shape[:2]) and X.size == model.n_features_in_ else X
    for block in blocks(len(X), min(BATCH_VALUES // model.n_features_in_, BATCH_ROWS)):
        rows, names = npy.as_inputs(X[block]), [f"{file}:{i}" for i in range(len(X))[block]]
        check_finite(rows, names.__getitem__)
        images = len(shape) > 1 and rows.ndim == 4
        other_size = images and shape not in (rows.shape[1:], rows.shape[1:3])
        yield names, resized(rows, shape) if other_size else rows
