"""The one training loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shoal.compute.threads import crew
from shoal.nn.backend import Array, Step, like, namespace, stepper, to_numpy, update
from shoal.nn.batches import Batches, Draw
from shoal.nn.schedules import constant
from shoal.nn.updates import Rule

BLOWN_UP = 1e6  # a loss this many times the first one has diverged
WATCH_EVERY = 50  # steps between looks at the loss; a look makes a GPU wait

State = dict[str, np.ndarray]


class DivergenceError(ValueError):
    """Training blew up; the message names the setting to lower."""


class Trainable(Protocol):
    """A stack of M models. Every parameter has M as its first axis."""

    @property
    def params(self) -> dict[str, Array]: ...

    @property
    def weights(self) -> Sequence[str]:
        """The names of the parameters to which `reg` applies."""

    def loss(self, x: Array, y: Array, step: Array) -> tuple[Array, dict[str, Array]]:
        """The M losses and the gradients of the parameters that are trained."""


@dataclass(frozen=True)
class Plan:
    """How to train a stack. The sequences hold one value for each model."""

    rule: Rule
    steps: int
    learning_rate: Sequence[float]
    reg: Sequence[float]
    lr_decay: Sequence[float]  # multiplies the rate after each epoch
    schedule: Callable[[float], float] = constant
    keep_best: bool = True  # whether to end with the weights that validated best


def empty_history(models: int) -> dict[str, np.ndarray]:
    """Each model's loss at every step, and its accuracies at every check."""
    return {name: np.empty((models, 0)) for name in ("loss", "train_accuracy", "val_accuracy")}


def _blown_up(losses: np.ndarray, first: np.ndarray) -> np.ndarray:
    return np.logical_not(np.all(losses < BLOWN_UP * np.maximum(first, 1), axis=1))


class Solver:
    """Trains a stack of models in place, and can stop and continue at any step.

    `measure()` returns the models' accuracies on training and on validation data. If it is given,
    it is called after each epoch.
    """

    def __init__(
        self,
        model: Trainable,
        batches: Batches,
        plan: Plan,
        measure: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> None:
        self.model, self.batches, self.plan, self.measure = model, batches, plan, measure
        self.step, self.history = 0, empty_history(len(plan.learning_rate))
        self._moments = {name: self._zeros(name, plan.rule.kept) for name in model.params}
        keeps = measure is not None and plan.keep_best
        self._best = {name: self._zeros(name, 1)[0] for name in model.params if keeps}

    def run(
        self, until: int | None = None, on_step: Callable[[int, Array], None] | None = None
    ) -> None:
        """Train up to step `until` (by default the last), or until every model has diverged."""
        until = self.plan.steps if until is None else until
        advance = stepper(self._advance, next(iter(self.model.params.values())))
        pieces, diverged = [self.history["loss"]], self.diverged
        # Values are tested in place of floating-point flags, which some BLAS raise falsely.
        with np.errstate(all="ignore"), crew():
            while self.step < until and not diverged.all():
                steps, losses = range(self.step, min(self.step + WATCH_EVERY, until)), []
                for loss in advance([self._draw(step) for step in steps]):
                    self.step += 1
                    losses.append(loss)
                    if on_step:
                        on_step(self.step, loss)
                    if self.step % self.batches.per_epoch == 0 or self.step == self.plan.steps:
                        self.check()
                pieces.append(to_numpy(namespace(loss).stack(losses, axis=1)))
                first = next(piece for piece in pieces if piece.size)[:, :1]
                diverged |= _blown_up(pieces[-1], first)
        self.history["loss"] = np.hstack(pieces)
        if self.step == self.plan.steps and not diverged.all():
            self.restore_best()

    def restore_best(self) -> None:
        for name, best in self._best.items():
            self.model.params[name][...] = best

    def check(self) -> None:
        """Record the accuracies, and keep the weights of each model that is at its best."""
        if not self.measure:
            return
        train, val = self.measure()
        for name, accuracy in (("train_accuracy", train), ("val_accuracy", val)):
            self.history[name] = np.column_stack([self.history[name], accuracy])
        for model in np.flatnonzero(val == self.history["val_accuracy"].max(axis=1)):
            for name, best in self._best.items():
                best[int(model)] = self.model.params[name][int(model)]

    @property
    def diverged(self) -> np.ndarray:
        """Whether each model's loss has blown up.  (M,)"""
        return _blown_up(self.history["loss"], first=self.history["loss"][:, :1])

    def explain_divergence(self, model: int) -> str:
        rate, reg = self.plan.learning_rate[model], self.plan.reg[model]
        if rate * reg > 1:  # each step multiplies the weights by 1 − rate · reg
            return (
                f"training diverged: lower reg={reg:g} or learning_rate={rate:g}, "
                "whose product must stay below 1"
            )
        return f"training diverged: lower learning_rate={rate:g}"

    def save(self, model: int) -> State:
        """All that one model of the stack needs to continue, in any other stack."""
        arrays = self._arrays() | self.history
        return {name: to_numpy(array[model]).copy() for name, array in arrays.items()}

    def restore(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Continue from one `save` for each model."""
        for name, array in self._arrays().items():
            for model, state in enumerate(states):
                array[model] = like(state[name], array)
        self.history = {name: np.stack([s[name] for s in states]) for name in self.history}
        self.step = self.history["loss"].shape[1]

    def _draw(self, step: int) -> Draw:
        """The batch, and a `Step` for each model: in one table with `reg`, and in one without."""
        plan = self.plan
        tables = np.zeros((2, len(plan.reg), len(Step._fields)))
        decay = np.power(plan.lr_decay, step // self.batches.per_epoch)
        tables[..., 0] = plan.schedule((step + 0.5) / plan.steps) * decay * plan.learning_rate
        tables[0, :, 1] = plan.reg
        tables[..., 2:] = plan.rule.constants(step + 1)
        return self.batches.draw(step) | {"step": np.int64(step), "tables": tables}

    def _advance(self, draw: Draw) -> Array:
        """Take one step, and return each model's loss before it."""
        rule, weights = self.plan.rule, self.model.weights
        loss, grads = self.model.loss(*self.batches.read(draw), draw["step"])
        params, tables = self.model.params, like(draw["tables"], loss)
        for name, dw in grads.items():
            table = tables[0 if name in weights else 1]
            squares = update(rule.formula, params[name], dw, self._moments[name], table)
            if name in weights and rule.penalizes:
                loss = loss + 0.5 * table[:, 1] * squares
        return loss

    def _zeros(self, name: str, count: int) -> list[Array]:
        param = self.model.params[name]
        return [namespace(param).zeros_like(param) for _ in range(count)]

    def _arrays(self) -> dict[str, Array]:
        arrays = dict(self.model.params)
        arrays |= {f"best.{name}": best for name, best in self._best.items()}
        for name, moments in self._moments.items():
            arrays |= {f"moment{i}.{name}": moment for i, moment in enumerate(moments)}
        return arrays
