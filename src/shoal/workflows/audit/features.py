"""All the rows of a data set as one list, and the vectors by which an audit compares them."""

from dataclasses import dataclass

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.randomness import sample
from shoal.compute.subspace import leading_axes
from shoal.compute.threads import map_threads
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows, joined
from shoal.features.base import ImageStep
from shoal.features.scaling import Scaler
from shoal.predict.steps import transform
from shoal.progress import Progress, Tasks
from shoal.workflows.embedding import Embedded
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import plain

AXES, AXES_ROWS = 192, 4096  # to which the features of small images are cut, and learnt from


@dataclass(frozen=True, eq=False)
class Vectors:
    rows: Rows
    name: str  # pretrained, hog, patches, pixels, columns or embeddings

    @classmethod
    def of(
        cls,
        data: Dataset,
        inputs: Rows,
        features: str | None,
        embedded: Embedded | None,
        tasks: Tasks,
    ) -> Vectors:
        """`inputs` are the parts of `data` in turn. Small images get HOG, which is quick."""
        if embedded:
            return cls(joined([embedded.rows_for(r) for r in data.rows.values()]), "pretrained")
        problem = Problem.of(data)
        name = features or ("hog" if problem.is_image and not problem.is_thumbnail else "pixels")
        kinds = plain(problem, "softmax", name).kinds
        if problem.is_image:
            learnt = tuple(kind.learn(data.rows["train"]) for kind in kinds)
            steps = [ImageStep(data.spec.image_shape, learnt)] if kinds else []
            return cls(_leading_components(inputs, steps, tasks("describing images")), name)
        if not problem.is_table:
            return cls(inputs, "embeddings")
        scaler = Scaler.fit(inputs.source, inputs.index, "standard")
        return cls(inputs.described_by(scaler.take(inputs.source, inputs.index)), "columns")

    @property
    def metric(self) -> str:
        return "l2" if self.name == "columns" else "cosine"


def _leading_components(images: Rows, steps: list[ImageStep], progress: Progress) -> Rows:
    """Of what `steps` give, which is never held for all the images at once."""

    def described(which: np.ndarray | slice) -> np.ndarray:
        return transform(steps, images.subset(which).decoded())[:]

    some = described(np.sort(sample(len(images), AXES_ROWS, seed=0)))
    scaler = Scaler.fit(some, np.arange(len(some)), "standard" if steps else "global")
    count = min(AXES, *some.shape)
    axes = leading_axes(scaler.take(some, np.arange(len(some))), count, iterations=2, seed=0)
    out = np.empty((len(images), count), np.float32)

    def project(part: slice) -> None:
        x = some[part] if len(some) == len(images) else described(part)
        out[part] = scaler.take(x, np.arange(len(x))) @ axes
        progress(part.stop / len(images))

    map_threads(project, row_blocks(len(images), some.shape[1]))
    return images.described_by(out)
