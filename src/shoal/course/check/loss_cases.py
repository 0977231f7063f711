"""Cases for the losses: of scores, of a linear classifier and of a net."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.course.check import calls
from shoal.course.check.cases import IMAGE, C, Call, Case, D, N, labels, normal, reference

REG = 0.3
WITH_REG = f"with reg = {REG}"
# Added to all of a row's scores, it changes no probability, and overflows a plain exponential.
SHIFT = 1000.0
ROW_SHIFTS = SHIFT * (np.arange(N) % 2)
PENALTY_FACTORS = {
    "is the reg term missing?": 0,
    "the reg term is halved: check its factor against the assignment's": 0.5,
    "the reg term is doubled: check its factor against the assignment's": 2,
    "the reg term is divided by N: only the data's term is a mean": 1 / N,
    "the reg term has the wrong sign": -1,
}


def _penalty_mistakes(plain: Mapping[str, Any], penalised: Mapping[str, Any]) -> dict[str, Any]:
    return {
        cause: {key: plain[key] + factor * (penalised[key] - plain[key]) for key in plain}
        for cause, factor in PENALTY_FACTORS.items()
    }


def _large_scores(call: Call, name: str, arguments: Mapping[str, Any], by_row: bool) -> Case:
    if by_row:
        situation = "when some rows' scores are far above the others'"
        cause = "is the whole batch's largest score subtracted, in place of each row's?"
    else:
        situation = f"with scores near {SHIFT:g}"
        cause = "the exponential overflows: is the largest score subtracted first?"
    expected = reference(call, name, arguments)
    return Case(call, arguments, expected, {}, situation, cause, tolerance=1e-3, remark=by_row)


def _loss_mistakes(name: str, expected: Mapping[str, Any]) -> dict[str, Any]:
    loss = expected["loss"]
    if "svm" in name:
        return {"is the correct class counted among the margins?": {"loss": loss + 1}}
    return {
        f"is the logarithm to base {base}, not the natural one?": {"loss": loss / np.log(base)}
        for base in (2, 10)
    }


def score_loss_cases(name: str) -> Iterator[Case]:
    def arguments(x: np.ndarray) -> dict[str, Any]:
        return {"inputs": {"x": x, "y": labels(N)}, "outputs": ("loss", "dx")}

    x = normal(4, N, C)
    expected = reference(calls.function, name, arguments(x))
    mistakes = _loss_mistakes(name, expected)
    untouched = {"dx": np.where(np.eye(C)[labels(N)], 0, expected["dx"])}
    if "softmax" in name:
        untouched = {"dx": expected["dx"] + np.eye(C)[labels(N)] / N}
    mistakes["is the correct class's own term missing?"] = untouched
    yield Case(calls.function, arguments(x), expected, mistakes)
    if "softmax" in name:
        yield _large_scores(calls.function, name, arguments(x + SHIFT), by_row=False)
        yield _large_scores(calls.function, name, arguments(x + ROW_SHIFTS[:, None]), by_row=True)


def _linear_arguments(W: np.ndarray, X: np.ndarray, reg: float) -> dict[str, Any]:
    return {"inputs": {"W": W, "X": X, "y": labels(len(X)), "reg": reg}, "outputs": ("loss", "dW")}


def linear_loss_cases(name: str) -> Iterator[Case]:
    W, X = 0.4 * normal(5, D, C), normal(6, N, D)
    arguments = _linear_arguments(W, X, 0.0)
    plain = reference(calls.function, name, arguments)
    yield Case(calls.function, arguments, plain, _loss_mistakes(name, plain))

    arguments = _linear_arguments(W, X, REG)
    penalised = reference(calls.function, name, arguments)
    mistakes = _penalty_mistakes(plain, penalised)
    yield Case(calls.function, arguments, penalised, mistakes, WITH_REG, "check the reg term")

    if "softmax" in name:
        W = np.vstack([W, np.ones(C)])  # so that the last feature is added to every score
        for shifts, by_row in ((np.full(N, SHIFT), False), (ROW_SHIFTS, True)):
            arguments = _linear_arguments(W, np.column_stack([X, shifts]), 0.0)
            yield _large_scores(calls.function, name, arguments, by_row)


def linear_loss_workload() -> tuple[Call, dict[str, Any]]:
    """Many short rows, on which a loop is many times slower than a product."""
    return calls.function, _linear_arguments(0.1 * normal(7, D, C), normal(8, 600, D), REG)


def net_loss_cases(name: str) -> Iterator[Case]:
    depths = [(11,)] if name.startswith("TwoLayerNet") else [(11, 9), (11,), (11, 9, 8, 13)]
    for i, hidden in enumerate(depths):
        yield from _net_cases(name, (D, *hidden, C), f"with hidden_dims = {[*hidden]}" if i else "")


def _net_cases(name: str, sizes: tuple[int, ...], situation: str) -> Iterator[Case]:
    params = {}
    for i, shape in enumerate(pairwise(sizes), 1):
        params[f"W{i}"] = 0.4 * normal(10 + i, *shape)
        params[f"b{i}"] = 0.4 * normal(20 + i, shape[1])
    X, call = normal(9, N, D), calls.net_loss
    arguments = {"sizes": sizes, "params": params, "X": X, "y": labels(N), "settings": {"reg": 0.0}}
    plain = reference(call, name, arguments)
    relu_last = {"does a ReLU follow the last layer?": {"scores": plain["scores"].clip(min=0)}}
    yield Case(call, arguments, plain, relu_last, situation)

    with_reg = arguments | {"settings": {"reg": REG}}
    penalised = reference(call, name, with_reg)
    mistakes = _penalty_mistakes(plain, penalised)
    on_biases = arguments | {"settings": {"reg": REG, "penalize_bias": True}}
    mistakes["is reg applied to the biases too?"] = reference(call, name, on_biases)
    cause = "check the reg term: it covers every layer's weights, and no biases"
    yield Case(call, with_reg, penalised, mistakes, f"{situation} {WITH_REG}".strip(), cause)

    if not situation:
        images = arguments | {"X": X.reshape(N, *IMAGE)}
        yield Case(call, images, plain, situation=f"with X of shape {(N, *IMAGE)}")
        last = f"b{len(sizes) - 1}"
        shifted = arguments | {"params": params | {last: params[last] + SHIFT}}
        yield _large_scores(call, name, shifted, by_row=False)
