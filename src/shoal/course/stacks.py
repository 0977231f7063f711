"""Between the course's single models and the engine's stacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.course.arrays import as_floats
from shoal.course.optim import Config, UpdateRule
from shoal.features.scaling import Scaler
from shoal.inputs.spec import InputSpec
from shoal.nn.batches import Draw
from shoal.predict.classifiers import FittedNet
from shoal.predict.predictor import Predictor

if TYPE_CHECKING:
    from shoal.estimators import Model
    from shoal.estimators.gradient import GradientClassifier

Params = dict[str, np.ndarray]
Reader = Callable[[Draw], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class StackOfOne:
    """Anyone's model, for the Solver. Its own loss includes whatever penalty it has."""

    current: Callable[[], Params]  # its parameters, which are read anew for each step
    single_loss: Callable[[np.ndarray, np.ndarray], tuple[float, Mapping[str, Any]]]
    penalized: tuple[str, ...] = ()

    @property
    def params(self) -> Params:
        params = self.current()
        for name, value in params.items():  # the update needs memory that it can write in place
            params[name] = np.require(as_floats(value), requirements=["C", "W"])
        return {name: value[None] for name, value in params.items()}

    def loss(self, x: np.ndarray, y: np.ndarray, step: int) -> tuple[np.ndarray, Params]:
        loss, grads = self.single_loss(x, y)
        params = self.current()
        for name, value in params.items():
            if name not in grads or np.shape(grads[name]) != np.shape(value):
                found = f"shape {np.shape(grads[name])}" if name in grads else "none"
                raise ValueError(f"{name} needs a gradient of shape {np.shape(value)}, not {found}")
        return np.array([loss], float), {name: as_floats(grads[name])[None] for name in params}


@dataclass(frozen=True)
class SelfUpdating:
    """A model that steps by a student's own `rule`, and so gives the Solver no gradients."""

    model: StackOfOne
    rule: UpdateRule
    configs: dict[str, Config]  # each parameter's settings and state
    penalized: tuple[str, ...] = ()

    @property
    def params(self) -> Params:
        return self.model.params

    def loss(self, x: np.ndarray, y: np.ndarray, step: int) -> tuple[np.ndarray, Params]:
        loss, grads = self.model.loss(x, y, step)
        params = self.model.current()
        for name, w in params.items():
            match self.rule(w, grads[name][0], self.configs[name]):
                case (np.ndarray() as next_w, dict() as config) if next_w.shape == w.shape:
                    params[name], self.configs[name] = next_w, config
                case _:
                    raise ValueError(
                        f"update_rule must return (next_w, config), where next_w has the shape "
                        f"of {name}, {w.shape}; is it written yet?"
                    )
        return loss, {}

    def decay_rate(self, factor: float) -> None:
        for config in self.configs.values():
            if "learning_rate" in config:
                config["learning_rate"] = config["learning_rate"] * factor
            elif factor != 1:
                raise ValueError(f"lr_decay={factor} needs a learning_rate in optim_config")


def reader(X: np.ndarray) -> Reader:
    """Batches of X as it is."""
    return lambda draw: (X[draw["rows"]], draw["y"])


def as_model(classifier: GradientClassifier, params: Params) -> Model:
    """A model that applies `params` to its input as it is, and predicts class indices."""
    from shoal.estimators import Model

    depth, width = sum(name.startswith("W") for name in params), len(params["W1"])
    copies = {name: np.array(value, order="C") for name, value in params.items()}
    net = FittedNet(copies, classifier.activation, classifier.loss)
    unscaled, classes = Scaler(np.zeros(width), np.ones(width)), np.arange(len(params[f"b{depth}"]))
    return Model(classifier).set_fitted(Predictor(InputSpec((width,)), (unscaled,), net, classes))
