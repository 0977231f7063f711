"""The steps of an audit. All splits are looked at together, and nothing is changed."""

import os
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_choice, check_count
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import kept_threads
from shoal.data.copies import copy_groups, find_copies, first_equal, first_linked
from shoal.data.dataset import Dataset, from_labels
from shoal.data.load import read_with_origin
from shoal.data.origin import source_positions
from shoal.data.readers.options import Options
from shoal.data.rows import joined
from shoal.data.survey import check_values, row_names
from shoal.data.vector_copies import copies_by_vectors, nearest_others
from shoal.estimators import Pretrained
from shoal.neighbors.votes import Neighbors
from shoal.progress import Tasks, no_tasks
from shoal.workflows.audit import oddities
from shoal.workflows.audit.doubts import doubts
from shoal.workflows.audit.features import Vectors
from shoal.workflows.audit.findings import Audit
from shoal.workflows.embedding import Embedded, are_real_photos

FEATURES = ("pixels", "hog", "patches", "pretrained")
LEAST_ROWS = 3


def audit(
    data: str | os.PathLike[str] | Dataset | ArrayLike,
    y: ArrayLike | None = None,
    *,
    features: str | None = None,
    seed: int = 0,
) -> Audit:
    """Find likely wrong labels, copies, leaks, outliers and blanks. See `docs/audit.md`.

    `data` is a path or a name, a `Dataset` from `load_data`, or an array X with its labels `y`.
    """
    check_count("seed", seed, least=0)
    if features is not None:
        check_choice("features", features, FEATURES)
    if isinstance(data, str | os.PathLike | Dataset):
        if y is not None:
            raise ValueError("y goes with an array; a path or a Dataset has labels of its own")
        found = data if isinstance(data, Dataset) else read_with_origin(data, Options())
    else:
        found = _of_arrays(np.asarray(data), np.asarray(y))
    embeds = features == "pretrained" or (features is None and are_real_photos(found))
    embedded = Embedded.of(found, Pretrained(), no_tasks) if embeds else None
    return audit_data(found, features, embedded, seed)


def audit_data(
    data: Dataset,
    features: str | None,
    embedded: Embedded | None,
    seed: int,
    tasks: Tasks = no_tasks,
) -> Audit:
    if (count := sum(map(len, data.rows.values()))) < LEAST_ROWS:
        raise ValueError(f"{data.name} has {count} rows; an audit needs {LEAST_ROWS} or more")
    with single_threaded_blas(), kept_threads():
        parts, equal, near = find_copies([data.checked_rows(part) for part in data.rows])
        inputs = joined(parts)
        vectors = Vectors.of(data, inputs, features, embedded, tasks)
        neighbors = nearest_others(vectors.rows, vectors.metric, tasks("finding neighbours"))
        if vectors.name in ("pretrained", "embeddings"):
            images = inputs if embedded else None
            near = np.vstack([near, copies_by_vectors(neighbors, images)])
        first_copy, left_apart = copy_groups(inputs.labels, equal, near)
        related = _related(first_copy, data.rows["train"].groups)
        found = doubts(vectors.rows, neighbors, related, seed, tasks("judging the labels"))
        blank = oddities.are_blank(inputs)
    distance = oddities.outlier_distances(neighbors, first_copy)

    order = np.argsort(data.origin.positions if data.origin else source_positions(parts))
    place = np.argsort(order).astype(neighbors.indices.dtype)
    data = data.with_rows(**dict(zip(data.rows, parts, strict=True)))
    if left_apart:
        note = f"{left_apart:,} rows look alike, but make up most of their classes, so they are "
        data = replace(data, notes=(*data.notes, note + "not counted as copies."))
    return Audit(
        data,
        inputs.named(row_names(data)).subset(order),
        vectors.name,
        np.repeat(list(data.rows), list(map(len, parts)))[order],
        found.doubt[order],
        data.classes[found.predicted[order]],
        first_equal(first_copy[order]),
        distance[order],
        oddities.are_outliers(distance, vectors.metric)[order],
        blank[order],
        Neighbors(neighbors.distances[order], place[neighbors.indices[order]]),
        data.classes[~found.judged].tolist(),
    )


def _of_arrays(X: np.ndarray, y: np.ndarray) -> Dataset:
    if X.ndim < 2 or X.dtype.kind not in "biuf" or y.shape != X.shape[:1]:
        raise ValueError(
            f"X is {X.dtype} of shape {X.shape}, and y has shape {y.shape}; "
            "give numbers (N, D) or images (N, H, W, C), and a label for each"
        )
    if (missing := np.flatnonzero((y != y) | np.equal(y.astype(object), np.array(None)))).size:
        raise ValueError(f"y has no label in row {missing[0]}; mend or drop it")
    data = from_labels("X", {"train": (X, y)})
    check_values(data)
    return data


def _related(first_copy: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, the first that copies or the training rows' `groups` link it to."""
    if groups is None:
        return first_copy
    firsts = first_copy, first_equal(groups)
    pairs = [np.column_stack([np.arange(len(first)), first]) for first in firsts]
    return first_linked(len(first_copy), np.vstack(pairs))
