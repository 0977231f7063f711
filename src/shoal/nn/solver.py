"""The one training loop. Like the course's Solver, for each step it

1. takes a batch,
2. gets the loss and the gradients from the model,
3. updates each parameter,

and after each epoch it checks the accuracy and remembers the best parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shoal.compute.arrays import Array, namespace, to_device_of, to_numpy
from shoal.compute.divide import thread_pool
from shoal.compute.replay import steps_on_device_of
from shoal.compute.threads import stop_if_abandoned
from shoal.nn.batches import Batches, Draw
from shoal.nn.fused import update
from shoal.nn.history import History
from shoal.nn.schedules import constant
from shoal.nn.updates import Hyperparameters, Rule

STEPS_AT_ONCE = 50  # between looks at the loss, since a look makes a GPU wait

State = dict[str, np.ndarray]


class Trainable(Protocol):
    """A stack of M models. Every parameter has M as its first axis."""

    @property
    def params(self) -> dict[str, Array]: ...

    @property
    def penalized(self) -> Sequence[str]:
        """The names of the parameters to which `reg` applies."""

    def loss(self, x: Array, y: Array, step: Array) -> tuple[Array, dict[str, Array]]:
        """The M losses and the gradients of the parameters that are trained."""


@dataclass(frozen=True)
class SolverSettings:
    """The sequences hold one value for each model of the stack."""

    rule: Rule
    steps: int
    learning_rate: Sequence[float]
    reg: Sequence[float]
    lr_decay: Sequence[float]  # multiplies the rate after each epoch
    schedule: Callable[[float], float] = constant
    keep_best: bool = True  # whether to end with the parameters that validated best


class Solver:
    """Trains a stack of models in place, and can stop and continue at any step.

    `accuracies()`, if given, returns the models' accuracies on training and on validation data.
    """

    def __init__(
        self,
        model: Trainable,
        batches: Batches,
        settings: SolverSettings,
        accuracies: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> None:
        self.model = model
        self.batches = batches
        self.settings = settings
        self.accuracies = accuracies
        self.step = 0
        self.history = History(models=len(settings.learning_rate))
        self.moments: dict[str, list[Array]] = {}  # the update rule's running means
        self.best_params: dict[str, Array] = {}
        for name, param in model.params.items():
            zeros_like = namespace(param).zeros_like
            self.moments[name] = [zeros_like(param) for _ in range(settings.rule.kept)]
            if accuracies and settings.keep_best:
                self.best_params[name] = zeros_like(param)

    def train(
        self, until: int | None = None, on_step: Callable[[int, Array], None] | None = None
    ) -> None:
        """Train up to step `until` (by default the last), or until every model has diverged."""
        last = self.settings.steps
        until = last if until is None else until
        any_param = next(iter(self.model.params.values()))
        # On a CPU this calls `_take_step` for each draw. A GPU records one call, and replays it.
        take_steps = steps_on_device_of(any_param, self._take_step)
        # Divergence is read from the losses, since some BLAS raise false floating-point flags.
        with np.errstate(all="ignore"), thread_pool():
            draws = self._next_draws(until)
            while draws and not self.history.diverged.all():
                losses = []
                for loss in take_steps(draws):
                    stop_if_abandoned()
                    self.step += 1
                    losses.append(loss)
                    if on_step:
                        on_step(self.step, loss)
                    if self.step % self.batches.per_epoch == 0 or self.step == last:
                        self.check_accuracy()
                draws = self._next_draws(until)  # while a GPU is still busy with the last ones
                self.history.add_losses(to_numpy(namespace(any_param).stack(losses, axis=1)))
        if self.step == last and not self.history.diverged.all():
            self.restore_best()

    def _next_draws(self, until: int) -> list[Draw]:
        steps = range(self.step, min(self.step + STEPS_AT_ONCE, until))
        return [self._draw(step) for step in steps]

    def _draw(self, step: int) -> Draw:
        """The few numbers that decide a step: the batch's rows, and each model's rates."""
        settings = self.settings
        epoch = step // self.batches.per_epoch
        share = settings.schedule((step + 0.5) / settings.steps)
        rates = share * np.power(settings.lr_decay, epoch) * settings.learning_rate
        with_reg, without_reg = [], []
        for rate, reg in zip(rates.tolist(), settings.reg, strict=True):
            with_reg.append(settings.rule.at_step(step + 1, rate, reg))
            without_reg.append(settings.rule.at_step(step + 1, rate, 0))
        hyperparameters = np.array([with_reg, without_reg], float)
        return self.batches.draw(step) | {"step": np.int64(step), "h": hyperparameters}

    def _take_step(self, draw: Draw) -> Array:
        """Make one update, and return each model's loss before it."""
        x, y = self.batches.read(draw)
        loss, grads = self.model.loss(x, y, draw["step"])

        rule, params = self.settings.rule, self.model.params
        with_reg, without_reg = to_device_of(loss, draw["h"], loss.dtype)
        for name, grad in grads.items():
            penalized = name in self.model.penalized
            h = with_reg if penalized else without_reg
            # The update passes over the weights anyway, so it also sums ‖w‖² for the penalty.
            squared_norm = update(rule.formula, params[name], grad, self.moments[name], h)
            if penalized and rule.penalizes:
                loss = loss + 0.5 * Hyperparameters(*h.mT).reg * squared_norm
        return loss

    def check_accuracy(self) -> None:
        """Record the accuracies, and keep the parameters of each model that is at its best."""
        if not self.accuracies:
            return
        train, val = self.accuracies()
        self.history.add_accuracies(train, val)
        at_best = val == self.history.val_accuracy.max(axis=1)
        for model in np.flatnonzero(at_best).tolist():
            for name, best in self.best_params.items():
                best[model] = self.model.params[name][model]

    def restore_best(self) -> None:
        for name, best in self.best_params.items():
            self.model.params[name][...] = best

    def explain_divergence(self, model: int) -> str:
        rate, reg = self.settings.learning_rate[model], self.settings.reg[model]
        if rate * reg > 1:  # each step multiplies the weights by 1 − rate · reg
            return (
                f"training diverged: lower reg={reg:g} or learning_rate={rate:g}, "
                "whose product must stay below 1"
            )
        return f"training diverged: lower learning_rate={rate:g}"

    def save(self, model: int) -> State:
        """All that one model of the stack needs to continue, in any other stack."""
        arrays = self._arrays() | self.history.curves()
        return {name: to_numpy(array[model]).copy() for name, array in arrays.items()}

    def restore(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Continue from one `save` for each model."""
        for name, array in self._arrays().items():
            for model, state in enumerate(states):
                array[model] = to_device_of(array, state[name], array.dtype)
        self.history = History.of(states)
        self.step = self.history.loss.shape[1]

    def _arrays(self) -> dict[str, Array]:
        """Under the names that a sweep's log stores."""
        arrays = dict(self.model.params)
        arrays |= {f"best.{name}": best for name, best in self.best_params.items()}
        for name, moments in self.moments.items():
            arrays |= {f"moment{i}.{name}": moment for i, moment in enumerate(moments)}
        return arrays
