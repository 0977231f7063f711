"""Training some nets as one stack: from their settings and rows to the Solver, and back."""

from collections.abc import Iterator, Sequence

import numpy as np

from shoal.compute.arrays import Array, on_host, to_numpy
from shoal.compute.blocks import blocks, row_blocks
from shoal.compute.devices import autocast, check_room, put
from shoal.compute.limits import single_threaded_blas
from shoal.compute.products import products_in
from shoal.compute.threads import kept_threads, map_threads
from shoal.data.rows import Rows
from shoal.estimators.batch_reader import BatchReader
from shoal.estimators.linear_path import solve_path
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Preprocessed
from shoal.estimators.scoring import Verdicts
from shoal.estimators.trial import Trial
from shoal.estimators.weights import row_weights
from shoal.features.scaling import Scaler
from shoal.nn.cells import Sharing
from shoal.nn.history import History
from shoal.nn.network import Network, initial_norms, initial_params
from shoal.nn.network_layers import Params
from shoal.nn.schedules import SCHEDULES
from shoal.nn.solver import Solver, SolverSettings, State
from shoal.nn.updates import RULES
from shoal.predict.classifiers import SCORE_KINDS, FittedNet
from shoal.progress import Progress

MAX_TRAINING_BYTES = 2**35
STEPS_BETWEEN_SCORES = 10  # at least; one after fewer says nothing
BLOCKS_AT_ONCE = 16  # of scores
SAMPLE_ROWS = 1000  # on which training accuracy is measured


def train_nets(
    stack: Sequence[NetSettings],
    data: Preprocessed,
    states: Sequence[State],
    until: float,
    progress: Progress,
) -> list[Trial]:
    shared = stack[0]
    if problem := _why_impossible(shared, data):
        return [Trial(error=problem) for _ in stack]
    check_room("training", shared.training_bytes * len(stack), shared.device)
    if shared.optimizer == "lbfgs":
        return _train_by_lbfgs(stack, data, progress)

    reader, network = BatchReader(data, shared), _initial_network(stack)
    solver_settings = SolverSettings(
        RULES[shared.optimizer],
        shared.steps,
        learning_rate=[each.learning_rate for each in stack],
        reg=[each.reg for each in stack],
        lr_decay=[each.lr_decay for each in stack],
        schedule=SCHEDULES[shared.schedule],
        keep_best=shared.keep_best,
    )

    def accuracy(rows: Rows) -> np.ndarray:
        with products_in("float32", shared.device):  # as in predictions
            scores = _scores(network, rows, *reader.placed(rows))
            predicted = [some.argmax(axis=-1) for some in scores]
        weights = row_weights(rows, shared.class_weight)  # or the best epoch would undo them
        return np.average(np.hstack(predicted) == rows.labels, axis=1, weights=weights)

    # A fold's held-out rows only give its score; they must not choose its weights too.
    if (val := data.val) is None or data.val_is_fold:
        solver = Solver(network, reader.batches(), solver_settings)
    else:
        some = reader.sample(SAMPLE_ROWS)
        solver = Solver(
            network, reader.batches(), solver_settings, lambda: (accuracy(some), accuracy(val))
        )
    if states:
        solver.restore(states)
    start = solver.step
    end = min(max(round(until * shared.steps), start + STEPS_BETWEEN_SCORES), shared.steps)
    with products_in(shared.precision, shared.device):
        solver.train(end, lambda step, _: progress((step - start) / (end - start)))
    trials = [_trial(solver, reader.scaler, model) for model in range(len(stack))]
    for model, trial in enumerate(trials):
        if val is not None and not trial.error:
            alone = {name: array[model : model + 1] for name, array in network.params.items()}
            trials[model] = trial.judged(_verdicts(alone, shared, data, *reader.placed(val)))
    return trials


def fitted_steps(
    state: State, activation: str, loss: str, sharing: Sharing | None
) -> tuple[Scaler, FittedNet]:
    """From the state of a finished trial."""

    def named(prefix: str) -> dict[str, np.ndarray]:
        # One layout, however the state travelled, so that products round in one way.
        names = [name for name in state if name.startswith(prefix)]
        return {name.removeprefix(prefix): np.ascontiguousarray(state[name]) for name in names}

    net = FittedNet(named("params."), activation, loss, named("history."), sharing=sharing)
    return Scaler(state["mean"], state["scale"]), net


def _why_impossible(settings: NetSettings, data: Preprocessed) -> str:
    if settings.training_bytes > MAX_TRAINING_BYTES:
        return (
            f"hidden={settings.hidden} on {data.width:,} features would take "
            f"{settings.training_bytes / 2**30:,.0f} GB to train, "
            f"but the limit is {MAX_TRAINING_BYTES >> 30} GB"
        )
    if settings.optimizer == "lbfgs" and data.shape.augmented:
        return "optimizer='lbfgs' needs the same rows in every pass, so no shift or crop; use adamw"
    if settings.optimizer == "lbfgs" and settings.precision == "int8":
        return "precision='int8' is not possible, since L-BFGS needs exact gradients; use 'auto'"
    return ""


def _initial_network(stack: Sequence[NetSettings]) -> Network:
    shared = stack[0]
    scales = [each.weight_scale for each in stack]
    params = initial_params(shared.sizes, scales, shared.seed, sharing=shared.sharing)
    if shared.batch_norm:
        params |= initial_norms(shared.hidden, len(stack))
    params = {name: put(array, shared.device) for name, array in params.items()}

    def for_each_model(shares: list[float]) -> Array:
        column = np.array(shares, np.float32)[:, None, None]
        return put(column, shared.device) if any(shares) else None

    dropout = for_each_model([each.dropout for each in stack])
    smoothing = for_each_model([each.label_smoothing for each in stack])
    return Network(
        params,
        shared.activation,
        shared.loss,
        dropout,
        smoothing,
        shared.seed,
        sharing=shared.sharing,
    )


def _train_by_lbfgs(
    stack: Sequence[NetSettings], data: Preprocessed, progress: Progress
) -> list[Trial]:
    trials, scaler = {}, data.scaler(stack[0].scaling)
    with single_threaded_blas(), kept_threads(), autocast(stack[0].device, enabled=False):
        for model, params, objectives in solve_path(stack, data, progress):
            curves = History(1).curves() | {"loss": np.array([objectives])}
            trials[model] = Trial(state=_final_state(params, curves, scaler, 0))
            if data.val is not None:
                verdicts = _verdicts(params, stack[0], data, data.val.source, scaler)
                trials[model] = trials[model].judged(verdicts)
    return [trials[model] for model in range(len(stack))]


def _scores(network: Network, rows: Rows, X: Array, scaler: Scaler) -> Iterator[np.ndarray]:
    """Blocks (M, n, C) for a stack in training, where it lives. X is the rows' source there."""
    units = (len(array) * array.shape[-1] for array in network.params.values())  # of all models
    parts, views = row_blocks(len(rows), max(X.shape[1], *units)), rows.views

    def scores(part: slice) -> np.ndarray:
        with np.errstate(all="ignore"):  # a diverged neighbour in the stack is no error here
            total = sum(network.scores(scaler.take(X, view[part])) for view in views)
            return to_numpy(total) / len(views)

    for some in blocks(len(parts), BLOCKS_AT_ONCE):
        yield from map_threads(scores, parts[some], None if on_host(X) else 1)


def _verdicts(
    params: Params, settings: NetSettings, data: Preprocessed, X: Array, scaler: Scaler
) -> Verdicts:
    """Of a stack of one, on the validation rows."""
    assert data.val is not None
    network = Network(params, settings.activation, sharing=settings.sharing)
    scores = (some[0] for some in _scores(network, data.val, X, scaler))
    with autocast(settings.device, enabled=False):
        return Verdicts.of(scores, data.val, SCORE_KINDS[settings.loss], data.scoring)


def _trial(solver: Solver, scaler: Scaler, model: int) -> Trial:
    if solver.history.diverged[model]:
        return Trial(error=solver.explain_divergence(model))
    if solver.step < solver.settings.steps:
        return Trial(finished=False, state=solver.save(model))
    return Trial(state=_final_state(solver.model.params, solver.history.curves(), scaler, model))


def _final_state(params: Params, curves: Params, scaler: Scaler, model: int) -> State:
    """Under the names that a sweep's log stores."""
    state = {"mean": scaler.mean, "scale": scaler.scale}
    state |= {f"params.{name}": to_numpy(array[model]) for name, array in params.items()}
    return state | {f"history.{name}": array[model] for name, array in curves.items()}
