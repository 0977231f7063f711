"""Cases for kNN's distances and its vote."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.course.check import calls
from shoal.course.check.cases import C, Call, Case, D, N, labels, normal, reference

WRAPS = "uint8 arithmetic wraps round at 0 and 255"


def _pixels(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def _arguments(X_train: np.ndarray, X: np.ndarray) -> dict[str, Any]:
    return {"X_train": X_train, "y_train": labels(len(X_train)), "inputs": {"X": X}}


def distance_cases(name: str) -> Iterator[Case]:
    rows, queries = _pixels(0, 11, D), _pixels(1, N, D)
    arguments = _arguments(rows.astype(float), queries.astype(float))
    expected = reference(calls.knn, name, arguments)
    dists, wrapped = expected["dists"], queries[:, None] - rows
    mistakes = {
        "each is the distance squared: is the square root missing?": dists**2,
        "is this the L1 distance, in place of the Euclidean?": np.abs(
            queries[:, None].astype(float) - rows
        ).sum(axis=2),
        "is there a mean over the features in place of a sum?": dists / np.sqrt(D),
        f"{WRAPS}: are the pixels cast to it?": np.sqrt(np.sum(wrapped**2, axis=2)),
        f"{WRAPS}: are the differences held in it?": np.linalg.norm(wrapped, axis=2),
    }
    yield Case(calls.knn, arguments, expected, {k: {"dists": v} for k, v in mistakes.items()})

    fractions = _arguments(normal(2, 11, D), normal(3, N, D))
    cause = "are the inputs or the distances cast to integers?"
    right = reference(calls.knn, name, fractions)
    yield Case(calls.knn, fractions, right, {}, "on inputs that are not whole numbers", cause)

    situation = "on uint8 pixels (it is right on floats, which the notebook passes)"
    cause = f"{WRAPS}: are the pixels converted first?"
    yield Case(calls.knn, _arguments(rows, queries), expected, {}, situation, cause)

    copies = _arguments(normal(4, 40, 50), normal(4, 40, 50))
    situation = "when a test row equals a training row"
    cause = "can rounding put a number just below zero under the root?"
    right = reference(calls.knn, name, copies)
    yield Case(calls.knn, copies, right, {}, situation, cause, tolerance=1e-2, remark=True)


def distance_workload() -> tuple[Call, dict[str, Any]]:
    rows, queries = _pixels(5, 100, 1024), _pixels(6, 40, 1024)
    return calls.knn, _arguments(rows.astype(float), queries.astype(float))


def vote_cases(name: str) -> Iterator[Case]:
    y = labels(23)
    all_dists = np.random.default_rng(7).random((60, len(y)))

    def arguments(dists: np.ndarray, k: int, y: np.ndarray = y) -> dict[str, Any]:
        return {"X_train": normal(8, len(y), D), "y_train": y, "inputs": {"dists": dists, "k": k}}

    def vote(dists: np.ndarray, k: int, y: np.ndarray = y) -> np.ndarray:
        return reference(calls.knn, name, arguments(dists, k, y))["y_pred"]

    def vote_for_larger(dists: np.ndarray, k: int) -> np.ndarray:
        return C - 1 - vote(dists, k, C - 1 - y)

    for k, tied in ((1, False), (5, False), (2, True), (6, True)):
        dists = all_dists[(vote(all_dists, k) != vote_for_larger(all_dists, k)) == tied]
        mistakes = {
            "are the farthest rows taken, in place of the nearest?": vote(dists.max() - dists, k),
            "is it the neighbour's index, in place of its label?": dists.argmin(axis=1),
        }
        if tied:
            mistakes["a tie goes to the larger label, and should go to the smaller"] = (
                vote_for_larger(dists, k)
            )
        else:
            mistakes["is k ignored?"] = vote(dists, 1)
        yield Case(
            calls.knn,
            arguments(dists, k),
            {"y_pred": vote(dists, k)},
            {cause: {"y_pred": y_pred} for cause, y_pred in mistakes.items()},
            situation=f"with k = {k}" + (" and tied votes" if tied else ""),
            cause="a tie should go to the smaller label" if tied else "",
        )
