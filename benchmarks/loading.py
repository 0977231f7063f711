"""Reading photos beside a plain Pillow loop, and a table beside pandas."""

from pathlib import Path

import numpy as np
import pandas
from joblib.externals.loky import get_reusable_executor
from PIL import Image

from benchmarks.commands import save
from benchmarks.contest import Contest
from shoal import Dataset, load_data


def contest(work: str, folder: Path) -> Contest:
    def ours() -> Dataset:
        data = load_data(folder)
        get_reusable_executor().shutdown()  # so that every run pays for starting its workers
        return data

    def plain() -> np.ndarray:
        photos = (
            Image.open(path).convert("RGB").resize((32, 32)) for path in folder.rglob("*.jpg")
        )
        return np.stack([np.asarray(photo) for photo in photos])

    def check(data: Dataset, theirs: np.ndarray) -> str:
        X = np.concatenate([data.X_train, data.X_test])
        assert X.shape == theirs.shape
        assert np.abs(X.mean(axis=0) - theirs.mean(axis=0)).max() < 2
        return "shoal also splits, and looks for duplicates"

    return Contest(work, ours, {"Pillow": plain}, check)


def small(data: Path, scratch: Path) -> Contest:
    return contest("60,000 JPEG files of 32 x 32", data / "cifar10-jpeg")


def large(data: Path, scratch: Path) -> Contest:
    """TrashNet's photos, enlarged and given a camera's grain."""
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    for i, path in enumerate(sorted((data / "trashnet").glob("*/*.jpg"))[::25]):
        pixels = np.asarray(Image.open(path).resize((4000, 3000))) + grain
        (scratch / str(i % 2)).mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            scratch / f"{i % 2}/{i}.jpg", quality=85
        )
    return contest("24 JPEG files of 12 megapixels", scratch)


def table(data: Path, scratch: Path) -> Contest:
    fashion = load_data(data / "fashion-mnist")
    X, y = fashion.X_train, fashion.y_train
    path = scratch / save(scratch, "t.csv", (X[:30_000], y[:30_000]))

    def check(data: Dataset, frame: pandas.DataFrame) -> str:
        assert np.array_equal(data.X_test, frame.to_numpy()[data.rows["test"].index, :-1])
        return "shoal also splits, and looks for duplicates"

    peers = {"pandas": lambda: pandas.read_csv(path)}
    return Contest("A CSV file of 30,000 x 784", lambda: load_data(path), peers, check)


CONTESTS = {"L1": (small, 1.5), "L2": (large, 4), "L3": (table, 0.7)}
