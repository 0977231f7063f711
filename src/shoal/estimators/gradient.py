"""What the linear classifier and the net share: checking and resolving settings, and training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from shoal.checks import (
    MisfitError,
    check_choice,
    check_count,
    check_flag,
    check_positive,
    check_range,
    check_seed,
)
from shoal.compute.devices import check_device
from shoal.compute.int8 import bytes_are_faster
from shoal.compute.randomness import seed_from
from shoal.compute.rounded import rounding_pays
from shoal.estimators.base import Classifier
from shoal.estimators.batch_reader import can_stay_in_bytes
from shoal.estimators.front import margins
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.estimators.training import fitted_steps, train_nets
from shoal.estimators.trial import Trial
from shoal.estimators.weights import checked_class_weight
from shoal.features.scaling import SCALINGS
from shoal.nn.cells import Grid, Sharing
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import LOSSES
from shoal.nn.network import weight_shapes
from shoal.nn.schedules import SCHEDULES
from shoal.nn.solver import State
from shoal.nn.updates import RULES
from shoal.predict.predictor import Predictor
from shoal.progress import Progress, silent

INT8_WIDTH, INT8_WEIGHTS = 256, 2**14  # of a first layer, from which bytes pay
LEAST_EPOCHS, LEAST_STEPS = 10, 300  # what `epochs=None` asks for
TOLERANCE = 4e-4  # the share of the objective that L-BFGS may leave to gain


class GradientClassifier(Classifier):
    """All that `LinearClassifier` and `NetClassifier` do; they differ only in their settings."""

    optimizers: ClassVar[tuple[str, ...]] = tuple(RULES)

    hidden: Any = ()
    windows: Any = ()
    activation: str = "relu"
    batch_norm: bool = False
    dropout: float = 0.0
    label_smoothing: float = 0.0
    mixup: float = 0.0
    tolerance: float = TOLERANCE

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Raw scores (N, C); with two classes, the second's less the first's (N,)."""
        return margins(self.predictor().scores(X))

    @available_if(lambda self: self.loss == "softmax")  # margins are not probabilities
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class.  (N, C)"""
        return self.predictor().predict_proba(X)

    @property
    def params_(self) -> dict[str, np.ndarray]:
        return self._fitted("predictor_").classifier.params

    @property
    def history_(self) -> dict[str, np.ndarray]:
        return self._fitted("predictor_").classifier.history

    @property
    def mean_(self) -> np.ndarray:
        return self._fitted("predictor_").steps[-1].mean

    @property
    def scale_(self) -> np.ndarray:
        return self._fitted("predictor_").steps[-1].scale

    def check_settings(self) -> None:
        for width in self._hidden:
            check_count("hidden", width)
        for size in self.window_sizes:
            check_count("windows", size)
        if len(self.window_sizes) > len(self._hidden):
            raise ValueError(
                f"windows={self.windows!r} has more sizes than hidden={self.hidden!r} has layers"
            )
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("loss", self.loss, LOSSES)
        check_choice("optimizer", self.optimizer, self.optimizers)
        check_choice("scaling", self.scaling, SCALINGS)
        check_device(self.device, self.precision)
        check_range("dropout", self.dropout, below=1)
        check_range("label_smoothing", self.label_smoothing, below=1)
        check_range("mixup", self.mixup)
        check_range("tolerance", self.tolerance, below=1)
        if (self.label_smoothing or self.mixup) and self.loss != "softmax":
            raise ValueError(f"label_smoothing and mixup need loss='softmax', not {self.loss!r}")
        check_flag("batch_norm", self.batch_norm)
        check_flag("keep_best", self.keep_best)
        if self.batch_norm and self.batch_size == 1:
            raise ValueError("batch_size=1 leaves batch_norm nothing to compare; use 2 or more")
        check_seed(self.random_state)
        checked_class_weight(self.class_weight)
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

    def resolved(self, shape: Shape) -> NetSettings:
        """Each setting that was left at None or "auto" gets a value that suits the data."""
        n_rows, optimizer = shape.rows, self._optimizer_for(shape)
        batch_size = min(self.batch_size or int(np.clip(n_rows // 3200 * 64, 64, 256)), n_rows)
        per_epoch = n_rows // batch_size
        epochs = self.epochs or max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / per_epoch))
        sizes, sharing = (shape.width, *self._hidden, shape.classes), self._sharing_for(shape.grid)
        inputs = weight_shapes(sizes, sharing)[0][0]
        # A step moves a score by the sum over all inputs, so the rate falls with their number.
        rate = min(1.5 / inputs, 0.01) if self._hidden else min(3 / inputs, 0.1)
        rate *= {"sgd": 20, "sgd_momentum": 4}.get(optimizer, 1)
        reg = {"lbfgs": _usual_penalty(shape, self.scaling), "adamw": 0.05}.get(optimizer, 1e-4)
        settings = NetSettings(
            sizes=sizes,
            sharing=sharing,
            activation=self.activation,
            batch_norm=bool(self.batch_norm),
            loss=self.loss,
            optimizer=optimizer,
            schedule=self.schedule_in_use,
            steps=epochs * per_epoch,
            tolerance=self.tolerance,
            batch_size=batch_size,
            scaling=self.scaling,
            mixup=self.mixup,
            keep_best=bool(self.keep_best),
            device=self.device,
            precision=self.precision,
            seed=seed_from(self.random_state),
            class_weight=checked_class_weight(self.class_weight),
            learning_rate=self.learning_rate or rate,
            lr_decay=self.lr_decay or 1.0,
            reg=reg if self.reg is None else self.reg,
            dropout=self.dropout,
            label_smoothing=self.label_smoothing,
            weight_scale=self.weight_scale,
        )
        if self.precision == "auto":
            return replace(settings, precision=_automatic_precision(settings, shape))
        return settings

    @property
    def schedule_in_use(self) -> str:
        return self.schedule or ("linear" if self.lr_decay is None else "constant")

    def check_suits(self, shape: Shape) -> None:
        self._sharing_for(shape.grid)

    def is_exact(self, shape: Shape) -> bool:
        return self._optimizer_for(shape) == "lbfgs"

    def stack_key(self, shape: Shape) -> NetSettings:
        return self.resolved(shape)

    def training_bytes(self, shape: Shape) -> int:
        return self.resolved(shape).training_bytes

    @classmethod
    def train_together(
        cls,
        members: Sequence[Self],
        data: Preprocessed,
        states: Sequence[State] = (),
        until: float = 1.0,
        progress: Progress = silent,
    ) -> list[Trial]:
        stack = [member.resolved(data.shape) for member in members]
        return train_nets(stack, data, states, until, progress)

    def predictor_from(self, state: State, data: Preprocessed) -> Predictor:
        scaler, net = fitted_steps(state, self.activation, self.loss, self._sharing_for(data.grid))
        return Predictor(data.spec, (*data.steps, scaler), net, data.train.classes)

    def trains_in_batches(self, jitters: bool) -> bool:
        """Or else by L-BFGS. "auto" means that unless a setting only makes sense with batches."""
        if self.optimizer != "auto":
            return self.optimizer != "lbfgs"
        settings = self.learning_rate, self.lr_decay, self.schedule, self.epochs, self.batch_size
        rounded = self.precision in ("int8", "bfloat16")
        return jitters or rounded or any(setting is not None for setting in settings)

    def _optimizer_for(self, shape: Shape) -> str:
        if self.optimizer != "auto":
            return self.optimizer
        return "adamw" if self.trains_in_batches(shape.augmented) else "lbfgs"

    def _sharing_for(self, grid: Grid | None) -> Sharing | None:
        if not self.window_sizes:
            return None
        if grid is None:
            raise MisfitError(
                f"windows={self.windows!r} needs a grid of cells: inputs (N, H, W, C), "
                "or Patches or HOG alone as the features, with no PCA"
            )
        sharing = Sharing(grid, self.window_sizes)
        if min(sharing.grids[-1]) < 1:
            raise MisfitError(
                f"windows={self.windows!r} do not fit into {grid[0]} x {grid[1]} cells; "
                "use smaller windows or more cells"
            )
        return sharing

    @property
    def _hidden(self) -> tuple[int, ...]:
        return _one_or_many(self.hidden)

    @property
    def window_sizes(self) -> tuple[int, ...]:
        return () if self.windows is None else _one_or_many(self.windows)


def _one_or_many(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | np.ndarray) else (value,)


def _usual_penalty(shape: Shape, scaling: str) -> float:
    """That of scikit-learn's alpha = 1, or more for many features, if their scale is known.

    A weak penalty overfits most, and takes the most passes, with about as many features as rows.
    """
    rows, width = shape.total_weight, shape.width
    stronger = width / shape.classes * min(width / rows, rows / width)
    return (1 if scaling in ("center", "none") else max(stronger, 1)) / rows


def _automatic_precision(settings: NetSettings, shape: Shape) -> str:
    """Bytes where they pay, except for vectors of floats, whose columns may differ widely in size.

    It never depends on the other models of a stack.
    """
    if settings.device != "cpu" or settings.optimizer == "lbfgs" or not bytes_are_faster():
        return "float32"
    layers = weight_shapes(settings.sizes, settings.sharing)
    inputs, units = layers[0]
    wide = inputs >= INT8_WIDTH and inputs * units >= INT8_WEIGHTS
    if wide and can_stay_in_bytes(shape, settings):
        return "int8"
    large = any(rounding_pays(settings.batch_size, *hidden) for hidden in layers[:-1])
    return "int8" if settings.sharing or (large and shape.of_images) else "float32"
