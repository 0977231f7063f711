"""Fitting the steps before a classifier: image features, mirror images and PCA."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.data.rows import Rows
from shoal.estimators.features import ImageFeatures
from shoal.estimators.pca import PCA
from shoal.features.augment import Jitter
from shoal.features.base import ImageStep
from shoal.features.pca import FittedPCA, check_components
from shoal.features.scaling import Scaler
from shoal.inputs.spec import InputSpec
from shoal.lazy import lazy
from shoal.predict.steps import Step, transform


@dataclass(frozen=True)
class Shape:
    """All that a classifier's automatic settings may depend on."""

    rows: int
    width: int
    classes: int
    augmented: bool
    dtype: np.dtype


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """The fitted `steps`, and the rows as a classifier gets them from those."""

    spec: InputSpec  # of the raw inputs
    steps: tuple[Step, ...]
    train: Rows
    val: Rows | None
    jitter: Jitter | None = None  # if given, `train` is raw, and this makes each batch's features
    val_is_fold: bool = False  # then it only gives the score, and must not steer training

    @classmethod
    def unchanged(cls, train: Rows, val: Rows | None) -> Self:
        return cls(train.spec, (), train.decoded(), None if val is None else val.decoded())

    @property
    def width(self) -> int:
        """The number of features that the classifier sees."""
        return self.jitter.width if self.jitter else self.train.shape[1]

    @property
    def shape(self) -> Shape:
        augmented = self.jitter is not None or self.train.mirrored
        described = self.jitter and (self.jitter.projection or self.jitter.features.kinds)
        dtype = np.dtype(np.float32) if described else self.train.dtype
        return Shape(len(self.train), self.width, len(self.train.classes), augmented, dtype)

    def scaler(self, scaling: str) -> Scaler:
        """Learnt from the training rows, once for all the stacks that ask."""
        if scaling not in self._scalers:
            rows = np.concatenate(self.train.views)
            self._scalers[scaling] = Scaler.fit(self.train.source, rows, scaling)
        return self._scalers[scaling]

    @lazy
    def _scalers(self) -> dict[str, Scaler]:
        return {}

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
            return replace(narrow, jitter=replace(self.jitter, projection=pca.projection()))
        return replace(narrow, train=first_columns(self.train))


@dataclass(frozen=True)
class Preprocessing:
    """The settings of those steps. `Model` describes them."""

    features: Sequence[ImageFeatures]
    pca: PCA | None
    flip: bool
    shift: int
    crop: float

    @property
    def jitters(self) -> bool:
        return bool(self.shift or self.crop)

    def fit(self, train: Rows, val: Rows | None, sizes: Collection[int] = ()) -> Preprocessed:
        """With `sizes`, the PCA gets the largest number of components among them that fits."""
        spec, jitter = train.spec, None
        if not self.features:
            train, val = train.decoded(), None if val is None else val.decoded()
        steps: list[Step] = []
        if self.features or self.flip or self.jitters:
            kinds = tuple(kind.learn(train) for kind in self.features)
            images = ImageStep(spec.image_shape, kinds)
            if kinds or self.flip:
                steps.append(replace(images, mirror=self.flip))

        if self.jitters:  # there are too many versions to prepare, so each batch makes its own
            train, projection = train.decoded(), None
            if self.pca:
                pca, _ = self._fit_pca(transform([images] if kinds else [], train), sizes)
                steps.append(pca)
                projection = pca.projection()
            jitter = Jitter(images, projection, self.flip, self.shift, self.crop)
        else:
            train = transform(steps, train)
            if self.pca:
                pca, projected = self._fit_pca(train, sizes)
                steps.append(pca)
                if projected is None:
                    train = transform([pca], train)
                else:
                    train = train.described_by(projected)
        val = None if val is None else transform(steps, val)
        return Preprocessed(spec, tuple(steps), train, val, jitter)

    def _fit_pca(self, rows: Rows, sizes: Collection[int]) -> tuple[FittedPCA, np.ndarray | None]:
        assert self.pca
        if not sizes:
            return self.pca.learn(rows, self.pca.n_components)
        check_components(min(sizes), rows.shape[1])
        return self.pca.learn(rows, max(size for size in sizes if size <= rows.shape[1]))
