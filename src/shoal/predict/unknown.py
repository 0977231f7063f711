"""Telling that an input is like none of the training rows: "none of these"."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.randomness import generator, sample, turns_by_class
from shoal.compute.threads import map_threads
from shoal.data.rows import Rows
from shoal.data.units import is_table
from shoal.features.base import ImageStep
from shoal.features.pretrained import FittedPretrained
from shoal.predict.steps import transform

if TYPE_CHECKING:
    from shoal.predict.predictor import Predictor

FALSE_ALARMS = 0.05  # the share of new inputs of the model's own kind that it calls unknown
MOST_ROWS, MOST_VALUES, LEAST_ROWS = 4096, 2**21, 256  # that the test keeps
CALIBRATION_ROWS = 2048
ROUNDING = 1e-6  # a cosine distance up to this is that of equal rows
NEIGHBOR, TIMES_CLOSER = 20, 4  # a copy is so much closer than that neighbour in the row's class


@dataclass(frozen=True, eq=False)
class UnknownTest:
    """An embedding is unknown if its cosine distance to all of `rows` exceeds `threshold`."""

    rows: np.ndarray  # (M, D) float16: a sample of the training embeddings, at length 1
    threshold: float
    after_steps: int = 0  # of the predictor; the embeddings are in what those give,
    first_column: int = 0  # from this column on

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.rows.shape[1])

    def __call__(self, described: Rows) -> np.ndarray:
        """For rows that have been through the first steps.  (N,)"""

        def nearest(part: slice) -> np.ndarray:
            return self.distances(described[part][:, self.columns]).min(axis=1)

        parts = row_blocks(len(described), max(self.rows.shape))
        return np.concatenate(map_threads(nearest, parts)) > self.threshold

    def distances(self, embeddings: np.ndarray) -> np.ndarray:
        """(N, D) -> (N, M)"""
        return 1 - unit_rows(embeddings) @ self._directions.T

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(self.rows)


def with_unknown_test(predictor: Predictor, embeddings: Rows) -> Predictor:
    """The predictor, with a test that is fitted to its labelled training rows.

    `embeddings` are those rows as the backbone gives them or, if there is none, the inputs
    themselves. Their `groups` and `copies`, if any, say which rows are not new to one another.
    Pixels and tables get no test, since a cosine says little about them.
    """
    if (columns := backbone_columns(predictor)) is not None:
        after_steps = 1
        side_by_side = embeddings.shape[1] > columns.stop - columns.start
        given = columns if side_by_side else slice(None)
    elif _are_embeddings(embeddings) and not predictor.spec.is_image:
        after_steps, columns, given = 0, slice(0, None), slice(None)
    else:
        return predictor
    most = min(MOST_ROWS, max(MOST_VALUES // embeddings[:1][:, given].size, LEAST_ROWS))
    kept = _distinct(embeddings, _from_every_class(embeddings.labels, most))
    rows = unit_rows(embeddings[kept][:, given]).astype(np.float16)
    test = UnknownTest(rows, 0.0, after_steps, columns.start)

    queries = _distinct(embeddings, sample(len(embeddings), CALIBRATION_ROWS, seed=0))

    def nearest(part: slice) -> np.ndarray:
        distances = test.distances(embeddings[queries[part]][:, given])
        return _nearest_other(distances, embeddings.subset(queries[part]), embeddings.subset(kept))

    found = np.concatenate(map_threads(nearest, row_blocks(len(queries), max(rows.shape))))
    if not np.isfinite(found).any():  # all the rows are copies of one
        return predictor
    # Of n distances, a new one exceeds the k-th smallest with a chance of 1 − k / (n + 1).
    threshold = np.quantile(found[np.isfinite(found)], 1 - FALSE_ALARMS, method="weibull")
    return replace(predictor, unknown_test=replace(test, threshold=float(threshold)))


def with_test_of_backbone(predictor: Predictor, images: Rows) -> Predictor:
    """The same from the training images, if the predictor has a backbone to embed them with."""
    if backbone_columns(predictor) is None:
        return predictor
    embeddings = transform(predictor.steps[:1], images)
    related = replace(embeddings, groups=images.groups, copies=images.copies)
    return with_unknown_test(predictor, related)


def backbone_columns(predictor: Predictor) -> slice | None:
    """Where its first step puts a backbone's embeddings, if it has one."""
    if not predictor.steps or not isinstance(images := predictor.steps[0], ImageStep):
        return None
    start = 0
    for kind in images.kinds:
        if isinstance(kind, FittedPretrained):
            return slice(start, start + kind.width)
        start += kind.width
    return None


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Each row at length 1, in float32. A row of zeros stays as it is."""
    x = x.astype(np.float64)
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return (x / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _are_embeddings(rows: Rows) -> bool:
    levels = rows.spec.levels
    return not (rows.spec.is_image or (levels and levels.look_like_pixels) or is_table(rows))


def _from_every_class(labels: np.ndarray, most: int) -> np.ndarray:
    """A random row of each class, then a second of each, and so on, until there are `most`."""
    shuffled, turns = turns_by_class(labels, generator(0, "unknown"))
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:most]])


def _distinct(rows: Rows, which: np.ndarray) -> np.ndarray:
    return which[np.sort(np.unique(rows.subset(which).hashes(), return_index=True)[1])]


def _nearest_other(distances: np.ndarray, queries: Rows, kept: Rows) -> np.ndarray:
    """Each query's distance to the nearest kept row that is neither itself nor a copy of it.

    A new input has no copy in the training set. It is infinite where there is no such row.
    """
    related = distances <= ROUNDING
    for ours, theirs in ((queries.groups, kept.groups), (queries.copies, kept.copies)):
        if ours is not None and theirs is not None and (theirs != theirs[0]).any():
            related |= ours[:, None] == theirs
    in_class = np.where((queries.labels[:, None] == kept.labels) & ~related, distances, np.inf)
    count = min(NEIGHBOR, len(kept))
    closest = np.partition(in_class, count - 1, axis=1)[:, :count]
    usual = np.max(closest, axis=1, where=np.isfinite(closest), initial=0, keepdims=True)
    related |= distances < usual / TIMES_CLOSER
    return np.where(related, np.inf, distances).min(axis=1)
