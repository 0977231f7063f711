"""The classifiers that train by gradient descent. A linear one is a net with no hidden layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.estimators.gradient import TOLERANCE, GradientClassifier
from shoal.nn.updates import RULES


class LinearClassifier(GradientClassifier):
    """A softmax classifier (`loss="softmax"`) or a multiclass SVM (`loss="svm"`).

    The settings are those of `NetClassifier`, with two more optimizers: "lbfgs", and "auto", which
    is "lbfgs" unless a setting speaks of batches, and then "adamw". L-BFGS goes on until about
    the share `tolerance` of the objective is left to gain.
    """

    optimizers = ("auto", "lbfgs", *RULES)

    def __init__(
        self,
        loss: str = "softmax",
        *,
        optimizer: str = "auto",
        tolerance: float = TOLERANCE,
        learning_rate: float | None = None,
        lr_decay: float | None = None,
        schedule: str | None = None,
        reg: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        weight_scale: float | None = None,
        scaling: str = "auto",
        class_weight: Any = None,
        keep_best: bool = True,
        device: str = "cpu",
        precision: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.optimizer = optimizer
        self.tolerance = tolerance
        self.learning_rate = learning_rate
        self.lr_decay = lr_decay
        self.schedule = schedule
        self.reg = reg
        self.epochs = epochs
        self.batch_size = batch_size
        self.weight_scale = weight_scale
        self.scaling = scaling
        self.class_weight = class_weight
        self.keep_best = keep_best
        self.device = device
        self.precision = precision
        self.random_state = random_state

    @property
    def coef_(self) -> np.ndarray:
        """Weights (C, D) such that the scores are X @ coef_.T + intercept_."""
        return self.params_["W1"].T * self.scale_

    @property
    def intercept_(self) -> np.ndarray:
        return self.params_["b1"] - self.coef_ @ self.mean_


class NetClassifier(GradientClassifier):
    """A net with layers of the widths in `hidden`.

    They are fully connected, except that `windows=(1, 3)` shares the first between all cells of a
    grid, and the second between all windows of 3 x 3 cells. A mean over each quarter follows.

    A setting left at None gets a value that suits the data. `reg` is the penalty ½ reg ‖W‖² on
    weights or, with AdamW, their decay. `dropout` is the share of hidden units dropped. With
    validation data and `keep_best`, the weights of the best epoch are kept.
    See `docs/reference.md`.
    """

    def __init__(
        self,
        hidden: Sequence[int] | int = (256,),
        *,
        windows: Sequence[int] | int = (),
        activation: str = "relu",
        batch_norm: bool = False,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        mixup: float = 0.0,
        loss: str = "softmax",
        optimizer: str = "adamw",
        learning_rate: float | None = None,
        lr_decay: float | None = None,
        schedule: str | None = None,
        reg: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        weight_scale: float | None = None,
        scaling: str = "auto",
        class_weight: Any = None,
        keep_best: bool = True,
        device: str = "cpu",
        precision: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.windows = windows
        self.activation = activation
        self.batch_norm = batch_norm
        self.dropout = dropout
        self.label_smoothing = label_smoothing
        self.mixup = mixup
        self.loss = loss
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.lr_decay = lr_decay
        self.schedule = schedule
        self.reg = reg
        self.epochs = epochs
        self.batch_size = batch_size
        self.weight_scale = weight_scale
        self.scaling = scaling
        self.class_weight = class_weight
        self.keep_best = keep_best
        self.device = device
        self.precision = precision
        self.random_state = random_state
