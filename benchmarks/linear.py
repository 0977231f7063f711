"""Linear probes: a path of penalties, the choice on few rows, and a million rows."""

import io
import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.special import logsumexp
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import footprint
from benchmarks.contest import Contest
from benchmarks.wide import Labelled, clusters
from shoal import LinearClassifier, Sweep, load_data
from shoal.cli import main

ALPHAS = np.logspace(0, 5, 11)  # the slowest first, so that the peer's cores end together
MOST_EXCESS = 1e-3  # of an objective

Weights = tuple[np.ndarray, np.ndarray]  # (D, C) and (C,)


class Recorded(LinearClassifier):
    """A sweep keeps only its winner's weights. This keeps the others' too, to be checked."""

    weights: ClassVar[dict[float, Weights]] = {}

    @classmethod
    def train_together(cls, members: Any, *arguments: Any) -> Any:
        trials = super().train_together(members, *arguments)
        for member, trial in zip(members, trials, strict=True):
            cls.weights[member.reg] = trial.state["params.W1"], trial.state["params.b1"]
        return trials


def logistic(X: np.ndarray, y: np.ndarray, alpha: float) -> LogisticRegression:
    with warnings.catch_warnings(action="ignore"):
        return LogisticRegression(alpha=alpha, max_iter=1000).fit(X, y)


def path(work: str, X: np.ndarray, y: np.ndarray) -> Contest:
    X, regs = X - X.mean(axis=0), (ALPHAS / len(X)).tolist()

    def ours() -> list[Weights]:
        Sweep(Recorded(scaling="none"), {"reg": regs}).fit(X, y, X[:1000], y[:1000])
        return [Recorded.weights.pop(reg) for reg in regs]

    def theirs() -> list[Weights]:
        fits = Parallel(-1, batch_size=1)(delayed(logistic)(X, y, alpha) for alpha in ALPHAS)
        return [(fit.coef_.T, fit.intercept_) for fit in fits]

    def objective(weights: Weights, reg: float) -> float:
        w, b = (array.astype(np.float64) for array in weights)
        scores = X @ w + b
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return losses.mean() + reg / 2 * np.sum(w**2)

    def check(*both: list[Weights]) -> str:
        mine, peers = (np.array(list(map(objective, side, regs, strict=True))) for side in both)
        excess = mine / peers - 1
        assert excess.max() <= MOST_EXCESS, excess
        return f"objectives {excess.min():+z.3%} to {excess.max():+z.3%} from the peer's"

    return Contest(work, ours, {"scikit-learn": theirs}, check)


def embeddings(folder: Path, part: str = "train") -> Labelled:
    with np.load(folder / "cifar10-embeddings.npz") as arrays:
        return arrays[f"x_{part}"].astype(np.float32), arrays[f"y_{part}"]


def like_embeddings(n: int, width: int, classes: int, folder: Path) -> Labelled:
    """On their scale, so that the same penalties run from strong to weak."""
    X, y = clusters(n, width, classes, spread=4)
    variance = embeddings(folder)[0].var(axis=0).mean()
    return X * np.sqrt(variance / X.var(axis=0).mean()), np.unique_inverse(y).inverse_indices


PATHS = {
    "R1": ("The CIFAR-10 embeddings: 20,000 x 384 in 10 classes", embeddings, 8),
    "R2": ("10,000 x 384 in 100 classes", partial(like_embeddings, 10_000, 384, 100), None),
    "R3": ("5,000 x 128 in 1,000 classes", partial(like_embeddings, 5000, 128, 1000), None),
}


class Accuracies(NamedTuple):
    """On test rows: the means over several runs."""

    data: str
    shoal: float
    peer: float
    allowed: float  # points behind

    @property
    def met(self) -> bool:
        return 100 * (self.peer - self.shoal) <= self.allowed

    @property
    def cells(self) -> list[str]:
        difference = f"**{100 * (self.shoal - self.peer):+z.2f}**"
        return [self.data, f"{self.shoal:.2%}", f"{self.peer:.2%}", difference]


def saved_accuracy(file: Path, seed: int) -> float:
    options = "--seed", str(seed), "--out", str(file.with_name("run")), "--overwrite", "--json"
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(["train", str(file), *options])
    assert status == 0, err.getvalue()
    found = json.loads(out.getvalue())
    return found["results"][found["best"]]["test_accuracy"]


def few_rows(folder: Path) -> Iterator[Accuracies]:
    (X, y), (queries, truth) = embeddings(folder), embeddings(folder, "test")
    for count in (3, 8, 30):
        ours, theirs = [], []
        for seed in range(5):
            order = np.random.default_rng(seed).permutation(len(y))
            rows = np.concatenate([order[y[order] == label][:count] for label in np.unique(y)])
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(scratch, "few.npz")
                np.savez(file, x_train=X[rows], y_train=y[rows], x_test=queries, y_test=truth)
                ours.append(saved_accuracy(file, seed))
            fits = Parallel(-1)(delayed(logistic)(X[rows], y[rows], alpha) for alpha in ALPHAS)
            theirs.append([fit.score(queries, truth) for fit in fits])
        yield Accuracies(f"{count} rows a class", np.mean(ours), np.mean(theirs, axis=0).max(), 0.7)


def tables(folder: Path) -> Iterator[Accuracies]:
    for name in ("iris", "wine", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        accuracies = []
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(file := Path(scratch, "table.npz"), X=X, y=y)
            for seed in range(8):
                data = load_data(file, seed=seed)
                peer = make_pipeline(StandardScaler(), LogisticRegression())
                theirs = peer.fit(data.X_train, data.y_train).score(data.X_test, data.y_test)
                accuracies.append((saved_accuracy(file, seed), theirs))
        yield Accuracies(name.replace("_", " ").capitalize(), *np.mean(accuracies, axis=0), 0.5)


SMALL = {"F4": few_rows, "F5": tables}


def million_rows() -> tuple[list[str], bool]:
    """The row's cells, and whether it meets its limits."""
    queries, runs = 5000, []
    X, y = clusters(1_000_000 + queries, 384, 100, spread=4)
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            for part, rows in {"train": slice(count), "test": slice(-queries, None)}.items():
                np.save(Path(scratch, f"x_{part}"), X[rows].astype(np.float16))
                np.save(Path(scratch, f"y_{part}"), y[rows])
            code = footprint.command("probe", scratch, "--json")
            runs.append(footprint.run(code, peak=footprint.OWN_PEAK))
    tenth, whole = runs
    for fewer, more in zip(*(json.loads(run.output)["results"] for run in runs), strict=True):
        assert more["accuracy"] > fewer["accuracy"] > 0.05
    growth = whole.seconds / tenth.seconds
    work = "100,000 x 384 in 100 classes, and a million"
    cells = [work, *tenth.cells, *whole.cells, f"**{growth:.1f}x**"]
    return cells, whole.megabytes < 1000 and growth <= 12
