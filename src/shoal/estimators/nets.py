"""The classifiers that train by gradient descent. A linear one is a net with no hidden layer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from shoal.checks import check_choice, check_count, check_flag, check_positive, check_range
from shoal.compute.devices import check_device, check_room
from shoal.estimators.base import Classifier, Outcome, Stretch
from shoal.estimators.examples import Examples
from shoal.estimators.training import Own, Shared, scores, train_linear, train_stack
from shoal.features.scaling import SCALINGS, Scaler
from shoal.inputs.arrays import float_type
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import LOSSES, softmax
from shoal.nn.network import Network
from shoal.nn.schedules import SCHEDULES
from shoal.nn.solver import State
from shoal.nn.updates import RULES

MAX_TRAINING_BYTES = 2**35
LBFGS_PRODUCTS = 2e7  # rows x features x classes


def margins(scores: np.ndarray) -> np.ndarray:
    """Scores as scikit-learn's `decision_function` has them: one column for two classes."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


class GradientClassifier(Classifier):
    """All that `LinearClassifier` and `NetClassifier` do; they differ only in their settings."""

    stored = ("classes_", "params_", "mean_", "scale_", "history_")
    exact = False
    optimizers: ClassVar[tuple[str, ...]] = tuple(RULES)

    hidden: Any = ()
    activation: str = "relu"
    batch_norm: bool = False
    dropout: float = 0.0
    label_smoothing: float = 0.0
    mixup: float = 0.0

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Raw scores (N, C); with two classes, the second's less the first's (N,)."""
        return margins(self.class_scores(self._checked(X)))

    @available_if(lambda self: self.loss == "softmax")  # margins are not probabilities
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class.  (N, C)"""
        return self.probabilities(self.class_scores(self._checked(X)))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores.astype(np.float64))

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        params = {name: np.asarray(a, float_type(X))[None] for name, a in self.params_.items()}
        network, scaler = Network(params, self.activation), Scaler(self.mean_, self.scale_)
        return scores(network, X, scaler, np.arange(len(X)))[0]

    def check_settings(self) -> None:
        for width in self._hidden:
            check_count("hidden", width)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("loss", self.loss, LOSSES)
        check_choice("optimizer", self.optimizer, self.optimizers)
        check_choice("scaling", self.scaling, SCALINGS)
        check_device(self.device, self.precision)
        check_range("dropout", self.dropout, below=1)
        check_range("label_smoothing", self.label_smoothing, below=1)
        check_range("mixup", self.mixup)
        if (self.label_smoothing or self.mixup) and self.loss != "softmax":
            raise ValueError(f"label_smoothing and mixup need loss='softmax', not {self.loss!r}")
        check_flag("batch_norm", self.batch_norm)
        check_flag("keep_best", self.keep_best)
        if self.batch_norm and self.batch_size == 1:
            raise ValueError("batch_size=1 leaves batch_norm nothing to compare; use 2 or more")
        check_count("random_state", self.random_state, least=0)
        optional = {
            "learning_rate": check_positive,
            "lr_decay": check_positive,
            "weight_scale": check_positive,
            "reg": check_range,
            "epochs": check_count,
            "batch_size": check_count,
            "schedule": lambda name, value: check_choice(name, value, SCHEDULES),
        }
        for name, check in optional.items():
            if getattr(self, name) is not None:
                check(name, getattr(self, name))

    def group_key(self) -> Shared:
        return Shared(
            hidden=self._hidden,
            activation=self.activation,
            batch_norm=bool(self.batch_norm),
            loss=self.loss,
            optimizer=self._optimizer,
            schedule=self.schedule or ("linear" if self.lr_decay is None else "constant"),
            epochs=self.epochs,
            batch_size=self.batch_size,
            scaling=self.scaling,
            mixup=self.mixup,
            keep_best=bool(self.keep_best),
            device=self.device,
            precision=self.precision,
            seed=self.random_state,
        )

    def training_bytes(self, n_rows: int, n_features: int, n_classes: int) -> int:
        return self.group_key().training_bytes(n_rows, n_features, n_classes)

    @classmethod
    def train_together(
        cls, members: Sequence[Self], train: Examples, val: Examples | None, stretch: Stretch
    ) -> list[Outcome]:
        first = members[0]
        size = first.training_bytes(len(train), train.width, len(train.classes))
        if size > MAX_TRAINING_BYTES:
            message = (
                f"hidden={first.hidden} on {train.width:,} features would take "
                f"{size / 2**30:,.0f} GB to train, but the limit is {MAX_TRAINING_BYTES >> 30} GB"
            )
            return [Outcome(error=ValueError(message))] * len(members)
        check_room("training", size * len(members), first.device)
        owns = [member._own for member in members]
        shared, plain = first.group_key(), not (train.jitter or train.mirrored)
        if shared.optimizer == "auto":
            small = plain and len(train) * train.width * len(train.classes) <= LBFGS_PRODUCTS
            shared = replace(shared, optimizer="lbfgs" if small else "adamw")
        if shared.optimizer != "lbfgs":
            return train_stack(shared, owns, train, val, stretch)
        if not plain or shared.device != "cpu":
            raise ValueError(
                "optimizer='lbfgs' works on the CPU and without augmentation; use adamw"
            )
        return [train_linear(shared, own, train, val) for own in owns]

    def adopt(self, state: State, train: Examples) -> Self:
        self.mean_, self.scale_ = state["mean"], state["scale"]
        self.params_, self.history_ = (
            # One layout, however the state travelled, so that products round in one way.
            {k.removeprefix(group): np.ascontiguousarray(v) for k, v in state.items() if group in k}
            for group in ("params.", "history.")
        )
        return super().adopt(state, train)

    @property
    def _own(self) -> Own:
        return Own(
            learning_rate=self.learning_rate,
            lr_decay=self.lr_decay or 1.0,
            reg=self.reg,
            dropout=self.dropout,
            label_smoothing=self.label_smoothing,
            weight_scale=self.weight_scale,
        )

    @property
    def _optimizer(self) -> str:
        """The data's size settles "auto", unless a setting speaks of batches."""
        rates = self.learning_rate, self.lr_decay, self.schedule
        given = *rates, self.reg, self.epochs, self.batch_size
        untouched = given == (None,) * len(given) and self.device == "cpu"
        return "adamw" if self.optimizer == "auto" and not untouched else self.optimizer

    @property
    def _hidden(self) -> tuple[int, ...]:
        many = isinstance(self.hidden, list | tuple | np.ndarray)
        return tuple(self.hidden) if many else (self.hidden,)


class LinearClassifier(GradientClassifier):
    """A softmax classifier (`loss="softmax"`) or a multiclass SVM (`loss="svm"`).

    The settings are those of `NetClassifier`, with two more optimizers: "lbfgs", and "auto", which
    is "lbfgs" on a small problem with no other training settings given, and otherwise "adamw".
    """

    optimizers = ("auto", "lbfgs", *RULES)

    def __init__(
        self,
        loss: str = "softmax",
        *,
        optimizer: str = "auto",
        learning_rate: float | None = None,
        lr_decay: float | None = None,
        schedule: str | None = None,
        reg: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        weight_scale: float | None = None,
        scaling: str = "auto",
        keep_best: bool = True,
        device: str = "cpu",
        precision: str = "float32",
        random_state: int = 0,
    ) -> None:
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
    """A fully-connected net with layers of the widths in `hidden`.

    A setting left at None gets a value that suits the data. `reg` is the penalty ½ reg ‖W‖² on
    weights or, with AdamW, their decay. `dropout` is the share of hidden units dropped. With
    validation data and `keep_best`, the weights of the best epoch are kept.
    See `docs/reference.md`.
    """

    def __init__(
        self,
        hidden: Sequence[int] | int = (256,),
        *,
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
        keep_best: bool = True,
        device: str = "cpu",
        precision: str = "float32",
        random_state: int = 0,
    ) -> None:
        self.hidden = hidden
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
        self.keep_best = keep_best
        self.device = device
        self.precision = precision
        self.random_state = random_state
