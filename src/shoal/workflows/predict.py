"""Predictions for files, folders, tables and arrays, a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shoal.compute.blocks import blocks
from shoal.data.readers import array_files, arrays, table, tables
from shoal.data.readers.folders import is_photo
from shoal.data.readers.names import files_under, part_named
from shoal.data.readers.options import Options
from shoal.data.readers.roles import left_out_text, roles_in
from shoal.data.rows import Rows
from shoal.inputs.arrays import as_matrix, first_bad_row
from shoal.inputs.images import Photo
from shoal.inputs.photos import Photos, resized
from shoal.inputs.spec import InputSpec
from shoal.predict.predictor import Predictor
from shoal.text import listing
from shoal.workflows.sorting import Sorter

BATCH_VALUES, BATCH_ROWS = 2**24, 2**16

Batch = tuple[Sequence[str], Rows]  # with the name of each
Say = Callable[[str], None]


@dataclass(frozen=True)
class Predictions:
    """For each of some inputs, its best classes and their scores, the best first."""

    inputs: Sequence[str]
    classes: np.ndarray  # (N, top) indices into the model's classes
    scores: np.ndarray  # (N, top)
    listed: np.ndarray  # (N, top) False for a class that no neighbour voted for
    unknown: np.ndarray  # (N,)
    rejected: np.ndarray  # (N,) whether the input is to get no label
    files: Sequence[Photo]  # the photos, if the inputs are such


@dataclass(frozen=True)
class Request:
    """The options of `shoal predict`."""

    top: int = 1
    reject_unknown: bool = False
    min_score: float | None = None
    sort_into: Path | None = None

    def check(self, predictor: Predictor, inputs: Sequence[Path]) -> None:
        if self.reject_unknown and not predictor.unknown_test:
            retrain = "train with --features pretrained, or " if predictor.spec.is_image else ""
            raise ValueError(
                "--reject-unknown needs a model that was trained on embeddings, and this one has "
                f"no test for unknown inputs; {retrain}use --min-score"
            )
        kind, least = predictor.classifier.score_kind, self.min_score
        if least is not None and not math.isfinite(least):
            raise ValueError(f"--min-score is {least}; use a number")
        if least is not None and kind != "margin" and not 0 <= least <= 1:
            raise ValueError(f"--min-score is {least:g}, but the score is a {kind}; use 0 to 1")
        if self.sort_into and self.sort_into.resolve() in [path.resolve() for path in inputs]:
            raise ValueError(
                f"{self.sort_into} is an input; give --sort-into another folder, which may be in it"
            )


def options_for(predictor: Predictor) -> Options:
    """How to read data for a trained model."""
    spec = predictor.spec
    return Options(
        spec=spec,
        columns=spec.columns,
        trained_label=predictor.label,
        text_labels=predictor.classes.dtype.kind in "UOT",
    )


def predict(
    predictor: Predictor, inputs: Sequence[Path], request: Request, complain: Say, remark: Say
) -> Iterator[Predictions]:
    """`complain` hears of each photo that cannot be read; the rest are still predicted.

    `remark` hears how a table was understood.
    """
    if missing := [str(path) for path in inputs if not path.exists()]:
        raise FileNotFoundError(f"there is no {listing(missing)}")
    request.check(predictor, inputs)
    for names, rows in _batches(predictor, inputs, request.sort_into, complain, remark):
        photos = isinstance(rows.source, Photos)
        files, done = [rows.source.files[i] for i in rows.index] if photos else [], 0
        for scores, unknown in predictor.answer_batches(rows):
            some, done = slice(done, done + len(scores)), done + len(scores)
            if request.top == 1:
                best = scores.argmax(axis=1, keepdims=True)
            else:
                best = np.argsort(-scores, axis=1, kind="stable")[:, : request.top]
            reported = np.take_along_axis(predictor.classifier.reported(scores), best, 1)
            listed = (reported > 0) | (predictor.classifier.score_kind != "vote share")
            rejected = unknown & request.reject_unknown
            if request.min_score is not None:
                rejected |= reported[:, 0] < request.min_score
            yield Predictions(names[some], best, reported, listed, unknown, rejected, files[some])


def sort_photos(batch: Predictions, sorter: Sorter) -> None:
    if not batch.files or not all(isinstance(file, str) for file in batch.files):
        raise ValueError(
            f"--sort-into copies photo files, and the row {batch.inputs[0]} is not one"
        )
    for file, best, rejected in zip(batch.files, batch.classes[:, 0], batch.rejected, strict=True):
        sorter.add(Path(str(file)), None if rejected else best)


def _photos_under(folder: Path, sorted_into: Path | None) -> list[str]:
    """Without the copies that an earlier run sorted into a folder inside it."""
    found = list(filter(is_photo, files_under(folder)))
    if sorted_into and sorted_into.is_dir():
        copies = sorted_into.resolve()
        if not folder.resolve().is_relative_to(copies):
            found = [f for f in found if not Path(f).parent.resolve().is_relative_to(copies)]
    if not found:
        raise ValueError(f"{folder} has no photos; give tables and arrays by their own names")
    return found


def _batches(
    predictor: Predictor,
    inputs: Sequence[Path],
    sorted_into: Path | None,
    complain: Say,
    remark: Say,
) -> Iterator[Batch]:
    spec = predictor.spec
    photos: list[str] = []  # neighbouring photo arguments are decoded together
    for path in inputs:
        suffix = path.suffix.lower()
        if path.is_dir():
            photos += _photos_under(path, sorted_into)
        elif suffix in (*table.SUFFIXES, *array_files.SUFFIXES):
            yield from _photo_batches(spec, photos, photos, complain)
            photos = []
            if suffix in table.SUFFIXES:
                try:
                    yield from _table_batches(predictor, path, complain, remark)
                except table.CellError as error:
                    raise table.CellError(error.fact) from error
            else:
                yield from _array_batches(spec, path)
        else:
            photos.append(str(path))
    yield from _photo_batches(spec, photos, photos, complain)


def _photo_batches(
    spec: InputSpec, files: Sequence[Photo], names: Sequence[str], complain: Say
) -> Iterator[Batch]:
    if not files:
        return
    photos = Photos(files, spec.photo_format)
    for part, pixels, failures in photos.batches():
        for i, reason in failures.items():
            complain(f"cannot read {names[i]} ({reason})")
        if kept := [i for i in range(part.start, part.stop) if i not in failures]:
            decoded = Photos(files[part], photos.format, pixels)
            yield [names[i] for i in kept], Rows(decoded, spec, np.array(kept) - part.start)


def _table_batches(predictor: Predictor, path: Path, complain: Say, remark: Say) -> Iterator[Batch]:
    opened = table.open_table(path)
    roles = roles_in(opened, replace(options_for(predictor), labelled=False))
    for line in (*opened.remarks, *left_out_text(opened.header, roles.left_out)):
        remark(line)
    for names, block in tables.named_blocks(opened, roles, skip_bad=False):
        if isinstance(block.inputs, list):
            shown = [
                p if isinstance(p, str) else n for p, n in zip(block.inputs, names, strict=True)
            ]
            yield from _photo_batches(predictor.spec, block.inputs, shown, complain)
        else:
            yield names, _finite_rows(block.inputs, names)


def _array_batches(spec: InputSpec, path: Path) -> Iterator[Batch]:
    """A file's only array, or else its test inputs, or else its inputs."""
    with array_files.open_arrays(path) as found:
        keys = list(found) if len(found) == 1 else arrays.inputs_among(list(found))
        keys = [key for key in keys if part_named(key) == "test"] or keys
        if len(keys) != 1:
            raise ValueError(f"{path} holds {listing(list(found))}; name the inputs X or x_test")
        X = np.atleast_1d(found[keys[0]]())
    one_colour_image = spec.is_image and X.ndim == 3 and X.shape[2] == 3 != spec.shape[1]
    one_grey_image = X.shape == spec.shape[:2] and X.size == spec.width
    if X.shape == spec.shape or one_colour_image or one_grey_image:
        X = X[None]
    for block in blocks(len(X), min(BATCH_VALUES // spec.width, BATCH_ROWS)):
        inputs = arrays.as_inputs(X[block], path)
        names = [f"{path.name}:{i}" for i in range(block.start, block.stop)]
        rows = _finite_rows(inputs, names)
        if not spec.takes_as_it_is(inputs.shape[1:]):
            rows = _finite_rows(resized(inputs, spec.shape), names)
        yield names, rows


def _finite_rows(X: np.ndarray, names: Sequence[str]) -> Rows:
    matrix = as_matrix(X)
    if (row := first_bad_row(matrix)) is not None:
        raise ValueError(f"{names[row]} contains NaN or infinity; mend or drop it")
    return Rows.over(matrix, InputSpec(X.shape[1:]))
