"""Predictions for files, folders, tables and arrays, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data import npy, tables
from shoal.data.folders import is_photo
from shoal.data.images import Photo
from shoal.data.load import resized
from shoal.data.names import files_under, part_named
from shoal.data.photos import decode_together
from shoal.estimators import KNNClassifier, Model
from shoal.text import listing
from shoal.threads import blocks
from shoal.workflows.evaluate import options_for

BATCH_VALUES = 2**24

Batch = tuple[Sequence[str], np.ndarray]
Complain = Callable[[str], None]


@dataclass(frozen=True)
class Prediction:
    input: str
    labels: list[Any]  # the best first
    scores: list[float]


def score_kind(model: Model) -> str:
    if isinstance(model.classifier, KNNClassifier):
        return "vote share"
    return "probability" if hasattr(model, "predict_proba") else "margin"


def predict(
    model: Model, inputs: Sequence[Path], top: int, complain: Complain
) -> Iterator[Prediction]:
    """`complain` hears of each photo that cannot be read; the rest are still predicted."""
    if missing := [str(path) for path in inputs if not path.exists()]:
        raise FileNotFoundError(f"there is no {listing(missing)}")
    for names, X in _batches(model, inputs, complain):
        scores = model.row_scores(X)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        if score_kind(model) != "margin":
            scores = model.classifier_.probabilities(scores)
        labels, best = model.classes_[order].tolist(), np.take_along_axis(scores, order, 1).tolist()
        yield from map(Prediction, names, labels, best)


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


def _rows_per_batch(model: Model) -> int:
    return BATCH_VALUES // max(model.n_features_in_, 4 * len(model.classes_))


def _photo_batches(
    model: Model, photos: Sequence[Photo], names: Sequence[str], complain: Complain
) -> Iterator[Batch]:
    for block in blocks(len(photos), _rows_per_batch(model)):
        X, failures = decode_together(photos[block], *model.photo_format())
        for i, reason in failures.items():
            complain(f"cannot read {names[block][i]} ({reason})")
        if kept := [i for i in range(len(X)) if i not in failures]:
            yield [names[block.start + i] for i in kept], X[kept]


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
    shape = model.input_shape_
    X = np.atleast_1d(X)
    X = X[None] if X.shape in (shape, shape[:2]) and X.size == model.n_features_in_ else X
    for block in blocks(len(X), _rows_per_batch(model)):
        rows, names = npy.as_inputs(X[block]), [f"{path.name}:{i}" for i in range(len(X))[block]]
        if not (finite := np.isfinite(rows).reshape(len(rows), -1).all(axis=1)).all():
            raise ValueError(f"{names[finite.argmin()]} contains NaN or infinity; mend or drop it")
        other_size = (
            len(shape) > 1 and rows.ndim == 4 and shape not in (rows.shape[1:], rows.shape[1:3])
        )
        yield names, resized(rows, shape) if other_size else rows
