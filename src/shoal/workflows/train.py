"""The main job: tune each recipe on validation data, test its winner, and keep the best."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from shoal.compute.blocks import blocks
from shoal.compute.randomness import sample
from shoal.compute.threads import map_threads
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.data.seen import Seen
from shoal.estimators import Model, Pretrained
from shoal.estimators.scoring import Verdicts
from shoal.features.base import ImageStep
from shoal.nn.temperature import fit_temperature
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.steps import transform
from shoal.progress import Progress, Tasks, no_tasks, part_of
from shoal.tuning import Sweep
from shoal.tuning.grid import configured
from shoal.tuning.sharing import Cache, Fold, preprocessed, preprocessing_key
from shoal.tuning.stacks import grouped
from shoal.workflows.choosing import Trials, choose
from shoal.workflows.evaluate import score
from shoal.workflows.parts import Parts, Search
from shoal.workflows.recipes import Problem, Recipe, flip_probe
from shoal.workflows.results import Result, Run, preferred, tied_for_best

PROBE_ROWS, TRAIN_ACCURACY_ROWS = 4000, 1000
SIDE_BY_SIDE_ROWS = 5000  # on more, one recipe can keep all threads busy, and may fill the memory
KNN_TEST_PAIRS, LEAST_KNN_TEST_ROWS = 2 * 10**9, 10_000


def train(data: Dataset, recipes: Sequence[Recipe], search: Search, tasks: Tasks = no_tasks) -> Run:
    """Test data is only ever scored: every choice is made on validation data."""
    if len(np.unique(data.y_train)) < 2:
        raise ValueError(f"{data.name} has one class to train on; a classifier needs two or more")
    if not search.validates and "test" not in data.rows:  # nothing could tell them apart
        recipes = [recipes[preferred(recipes)]]
    if search.score == "balanced":
        recipes = [_with(recipe, classifier__class_weight="balanced") for recipe in recipes]
    parts, probing = Parts.of(data, search, recipes[0]), 0.0
    if parts.folds and any(recipe.may_flip for recipe in recipes):
        start = time.perf_counter()
        flip = _flips_help(parts.folds.each[0], search.seed, tasks("trying mirror images"))
        probing = time.perf_counter() - start
        recipes = [_with(recipe, flip=flip) if recipe.may_flip else recipe for recipe in recipes]
    embedding = _embed(data, recipes[0].estimator.features, tasks)

    def fit_in_turn(numbers: list[int]) -> dict[int, Result]:
        """Recipes with the same preprocessing, which is fitted for the first and then kept."""
        cache: Cache | None = {} if len(numbers) > 1 or recipes[numbers[0]].further else None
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
    if on_cpu and len(parts.everything) <= SIDE_BY_SIDE_ROWS:
        done = map_threads(fit_in_turn, alike)
    else:
        done = [fit_in_turn(numbers) for numbers in alike]
    results = {number: result for some in done for number, result in some.items()}
    in_order = [results[number] for number in range(len(recipes))]
    run = Run(data, search, in_order, tied_for_best(in_order))
    best = run.results[run.best]
    predictor = _knowing_its_source(best.model.predictor(), data)
    best.model.set_fitted(predictor)
    if parts.test and len(best.test.truth) < len(parts.test):
        progress = tasks(f"testing {best.label} on all the test rows")
        run.results[run.best] = replace(best, tested=score(predictor, parts.test, progress))
    return run


def _fit(
    recipe: Recipe, parts: Parts, search: Search, cache: Cache | None, progress: Progress
) -> Result:
    start, verdicts, validated = time.perf_counter(), None, None
    trials: Trials = []
    if parts.folds:
        tuning = part_of(progress, 0, 0.8) if parts.scarce else progress
        winner, trials = choose(recipe, parts.folds, search, cache, tuning)
        model, verdicts, validated = winner.model, winner.verdicts, winner.predictor
    else:
        model = configured(recipe.estimator, recipe.usual)
    if validated and (not parts.scarce or _kept_its_best_epoch(model, validated)):
        saved = validated
    else:
        saved = model.classifier.train_after(preprocessed([model], parts.everything, None, cache))
    model = clone(model).set_fitted(_calibrated(saved, verdicts, search))
    seconds = time.perf_counter() - start
    progress(1.0)

    scored, history, training, test = validated or saved, {}, None, None
    if isinstance(scored.classifier, FittedNet):
        rows = parts.folds.train if parts.folds else parts.everything
        some = rows.subset(sample(len(rows), TRAIN_ACCURACY_ROWS, search.seed))
        history, training = scored.classifier.history, score(scored, some)
    if parts.test:
        test = score(model.predictor(), _rows_to_test(saved, parts.test, search.seed))
    refit = saved is not validated
    return Result(recipe, model, trials, verdicts, refit, history, training, test, seconds)


def _kept_its_best_epoch(model: Model, predictor: Predictor) -> bool:
    """Then the validation rows chose its weights, and no training without them would give those."""
    net = predictor.classifier
    scored_epochs = isinstance(net, FittedNet) and len(net.history["val_accuracy"]) > 0
    return scored_epochs and model.classifier.keep_best


def _rows_to_test(predictor: Predictor, test: Rows, seed: int) -> Rows:
    """kNN's time grows with training rows times test rows, so at first it gets a sample."""
    if not isinstance(knn := predictor.classifier, FittedKNN):
        return test
    most = max(KNN_TEST_PAIRS // len(knn.rows), LEAST_KNN_TEST_ROWS)
    return test.subset(sample(len(test), most, seed)) if len(test) > most else test


def _calibrated(predictor: Predictor, verdicts: Verdicts | None, search: Search) -> Predictor:
    """With the temperature that suited the validation rows, weighed as in training."""
    net = predictor.classifier
    if verdicts is None or not isinstance(net, FittedNet) or net.score_kind != "probability":
        return predictor
    labels, weights = verdicts.sampled_labels, None
    if search.score == "balanced":
        weights = 1 / np.bincount(labels + 1)[labels + 1]
    temperature = fit_temperature(verdicts.sampled_scores, labels, weights)
    return replace(predictor, classifier=replace(net, temperature=temperature))


def _knowing_its_source(predictor: Predictor, data: Dataset) -> Predictor:
    """What `evaluate` and `predict` need to read such data again, and to leave out seen rows."""
    return replace(predictor, label=data.label, seen=Seen.of(data.rows["train"]))


def _embed(data: Dataset, features: object, tasks: Tasks) -> float:
    """Fill the cache of pretrained features, where there is a bar to watch; returns the seconds."""
    if not isinstance(features, Pretrained):
        return 0.0
    start, seconds = time.perf_counter(), 0.0
    step = ImageStep(data.spec.image_shape, (features.learn(data.rows["train"]),)).caching()
    for part, rows in data.rows.items():
        progress = tasks(f"embedding {part} images")
        for block in blocks(len(rows), 64):
            transform([step], rows.subset(block))
            progress(block.stop / len(rows))
        if part != "test":
            seconds = time.perf_counter() - start
    return seconds


def _flips_help(fold: Fold, seed: int, progress: Progress) -> bool:
    """Train a small net with flips and without. They are used unless they cost a standard error."""
    train, val = fold.train, fold.val
    some = train.subset(sample(len(train), PROBE_ROWS, seed)).with_classes()
    probe = flip_probe(Problem(len(some), train.spec.shape, len(train.classes), seed=seed))
    sweep = Sweep(probe, {"flip": [False, True]})
    sweep.compare(sweep.folds(some, val.with_classes(some.classes), seed), progress)
    without, with_flips = sweep.cv_results_["mean_test_score"]
    return bool(with_flips >= without - math.sqrt(without * (1 - without) / len(val)))


def _with(recipe: Recipe, **settings: object) -> Recipe:
    return replace(recipe, estimator=clone(recipe.estimator).set_params(**settings))
