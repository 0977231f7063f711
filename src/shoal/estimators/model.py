"""The whole way from a raw input to a class name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from shoal.checks import check_count, check_flag, check_range
from shoal.data.rows import Rows
from shoal.estimators.base import Classifier
from shoal.estimators.features import ImageFeatures
from shoal.estimators.front import PredictingEstimator, margins
from shoal.estimators.gradient import GradientClassifier
from shoal.estimators.pca import PCA
from shoal.estimators.preprocessing import Preprocessing, Rounding
from shoal.features.base import ImageStep
from shoal.features.pca import FittedPCA
from shoal.inputs.spec import InputSpec
from shoal.predict.predictor import Predictor
from shoal.predict.steps import find, transform
from shoal.predict.unknown import backbone_columns, with_unknown_test


class Model(PredictingEstimator):
    """Image `features` (one kind, or a list side by side), a `pca`, and then a `classifier`.

    With `flip`, half of the training images are mirrored, and predictions average the scores of an
    image and its mirror image. With `shift`, each training image moves by up to so many pixels,
    and with `crop` up to that share of each side is cut off and the rest stretched back. All are
    drawn anew for each batch, before the features. Validation data is never shifted or cropped.
    """

    def __init__(
        self,
        classifier: Classifier,
        *,
        features: ImageFeatures | Sequence[ImageFeatures] | None = None,
        pca: PCA | None = None,
        flip: bool = False,
        shift: int = 0,
        crop: float = 0.0,
    ) -> None:
        self.classifier = classifier
        self.features = features
        self.pca = pca
        self.flip = flip
        self.shift = shift
        self.crop = crop

    @classmethod
    def around(cls, estimator: Classifier | Model) -> Model:
        """A bare classifier as a model with no other steps, fitted if it is."""
        if isinstance(estimator, Model):
            return estimator
        if not isinstance(estimator, Classifier):
            raise TypeError(
                f"expected a shoal classifier or Model, not {type(estimator).__name__}; "
                "in place of a Pipeline, use Model(classifier, pca=PCA(...))"
            )
        model = cls(clone(estimator))
        return (
            model.set_fitted(estimator.predictor()) if hasattr(estimator, "predictor_") else model
        )

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self.predictor().predict_proba(X)

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return margins(self.predictor().scores(X))

    def on(self, device: str) -> Self:
        """Set the `device` of each step that has one, the fitted steps included."""
        for step in self.steps():
            if hasattr(step, "device"):
                step.device = device
        return self.set_fitted(self.predictor_.on(device)) if hasattr(self, "predictor_") else self

    def check_settings(self) -> None:
        if not isinstance(self.classifier, Classifier):
            raise ValueError(f"classifier={self.classifier!r}; use one of shoal's classifiers")
        if not all(isinstance(kind, ImageFeatures) for kind in self.kinds):
            raise ValueError(f"features={self.features!r}; use one like HOG(), a list, or None")
        if not isinstance(self.pca, PCA | None):
            raise ValueError(f"pca={self.pca!r}; use shoal's PCA(n_components) or None")
        check_flag("flip", self.flip)
        check_count("shift", self.shift, least=0)
        check_range("crop", self.crop, below=1)
        jitters = self.preprocessing.jitters
        if (self.flip or jitters) and not isinstance(self.classifier, GradientClassifier):
            raise ValueError("flip, shift and crop need a model that trains in batches, not kNN")
        if jitters and self.kinds and self.classifier.device != "cpu":
            raise ValueError("on a GPU, shift and crop work on pixels only; use the device cpu")
        for step in self.steps():
            step.check_settings()

    def train(self, rows: Rows, val: Rows | None = None) -> Predictor:
        data = self.preprocessing.fit(rows, val)
        predictor = self.classifier.train_after(data)
        if backbone_columns(predictor) is None:
            return predictor
        embedded = transform(data.steps[:1], rows) if self.pca or data.jitter else data.train
        return with_unknown_test(predictor, embedded)

    def steps(self) -> list[Any]:
        """The estimators inside it, the classifier first."""
        return [step for step in (self.classifier, self.pca, *self.kinds) if step is not None]

    @property
    def kinds(self) -> tuple[Any, ...]:
        """`features`, however many."""
        if self.features is None:
            return ()
        return tuple(self.features) if isinstance(self.features, list | tuple) else (self.features,)

    @property
    def preprocessing(self) -> Preprocessing:
        flip = bool(self.flip)
        return Preprocessing(self.kinds, self.pca, flip, self.shift, self.crop, self._rounding)

    @property
    def _rounding(self) -> Rounding | None:
        """Only training in batches takes rows that were described in 8 bits.

        A device gets floats, except for shared layers, whose features would fill the memory.
        """
        net = self.classifier
        if not isinstance(net, GradientClassifier):
            return None
        if net.device != "cpu" and not net.window_sizes:
            return None
        batches = net.trains_in_batches(jitters=bool(self.shift or self.crop))
        if net.precision == "int8" or (net.precision == "auto" and batches):
            return Rounding(net.precision, net.scaling, bool(net.window_sizes))
        return None

    # The fitted steps, each as an estimator of its own.

    @property
    def features_(self) -> tuple[ImageFeatures, ...]:
        if not (images := find(self.predictor().steps, ImageStep)):
            return ()
        steps = (ImageStep(images.shape, (fitted,)) for fitted in images.kinds)
        pairs = zip(self.kinds, steps, strict=True)
        return tuple(clone(kind).set_fitted(self.spec_, step) for kind, step in pairs)

    @property
    def pca_(self) -> PCA | None:
        if not (pca := find(self.predictor().steps, FittedPCA)):
            return None
        spec = InputSpec(pca.mean.shape) if self.kinds else self.spec_
        return clone(self.pca).set_fitted(spec, pca)

    @property
    def classifier_(self) -> Classifier:
        predictor = self.predictor()
        earlier = [step for step in predictor.steps if isinstance(step, ImageStep | FittedPCA)]
        if earlier:
            spec, steps = InputSpec((earlier[-1].width,)), predictor.steps[len(earlier) :]
            predictor = replace(predictor, spec=spec, steps=steps, unknown_test=None)
        return clone(self.classifier).set_fitted(predictor)
