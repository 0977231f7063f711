"""Training linear classifiers to their optimum: one path, from the strongest penalty down."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from shoal.estimators.linear_problem import LinearProblem
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Preprocessed
from shoal.estimators.weights import row_weights
from shoal.features.scaling import Scaler
from shoal.nn.lbfgs import PAIRS, Evaluation, Lbfgs
from shoal.nn.losses import rounded_svm_loss, softmax_loss_of_rows
from shoal.nn.network_layers import Params
from shoal.progress import Progress, part_of

# More pairs save passes under a weak penalty, and cost little beside a pass over many rows.
MORE_PAIRS, MANY_ROWS, FEW_WEIGHTS = 30, 10_000, 2**17
NARROWING, NARROWEST = 3.0, 1e-4  # of the rounded corner of the SVM's hinge
ROUND_SHARE = 0.25  # of the work that is left, which each width of the corner is taken for


def solve_path(
    stack: Sequence[NetSettings], data: Preprocessed, progress: Progress
) -> Iterator[tuple[int, Params, list[float]]]:
    """For settings that differ in `reg` alone: each one's place, its parameters and objectives."""
    shared, scaler = stack[0], data.scaler(stack[0].scaling)
    # The bias has no penalty, so centring moves no optimum. It only makes the way there shorter.
    mean = data.scaler("center").mean if shared.scaling == "none" else scaler.mean
    offset = (mean - scaler.mean) * scaler.scale
    weights = row_weights(data.train, shared.class_weight)
    problem = LinearProblem(data.train, weights, Scaler(mean, scaler.scale), shared.device)
    start = np.zeros((problem.classes, problem.width + 1), np.float32)
    cheap = problem.count >= MANY_ROWS and start.size <= FEW_WEIGHTS
    optimizer = Lbfgs(start, problem.spread.precondition, MORE_PAIRS if cheap else PAIRS)
    svm = shared.loss == "svm"
    smooth = _svm(problem, 1.0) if svm else partial(problem.evaluate, softmax_loss_of_rows)

    for done, model in enumerate(sorted(range(len(stack)), key=lambda i: -stack[i].reg)):
        penalty = np.append(np.full(problem.width, stack[model].reg), 0).astype(np.float32)
        solving = part_of(progress, done / len(stack), (done + 1) / len(stack))
        first = part_of(solving, 0, ROUND_SHARE if svm else 1)
        objectives = optimizer.minimise(smooth, penalty, shared.tolerance, first)
        point = optimizer.x
        if svm:
            point = _narrowed(optimizer, problem, penalty, shared.tolerance, objectives, solving)
        w, b = point[:, :-1], point[:, -1] - (point[:, :-1] @ offset).astype(np.float32)
        yield model, {"W1": w.T[None], "b1": (b - b.mean())[None]}, objectives
        solving(1.0)


def _svm(problem: LinearProblem, width: float) -> partial[Evaluation]:
    return partial(problem.evaluate, partial(rounded_svm_loss, width=width))


def _narrowed(
    optimizer: Lbfgs,
    problem: LinearProblem,
    penalty: np.ndarray,
    tolerance: float,
    objectives: list[float],
    progress: Progress,
) -> np.ndarray:
    """L-BFGS stalls at corners, so the hinge starts round, and is sharpened while that matters."""
    width, done = 1.0, ROUND_SHARE
    while width > NARROWEST:
        width, before, optimizer = width / NARROWING, objectives[-1], optimizer.branch(NARROWING)
        start, done = done, done + ROUND_SHARE * (1 - done)
        its_share = part_of(progress, start, done)
        objectives += optimizer.minimise(_svm(problem, width), penalty, tolerance, its_share)
        if before - objectives[-1] < 5 * tolerance * before:
            break
    return optimizer.x
