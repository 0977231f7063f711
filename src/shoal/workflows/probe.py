"""Judging embeddings by kNN and a linear probe, on all their labels or on a few of each class."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from shoal.compute.randomness import generator, turns_by_class
from shoal.data.copies import with_copies
from shoal.data.dataset import Dataset
from shoal.data.digests import mixed
from shoal.data.rows import Rows
from shoal.data.splits import Splitter, related
from shoal.estimators import KNNClassifier, Model
from shoal.progress import Progress, Tasks, no_tasks, part_of
from shoal.report.scores import Scores
from shoal.report.tables import Table
from shoal.text import listing, settings_text
from shoal.tuning.grid import configured
from shoal.tuning.sharing import preprocessed
from shoal.workflows import recipes
from shoal.workflows.choosing import choose
from shoal.workflows.counts import check_classes
from shoal.workflows.evaluate import score
from shoal.workflows.parts import Parts, Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import Recipe

MODELS = ("knn", "softmax")
KS, USUAL_K, TEMPERATURE = (10, 20, 100, 200), 20, 0.07  # DINO's
K_IS_CHOSEN_FROM = 1000  # rows


class SplitterByPlace(Splitter):
    """Goes by a row's place, not its values, so that files of the same inputs are split alike."""

    def units(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        first, unit_of = np.unique(related(with_copies(rows)), return_inverse=True)
        places = rows.index[first].astype(np.uint64)
        return unit_of, mixed(mixed(places) + np.uint64(self.seed))


@dataclass(frozen=True)
class Protocol:
    shots: Sequence[int] = ()  # the numbers of labelled rows a class to try, besides all of them
    draws: int = 5
    seed: int = 0
    device: str = "cpu"


class Draw(NamedTuple):
    params: dict[str, Any]
    test: Scores


@dataclass(frozen=True)
class Probed:
    """One line of the table."""

    data: str
    shots: int | None  # None for all the rows
    model: str
    draws: list[Draw]

    def mean(self, measure: str) -> Any:
        values = [getattr(draw.test, measure) for draw in self.draws]
        return None if None in values else fmean(values)

    @property
    def spread(self) -> float:
        """The standard deviation of the draws' accuracies."""
        return stdev(draw.test.accuracy for draw in self.draws) if len(self.draws) > 1 else 0.0

    @property
    def params(self) -> dict[str, Any]:
        """Those that most draws chose."""
        chosen = [draw.params for draw in self.draws]
        return max(chosen, key=chosen.count)

    def as_json(self) -> dict[str, Any]:
        return {
            "data": self.data,
            "shots": self.shots,
            "model": self.model,
            "accuracy": self.mean("accuracy"),
            "spread": self.spread,
            "balanced_accuracy": self.mean("balanced_accuracy"),
            "top5_accuracy": self.mean("top5_accuracy"),
            "params": self.params,
        }


def parse_shots(text: str | None, files: Sequence[str] = ()) -> list[int]:
    """The shell hands the 5 of `--shots 1 5` over as one of the `files`."""
    strays = [file for file in files if re.fullmatch("[0-9,]+", file) and not Path(file).exists()]
    if text is not None and strays:
        joined = ",".join(re.findall("[0-9]+", " ".join([text, *strays])))
        raise ValueError(f"--shots takes its numbers without spaces; write --shots {joined}")
    words = [] if text is None else [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise ValueError(f"--shots {text}: give numbers of rows for each class, such as 1,5,10")
    return sorted(set(map(int, words)))


def probe(data: Dataset, protocol: Protocol, tasks: Tasks = no_tasks) -> Iterator[Probed]:
    """Test rows are only scored. A draw is tuned on its own rows, and on no others."""
    rows = data.rows["train"]
    check_classes(data)
    for shots in (*protocol.shots, None):
        drawn = [data]
        if shots:
            picks = (few(rows.labels, shots, protocol.seed, n) for n in range(protocol.draws))
            test = data.rows["test"]
            drawn = [replace(data, rows={"train": rows.subset(p), "test": test}) for p in picks]
        for model in MODELS:
            progress = tasks(f"{model} on {data.name}" + (f", {shots}-shot" if shots else ""))
            marks, draws = np.linspace(0, 1, len(drawn) + 1).tolist(), []
            for n, some in enumerate(drawn):
                tunes = model != "knn" or (not shots and len(rows) >= K_IS_CHOSEN_FROM)
                its_share = part_of(progress, marks[n], marks[n + 1])
                draws.append(_tested(some, model, tunes, protocol, its_share))
            yield Probed(data.name, shots, model, draws)


def few(labels: np.ndarray, shots: int, seed: int, draw: int) -> np.ndarray:
    """The places of `shots` random rows of each class. A draw's fewer shots are among its more."""
    shuffled, turns = turns_by_class(labels, generator(seed, "shots", draw))
    return np.sort(shuffled[turns < shots])


def remarks(data: Dataset, protocol: Protocol) -> list[str]:
    counts = np.unique_counts(data.y_train).counts
    return [
        f"Classes with fewer than {shots:,} training rows, which give all they have: {short:,}."
        for shots in protocol.shots
        if (short := np.sum(counts < shots))
    ]


def on_different_tests(test_labels: dict[str, list[str]]) -> list[str]:
    """A remark if some file's test labels are not those of the first file, row for row."""
    first, *others = test_labels
    differing = [name for name in others if test_labels[name] != test_labels[first]]
    if not differing:
        return []
    return [
        f"The test labels of {listing(differing)} differ from those of {first}, "
        "so the accuracies may not be of the same inputs."
    ]


def _tested(data: Dataset, model: str, tunes: bool, protocol: Protocol, progress: Progress) -> Draw:
    """Choose the setting, train with it on all the training rows, and score the test rows."""
    search = Search(protocol.seed, validates=False)
    if tunes:
        search = replace(Search.suiting(data, protocol.seed, "accuracy"), splitter=SplitterByPlace)
    recipe = _recipe(data.rows["train"], model, protocol)
    parts, setting, predictor = Parts.of(data, search, recipe), recipe.usual, None
    assert parts.test
    # The shares of the work at which tuning and training end. kNN's lies in its queries.
    queries = sum(len(fold.val) for fold in parts.folds.each) if parts.folds else 0
    tuned = queries / (queries + len(parts.test)) if model == "knn" else 0.65
    trained = tuned if model == "knn" else 0.99
    if parts.folds:
        winner = choose(recipe, parts.folds, search, {}, part_of(progress, 0, tuned)).winner
        setting = winner.setting
        predictor = winner.predictor if len(parts.folds.train) == len(parts.everything) else None
    chosen = configured(recipe.estimator, setting)
    if predictor is None:
        everything = preprocessed([chosen], parts.everything, None)
        predictor = chosen.classifier.train_after(everything, part_of(progress, tuned, trained))
    names = ("n_neighbors", "metric", "weights", "temperature")
    params = {n: getattr(chosen.classifier, n) for n in (names if model == "knn" else ("reg",))}
    return Draw(params, score(predictor, parts.test, part_of(progress, trained, 1)))


def _recipe(rows: Rows, model: str, protocol: Protocol) -> Recipe:
    """Every file is taken for vectors in one unit, so that all are treated alike."""
    if model == "softmax":
        problem = Problem(len(rows), rows.shape[1:], len(rows.classes), seed=protocol.seed)
        return recipes.recipe(replace(problem, device=protocol.device), model, "pixels")
    knn = KNNClassifier(metric="cosine", weights="exp", temperature=TEMPERATURE)
    grid, usual = {"n_neighbors": list(KS)}, {"n_neighbors": min(USUAL_K, len(rows))}
    return Recipe(model, "pixels", Model(knn).on(protocol.device), grid, usual=usual)


def comparison(results: Sequence[Probed]) -> Table:
    """Lines that differ only in their file stand together."""

    def percent(share: float | None) -> str:
        return "" if share is None else f"{share:.2%}"

    def tuned(params: dict[str, Any]) -> str:
        return settings_text({n: params[n] for n in ("n_neighbors", "reg") if n in params})

    lines = sorted(results, key=lambda line: (line.shots or np.inf, line.model))
    columns: dict[str, list[object]] = {
        ">shots": [line.shots or "all" for line in lines],
        "model": [line.model for line in lines],
        "data": [line.data for line in lines],
        ">accuracy": [percent(line.mean("accuracy")) for line in lines],
        ">spread": [f"± {100 * line.spread:.2f}" if line.draws[1:] else "" for line in lines],
        ">balanced": [percent(line.mean("balanced_accuracy")) for line in lines],
        ">top 5": [percent(line.mean("top5_accuracy")) for line in lines],
        "setting": [tuned(line.params) for line in lines],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    note = ""
    if (draws := max(len(line.draws) for line in lines)) > 1:
        note = f"Few shots: the mean and standard deviation of {draws} draws."
    return Table(list(columns), list(zip(*columns.values(), strict=True)), note)
