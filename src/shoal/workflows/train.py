"""The main job: tune each recipe on validation data, test its winner, and keep the best."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold

from shoal.compute.blocks import blocks
from shoal.compute.randomness import sample
from shoal.compute.threads import map_threads
from shoal.data import splits
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.data.seen import Seen
from shoal.data.splits import Splitter
from shoal.estimators import Model, Pretrained
from shoal.features.base import ImageStep
from shoal.predict.classifiers import FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.steps import transform
from shoal.progress import Progress, Tasks, no_tasks
from shoal.tuning import Sweep
from shoal.tuning.sharing import Cache, preprocessed, preprocessing_key
from shoal.tuning.stacks import grouped
from shoal.workflows.evaluate import score
from shoal.workflows.recipes import Problem, Recipe, flip_probe
from shoal.workflows.results import Result, Run, ranked_trials

PROBE_ROWS, TRAIN_ACCURACY_ROWS = 4000, 1000
SIDE_BY_SIDE_ROWS = 5000  # on more, one recipe can keep all threads busy, and may fill the memory


@dataclass(frozen=True)
class Search:
    """How each recipe's grid is searched."""

    seed: int = 0
    folds: int | None = None  # None for one validation set
    contiguous: bool = False
    draws: int | None = None
    halving: bool = False
    log: Path | None = None
    splitter: type[Splitter] = field(default=Splitter, repr=False)

    def sweep(self, recipe: Recipe) -> Sweep:
        return Sweep(
            recipe.estimator,
            recipe.grid,
            cv=KFold(self.folds or 5) if self.contiguous else self.folds,
            n_iter=self.draws,
            halving=self.halving,
            log=self.log,
            random_state=self.seed,
        )


@dataclass(frozen=True, eq=False)
class Parts:
    """The rows of a run, by their use."""

    train: Rows
    val: Rows | None  # None with folds
    retrain: Rows | None  # both together, if rows are so scarce that the winner trains again
    test: Rows


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep, with the trials that had been scored."""

    def __init__(self, trials: list[dict[str, Any]]) -> None:
        self.trials = trials


def train(data: Dataset, recipes: Sequence[Recipe], search: Search, tasks: Tasks = no_tasks) -> Run:
    """Test data is only ever scored: every choice is made on validation data."""
    if len(np.unique(data.y_train)) < 2:
        raise ValueError(f"{data.name} has one class to train on; a classifier needs two or more")
    parts, probing = _parts(data, search), 0.0
    if any(recipe.may_flip for recipe in recipes):
        start = time.perf_counter()
        flip = _flips_help(parts, search.seed, tasks("trying mirror images"))
        probing = time.perf_counter() - start
        recipes = [_with_flip(recipe, flip) if recipe.may_flip else recipe for recipe in recipes]
    embedding = _embed(data, recipes[0].estimator.features, tasks)

    def fit_in_turn(numbers: list[int]) -> dict[int, Result]:
        """Recipes with the same preprocessing, which is fitted for the first and then kept."""
        cache: Cache | None = {} if len(numbers) > 1 else None
        found = {}
        for number in numbers:
            recipe = recipes[number]
            progress = tasks(f"{recipe.model} on {recipe.features}")
            result = _fit(recipe, parts, search, cache, progress)
            shared = embedding + (probing if recipe.may_flip else 0)
            found[number] = replace(result, fit_seconds=result.fit_seconds + shared)
        return found

    alike = grouped(range(len(recipes)), lambda i: preprocessing_key(recipes[i].estimator))
    on_cpu = all(recipe.estimator.classifier.device == "cpu" for recipe in recipes)
    if on_cpu and len(parts.train) <= SIDE_BY_SIDE_ROWS:
        done = map_threads(fit_in_turn, alike)
    else:
        done = [fit_in_turn(numbers) for numbers in alike]
    results = {number: result for some in done for number, result in some.items()}
    run = Run(data, search.seed, [results[number] for number in range(len(recipes))])
    best = run.results[run.best].model
    best.set_fitted(_knowing_its_source(best.predictor(), data))
    return run


def _parts(data: Dataset, search: Search) -> Parts:
    rows, test = data.rows["train"], _like_train(data, "test")
    if search.folds or search.contiguous:
        rows = replace(rows, groups=None) if search.contiguous else rows
        return Parts(rows.with_classes(), None, None, test)
    if "val" in data.rows:
        train, val, scarce = rows, _like_train(data, "val"), False
    else:
        share = splits.validation_share(rows)
        train, val = search.splitter(search.seed).hold_out(rows, share)
        scarce = share == splits.VAL_SHARE
    train = train.with_classes()
    val = val.with_classes(train.classes)
    if (val.labels < 0).all():
        raise ValueError(f"{data.name}: train has none of the classes of the validation rows")
    return Parts(train, val, rows.with_classes() if scarce else None, test)


def _like_train(data: Dataset, part: str) -> Rows:
    try:
        return Rows.accepted(data.rows[part], data.spec)
    except ValueError as error:
        raise ValueError(f"{data.name}, {part} split: {error}") from error


def _fit(
    recipe: Recipe, parts: Parts, search: Search, cache: Cache | None, progress: Progress
) -> Result:
    sweep, start = search.sweep(recipe), time.perf_counter()
    try:
        sweep.fit_rows(parts.train, parts.val, progress, cache)
    except KeyboardInterrupt:
        raise Interrupted(ranked_trials(sweep)) from None
    model = sweep.best_estimator_
    assert isinstance(model, Model)
    scored = model.predictor()
    if parts.retrain is not None:
        everything = preprocessed([model], parts.retrain, None, cache)
        model.set_fitted(model.classifier.train_after(everything))
    seconds = time.perf_counter() - start
    history, train_accuracy = {}, None
    if isinstance(scored.classifier, FittedNet):  # kNN has every training row by heart
        some = parts.train.subset(sample(len(parts.train), TRAIN_ACCURACY_ROWS, search.seed))
        history, train_accuracy = scored.classifier.history, score(scored, some).accuracy
    test = score(model.predictor(), parts.test)
    return Result(recipe, model, ranked_trials(sweep), history, train_accuracy, test, seconds)


def _knowing_its_source(predictor: Predictor, data: Dataset) -> Predictor:
    """What `evaluate` and `predict` need to read such data again, and to leave out seen rows."""
    return replace(predictor, label=data.label, seen=Seen.of(data.rows["train"]))


def _embed(data: Dataset, features: object, tasks: Tasks) -> float:
    """Fill the cache of pretrained features, where there is a bar to watch; returns the seconds."""
    if not isinstance(features, Pretrained):
        return 0.0
    start, seconds = time.perf_counter(), 0.0
    step = ImageStep(data.spec.image_shape, (features.learn(data.rows["train"]),))
    for part, rows in data.rows.items():
        progress = tasks(f"embedding {part} images")
        for block in blocks(len(rows), 64):
            transform([step], rows.subset(block))
            progress(block.stop / len(rows))
        if part != "test":
            seconds = time.perf_counter() - start
    return seconds


def _flips_help(parts: Parts, seed: int, progress: Progress) -> bool:
    """Train a small net with flips and without. They are used unless they cost a standard error."""
    train, val = parts.train, parts.val
    assert val is not None
    some = train.subset(sample(len(train), PROBE_ROWS, seed)).with_classes()
    probe = flip_probe(Problem(len(some), train.spec.shape, len(train.classes), seed=seed))
    sweep = Sweep(probe, {"flip": [False, True]})
    sweep.fit_rows(some, val.with_classes(some.classes), progress)
    without, with_flips = sweep.cv_results_["mean_test_score"]
    return bool(with_flips >= without - math.sqrt(without * (1 - without) / len(val)))


def _with_flip(recipe: Recipe, flip: bool) -> Recipe:
    return replace(recipe, estimator=clone(recipe.estimator).set_params(flip=flip))
