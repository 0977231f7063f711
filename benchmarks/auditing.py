"""`shoal audit`: planted wrong labels beside cleanlab, planted copies, and a large set."""

import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_predict

import shoal
from benchmarks import footprint
from benchmarks.contest import Contest, hold
from benchmarks.unknown import _trashnet
from shoal.compute.threads import thread_count

WRONG_SHARE, CIFAR_ROWS, LARGE_ROWS = 0.1, 10_000, 200_000
LEAST_PRECISION, LEAST_RATIO = 0.95, 5  # of U1
LEAST_FOUND, MOST_FLAGGED = 0.95, 0.01  # of copies, and of distinct photos

Labelled = tuple[np.ndarray, np.ndarray]


@cache
def _cifar(folder: Path) -> Labelled:
    with np.load(folder / "cifar10-embeddings.npz") as file:
        X, y = file["x_train"][:CIFAR_ROWS], file["y_train"][:CIFAR_ROWS]
    return X.astype(np.float32), y.astype(int)


def planted(X: np.ndarray, y: np.ndarray, similar: bool, seed: int) -> np.ndarray:
    """A tenth of the labels become any other class, or the one whose mean is nearest."""
    rng, count = np.random.default_rng(seed), y.max() + 1
    other = (y + rng.integers(1, count, len(y))) % count
    if similar:
        means = np.array([X[y == label].mean(axis=0) for label in range(count)])
        other = np.linalg.norm(means[:, None] - means, axis=2).argsort(axis=1)[y, 1]
    return np.where(rng.permutation(len(y)) < WRONG_SHARE * len(y), other, y)


def _probabilities(X: np.ndarray, y: np.ndarray, tuned: bool = False) -> np.ndarray:
    model = LogisticRegression(max_iter=1000)
    if tuned:
        grid, scoring = {"alpha": [1e4, 1e3, 1e2, 1e1]}, "neg_log_loss"
        search = GridSearchCV(
            model, grid, scoring=scoring, cv=3, refit=False, n_jobs=thread_count()
        )
        model.set_params(**search.fit(X, y).best_params_)
    return cross_val_predict(model, X, y, cv=5, method="predict_proba", n_jobs=thread_count())


def _cleanlab(X: np.ndarray, y: np.ndarray, tuned: bool = False) -> np.ndarray:
    from cleanlab.rank import get_label_quality_scores

    return -get_label_quality_scores(y, _probabilities(X, y, tuned))


def wrong_labels(key: str, folder: Path, rounds: int, peers: bool) -> tuple[list[str], bool]:
    """The first draw of wrong labels is timed."""
    work, read, similar, draws = WRONG_LABELS[key]
    X, y = read(folder)
    each = [planted(X, y, similar, seed) for seed in range(draws)]
    found = [shoal.audit(X, given) for given in each]

    def precision(doubts: list[np.ndarray]) -> float:
        pairs = zip(each, doubts, strict=True)
        return np.mean([average_precision_score(given != y, doubt) for given, doubt in pairs])

    ours = precision([one.doubt for one in found])
    flagged = np.concatenate([(g != y)[one.suspects] for g, one in zip(each, found, strict=True)])
    cells = [work, f"**{ours:.3f}**", f"{len(flagged) / draws:,.0f}; {flagged.mean():.0%}"]
    if not peers:
        return cells, True
    theirs = (precision([_cleanlab(X, g, tuned) for g in each]) for tuned in (False, True))
    cells.insert(2, "; ".join(f"{value:.3f}" for value in theirs))
    if key != "U1":
        return [*cells, ""], True
    peer = {"cleanlab": lambda: _cleanlab(X, each[0])}
    contest = Contest(work, lambda: shoal.audit(X, each[0]).doubt, peer, _both_rank(each[0] != y))
    (standing,) = hold([contest], rounds)
    met = ours >= LEAST_PRECISION and standing.ratio >= LEAST_RATIO
    return [*cells, "; ".join(standing.cells)], met


def _both_rank(wrong: np.ndarray) -> Callable[[np.ndarray, np.ndarray], str]:
    def check(*doubts: np.ndarray) -> str:
        assert all(average_precision_score(wrong, doubt) > 0.5 for doubt in doubts)
        return ""

    return check


def clean_labels(folder: Path, scratch: Path) -> tuple[list[str], bool]:
    from cleanlab.filter import find_label_issues

    said = []
    for name, (X, y) in (("CIFAR-10", _cifar(folder)), ("TrashNet", _trashnet(folder))):
        ours = len(shoal.audit(X, y).suspects)
        theirs = find_label_issues(y, _probabilities(X, y), n_jobs=1).sum()
        said.append(f"{name}: **{ours:,}** of {len(y):,} (cleanlab {theirs:,})")
    return ["Labels flagged where none was planted", "; ".join(said)], True


def _cropped(image: Image.Image, left: float, top: float, right: float, low: float) -> Image.Image:
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - low) * height))


CHANGES = {
    "saved again": lambda image: image,
    "resized": lambda image: ImageOps.scale(image, 0.5),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "cropped all round": lambda image: _cropped(image, 0.05, 0.05, 0.05, 0.05),
    "cropped on two sides": lambda image: _cropped(image, 0, 0.05, 0.05, 0),
    "mirrored": ImageOps.mirror,
}


def copies(folder: Path, scratch: Path) -> tuple[list[str], bool]:
    """Every other photo gets one copy. The thresholds were chosen on the rest."""
    root = Path(shutil.copytree(folder / "trashnet", scratch / "photos"))
    originals = sorted(root.glob("*/*"))
    pairs: dict[str, list[tuple[Path, Path]]] = {change: [] for change in CHANGES}
    for number, path in enumerate(originals[::2]):
        change = list(CHANGES)[number % len(CHANGES)]
        with Image.open(path) as image:
            CHANGES[change](image).save(copy := path.with_stem(f"{path.stem}-copy"), quality=70)
        pairs[change].append((path, copy))
    found = shoal.audit(root)
    first = {root / found.rows.name(i): group for i, group in enumerate(found.first_copy)}
    hits = {change: [first[a] == first[b] for a, b in some] for change, some in pairs.items()}
    share = np.mean(np.concatenate(list(hits.values())))
    flagged = len(originals) - len({first[path] for path in originals})
    each = ", ".join(f"{change} {sum(some)}" for change, some in hits.items())
    cells = [
        f"{len(originals[::2])} planted copies among the TrashNet sample, 50 of each kind",
        f"**{share:.1%}** found ({each}); {flagged} of the {len(originals)} originals called "
        f"a copy of another ({flagged / len(originals):.1%})",
    ]
    return cells, share >= LEAST_FOUND and flagged < MOST_FLAGGED * len(originals)


def large(folder: Path, scratch: Path) -> tuple[list[str], bool]:
    """Rows drawn from a Gaussian for each class of the CIFAR-10 embeddings."""
    (real, labels), rng = _cifar(folder), np.random.default_rng(0)
    y, X = np.arange(LARGE_ROWS) % 10, np.empty((LARGE_ROWS, real.shape[1]), np.float16)
    for label in range(10):
        some = real[labels == label]
        spread = np.cov(some.T)
        X[y == label] = rng.multivariate_normal(some.mean(axis=0), spread, LARGE_ROWS // 10)
    given = planted(X, y, similar=False, seed=0)
    np.savez(scratch / "large.npz", X=X, y=given)
    cost = footprint.run(footprint.command("audit", "large.npz", "--out", "out"), scratch)
    precision = average_precision_score(given != y, pd.read_csv(scratch / "out/rows.csv")["doubt"])
    work = f"`shoal audit` on {LARGE_ROWS:,} x {X.shape[1]} drawn embeddings, in a new process"
    found = f"{'; '.join(cost.cells)} at the peak; average precision {precision:.3f}"
    return [work, found], True


WRONG_LABELS = {
    "U1": (f"{CIFAR_ROWS:,} CIFAR-10 embeddings", _cifar, False, 1),
    "U5": ("The same, similar classes", _cifar, True, 1),
    "U6": ("TrashNet sample, five draws", _trashnet, False, 5),
    "U7": ("The same, similar classes", _trashnet, True, 5),
}
OTHERS = {"U8": clean_labels, "U9": copies, "U10": large}
