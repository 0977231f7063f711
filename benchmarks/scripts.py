"""What one would write in place of a shoal command.

Each script runs in a new process and prints its result. It imports only what it uses, and writes
no report.
"""

import numpy as np


def labelled(path: str) -> tuple[np.ndarray, np.ndarray]:
    if path.endswith(".csv"):
        import pandas

        frame = pandas.read_csv(path)
        y = np.array(frame.pop("label"))
        return np.array(frame, np.float32, order="C"), y
    arrays = np.load(path)
    return arrays["X"].astype(np.float32, copy=False), arrays["y"]


def splits(n: int, classes: int) -> list[np.ndarray]:
    """Test, validation and training rows, as many as shoal takes."""
    val = min(n * 4 // 25, max(2000, 5 * classes))
    return np.split(np.random.default_rng(0).permutation(n), [n // 5, n // 5 + val])


def tune_knn_with_scikit_learn(path: str, ks: list[int]) -> None:
    from sklearn.neighbors import KNeighborsClassifier

    X, y = labelled(path)
    test, val, train = splits(len(y), y.max() + 1)
    fitted = [KNeighborsClassifier(k, n_jobs=-1).fit(X[train], y[train]) for k in ks]
    print(max(fitted, key=lambda knn: knn.score(X[val], y[val])).score(X[test], y[test]))


def tune_knn_with_faiss(path: str, ks: list[int]) -> None:
    from benchmarks.peers import faiss_search

    X, y = labelled(path)
    test, val, train = splits(len(y), y.max() + 1)
    rows, labels = X[train], y[train]

    def accuracy(near: np.ndarray, asked: np.ndarray) -> float:
        return np.mean([np.bincount(votes).argmax() for votes in labels[near]] == y[asked])

    near = faiss_search(rows, X[val], max(ks))
    best = max(ks, key=lambda k: accuracy(near[:, :k], val))
    print(accuracy(faiss_search(rows, X[test], best), test))


def tune_with_pytorch(
    path: str, hidden: tuple[int, ...], rates: list[float], epochs: int, bfloat16: bool
) -> None:
    import torch

    from benchmarks.peers import torch_accuracy, torch_fit

    X, y = labelled(path)
    test, val, train = splits(len(y), y.max() + 1)
    X -= X[train].mean(axis=0)
    X /= X[train].std()
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def fit(rows: np.ndarray, rate: float) -> object:
        return torch_fit(X[rows], y[rows], hidden, rate, 256, epochs * (len(rows) // 256), bfloat16)

    nets = {rate: fit(train, rate) for rate in rates}
    best = max(rates, key=lambda rate: torch_accuracy(nets[rate], X[val], y[val], bfloat16))
    scarce = len(train) <= 4 * len(val)  # then shoal, too, trains the winner again on all rows
    net = fit(np.r_[train, val], best) if scarce else nets[best]
    print(torch_accuracy(net, X[test], y[test], bfloat16))


def pixels(paths: list[str]) -> np.ndarray:
    from PIL import Image

    photos = [np.asarray(Image.open(path).convert("RGB").resize((32, 32))) for path in paths]
    return np.reshape(photos, (len(paths), -1)) / np.float32(255) - 0.5


def predict(path: str) -> None:
    import csv
    import sys

    import joblib

    model = joblib.load("model.joblib")
    chances = model.predict_proba(np.load(path) if path.endswith(".npy") else pixels([path]))
    labels, scores = model.classes_[chances.argmax(axis=1)].tolist(), chances.max(axis=1).tolist()
    rows = zip(range(len(labels)), labels, (f"{score:.6g}" for score in scores), strict=True)
    csv.writer(sys.stdout).writerows([("input", "label", "score"), *rows])


def evaluate(folder: str) -> None:
    from pathlib import Path

    import joblib
    from sklearn.metrics import classification_report

    paths = list(Path(folder).glob("*/*.jpg"))
    predicted = joblib.load("model.joblib").predict(pixels(paths))
    truth = [path.parent.name for path in paths]
    print(classification_report(truth, predicted, output_dict=True)["accuracy"])


def audit(path: str) -> None:
    """Wrong labels alone: no copies, leaks or outliers."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    from benchmarks.peers import blas_on_one_thread

    X, y = labelled(path)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    jobs = -1 if X.size > 10**6 else 1  # processes take a second to start
    with blas_on_one_thread():
        chances = cross_val_predict(LogisticRegression(), X, y, method="predict_proba", n_jobs=jobs)
    print(*(1 - get_label_quality_scores(y, chances)))


def probe(path: str) -> None:
    """DINO's kNN and a linear probe, each tuned on held-out rows and then given all of them."""
    import faiss
    from sklearn.linear_model import LogisticRegression

    from benchmarks.peers import blas_on_one_thread

    arrays = np.load(path)
    X, X_test = (arrays[name].astype(np.float32) for name in ("x_train", "x_test"))
    y, y_test = arrays["y_train"], arrays["y_test"]
    val, train = np.split(np.random.default_rng(0).permutation(len(y)), [min(len(y) // 5, 2000)])

    def knn(rows: np.ndarray, queries: np.ndarray, truth: np.ndarray, ks: list[int]) -> list[float]:
        keys, queries = X[rows], queries.copy()
        faiss.normalize_L2(keys)
        faiss.normalize_L2(queries)
        cosines, near = faiss.knn(queries, keys, max(ks), faiss.METRIC_INNER_PRODUCT)
        pairs = list(zip(y[rows][near], np.exp(cosines / 0.07), strict=True))
        predicted = [[np.bincount(a[:k], b[:k]).argmax() for a, b in pairs] for k in ks]
        return np.mean(predicted == truth, axis=1).tolist()

    ks = [10, 20, 100, 200]
    best = ks[np.argmax(knn(train, X[val], y[val], ks))]
    print(*knn(np.arange(len(y)), X_test, y_test, [best]))

    mean, deviation = X.mean(axis=0), X.std()
    X, X_test = (X - mean) / deviation, (X_test - mean) / deviation
    model, scores = LogisticRegression(warm_start=True), {}
    with blas_on_one_thread():
        for alpha in (300, 100, 30):
            model.set_params(alpha=alpha).fit(X[train], y[train])
            scores[alpha] = model.score(X[val], y[val])
        print(model.set_params(alpha=max(scores, key=scores.get)).fit(X, y).score(X_test, y_test))
