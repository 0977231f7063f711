"""Inputs that nothing was tuned to, each with default settings beside the fastest peer."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from benchmarks.contest import Contest, pytorch
from benchmarks.peers import blas_on_one_thread, faiss_search, torch_accuracy, torch_fit
from benchmarks.speed import floats
from shoal import PCA, Dataset, KNNClassifier, LinearClassifier, NetClassifier
from shoal.estimators.preprocessing import Shape

Labelled = tuple[np.ndarray, np.ndarray]


def clusters(n: int, width: int, classes: int = 10, spread: float = 3.0) -> Labelled:
    """Like embeddings: overlapping classes, in a basis whose variances fall off."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=n)
    X = rng.standard_normal((n, width), np.float32)
    X += (spread / width**0.5 * rng.standard_normal((classes, width), np.float32))[y]
    X *= (np.arange(1, width + 1) ** -0.5).astype(np.float32)
    return X @ np.linalg.qr(rng.standard_normal((width, width), np.float32))[0], y


def digits() -> Labelled:
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order].astype(np.float32), y[order]


def enlarged(data: Dataset, n: int) -> Labelled:
    """64 x 64 x 3 mosaics of four photos, labelled by the first."""
    mosaics = np.stack(np.split(data.X_train[: 4 * n], 4), axis=1).reshape(n, 64, 64, 3)
    return mosaics, data.y_train[:n]


def knn(X: np.ndarray, n_queries: int, k: int = 10, metric: str = "l2") -> tuple[Any, ...]:
    X, queries = X[n_queries:], X[:n_queries]
    rows, asked, labels = floats(X), floats(queries), np.arange(len(X)) % 2
    name = {"l2": "euclidean", "l1": "cityblock", "cosine": "cosine"}[metric]
    exact = np.hstack([cdist(asked[:5], part, name) for part in np.array_split(rows, 10)])

    def check(ours: Any, theirs: np.ndarray) -> str:
        np.testing.assert_allclose(ours.distances[:5], np.sort(exact)[:, :k], atol=1e-9)
        assert theirs.shape == ours.indices.shape
        return ""

    def scikit_learn() -> np.ndarray:
        # It takes its fast path for "euclidean", and not for "l2".
        peer = NearestNeighbors(n_neighbors=k, metric=name, n_jobs=-1)
        with blas_on_one_thread() if metric == "l2" else nullcontext():
            return peer.fit(rows).kneighbors(asked)[1]

    peers = {"faiss": partial(faiss_search, rows, asked, k, metric), "scikit-learn": scikit_learn}
    return lambda: KNNClassifier(k, metric=metric).fit(X, labels).kneighbors(queries), peers, check


def fit(ours: Any, theirs: Any, data: Labelled, with_torch: bool = True) -> tuple[Any, ...]:
    """Fit on four fifths and score the rest. PyTorch takes the steps of shoal's AdamW."""
    (X, y), cut = data, len(data[1]) * 4 // 5
    rows = floats(X) - floats(X[:cut]).mean(axis=0)
    rows /= rows[:cut].std()

    def scikit_learn() -> float:
        with warnings.catch_warnings(action="ignore"):
            return theirs.fit(rows[:cut], y[:cut]).score(rows[cut:], y[cut:])

    @cache
    def settings() -> Any:
        shape = Shape(cut, rows.shape[1], int(y.max()) + 1, cut, augmented=False, dtype=X.dtype)
        return clone(ours).set_params(optimizer="adamw").resolved(shape)

    def whole(bfloat16: bool) -> float:
        s, tensors = settings(), [torch.from_numpy(a) for a in (rows, y)]
        steps = s.hidden, s.learning_rate, s.batch_size, s.steps, bfloat16
        trained = torch_fit(*(tensor[:cut] for tensor in tensors), *steps)
        return torch_accuracy(trained, *(tensor[cut:] for tensor in tensors), bfloat16)

    def trial(bfloat16: bool) -> None:
        some_steps(rows, y, settings().hidden, settings().batch_size, bfloat16)

    peers = {} if theirs is None else {"scikit-learn": scikit_learn}
    peers |= pytorch(whole, trial) if with_torch else {}
    check = partial(as_good, rows=len(y) - cut)
    return lambda: ours.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:]), peers, check


def some_steps(
    rows: np.ndarray, y: np.ndarray, hidden: tuple[int, ...], batch: int, bfloat16: bool
) -> None:
    """A trial of PyTorch's speed."""
    torch_fit(torch.from_numpy(rows), torch.from_numpy(y), hidden, 1e-4, batch, 40, bfloat16)


def as_good(ours: float, theirs: float, rows: float) -> str:
    """shoal may be two standard errors less accurate, or two points."""
    assert ours > theirs - max(0.02, rows**-0.5), (ours, theirs)
    return f"{ours:.1%}, the peer {theirs:.1%}"


def softmax(data: Labelled) -> tuple[Any, ...]:
    ours, peers, check = fit(LinearClassifier(), LogisticRegression(), data)

    def on_one_thread() -> float:
        with blas_on_one_thread():
            return peers["scikit-learn"]()

    return ours, peers | {"scikit-learn on one thread": on_one_thread}, check


def net(data: Labelled, small: bool = False) -> tuple[Any, ...]:
    """MLPClassifier is left out on large inputs, where it takes minutes."""
    return fit(NetClassifier(), MLPClassifier(256, random_state=0) if small else None, data)


def pca(X: np.ndarray, count: int) -> tuple[Any, ...]:
    rows = floats(X)

    def check(ours: np.ndarray, theirs: np.ndarray) -> str:
        kept = ours.var(axis=0, dtype=float).sum() / theirs.var(axis=0, dtype=float).sum()
        assert kept > 0.99, kept
        return f"{kept:.2%} of the peer's variance"

    peers = {"scikit-learn": lambda: decomposition.PCA(count, random_state=0).fit_transform(rows)}
    return lambda: PCA(count).fit_transform(X), peers, check


def one_prediction() -> tuple[Any, ...]:
    X, y = clusters(2000, 384)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = NetClassifier().fit(X, y), MLPClassifier(256, max_iter=30).fit(X, y)

    def check(a: np.ndarray, b: np.ndarray) -> str:
        assert a == b == y[0]
        return ""

    return lambda: ours.predict(X[:1]), {"scikit-learn": lambda: theirs.predict(X[:1])}, check


def duplicated() -> np.ndarray:
    return clusters(20, 128)[0][np.random.default_rng(0).integers(20, size=52_000)]


def near_duplicates() -> np.ndarray:
    X = duplicated()
    X[:2000] += np.random.default_rng(1).normal(0, 0.01, X[:2000].shape)
    return X


def grey(data: Dataset) -> np.ndarray:
    return np.ascontiguousarray(data.X_train[:22_000, :, :, 1])


CASES: dict[str, tuple[str, Callable[[Dataset], tuple[Any, ...]]]] = {
    "W1": ("kNN, 160 rows x 16, 40 queries", lambda d: knn(clusters(200, 16)[0], 40, 5)),
    "W2": ("kNN, the digits", lambda d: knn(digits()[0], 360, 5)),
    "W3": (
        "kNN, 500,000 x 16, 2,000 queries, k = 1",
        lambda d: knn(clusters(502_000, 16)[0], 2000, 1),
    ),
    "W4": ("kNN, 5,000 x 64, 100,000 queries", lambda d: knn(clusters(105_000, 64)[0], 100_000)),
    "W5": ("kNN, 50,000 colour images, one query", lambda d: knn(d.X_train, 1)),
    "W6": ("kNN, 3,500 x 12,288, 500 queries", lambda d: knn(enlarged(d, 4000)[0], 500)),
    "W7": ("kNN, 20,000 grey images, 2,000 queries", lambda d: knn(grey(d), 2000)),
    "W8": (
        "kNN, cosine, 50,000 x 384, 2,000 queries, k = 200",
        lambda d: knn(clusters(52_000, 384)[0], 2000, 200, "cosine"),
    ),
    "W9": (
        "kNN, L1, 20,000 x 384, 500 queries",
        lambda d: knn(clusters(20_500, 384)[0], 500, 10, "l1"),
    ),
    "W10": (
        "kNN, 50,000 copies of 20 rows x 128, 2,000 queries",
        lambda d: knn(duplicated(), 2000),
    ),
    "W11": ("kNN, 100,000 x 3, 5,000 queries", lambda d: knn(clusters(105_000, 3)[0], 5000)),
    "W12": ("W7 on one thread", lambda d: knn(grey(d), 2000)),
    "W13": ("Softmax, 200 x 16, 2 classes", lambda d: softmax(clusters(200, 16, 2, 2))),
    "W14": ("Softmax, the digits", lambda d: softmax(digits())),
    "W15": (
        "SVM, the digits",
        lambda d: fit(LinearClassifier("svm"), LinearSVC(), digits(), False),
    ),
    "W16": ("Softmax, 500,000 x 16, 2 classes", lambda d: softmax(clusters(500_000, 16, 2, 2))),
    "W17": (
        "Softmax, 20,000 x 384, 1,000 classes",
        lambda d: softmax(clusters(20_000, 384, 1000, 8)),
    ),
    "W18": ("Softmax, 4,000 x 12,288", lambda d: softmax(enlarged(d, 4000))),
    "W19": ("Net, 200 x 16, 2 classes", lambda d: net(clusters(200, 16, 2, 2), small=True)),
    "W20": ("Net, the digits", lambda d: net(digits(), small=True)),
    "W21": ("Net, 100,000 x 16, 2 classes", lambda d: net(clusters(100_000, 16, 2, 2))),
    "W22": ("Net, 20,000 x 384, 1,000 classes", lambda d: net(clusters(20_000, 384, 1000, 8))),
    "W23": ("Net, 2,000 x 12,288", lambda d: net(enlarged(d, 2000))),
    "W24": ("W22 on one thread", lambda d: net(clusters(20_000, 384, 1000, 8))),
    "W25": ("Net, predicting one row", lambda d: one_prediction()),
    "W26": ("PCA, 2 of 16, 200 rows", lambda d: pca(clusters(200, 16)[0], 2)),
    "W27": ("PCA, 20 of 64, the digits", lambda d: pca(digits()[0], 20)),
    "W28": ("PCA, 8 of 16, 500,000 rows", lambda d: pca(clusters(500_000, 16)[0], 8)),
    "W29": ("PCA, 64 of 384, 100,000 rows", lambda d: pca(clusters(100_000, 384)[0], 64)),
    "W30": ("PCA, 100 of 12,288, 4,000 rows", lambda d: pca(enlarged(d, 4000)[0], 100)),
    "W31": ("W10, with queries near the copies", lambda d: knn(near_duplicates(), 2000)),
    "W32": ("kNN, L1, 20,000 grey images, 2,000 queries", lambda d: knn(grey(d), 2000, 10, "l1")),
    "W33": (
        "kNN, 20,000 x 1,024 random bytes, 2,000 queries",
        lambda d: knn(np.random.default_rng(0).integers(0, 256, (22_000, 1024), np.uint8), 2000),
    ),
    "W34": ("kNN, 20,000 x 768, 3 queries", lambda d: knn(clusters(20_003, 768)[0], 3)),
    "W35": ("kNN, 900 x 96, 60,000 queries", lambda d: knn(clusters(60_900, 96)[0], 60_000)),
}


def contest(key: str, data: Dataset) -> Contest:
    work, build = CASES[key]
    return Contest(work, *build(data))
