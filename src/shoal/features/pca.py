"""Principal component analysis, with whitening of any strength."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from shoal.checks import check_choice, check_count
from shoal.compute.blocks import index_blocks
from shoal.compute.devices import check_device, resident
from shoal.compute.limits import single_threaded_blas
from shoal.features.eigen import exact_axes
from shoal.features.scaling import Projection, Scaler, moments
from shoal.features.subspace import iterate, leading_axes
from shoal.inputs.arrays import as_rows, float_type, sample_rows

SPARE_AXES = 32  # carried along in the iteration, so that the wanted ones settle sooner
SAMPLE_ROWS = 3000
SMALL = 1.5e10  # multiplications that the exact solution may take in any case


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Project rows or images onto their `n_components` axes of largest variance.

    `whiten` is False, True or a strength between: axes are scaled by variance^(−whiten / 2).
    `solver` is "exact"; "auto", which is exact on small inputs and iterates on large ones; or
    "sampled", which is "auto" on a few thousand rows. Axes beyond the data's rank are zero.
    """

    stored = ("mean_", "components_", "explained_variance_", "explained_variance_ratio_")

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool | float = False,
        solver: str = "auto",
        device: str = "cpu",
        random_state: int = 0,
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
        check_count("random_state", self.random_state, least=0)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._fit(as_rows(self, X, fitting=True))
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        rows = as_rows(self, X, fitting=True)
        projected = self._fit(rows)
        if projected is None:
            return self.project(rows)
        projected *= self._gains.astype(projected.dtype)
        return projected

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(N, D) or images -> (N, n_components)"""
        check_is_fitted(self)
        return self.project(as_rows(self, X))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The nearest rows that the axes can express.  (N, n_components) -> (N, D)"""
        check_is_fitted(self)
        deviations = self.explained_variance_ ** (float(self.whiten) / 2)
        return (check_array(X) * deviations) @ self.components_ + self.mean_

    def project(self, X: np.ndarray) -> np.ndarray:
        """`transform` for rows that are already checked."""
        return self.projection(float_type(X))(X)

    def projection(self, dtype: type = np.float32) -> Projection:
        matrix = (self.components_.T * self._gains).astype(dtype)
        return Projection(self._centre, matrix, self.device)

    def truncated(self, n_components: int) -> Self:
        """A fitted copy with only the first axes."""
        smaller = copy.copy(self).set_params(n_components=n_components)
        for name in self.stored[1:]:
            setattr(smaller, name, getattr(self, name)[:n_components])
        return smaller

    def _fit(self, X: np.ndarray) -> np.ndarray | None:
        """Find the axes, and return the projected rows if they come as a by-product."""
        self.check_settings()
        count = self.n_components or min(X.shape)
        if count > X.shape[1]:
            raise ValueError(
                f"n_components={count}, but the data has n_features={X.shape[1]}; "
                f"use 1 to {X.shape[1]}"
            )
        everything = self.solver != "sampled" or len(X) <= max(SAMPLE_ROWS, 12 * count)
        if not everything:
            X = X[sample_rows(range(len(X)), max(SAMPLE_ROWS, 12 * count), self.random_state)]
        self.mean_, variance = moments(X, np.arange(len(X)))
        (long, side), projected = sorted(X.shape, reverse=True), None
        exact_cost = side**2 * (long + 20 * side)
        iterated_cost = 6 * (len(X) + SAMPLE_ROWS) * X.shape[1] * (count + SPARE_AXES)
        if (
            self.solver == "exact"
            or exact_cost < max(SMALL, iterated_cost)
            or side < 2 * (count + SPARE_AXES)
        ):
            precise = self.solver == "exact" or X.size < 2**16
            dtype = np.float64 if precise else float_type(X)
            squares, axes = exact_axes(X, self._centre, count, dtype)
        else:
            with resident():
                squares, axes, projected = self._iterated(X, count, variance.mean())
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
        self.components_ = np.ascontiguousarray((axes * signs).T)
        self.explained_variance_ = squares / max(len(X) - 1, 1)
        self.explained_variance_ratio_ = squares / (len(X) * variance.sum() or 1)
        if projected is None or not everything:
            return None
        return np.multiply(projected, signs, dtype=float_type(X))

    def _iterated(self, X: np.ndarray, count: int, variance: float) -> tuple[np.ndarray, ...]:
        """Iterate on a sample, then once on all rows, then solve exactly within the subspace."""
        unit = np.sqrt(variance) or 1.0  # keeps products within float32's range
        scaler = Scaler(self.mean_, np.full(X.shape[1], 1 / unit))
        rows = np.arange(len(X))
        data, placed = scaler.placed(X, self.device)
        sample = placed(data, sample_rows(rows, max(SAMPLE_ROWS, 12 * count), self.random_state))
        basis = leading_axes(sample, count + SPARE_AXES, 2, self.random_state)
        basis = iterate(lambda part: placed(data, part), index_blocks(rows, X.shape[1]), basis)
        short = Projection(scaler, basis, self.device)(X)
        identity = Scaler(np.zeros(short.shape[1]), np.ones(short.shape[1]))
        squares, turn = exact_axes(short, identity, count, np.float64, noise=1e-11)
        projected = Projection(identity, (turn * unit).astype(np.float32))(short)
        with single_threaded_blas():
            return squares * unit**2, basis @ turn, projected

    @property
    def _centre(self) -> Scaler:
        return Scaler(self.mean_, np.ones_like(self.mean_))

    @property
    def _gains(self) -> np.ndarray:
        variance = self.explained_variance_
        return np.where(variance > 0, variance, 1) ** (-float(self.whiten) / 2)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
