"""Embedding a run's images once, so that every model and fold trains on the same vectors."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import clone

from shoal.compute.blocks import blocks
from shoal.compute.threads import map_threads
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.estimators import Model, Pretrained
from shoal.features.base import ImageStep
from shoal.features.pretrained import FittedPretrained
from shoal.inputs.photos import SMALL_SIDE, Photos
from shoal.inputs.spec import InputSpec
from shoal.predict.steps import transform
from shoal.progress import Tasks

BLOCK, BLOCK_ON_A_DEVICE = 8, 64  # images that a thread decodes and embeds at a time


def are_real_photos(data: Dataset) -> bool:
    """Whether the images are large enough for a backbone to see more than pixels can."""
    if isinstance(source := data.rows["train"].source, Photos):
        return source.large
    return data.spec.is_image and min(data.spec.shape[:2]) > SMALL_SIDE


@dataclass(frozen=True, eq=False)
class Embedded:
    """A data set's embeddings, and the way to them from an image."""

    pretrained: Pretrained
    spec: InputSpec  # of the images that the backbone got
    step: ImageStep
    vectors: dict[int, np.ndarray]  # for each source of the data, by its id: a row for each image
    digests: dict[int, np.ndarray]  # likewise
    seconds: float

    @classmethod
    def of(cls, data: Dataset, pretrained: Pretrained, tasks: Tasks) -> Self:
        """Only a few images are decoded at a time, however many there are."""
        start, fitted = time.perf_counter(), pretrained.learn(data.rows["train"])
        assert isinstance(fitted, FittedPretrained)
        images = {part: _at_size(rows, fitted.size) for part, rows in data.rows.items()}
        spec = images["train"].spec
        step = ImageStep(spec.image_shape, (fitted,))
        vectors = {
            id(rows.source): np.zeros((len(rows.source), step.width), np.float32)
            for rows in data.rows.values()
        }
        progress, total = tasks("embedding images"), sum(map(len, images.values()))
        done: list[int] = []

        def embed(rows: Rows, out: np.ndarray, block: slice) -> np.ndarray:
            some = rows.subset(block).decoded()
            out[rows.index[block]] = transform([step.caching()], some).source
            done.append(len(some))
            progress(sum(done) / total)
            return some.hashes()

        digests = {key: np.zeros(len(array), np.uint64) for key, array in vectors.items()}
        for part, rows in images.items():
            key = id(data.rows[part].source)
            each = partial(embed, Rows.accepted(rows, spec), vectors[key])
            size, threads = (BLOCK_ON_A_DEVICE, 1) if step.runs_alone else (BLOCK, None)
            hashes = map_threads(each, blocks(len(rows), size), threads)
            digests[key][rows.index] = np.concatenate(hashes)
        return cls(pretrained, spec, step, vectors, digests, time.perf_counter() - start)

    def rows_for(self, rows: Rows) -> Rows:
        """The embeddings of some of the data's rows, with the digests of the backbone's inputs."""
        digests = self.digests[id(rows.source)][rows.index]
        source, spec = self.vectors[id(rows.source)], InputSpec((self.step.width,))
        return replace(rows, source=source, spec=spec, digests=digests, private=True)

    def on_images(self, model: Model) -> Model:
        """A model that was fitted on the embeddings, with the backbone put in front."""
        predictor = model.predictor()
        whole = replace(predictor, spec=self.spec, steps=(self.step, *predictor.steps))
        return clone(model).set_params(features=clone(self.pretrained)).set_fitted(whole)


def _at_size(rows: Rows, size: int) -> Rows:
    """Photos, to be decoded anew at `size`. Arrays stay as they are, for the backbone to resize."""
    if not isinstance(photos := rows.source, Photos) or photos.format.size == (size, size):
        return rows
    source = Photos(photos.files, replace(photos.format, size=(size, size)))
    spec = replace(rows.spec, shape=source.format.shape)
    return replace(rows, source=source, spec=spec, digests=None)
