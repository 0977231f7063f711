"""Fitting the steps before a classifier: image features, mirror images and PCA."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shoal.compute.randomness import sample
from shoal.data.rows import Rows
from shoal.estimators.features import ImageFeatures, Pretrained
from shoal.estimators.pca import PCA
from shoal.features.augment import Jitter
from shoal.features.base import ImageStep
from shoal.features.coding import CodedFeatures
from shoal.features.pca import FittedPCA, check_components
from shoal.features.scaling import ByteProjection, Scaler, usual_scaling
from shoal.inputs.spec import InputSpec
from shoal.nn.cells import Grid
from shoal.predict.steps import Step, transform

ROUNDED_ROWS = 5000  # from which precision="auto" lets the training rows be described in 8 bits
CODED_WIDTH = 256  # from which it then holds their features as bytes
CODING_ROWS = 2000  # from which the codes are learnt


@dataclass(frozen=True)
class Shape:
    """All that a classifier's automatic settings may depend on."""

    rows: int
    width: int
    classes: int
    total_weight: float  # of the rows
    augmented: bool  # whether each batch gets its own shifts or crops
    dtype: np.dtype
    coded: bool = False  # whether the rows are `CodedFeatures`
    grid: Grid | None = None  # if the features are those of cells
    of_images: bool = False


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """The fitted `steps`, and the rows as a classifier gets them from those."""

    spec: InputSpec  # of the raw inputs
    steps: tuple[Step, ...]
    train: Rows
    val: Rows | None
    jitter: Jitter | None = None  # if given, `train` is raw, and this makes each batch's features
    val_is_fold: bool = False  # then it only gives the score, and must not steer training
    coding: CodedFeatures | None = None  # if given, `train` holds its codes; `val` is in floats
    scoring: str = "accuracy"  # of `val`

    @classmethod
    def unchanged(cls, train: Rows, val: Rows | None) -> Self:
        return cls(train.spec, (), train.decoded(), None if val is None else val.decoded())

    @property
    def width(self) -> int:
        """The number of features that the classifier sees."""
        return self.jitter.width if self.jitter else self.train.shape[1]

    @property
    def shape(self) -> Shape:
        train, augmented = self.train, self.jitter is not None
        weight = len(train) if train.weights is None else float(train.weights.sum())
        described = self.jitter and (self.jitter.projection or self.jitter.features.kinds)
        dtype = np.dtype(np.float32) if described else self.train.dtype
        sizes, coded = (len(train), self.width, len(train.classes)), self.coding is not None
        return Shape(*sizes, weight, augmented, dtype, coded, self.grid, self.spec.is_image)

    @property
    def grid(self) -> Grid | None:
        if self.steps:
            return self.steps[-1].grid if isinstance(self.steps[-1], ImageStep) else None
        shape = self.spec.shape
        return (shape[0], shape[1]) if len(shape) in (2, 3) else None

    def scaler(self, scaling: str, cells: int = 1) -> Scaler:
        """Learnt from the training rows, once for all the stacks that ask."""
        if self.coding:
            return self.coding.scaler
        if (scaling, cells) not in self._scalers:
            train, kind = self.train, usual_scaling(self.train) if scaling == "auto" else scaling
            weights = None if train.weights is None else np.tile(train.weights, len(train.views))
            rows = np.concatenate(train.views)
            self._scalers[scaling, cells] = Scaler.fit(train.source, rows, kind, weights, cells)
        return self._scalers[scaling, cells]

    @cached_property
    def _scalers(self) -> dict[tuple[str, int], Scaler]:
        return {}

    def only_for_scoring(self) -> Self:
        """Without the axes of its PCA, which on few large images take more memory than those."""
        if self.jitter or not self.steps or not isinstance(pca := self.steps[-1], FittedPCA):
            return self
        hollow = replace(pca, components=np.empty((pca.width, 0)))
        return replace(self, steps=(*self.steps[:-1], hollow))

    def narrowed(self, n_components: int | None) -> Self:
        """With only the first axes of its PCA."""
        if n_components is None or n_components == self.width:
            return self
        *earlier, pca = self.steps
        assert isinstance(pca, FittedPCA)
        pca = pca.truncated(n_components)

        def first_columns(rows: Rows) -> Rows:
            return rows.described_by(np.ascontiguousarray(rows.source[:, :n_components]))

        val = None if self.val is None else first_columns(self.val)
        narrow = replace(self, steps=(*earlier, pca), val=val)
        if self.jitter:
            rounded = isinstance(self.jitter.projection, ByteProjection) and pca.rounded()
            projection = rounded or pca.projection()
            return replace(narrow, jitter=replace(self.jitter, projection=projection))
        return replace(narrow, train=first_columns(self.train))


@dataclass(frozen=True)
class Rounding:
    """The settings of a classifier that lets its training rows be described in 8 bits."""

    precision: str  # "auto" or "int8"
    scaling: str
    shares: bool  # whether its layers are shared across cells, which are then scaled alike


@dataclass(frozen=True)
class Preprocessing:
    """The settings of those steps. `Model` describes them."""

    features: Sequence[ImageFeatures]
    pca: PCA | None
    flip: bool
    shift: int
    crop: float
    rounding: Rounding | None = None

    @property
    def jitters(self) -> bool:
        return bool(self.shift or self.crop)

    def rounding_for(self, train: Rows) -> Rounding | None:
        """None where there is nothing to round, or too little to gain."""
        if not self.rounding or not (self.features or self.pca):
            return None
        if any(isinstance(kind, Pretrained) for kind in self.features):
            return None
        always = self.rounding.precision == "int8" or self.rounding.shares
        return self.rounding if always or len(train) >= ROUNDED_ROWS else None

    def fit(self, train: Rows, val: Rows | None, sizes: Collection[int] = ()) -> Preprocessed:
        """With `sizes`, the PCA gets the largest number of components among them that fits."""
        spec, rounding = train.spec, self.rounding_for(train)
        if not self.features:
            train, val = train.decoded(), None if val is None else val.decoded()
        steps: list[Step] = []
        describe: list[Step] = []  # the same for the training rows, which may be rounded
        jitter = coding = None
        if self.features or self.flip or self.jitters:
            images = ImageStep(spec.image_shape, tuple(kind.learn(train) for kind in self.features))
            if images.kinds or self.flip:
                steps.append(replace(images, mirror=self.flip))
            images = images.rounded() if rounding else images
            describe = [replace(images, mirror=self.flip).caching()] if steps else []
            if rounding and not (self.pca or self.jitters):
                coding = _coding(replace(images, mirror=self.flip), train, rounding)

        if self.jitters:  # there are too many versions to prepare, so each batch makes its own
            train, projection = train.decoded(), None
            if self.pca:
                described = transform([images.caching()] if images.kinds else [], train)
                pca, _, rounded = self._fit_pca(described, sizes, bool(rounding))
                steps.append(pca)
                projection = rounded or pca.projection()
            jitter = Jitter(images, projection, self.flip, self.shift, self.crop)
        else:
            train = transform([coding] if coding else describe, train)
            if self.pca:
                pca, projected, rounded = self._fit_pca(train, sizes, bool(rounding))
                steps.append(pca)
                if projected is None:
                    train = transform([rounded or pca], train)
                else:
                    train = train.described_by(projected)
        caching = [step.caching() if isinstance(step, ImageStep) else step for step in steps]
        val = None if val is None else transform(caching, val)
        return Preprocessed(spec, tuple(steps), train, val, jitter, coding=coding)

    def _fit_pca(
        self, rows: Rows, sizes: Collection[int], rounds: bool
    ) -> tuple[FittedPCA, np.ndarray | None, ByteProjection | None]:
        """The PCA, the projected rows if they come with it, and its 8-bit version if it has one."""
        assert self.pca
        count = self.pca.n_components
        if sizes:
            check_components(min(sizes), rows.shape[1])
            count = max(size for size in sizes if size <= rows.shape[1])
        pca, projected = self.pca.learn(rows, count, rounds)
        return pca, projected, pca.rounded() if rounds and rows.dtype == np.uint8 else None


def _coding(features: ImageStep, train: Rows, rounding: Rounding) -> CodedFeatures | None:
    if rounding.precision == "auto" and features.width < CODED_WIDTH:
        return None
    images = train[sample(len(train), CODING_ROWS, seed=0)]
    cells = math.prod(features.grid or ()) if rounding.shares else 1
    return CodedFeatures.fit(features, images, rounding.scaling, cells)
