"""The headline contests. Each is built from CIFAR-10, or from a part of it for the warm-up.

Those in `ON_FILES` read their own data.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.contest import Contest, Run, pytorch
from benchmarks.machine import VNNI
from benchmarks.peers import blas_on_one_thread, faiss_search, numpy_search, torch_run
from shoal import PCA, Dataset, KNNClassifier, LinearClassifier, NetClassifier, Sweep
from shoal.course import Solver, TwoLayerNet
from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import ladder
from shoal.workflows.train import train

COURSE = {
    "optimizer": "sgd",
    "lr_decay": 0.95,
    "batch_size": 200,
    "weight_scale": 1e-3,
    "scaling": "center",
}
COURSE_GRID = {
    "hidden": [(50,), (80,), (100,)],
    "learning_rate": [1e-4, 2e-4, 3e-4],
    "reg": [0, 0.2, 0.9],
}


def floats(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1).astype(np.float32)


def search(work: str, X: np.ndarray, queries: np.ndarray, metric: str, k: int = 10) -> Contest:
    rows, asked, labels = floats(X), floats(queries), np.arange(len(X)) % 2
    some = slice(None, None, len(queries) // 20 + 1)
    name = {"l2": "euclidean", "l1": "cityblock", "cosine": "cosine"}[metric]
    exact = np.hstack([cdist(asked[some], part, name) for part in np.array_split(rows, 10)])

    def check(ours: np.ndarray, theirs: np.ndarray) -> str:
        assert np.array_equal(ours[some], np.argsort(exact, axis=1, kind="stable")[:, :k])
        assert np.mean(ours[:, 0] == theirs[:, 0]) > 0.9
        return f"the peer orders {np.any(ours != theirs, axis=1).sum():,} rows otherwise"

    peers = {"faiss": lambda: faiss_search(rows, asked, k, metric)}
    if metric == "l2":
        peers["NumPy"] = lambda: numpy_search(rows, asked, k)
    knn = KNNClassifier(k, metric=metric)
    return Contest(work, lambda: knn.fit(X, labels).kneighbors(queries).indices, peers, check)


def k1(data: Dataset) -> Contest:
    return search("L2 kNN, 50,000 x 10,000 images, k = 10", data.X_train, data.X_test, "l2")


def k2(data: Dataset) -> Contest:
    return search("L1 kNN, 50,000 x 500 images", data.X_train, data.X_test[:500], "l1")


def k3(data: Dataset) -> Contest:
    X = np.random.default_rng(0).standard_normal((len(data.X_train) * 21 // 10, 384), np.float32)
    queries, rows = np.split(X, [len(X) // 21])
    return search(
        "L2 kNN that no bound prunes: Gaussian, 100,000 x 5,000 x 384", rows, queries, "l2"
    )


def k4(data: Dataset) -> Contest:
    X, y = data.X_train[:5000], data.y_train[:5000]
    rows, grid = floats(X), {"n_neighbors": [1, 3, 5, 8, 10, 12, 15, 20, 50, 100]}

    def check(ours: Any, theirs: Any) -> str:
        gap = np.abs(ours.cv_results_["mean_test_score"] - theirs.cv_results_["mean_test_score"])
        assert gap.max() < 1e-3
        return f"both choose k = {ours.best_params_['n_neighbors']}"

    def peer() -> GridSearchCV:
        with blas_on_one_thread():
            return GridSearchCV(KNeighborsClassifier(), grid, cv=KFold(5)).fit(rows, y)

    return Contest(
        "The course's cross-validation: 10 values of k, 5 folds, 5,000 images",
        lambda: Sweep(KNNClassifier(), grid, cv=KFold(5)).fit(X, y),
        {"GridSearchCV": peer},
        check,
    )


def k5(folder: Path, scratch: Path) -> Contest:
    with np.load(folder / "cifar10-embeddings.npz") as arrays:
        X = arrays["x_train"]
    work = "Cosine kNN, 20,000 x 384 embeddings in float16, each row's 20 neighbours"
    return search(work, X, X, "cosine", k=20)


def course_split(data: Dataset) -> tuple[tuple[np.ndarray, ...], tuple[torch.Tensor, ...]]:
    """The last 1,000 rows validate: as shoal takes them, and centred for PyTorch."""
    X, y = data.X_train, data.y_train
    centred = floats(X) - floats(X[:-1000]).mean(axis=0)
    ours, theirs = ((rows[:-1000], y[:-1000], rows[-1000:], y[-1000:]) for rows in (X, centred))
    return ours, tuple(map(torch.from_numpy, theirs))


def torch_loop(tensors: tuple[torch.Tensor, ...], grid: dict, epochs: int) -> dict[str, Run]:
    """PyTorch, taking each setting in turn. The trial is 100 steps of the middle one."""
    settings = [{"hidden": ()} | setting for setting in ParameterGrid(grid)]
    part, middle = tuple(tensor[:20_000] for tensor in tensors), settings[len(settings) // 2]

    def run(bfloat16: bool) -> float:
        return max(torch_run(tensors, **s, epochs=epochs, bfloat16=bfloat16) for s in settings)

    return pytorch(run, lambda bfloat16: torch_run(part, **middle, epochs=1, bfloat16=bfloat16))


def as_accurate(ours: float, theirs: float) -> str:
    assert abs(ours - theirs) < 0.03, (ours, theirs)  # two standard errors on 1,000 images
    return f"validation {ours:.1%}, the peer {theirs:.1%}"


def t1(data: Dataset) -> Contest:
    arrays, tensors = course_split(data)
    net = NetClassifier((100,), learning_rate=3e-4, reg=0.2, epochs=5, **COURSE)
    return Contest(
        "One course run: 3072-100-10, 1,225 steps of 200",
        lambda: net.fit(*arrays).history_["val_accuracy"].max(),
        torch_loop(tensors, {"hidden": [(100,)], "learning_rate": [3e-4], "reg": [0.2]}, 5),
        as_accurate,
    )


def t5(data: Dataset) -> Contest:
    _, tensors = course_split(data)
    arrays = dict(
        zip(("X_train", "y_train", "X_val", "y_val"), (t.numpy() for t in tensors), strict=True)
    )

    def ours() -> float:
        np.random.seed(0)  # noqa: NPY002  (the course's classes draw from it)
        config = {"learning_rate": 1e-4}
        solver = Solver(
            TwoLayerNet(3072, 50, 10), arrays, "sgd", config, 0.95, 5, 200, verbose=False
        )
        solver.train()
        return solver.best_val_acc

    peers = torch_loop(tensors, {"hidden": [(50,)], "learning_rate": [1e-4], "reg": [0]}, 5)
    return Contest("`shoal.course.Solver`: 3072-50-10, on float32", ours, peers, as_accurate)


def grid_contest(work: str, data: Dataset, sweep: Sweep) -> Contest:
    arrays, tensors = course_split(data)
    peers = torch_loop(tensors, sweep.grid, sweep.estimator.epochs)
    return Contest(work, lambda: sweep.fit(*arrays).best_score_, peers, as_accurate)


def course_sweep(halving: bool = False) -> Sweep:
    return Sweep(NetClassifier(epochs=5, **COURSE), COURSE_GRID, halving=halving)


def t2(data: Dataset) -> Contest:
    return grid_contest("The course's 27 settings, each to the end", data, course_sweep())


def t3(data: Dataset) -> Contest:
    return grid_contest("The same grid with halving", data, course_sweep(halving=True))


def t4(data: Dataset) -> Contest:
    grid = {"learning_rate": [1e-7, 2e-7, 5e-7, 1e-6], "reg": [1e3, 5e3, 2e4, 5e4]}
    sweep = Sweep(LinearClassifier(epochs=4, **COURSE), grid)
    return grid_contest("16 softmax settings, 980 steps of 200", data, sweep)


def p1(data: Dataset) -> Contest:
    rows = floats(data.X_train)

    def peer(solver: str) -> Callable[[], np.ndarray]:
        return lambda: decomposition.PCA(128, svd_solver=solver).fit_transform(rows)

    exact = np.linalg.eigvalsh(np.cov(rows.T))[-128:].sum()

    def check(ours: np.ndarray, theirs: np.ndarray) -> str:
        kept = [Z.var(axis=0, ddof=1, dtype=float).sum() / exact for Z in (ours, theirs)]
        assert min(kept) > 0.998
        return f"keeps {kept[0]:.2%} of the exact variance"

    return Contest(
        "PCA, 128 of 3,072 axes, fit and transform",
        lambda: PCA(128).fit_transform(data.X_train),
        {f"scikit-learn {solver}": peer(solver) for solver in ("covariance_eigh", "randomized")},
        check,
    )


def a1(data: Dataset, tuned: bool = False) -> Contest:
    """Through the command line's own code, from the split to the test score."""
    rows, test = floats(data.X_train), floats(data.X_test)

    work = "From pixels to 53% test accuracy, beside PCA and MLPClassifier"
    work = "The same, with the peer's PCA cut to one iteration" if tuned else work

    def ours() -> Any:
        (result,) = train(
            data, ladder(Problem.of(data, "quick"), ["net"], "pixels"), Search()
        ).results
        return result

    def theirs() -> Any:
        pca = decomposition.PCA(
            88, whiten=True, svd_solver="randomized", iterated_power=1, random_state=0
        )
        pca = pca if tuned else pca.set_params(svd_solver="auto", iterated_power="auto")
        net = MLPClassifier(
            256, batch_size=256, learning_rate_init=3e-3, max_iter=4, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make_pipeline(pca, net).fit(rows, data.y_train)

    def check(result: Any, pipeline: Any) -> str:
        assert result.test.accuracy >= 0.53
        return f"test {result.test.accuracy:.1%}, the peer {pipeline.score(test, data.y_test):.1%}"

    return Contest(work, ours, {"scikit-learn": theirs}, check)


# Each with the ratio to its fastest peer that the project requires.
CONTESTS = {
    "K1": (k1, 16 if VNNI else 12),
    "K2": (k2, 10),
    "K3": (k3, 2.8 if VNNI else 1.8),
    "K4": (k4, 15),
    "T1": (t1, 1.3),
    "T2": (t2, 3),
    "T3": (t3, 8),
    "T4": (t4, 5),
    "T5": (t5, None),
    "P1": (p1, 4),
    "A1": (a1, 8),
    "A1b": (partial(a1, tuned=True), None),
}
ON_FILES = {"K5": (k5, 2.5 if VNNI else 1.6)}
