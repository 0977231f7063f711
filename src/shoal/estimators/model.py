"""The whole way from a raw input to a class name."""

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from shoal.arrays import as_rows
from shoal.estimators.base import Classifier
from shoal.estimators.examples import Examples, checked_examples
from shoal.features import PCA


class Model(ClassifierMixin, BaseEstimator):
    """An optional `pca`, then a `classifier`. Validation data takes the same way."""

    stored = ("pca_", "classifier_")

    def __init__(self, classifier: Classifier, *, pca: PCA | None = None) -> None:
        self.classifier = classifier
        self.pca = pca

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
            model.pca_, model.classifier_ = None, copy.copy(estimator)
            model.classifier_.__dict__.pop("feature_names_in_", None)  # the model checks them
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
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        inputs = self._inputs(X)
        return self.classifier_.predict_proba(inputs)

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        inputs = self._inputs(X)
        return self.classifier_.decision_function(inputs)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """A score for each class, highest for the prediction.  (N, C)"""
        inputs = self._inputs(X)
        return self.classifier_.class_scores(inputs)

    @property
    def classes_(self) -> np.ndarray:
        return self.classifier_.classes_

    def check_settings(self) -> None:
        if not isinstance(self.classifier, Classifier):
            raise TypeError(f"classifier={self.classifier!r}; use one of shoal's classifiers")
        if not isinstance(self.pca, PCA | None):
            raise TypeError(f"pca={self.pca!r}; use shoal's PCA(n_components) or None")
        for step in (self.classifier, self.pca):
            if step is not None:
                step.check_settings()

    def fit_examples(self, train: Examples, val: Examples | None) -> Self:
        self.classifier_: Classifier = clone(self.classifier).fit_examples(
            *self.fit_front(train, val)
        )
        return self

    def fit_front(self, train: Examples, val: Examples | None) -> tuple[Examples, Examples | None]:
        """Fit the steps before the classifier, and return the examples as it will see them."""
        self.pca_: PCA | None = None if self.pca is None else clone(self.pca)
        if self.pca_ is None:
            return train, val
        train = train.with_inputs(self.pca_.fit_transform(train.inputs))
        return train, val and val.with_inputs(self.pca_.project(val.inputs))

    def take_front(self, fitted: "Model") -> None:
        """Use the front of a model whose settings differ at most by a larger PCA."""
        self.pca_ = copy.copy(fitted.pca_)
        if self.pca and fitted.pca_ and self.pca.n_components:
            self.pca_ = fitted.pca_.truncated(self.pca.n_components)

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "classifier_")
        rows = as_rows(self, X)
        return rows if self.pca_ is None else self.pca_.project(rows)


INPUT_DESCRIPTION = ("n_features_in_", "input_shape_", "feature_names_in_")


def copy_input_description(source: BaseEstimator, target: BaseEstimator) -> None:
    """Make `target` expect the input that `source` was fitted on."""
    vars(target).update({k: v for k, v in vars(source).items() if k in INPUT_DESCRIPTION})
