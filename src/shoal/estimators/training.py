"""Training a group of nets as one stack: from their settings and examples to the Solver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shoal.compute.arrays import Array, on_host, to_device_of, to_numpy
from shoal.compute.blocks import blocks, index_blocks
from shoal.compute.devices import products_in, put
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import map_threads
from shoal.estimators.base import BATCH_SCORES, Outcome, Stretch
from shoal.estimators.examples import Examples
from shoal.estimators.feed import Feed
from shoal.features.scaling import Scaler
from shoal.nn.history import History
from shoal.nn.lbfgs import fit_lbfgs
from shoal.nn.network import Network, Params, initial_norms, initial_params
from shoal.nn.schedules import SCHEDULES
from shoal.nn.solver import Solver, SolverSettings, State
from shoal.nn.updates import RULES

LEAST_EPOCHS, LEAST_STEPS = 10, 300  # what `epochs=None` asks for
LEAST_STRETCH = 10  # steps; a score after fewer says nothing


@dataclass(frozen=True)
class Shared:
    """The settings that the models of a stack must have in common."""

    hidden: tuple[int, ...]
    activation: str
    batch_norm: bool
    loss: str
    optimizer: str
    schedule: str
    epochs: int | None
    batch_size: int | None
    scaling: str
    mixup: float
    keep_best: bool
    device: str
    precision: str
    seed: int

    def batch_rows(self, n_rows: int) -> int:
        return min(self.batch_size or int(np.clip(n_rows // 3200 * 64, 64, 256)), n_rows)

    def steps(self, per_epoch: int) -> int:
        return per_epoch * (self.epochs or max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / per_epoch)))

    def training_bytes(self, n_rows: int, n_features: int, n_classes: int) -> int:
        """For one model: weights, gradients, the best weights, the rule's state, activations."""
        sizes = (n_features, *self.hidden, n_classes)
        rule = RULES.get(self.optimizer, RULES["adamw"])
        weights = sum(a * b for a, b in pairwise(sizes)) * (3 + rule.kept)
        return 4 * (weights + 4 * self.batch_rows(n_rows) * sum(sizes[1:]))


@dataclass(frozen=True)
class Own:
    """The settings in which the models of a stack may differ. None asks for a suitable value."""

    learning_rate: float | None
    lr_decay: float
    reg: float | None
    dropout: float
    label_smoothing: float
    weight_scale: float | None

    def rate(self, shared: Shared, n_features: int) -> float:
        """A step moves a score by the sum over all inputs, so the rate falls with their number."""
        if self.learning_rate is not None:
            return self.learning_rate
        rate = min(1.5 / n_features, 0.01) if shared.hidden else min(3 / n_features, 0.1)
        return rate * {"sgd": 20, "sgd_momentum": 4}.get(shared.optimizer, 1)

    def regularisation(self, shared: Shared) -> float:
        if self.reg is not None:
            return self.reg
        return 1e-4 if RULES[shared.optimizer].penalizes else 0.05


def train_linear(shared: Shared, own: Own, train: Examples, val: Examples | None) -> Outcome:
    """L-BFGS on all rows. The penalty is by default that of scikit-learn's C = 1."""
    scaler = Scaler.fit(train.X, train.rows, shared.scaling)
    params = initial_params((train.width, len(train.classes)), [0], shared.seed)
    network = Network(params, objective=shared.loss)
    with single_threaded_blas():
        reg = 1 / len(train) if own.reg is None else own.reg
        losses = fit_lbfgs(network, scaler(train.X, train.rows), train.labels, reg)
    history = History(1).curves() | {"loss": losses[None]}
    score = np.nan if val is None else _accuracy(network, (val.X, scaler), val)[0]
    return Outcome(score, _final_state(params, history, scaler, 0))


def _accuracy(network: Network, placed: tuple[Array, Scaler], examples: Examples) -> np.ndarray:
    each_row = len(network.params["W1"]) * len(examples.classes)
    views, right = [0, len(examples.y)][: 1 + examples.mirrored], []
    for part in blocks(len(examples), BATCH_SCORES // each_row):
        rows = examples.rows[part]
        total = np.sum([scores(network, *placed, rows + view) for view in views], axis=0)
        right.append(np.sum(total.argmax(axis=-1) == examples.y[rows], axis=-1))
    return np.sum(right, axis=0) / len(examples)


def train_stack(
    shared: Shared, owns: Sequence[Own], train: Examples, val: Examples | None, stretch: Stretch
) -> list[Outcome]:
    """Train one model for each of `owns`. A finished state has parameters, scaling and history."""
    width, feed = train.width, Feed(train, shared.scaling, shared.mixup, shared.seed, shared.device)
    sizes = (width, *shared.hidden, len(train.classes))
    params = initial_params(sizes, [own.weight_scale for own in owns], shared.seed)
    params |= initial_norms(shared.hidden, len(owns)) if shared.batch_norm else {}
    params = {name: put(array, shared.device) for name, array in params.items()}
    dropout, smoothing = (
        to_device_of(params["W1"], shares, params["W1"].dtype)[:, None, None]
        if any(shares)
        else None
        for shares in zip(*((own.dropout, own.label_smoothing) for own in owns), strict=True)
    )
    network = Network(params, shared.activation, shared.loss, dropout, smoothing, shared.seed)
    batches = feed.batches(shared.batch_rows(len(train)))
    plan = SolverSettings(
        RULES[shared.optimizer],
        shared.steps(batches.per_epoch),
        learning_rate=[own.rate(shared, width) for own in owns],
        reg=[own.regularisation(shared) for own in owns],
        lr_decay=[own.lr_decay for own in owns],
        schedule=SCHEDULES[shared.schedule],
        keep_best=shared.keep_best,
    )

    def accuracy(examples: Examples) -> np.ndarray:
        return _accuracy(network, feed.placed(examples), examples)

    # A fold's held-out rows only give its score; they must not choose its weights too.
    guide = None if val is None or val.held_out else val
    measure = (lambda: (accuracy(feed.sample), accuracy(guide))) if guide else None
    solver = Solver(network, batches, plan, measure)
    if stretch.states:
        solver.restore(stretch.states)
    start = solver.step
    end = min(max(round(stretch.until * plan.steps), start + LEAST_STRETCH), plan.steps)
    with products_in(shared.precision, shared.device):
        solver.train(end, lambda step, _: stretch.progress((step - start) / (end - start)))
    accuracies = np.full(len(owns), np.nan) if val is None else accuracy(val)
    return [_outcome(solver, feed.scaler, model, score) for model, score in enumerate(accuracies)]


def _outcome(solver: Solver, scaler: Scaler, model: int, score: float) -> Outcome:
    if solver.history.diverged[model]:
        return Outcome(error=ValueError(solver.explain_divergence(model)))
    if solver.step < solver.settings.steps:
        return Outcome(score, solver.save(model), finished=False)
    return Outcome(score, _final_state(solver.model.params, solver.history.curves(), scaler, model))


def _final_state(params: Params, history: Params, scaler: Scaler, model: int) -> State:
    state = {"mean": scaler.mean, "scale": scaler.scale}
    state |= {f"params.{name}": to_numpy(array[model]) for name, array in params.items()}
    return state | {f"history.{name}": array[model] for name, array in history.items()}


def scores(network: Network, X: Array, scaler: Scaler, rows: np.ndarray) -> np.ndarray:
    """The network's scores for X[rows], a block at a time.  (M, N, C)"""
    params = network.params
    units = (math.prod(array.shape) for name, array in params.items() if name[0] == "b")
    parts = index_blocks(rows, max(X.shape[1], *units))

    def score(part: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # a diverged neighbour in the stack is no error here
            return to_numpy(network.scores(scaler(X, part, params["W1"].dtype)))

    return np.concatenate(map_threads(score, parts, None if on_host(X) else 1), axis=1)
