"""The whole way from a raw input to a class name."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from shoal.checks import check_count, check_flag, check_range
from shoal.compute.blocks import blocks
from shoal.data.readers.photos import as_photos, decode_together
from shoal.estimators.base import BATCH_SCORES, Classifier
from shoal.estimators.examples import Examples, checked_examples
from shoal.estimators.nets import GradientClassifier, margins
from shoal.features import PCA
from shoal.features.augment import Jitter
from shoal.features.base import ImageFeatures, image_shape
from shoal.features.extractor import Extractor
from shoal.inputs.arrays import as_rows, float_type
from shoal.inputs.images import Photo
from shoal.text import listing

BATCH_FEATURES = 2**25  # held at a time in prediction


class Model(ClassifierMixin, BaseEstimator):
    """Image `features` (one kind, or a list side by side), a `pca`, and then a `classifier`.

    With `flip`, half of the training images are mirrored, and predictions average the scores of an
    image and its mirror image. With `shift`, each training image moves by up to so many pixels,
    and with `crop` up to that share of each side is cut off and the rest stretched back. All are
    drawn anew for each batch, before the features. Validation data is never shifted or cropped.
    """

    stored = ("features_", "pca_", "classifier_", "label_", "seen_")

    input_range_: tuple[float, float]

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
    def around(cls, estimator: "Classifier | Model") -> "Model":
        """A bare classifier as a model with no other steps, fitted if it is."""
        if isinstance(estimator, Model):
            return estimator
        if not isinstance(estimator, Classifier):
            raise TypeError(
                f"expected a shoal classifier or Model, not {type(estimator).__name__}; "
                "in place of a Pipeline, use Model(classifier, pca=PCA(...))"
            )
        model = cls(clone(estimator))
        if hasattr(estimator, "classes_"):
            model.features_, model.pca_, model.classifier_ = (), None, estimator
            copy_input_description(estimator, model)
        return model

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        self.check_settings()
        return self.fit_examples(*checked_examples(self, X, y, X_val, y_val))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = [scores.argmax(axis=1) for scores in self._score_blocks(X)]
        return self.classes_[np.concatenate(best)]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        scores = self.class_scores(X)
        return self.classifier_.probabilities(scores)

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return margins(self.class_scores(X))

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """A score for each class, highest for the prediction.  (N, C)

        Here and in every prediction, X may also be photos: paths or Pillow images.
        """
        return np.vstack(list(self._score_blocks(X)))

    def row_scores(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """`class_scores` in blocks, for an array whose columns are already in the right order."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return self._scores(self._checked(X))

    def decoded(
        self, photos: Sequence[Photo]
    ) -> Iterator[tuple[range, np.ndarray, dict[int, str]]]:
        """Batches of photos: their positions, their pixels, and why any could not be read."""
        for block in blocks(len(photos), BATCH_FEATURES // self.n_features_in_):
            images, failures = decode_together(photos[block], *self.photo_format())
            positions = range(len(photos))[block]
            yield positions, images, {positions[i]: reason for i, reason in failures.items()}

    def photo_format(self) -> tuple[tuple[int, int], bool]:
        """The size at which this model takes photos, and whether in grey."""
        low, high = getattr(self, "input_range_", (0, 255))
        if len(self.input_shape_) < 2 or low < 0 or not 16 < high <= 255:
            raise ValueError(
                f"this model was trained on rows of shape {self.input_shape_} with values from "
                f"{low:.3g} to {high:.3g}, so it cannot take photos; give it rows like those"
            )
        height, width, channels = image_shape(self.input_shape_)
        return (height, width), channels == 1

    def _score_blocks(self, X: ArrayLike) -> Iterator[np.ndarray]:
        check_is_fitted(self, "classifier_")
        if (photos := as_photos(X)) is None:
            yield from self._scores(self._checked(X))
            return
        for _, images, failures in self.decoded(photos):
            if bad := [f"{photos[i]!s} ({reason})" for i, reason in failures.items()]:
                raise ValueError(f"cannot read {listing(bad, 20)}")
            yield from self._scores(images.reshape(len(images), -1))

    def _checked(self, X: ArrayLike) -> np.ndarray:
        """Images from 0 to 1 for a model of 0 to 255, or the reverse, would all get one answer."""
        rows = as_rows(self, X)
        if len(self.input_shape_) > 1:
            (low, high), given = self.input_range_, float(rows[:256].max())
            faint = rows.dtype.kind == "f" and 0 < given <= 1 and high > 100
            if low >= 0 and (faint or (0 < high <= 1 and given > 100)):
                raise ValueError(
                    f"the images' values reach {given:.3g}, but those in training reached "
                    f"{high:.3g}; scale them alike"
                )
        return rows

    def _scores(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        views, extractor = 1 + bool(self.flip), self._extractor(float_type(rows))
        held = extractor.widest if self.features_ or self.flip else 1
        size = min(BATCH_FEATURES // held, BATCH_SCORES // len(self.classes_)) // views
        for block in blocks(len(rows), size):
            scores = self.classifier_.class_scores(extractor(rows[block], self.flip))
            yield scores.reshape(views, -1, scores.shape[1]).mean(axis=0)

    @property
    def classes_(self) -> np.ndarray:
        return self.classifier_.classes_

    def check_settings(self) -> None:
        if not isinstance(self.classifier, Classifier):
            raise ValueError(f"classifier={self.classifier!r}; use one of shoal's classifiers")
        if not all(isinstance(kind, ImageFeatures) for kind in self._kinds):
            raise ValueError(f"features={self.features!r}; use one like HOG(), a list, or None")
        if not isinstance(self.pca, PCA | None):
            raise ValueError(f"pca={self.pca!r}; use shoal's PCA(n_components) or None")
        check_flag("flip", self.flip)
        check_count("shift", self.shift, least=0)
        check_range("crop", self.crop, below=1)
        if (self.flip or self._jitters) and not isinstance(self.classifier, GradientClassifier):
            raise ValueError("flip, shift and crop need a model that trains in batches, not kNN")
        if self._jitters and self._kinds and self.classifier.device != "cpu":
            raise ValueError("on a GPU, shift and crop work on pixels only; use the device cpu")
        for step in (self.classifier, self.pca, *self._kinds):
            if step is not None:
                step.check_settings()

    def fit_examples(self, train: Examples, val: Examples | None) -> Self:
        examples = self.fit_front(train, val)
        self.classifier_: Classifier = clone(self.classifier).fit_examples(*examples)
        return self

    def fit_front(self, train: Examples, val: Examples | None) -> tuple[Examples, Examples | None]:
        """Fit the steps before the classifier, and return the examples as it will see them."""
        self.features_: tuple[ImageFeatures, ...] = ()
        self.pca_: PCA | None = None
        if not (self._kinds or self.pca or self.flip or self._jitters):
            return train, val
        X = train.inputs
        if self._kinds or self.flip or self._jitters:
            images = X.reshape(len(X), *image_shape(self.input_shape_))
            self.features_ = tuple(clone(kind).fit(images) for kind in self._kinds)
        if self._jitters:  # there are too many versions to prepare, so each batch makes its own
            self.pca_ = self.pca and clone(self.pca).fit(self._extractor()(X))
            jitter = Jitter(self._extractor(), self.flip, self.shift, self.crop)
            train = replace(train, jitter=jitter)
        else:
            X = self._extractor()(X, self.flip)
            self.pca_ = self.pca and clone(self.pca)
            train = train.with_inputs(self.pca_.fit_transform(X) if self.pca_ else X)
        if val:
            val = val.with_inputs(self._extractor(float_type(val.X))(val.inputs, self.flip))
        return train, val

    def on(self, device: str) -> Self:
        """Set the `device` of each step that has one, the fitted steps included."""
        fitted = [getattr(self, name, None) for name in ("classifier_", "pca_")]
        fitted += getattr(self, "features_", ())
        for step in (self.classifier, self.pca, *self._kinds, *fitted):
            if step is not None and hasattr(step, "device"):
                step.device = device
        return self

    def take_front(self, fitted: "Model") -> None:
        """Use the front of a model whose settings differ at most by a larger PCA."""
        self.features_, self.pca_ = fitted.features_, fitted.pca_
        if self.pca and fitted.pca_ and self.pca.n_components:
            self.pca_ = fitted.pca_.truncated(self.pca.n_components)

    @property
    def _jitters(self) -> bool:
        return bool(self.shift or self.crop)

    @property
    def _kinds(self) -> tuple[Any, ...]:
        if self.features is None:
            return ()
        return tuple(self.features) if isinstance(self.features, list | tuple) else (self.features,)

    def _extractor(self, dtype: type = np.float32) -> Extractor:
        projection = self.pca_.projection(dtype) if self.pca_ else None
        return Extractor(self.input_shape_, self.features_, projection)


INPUT_DESCRIPTION = ("n_features_in_", "input_shape_", "input_range_", "feature_names_in_")


def copy_input_description(source: BaseEstimator, target: BaseEstimator) -> None:
    """Make `target` expect the input that `source` was fitted on."""
    vars(target).update({k: v for k, v in vars(source).items() if k in INPUT_DESCRIPTION})
