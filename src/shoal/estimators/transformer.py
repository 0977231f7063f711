"""What the scikit-learn transformers have in common."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from shoal.data.rows import Rows
from shoal.estimators.front import Estimator
from shoal.inputs.spec import InputSpec
from shoal.predict.steps import transform


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Holds one fitted step, and the spec of its input."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Rows (N, D) or images (N, H, W, C) -> (N, width)"""
        return transform([self._step], Rows.accepted(X, self.spec_)).source

    def set_fitted(self, spec: InputSpec, step: Any) -> Self:
        self.fitted_ = spec, step
        return self

    @property
    def spec_(self) -> InputSpec:
        return self._fitted("fitted_")[0]

    @property
    def _step(self) -> Any:
        return self._fitted("fitted_")[1]

    @property
    def _n_features_out(self) -> int:
        return self._step.width

    def _start_fit(self, X: ArrayLike) -> Rows:
        self._forget()
        self.check_settings()
        spec, matrix = InputSpec.learn(X)
        return Rows.over(matrix, spec)
