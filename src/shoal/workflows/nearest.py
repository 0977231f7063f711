"""The training rows nearest to those on a report's cards, as the saved model sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from shoal.compute.randomness import sample
from shoal.data.rows import Rows
from shoal.features.base import ImageStep
from shoal.features.pretrained import FittedPretrained
from shoal.features.scaling import Scaler
from shoal.inputs.photos import Photos
from shoal.neighbors.search import Index
from shoal.predict.classifiers import FittedKNN
from shoal.predict.predictor import Predictor
from shoal.predict.steps import Step, find, transform
from shoal.report.cards import Example, neighbors_among
from shoal.workflows.embedding import Embedded

NEIGHBORS = 3
# So that a report takes little of a run's time, only a sample is searched beyond so many values:
MOST_READ, MOST_HELD = 2**28, 2**26  # of the rows, and of their features
MOST_DESCRIBED = 2**23  # of images that must be decoded, or described by HOG or patches, again
LEAST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Nearest:
    train: Rows
    searched: np.ndarray  # positions in `train`
    features_of: Callable[[Rows], Rows]
    metric: str

    @classmethod
    def of(cls, predictor: Predictor, train: Rows, embedded: Embedded | None) -> Self | None:
        """None if a backbone would have to run again."""
        knn = predictor.classifier
        metric = knn.metric if isinstance(knn, FittedKNN) else "l2"
        images = find(predictor.steps, ImageStep)
        if images and any(isinstance(kind, FittedPretrained) for kind in images.kinds):
            if not embedded or id(train.source) not in embedded.vectors:
                return None
            searched = sample(len(train), MOST_READ // embedded.step.width, 0)
            return cls(train, searched, embedded.rows_for, metric)
        steps = _steps_that_matter(predictor.steps, metric)
        searched = sample(len(train), _most_rows(train, steps), 0)
        return cls(train, searched, partial(_through, steps), metric)

    def __call__(self, rows: Rows, which: np.ndarray) -> list[list[Example]]:
        """For each of rows[which]. A training row is not its own neighbour."""
        if not len(which):
            return []
        queries = self.features_of(rows.subset(which))[:]
        found = self._index.search(queries, min(NEIGHBORS + 1, len(self.searched)))
        lists = map(
            partial(neighbors_among, self.train),
            self.searched[found.indices],
            found.distances,
            strict=True,
        )
        return [
            [near for near in some if rows is not self.train or near.row != row][:NEIGHBORS]
            for row, some in zip(which.tolist(), lists, strict=True)
        ]

    @cached_property
    def _index(self) -> Index:
        return Index(self.features_of(self.train.subset(self.searched)), self.metric)


def _steps_that_matter(steps: Sequence[Step], metric: str) -> list[Step]:
    """Without mirror images, or a last step that moves and scales all the columns alike."""
    kept = [
        replace(step, mirror=False) if isinstance(step, ImageStep) else step
        for step in steps
        if not isinstance(step, ImageStep) or step.kinds
    ]
    if kept and isinstance(last := kept[-1], Scaler) and metric != "cosine":
        return kept if np.ptp(last.scale) else kept[:-1]
    return kept


def _most_rows(train: Rows, steps: Sequence[Step]) -> int:
    undecoded = isinstance(train.source, Photos) and train.source.pixels is None
    described = any(isinstance(step, ImageStep) for step in steps)
    values = MOST_DESCRIBED if undecoded or described else MOST_READ
    most = values // train.spec.width
    return max(min(most, MOST_HELD // steps[-1].width) if steps else most, LEAST_ROWS)


def _through(steps: Sequence[Step], rows: Rows) -> Rows:
    return transform(steps, rows.decoded())
