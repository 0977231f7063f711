"""Jobs at their usual size and at ten times that. Each saves its input, and returns its code."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import footprint
from benchmarks.commands import save
from benchmarks.wide import clusters
from shoal import Dataset, NetClassifier, save_model

LOAD = """
import numpy as np
from shoal import *
X, y, queries = (np.load(f"{name}.npy") for name in ("X", "y", "queries"))
"""


def on_images(code: str, folder: Path, data: Dataset, times: int) -> str:
    """More images are CIFAR-10's again, each time rolled by two more columns."""
    X = np.concatenate([np.roll(data.X_train, 2 * i, axis=2) for i in range(times)])
    for name, array in {"X": X, "y": np.tile(data.y_train, times), "queries": data.X_test}.items():
        np.save(folder / name, array)
    return LOAD + code


def knn(folder: Path, data: Dataset, times: int) -> str:
    return on_images("KNNClassifier(10).fit(X, y).kneighbors(queries)", folder, data, times)


def net(folder: Path, data: Dataset, times: int) -> str:
    code = "Model(NetClassifier(epochs=2), pca=PCA(128)).fit(X, y).predict(queries)"
    return on_images(code, folder, data, times)


def sweep(folder: Path, data: Dataset, times: int) -> str:
    return on_images(footprint.SWEEP.format(epochs=1, rates=3 * times), folder, data, 1)


def rows(folder: Path, data: Dataset, times: int) -> str:
    return footprint.command("train", save(folder, "t.npz", clusters(20_000 * times, 128, 100, 5)))


def classes(folder: Path, data: Dataset, times: int) -> str:
    file = save(folder, "t.npz", clusters(100_000, 64, 1000 * times, 8))
    return footprint.command("train", file, "--effort", "quick")


def predictions(folder: Path, data: Dataset, times: int) -> str:
    X, y = clusters(100_000 * times, 16)
    save_model(NetClassifier().fit(X[:2000], y[:2000]), folder / "model.safetensors")
    return footprint.command("predict", "model.safetensors", save(folder, "t.csv", (X, y)))


JOBS: dict[str, tuple[str, Callable[[Path, Dataset, int], str]]] = {
    "S1": ("K1's search of 50,000 images, and of 500,000", knn),
    "S2": ("PCA and a net on 50,000 images, and on 500,000", net),
    "S3": ("One epoch of T2's 27 settings, and of 270", sweep),
    "S4": ("`shoal train` on 20,000 x 128, and on 200,000", rows),
    "S5": ("`shoal train --effort quick` on 100,000 x 64 in 1,000 classes, and in 10,000", classes),
    "S6": ("`shoal predict` on a CSV file of 100,000 x 16, and of a million", predictions),
}
