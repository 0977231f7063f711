"""The classifiers that train by gradient descent. A linear one is a net with no hidden layer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from shoal.arrays import float_type
from shoal.checks import check_choice, check_count, check_positive, check_range
from shoal.estimators.base import Classifier, Outcome, Stretch
from shoal.estimators.examples import Examples
from shoal.estimators.training import Own, Shared, scores, train_stack
from shoal.features.scaling import SCALINGS, Scaler
from shoal.nn import Network
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import LOSSES, softmax
from shoal.nn.schedules import SCHEDULES
from shoal.nn.solver import State
from shoal.nn.updates import RULES

MAX_TRAINING_BYTES = 2**35


class GradientClassifier(Classifier):
    """All that `LinearClassifier` and `NetClassifier` do; they differ only in their settings."""

    stored = ("classes_", "params_", "mean_", "scale_", "history_")
    exact = False

    hidden: Any = ()
    activation: str = "relu"
    dropout: float = 0.0

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Raw scores (N, C); with two classes, the second's less the first's (N,)."""
        raw = self.class_scores(self._checked(X))
        return raw[:, 1] - raw[:, 0] if raw.shape[1] == 2 else raw

    @available_if(lambda self: self.loss == "softmax")  # margins are not probabilities
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class.  (N, C)"""
        return softmax(self.class_scores(self._checked(X)).astype(np.float64))

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        params = {name: np.asarray(a, float_type(X))[None] for name, a in self.params_.items()}
        network, scaler = Network(params, self.activation), Scaler(self.mean_, self.scale_)
        return scores(network, scaler, X, np.arange(len(X)))[0]

    def check_settings(self) -> None:
        for width in self._hidden:
            check_count("hidden", width)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("loss", self.loss, LOSSES)
        check_choice("optimizer", self.optimizer, RULES)
        check_choice("scaling", self.scaling, SCALINGS)
        check_choice("device", self.device, ("cpu",))
        check_range("dropout", self.dropout, below=1)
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
            loss=self.loss,
            optimizer=self.optimizer,
            schedule=self.schedule or ("linear" if self.lr_decay is None else "constant"),
            epochs=self.epochs,
            batch_size=self.batch_size,
            scaling=self.scaling,
            seed=self.random_state,
        )

    def training_bytes(self, n_rows: int, n_features: int, n_classes: int) -> int:
        return self.group_key().training_bytes(n_rows, n_features, n_classes)

    @classmethod
    def train_together(
        cls, members: Sequence[Self], train: Examples, val: Examples | None, stretch: Stretch
    ) -> list[Outcome]:
        first = members[0]
        size = first.training_bytes(len(train), train.X.shape[1], len(train.classes))
        if size > MAX_TRAINING_BYTES:
            message = (
                f"hidden={first.hidden} on {train.X.shape[1]:,} features would take "
                f"{size / 2**30:,.0f} GB to train, but the limit is {MAX_TRAINING_BYTES >> 30} GB"
            )
            return [Outcome(error=ValueError(message))] * len(members)
        owns = [
            Own(m.learning_rate, m.lr_decay or 1.0, m.reg, m.dropout, m.weight_scale)
            for m in members
        ]
        return train_stack(first.group_key(), owns, train, val, stretch)

    def adopt(self, state: State, train: Examples) -> Self:
        self.mean_, self.scale_ = state["mean"], state["scale"]
        self.params_, self.history_ = (
            # One layout, however the state travelled, so that products round in one way.
            {k.removeprefix(group): np.ascontiguousarray(v) for k, v in state.items() if group in k}
            for group in ("params.", "history.")
        )
        return super().adopt(state, train)

    @property
    def _hidden(self) -> tuple[int, ...]:
        many = isinstance(self.hidden, list | tuple | np.ndarray)
        return tuple(self.hidden) if many else (self.hidden,)


class LinearClassifier(GradientClassifier):
    """A softmax classifier (`loss="softmax"`) or a multiclass SVM (`loss="svm"`).

    The settings are those of `NetClassifier`.
    """

    def __init__(
        self,
        loss: str = "softmax",
        *,
        optimizer: str = "adamw",
        learning_rate: float | None = None,
        lr_decay: float | None = None,
        schedule: str | None = None,
        reg: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        weight_scale: float | None = None,
        scaling: str = "auto",
        device: str = "cpu",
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
        self.device = device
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
    validation data, the weights of the best epoch are kept. See `docs/reference.md`.
    """

    def __init__(
        self,
        hidden: Sequence[int] | int = (256,),
        *,
        activation: str = "relu",
        dropout: float = 0.0,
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
        device: str = "cpu",
        random_state: int = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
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
        self.device = device
        self.random_state = random_state
