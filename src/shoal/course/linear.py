"""The course's linear classifiers. They have no bias: append a column of ones to the data."""

from __future__ import annotations  # or `inspect.signature` needs the names that load late

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_range
from shoal.compute.products import product
from shoal.course.arrays import as_labels, as_matrix, global_seed
from shoal.course.layers import softmax_loss, svm_loss
from shoal.course.saving import Saveable
from shoal.course.stacks import Params, StackOfOne, as_model, reader
from shoal.nn.batches import Batches
from shoal.nn.losses import l2_penalty
from shoal.nn.solver import Solver, SolverSettings
from shoal.nn.updates import RULES

if TYPE_CHECKING:
    from shoal.estimators import Model

Loss = tuple[float, np.ndarray]


def softmax_loss_vectorized(W: np.ndarray, X: ArrayLike, y: ArrayLike, reg: float) -> Loss:
    """dW = Xᵀ (P − onehot) / N + 2 reg W.  (D, C), (N, D), (N,) -> loss, dW"""
    return _linear_loss(softmax_loss, W, as_matrix(X), y, reg)


def svm_loss_vectorized(W: np.ndarray, X: ArrayLike, y: ArrayLike, reg: float) -> Loss:
    """dW = Xᵀ dscores + 2 reg W.  (D, C), (N, D), (N,) -> loss, dW"""
    return _linear_loss(svm_loss, W, as_matrix(X), y, reg)


def _linear_loss(
    loss_of: Callable[..., Loss], W: np.ndarray, X: np.ndarray, y: ArrayLike, reg: float
) -> Loss:
    loss, dscores = loss_of(_scores(X, W), y)
    penalty, dpenalty = l2_penalty(W[None], 2 * float(reg))  # here the penalty has no half
    return loss + penalty[0], product(X.T, dscores) + dpenalty[0]


def _scores(X: np.ndarray, W: np.ndarray) -> np.ndarray:
    if len(W) != X.shape[1]:
        raise ValueError(
            f"W has shape {W.shape}, but each input has {X.shape[1]} values once flattened; "
            "W needs a row for each"
        )
    return product(X, W)


class _Linear(Saveable):
    objective: ClassVar[str]

    def __init__(self) -> None:
        self.W: np.ndarray | None = None

    def train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        learning_rate: float = 1e-3,
        reg: float = 1e-5,
        num_iters: int = 100,
        batch_size: int = 200,
        verbose: bool = False,
    ) -> list[float]:
        """SGD on batches drawn with replacement, from the present W; returns each step's loss."""
        check_range("learning_rate", learning_rate)
        check_range("reg", reg)
        check_count("num_iters", num_iters)
        check_count("batch_size", batch_size)
        rows = as_matrix(X)
        labels = as_labels(y, len(rows))
        if self.W is None:
            self.W = 0.001 * np.random.randn(rows.shape[1], int(labels.max()) + 1)
        self.W = np.array(self.W, rows.dtype, order="C")

        def loss(X: np.ndarray, y: np.ndarray) -> tuple[float, dict[str, np.ndarray]]:
            value, dW = self.loss(X, y, reg)
            return value, {"W": dW}

        def report(step: int, losses: np.ndarray) -> None:
            if verbose and step % 100 == 1:
                print(f"iteration {step - 1} / {num_iters}: loss {losses[0]:f}")

        params = {"W": self.W}
        batches = Batches(reader(rows), labels, batch_size, global_seed(), replace=True)
        settings = SolverSettings(RULES["sgd"], num_iters, [learning_rate], reg=[0], lr_decay=[1])
        solver = Solver(StackOfOne(lambda: params, loss), batches, settings)
        solver.train(on_step=report)
        if solver.history.diverged[0]:  # a warning, so that a loop over settings goes on
            message = f"training diverged: lower learning_rate={learning_rate:g} or reg={reg:g}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            self.W[:] = 0
        return solver.history.loss[0].tolist()

    def loss(self, X: ArrayLike, y: ArrayLike, reg: float) -> Loss:
        function = softmax_loss_vectorized if self.objective == "softmax" else svm_loss_vectorized
        return function(self._weights, X, y, reg)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return _scores(as_matrix(X), self._weights).argmax(axis=1)

    def to_model(self) -> Model:
        """The classifier as `save_model` stores it. It takes the same input, ones included."""
        from shoal.estimators import LinearClassifier

        params = {"W1": self._weights, "b1": np.zeros_like(self._weights[0])}
        return as_model(LinearClassifier(self.objective, scaling="none"), params)

    def _take_params(self, params: Params) -> bool:
        if set(params) != {"W1", "b1"} or params["b1"].any():
            return False
        self.W = params["W1"]
        return True

    @property
    def _weights(self) -> np.ndarray:
        if self.W is None:
            raise ValueError("there is no W yet; call train first")
        return self.W


class Softmax(_Linear):
    """A linear classifier with the softmax loss and the penalty reg ‖W‖²."""

    objective = "softmax"


class LinearSVM(_Linear):
    """A linear classifier with the multiclass hinge loss and the penalty reg ‖W‖²."""

    objective = "svm"
