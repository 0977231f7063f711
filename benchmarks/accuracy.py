"""Test accuracy through the command line, each run in a new process."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any
from unittest import mock

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks import footprint

SEEDS = (0, 1, 2)
MOST_MEGABYTES, CARD_SECONDS = 4000, 60


@dataclass(frozen=True)
class Figure:
    work: str
    accuracies: list[float]
    seconds: float
    megabytes: float
    required: float | None = None
    most_units: float | None = None

    @property
    def shown(self) -> str:
        scores = self.accuracies
        return f"**{mean(scores):.1%}** ({100 * min(scores):.1f}–{100 * max(scores):.1f})"


@dataclass(frozen=True)
class Outcome:
    seconds: float
    megabytes: float
    results: list[dict[str, Any]]
    best: dict[str, Any]


def train(*arguments: object) -> Outcome:
    seconds, megabytes, out = footprint.run(footprint.command("train", *arguments, "--json"))
    found = json.loads(out)
    return Outcome(seconds, megabytes, found["results"], found["results"][found["best"]])


def _figure(work: str, runs: list[Outcome], which: int | None, *limits: float) -> Figure:
    """One model's fitting time or, for the saved model of a whole command, the command's."""
    results = [run.best if which is None else run.results[which] for run in runs]
    seconds = (
        [run.seconds for run in runs] if which is None else [r["fit_seconds"] for r in results]
    )
    accuracies = [result["test_accuracy"] for result in results]
    return Figure(work, accuracies, mean(seconds), max(run.megabytes for run in runs), *limits)


def one_net(cifar: Path, key: str) -> Iterator[tuple[str, Figure]]:
    features, effort, *limits = {
        "C1": ("pixels", "quick", 0.53),
        "C2": ("pixels", "thorough", 0.70, 20),
        "C3": ("patches", "thorough", 0.86, 30),
    }[key]
    options = "--model", "net", "--features", features, "--effort", effort
    runs = [train(cifar, *options, "--seed", seed) for seed in SEEDS]
    yield key, _figure(f"net on {features}, {effort}", runs, 0, *limits)


def ladder(cifar: Path) -> Iterator[tuple[str, Figure]]:
    runs = [train(cifar, "--seed", seed) for seed in SEEDS]
    for i, limits in enumerate([(), (0.40,), (0.385,), (), (0.75, 5), ()]):
        result = runs[0].results[i]
        yield f"C{4 + i}", _figure(f"{result['model']} on {result['features']}", runs, i, *limits)
    yield "C10", _figure("`shoal train` with no options", runs, None, 0.84, 30)


def on_a_card(cifar: Path) -> Figure:
    options = "--model", "net", "--features", "pixels", "--effort", "thorough", "--device", "cuda"
    runs = [train(cifar, *options, "--seed", seed) for seed in SEEDS]
    return _figure("net on pixels, thorough", runs, 0, 0.787)


def fashion(folder: Path) -> Iterator[tuple[str, Figure]]:
    runs = [train(folder, "--seed", seed) for seed in SEEDS]
    yield "F1", _figure("Fashion-MNIST, no options", runs, None, 0.93)


def trashnet(folder: Path, key: str) -> Iterator[tuple[str, Figure]]:
    """Five folds, each a folder of photos with its own test split. They share a new cache."""
    options, work, required = {
        "F2": ([], "TrashNet sample, no options", 0.90),
        "F3": (["--size", 32], "TrashNet sample, `--size 32`", 0.58),
    }[key]
    files, runs = np.array(sorted(folder.glob("*/*.jpg"))), []
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, SHOAL_CACHE=scratch):
        for number, sides in enumerate(folds.split(files, [file.parent.name for file in files])):
            for split, side in zip(("train", "test"), sides, strict=True):
                for file in files[side]:
                    place = Path(scratch, str(number), split, file.parent.name)
                    place.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, place)
            runs.append(train(Path(scratch, str(number)), *options))
    yield key, _figure(work, runs, None, required)
