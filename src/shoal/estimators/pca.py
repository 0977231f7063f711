"""PCA as a scikit-learn transformer. The maths is in `features/pca.py`."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array

from shoal.checks import check_choice, check_count, check_seed
from shoal.compute.devices import check_device
from shoal.compute.randomness import seed_from
from shoal.data.rows import Rows
from shoal.estimators.transformer import Transformer
from shoal.features.pca import FittedPCA, learn_pca
from shoal.predict.steps import transform


class PCA(Transformer):
    """Project rows or images onto their `n_components` axes of largest variance.

    `whiten` is False, True or a strength between: axes are scaled by variance^(−whiten / 2).
    `solver` is "exact"; "auto", which is exact on small inputs and iterates on large ones; or
    "sampled", which is "auto" on a few thousand rows. Axes beyond the data's rank are zero.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool | float = False,
        solver: str = "auto",
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.solver = solver
        self.device = device
        self.random_state = random_state

    def check_settings(self) -> None:
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        if not (isinstance(self.whiten, Real | np.bool_) and 0 <= float(self.whiten) <= 1):
            raise ValueError(f"whiten={self.whiten!r}; use False, True or a number from 0 to 1")
        check_choice("solver", self.solver, ("auto", "exact", "sampled"))
        check_device(self.device)
        check_seed(self.random_state)

    def learn(
        self, rows: Rows, count: int | None, rounds: bool = True
    ) -> tuple[FittedPCA, np.ndarray | None]:
        seed = seed_from(self.random_state)
        return learn_pca(rows, count, float(self.whiten), self.solver, self.device, seed, rounds)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = self._start_fit(X)
        return self.set_fitted(rows.spec, self.learn(rows, self.n_components)[0])

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        rows = self._start_fit(X)
        pca, projected = self.learn(rows, self.n_components)
        self.set_fitted(rows.spec, pca)
        return transform([pca], rows).source if projected is None else projected

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The nearest rows that the axes can express.  (N, n_components) -> (N, D)"""
        return self._step.inverse(check_array(X))

    @property
    def mean_(self) -> np.ndarray:
        return self._step.mean

    @property
    def components_(self) -> np.ndarray:
        return self._step.components

    @property
    def explained_variance_(self) -> np.ndarray:
        return self._step.variance

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        return self._step.variance_ratio

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
