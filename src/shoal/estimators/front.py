"""What scikit-learn expects of every estimator, answered from its `InputSpec` or `Predictor`."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from shoal.data.labels import text_array
from shoal.data.rows import Rows
from shoal.estimators.weights import checked_sample_weight
from shoal.inputs.spec import InputSpec
from shoal.predict.predictor import Predictor

MAX_CLASSES = 50_000


class Estimator(BaseEstimator, ABC):
    @property
    @abstractmethod
    def spec_(self) -> InputSpec:
        """What it was fitted on. Before that, `NotFittedError`, which is an `AttributeError`."""

    @abstractmethod
    def check_settings(self) -> None:
        """Raise a ValueError that names the first setting that is wrong."""

    @property
    def n_features_in_(self) -> int:
        return self.spec_.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.spec_.columns:
            raise AttributeError("the training rows had no column names")
        return np.array(self.spec_.columns, object)

    def _fitted(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return vars(self)[name]

    def _forget(self) -> None:
        """A new fit keeps nothing of an earlier one, even if it fails."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)


class PredictingEstimator(ClassifierMixin, Estimator):
    """Fitting makes a `Predictor`, which does all the predicting."""

    predictor_: Predictor

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows (N, D) or images (N, H, W, C), and their labels."""
        self._forget()
        self.check_settings()
        return self.set_fitted(self.train(*training_rows(X, y, X_val, y_val, sample_weight)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The label of each row or photo. A tie goes to the smaller label."""
        return self.predictor().predict(X)

    @abstractmethod
    def train(self, rows: Rows, val: Rows | None = None) -> Predictor:
        """Learn from checked rows. The estimator itself does not change."""

    def set_fitted(self, predictor: Predictor) -> Self:
        """Become the fitted estimator whose result is `predictor`."""
        self.predictor_ = predictor
        return self

    def predictor(self) -> Predictor:
        return self._fitted("predictor_")

    @property
    def spec_(self) -> InputSpec:
        return self._fitted("predictor_").spec

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted("predictor_").classes


def margins(scores: np.ndarray) -> np.ndarray:
    """Scores as scikit-learn's `decision_function` has them: one column for two classes."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def training_rows(
    X: Any, y: Any, X_val: Any, y_val: Any, sample_weight: Any = None
) -> tuple[Rows, Rows | None]:
    """The arguments of a `fit` as training and validation rows."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if (X_val is None) != (y_val is None):
        raise ValueError("give both X_val and y_val, or neither")
    spec, matrix = InputSpec.learn(X)
    train = _labelled(matrix, spec, y, "y")
    if sample_weight is not None:
        train = replace(train, weights=checked_sample_weight(sample_weight, len(train)))
    if X_val is None:
        return train, None
    val = _labelled(Rows.accepted(X_val, spec).source, spec, y_val, "y_val").with_classes(
        train.classes
    )
    if (val.labels < 0).all():
        example = train.classes.tolist()[0]
        raise ValueError(f"no label in y_val is among those of y, such as {example!r}")
    return train, val


def _labelled(source: Any, spec: InputSpec, y: Any, name: str) -> Rows:
    if isinstance(y, list) and all(isinstance(label, str) for label in y):
        y = text_array(y)
    elif not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != len(source):
        raise ValueError(f"{name} has {len(y)} labels, but there are {len(source)} rows")
    if y.dtype.kind not in "biuUS":
        assert_all_finite(y, input_name=name)
        check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"{name} has {len(classes):,} classes, but the limit is {MAX_CLASSES:,}")
    return Rows(source, spec, np.arange(len(source)), labels, classes)
