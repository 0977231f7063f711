"""The main job: tune each recipe on validation data, test its winner, and keep the best."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from shoal.compute.randomness import sample
from shoal.compute.threads import map_threads
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.data.seen import Seen
from shoal.estimators import Model
from shoal.estimators.scoring import Verdicts
from shoal.nn.temperature import fit_temperature
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.unknown import with_test_of_backbone, with_unknown_test
from shoal.progress import Progress, Tasks, no_tasks, part_of
from shoal.tuning import Sweep
from shoal.tuning.grid import configured
from shoal.tuning.sharing import Cache, Fold, preprocessed, preprocessing_key
from shoal.tuning.stacks import grouped
from shoal.workflows.choosing import Trials, choose
from shoal.workflows.counts import check_classes
from shoal.workflows.embedding import Embedded
from shoal.workflows.evaluate import score
from shoal.workflows.parts import Parts, Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import Recipe, flip_probe
from shoal.workflows.results import Result, Run, preferred, tied_for_best

PROBE_ROWS, TRAIN_ACCURACY_ROWS = 4000, 1000
# On more, one recipe can keep all threads busy, and may fill the memory.
SIDE_BY_SIDE_ROWS, SIDE_BY_SIDE_VALUES = 5000, 2**25
KNN_TEST_PAIRS, LEAST_KNN_TEST_ROWS = 2 * 10**9, 10_000


def train(
    data: Dataset,
    recipes: Sequence[Recipe],
    search: Search,
    tasks: Tasks = no_tasks,
    embedded: Embedded | None = None,
) -> Run:
    """Test data is only ever scored: every choice is made on validation data.

    A recipe that `takes_embeddings` trains on `embedded`.
    """
    check_classes(data)
    if not search.validates and "test" not in data.rows:  # nothing could tell them apart
        recipes = [recipes[preferred(recipes)]]
    if search.score == "balanced":
        recipes = [_with(recipe, classifier__class_weight="balanced") for recipe in recipes]
    parts = Parts.of(data, search, recipes[0])
    shared = {"embedding": embedded.seconds} if embedded else {}
    if parts.folds and any(recipe.may_flip for recipe in recipes):
        start = time.perf_counter()
        flip = _flips_help(parts.folds.each[0], search.seed, tasks("trying mirror images"))
        shared["trying mirror images"] = time.perf_counter() - start
        recipes = [_with(recipe, flip=flip) if recipe.may_flip else recipe for recipe in recipes]
    vectors = parts.through(embedded) if embedded else parts
    own_parts = [vectors if recipe.takes_embeddings else parts for recipe in recipes]

    results = _fit_all(recipes, own_parts, search, tasks)
    run = Run(data, search, results, tied_for_best(results), shared)
    results[run.best] = _tested_in_full(results[run.best], own_parts[run.best], tasks)
    for number, result in enumerate(results):
        results[number] = replace(result, model=own_parts[number].on_inputs(result.model))
    _make_ready_to_ship(results[run.best].model, own_parts[run.best], data)
    return run


def _fit_all(
    recipes: Sequence[Recipe], parts: Sequence[Parts], search: Search, tasks: Tasks
) -> list[Result]:
    """Each recipe on its own `parts`."""
    results: dict[int, Result] = {}

    def fit_in_turn(numbers: list[int]) -> None:
        """Recipes with the same preprocessing, which is fitted for the first and then kept."""
        cache: Cache | None = {} if len(numbers) > 1 or recipes[numbers[0]].further else None
        for number in numbers:
            recipe, shape = recipes[number], parts[number].everything.spec.shape
            progress = tasks(f"{recipe.model} on {recipe.features_name(shape)}")
            results[number] = _fit(recipe, parts[number], search, cache, progress)

    alike = grouped(range(len(recipes)), lambda i: preprocessing_key(recipes[i].estimator))
    on_cpu = all(recipe.estimator.classifier.device == "cpu" for recipe in recipes)
    rows = max((own.everything for own in parts), key=lambda rows: rows.size)
    if on_cpu and len(rows) <= SIDE_BY_SIDE_ROWS and rows.size <= SIDE_BY_SIDE_VALUES:
        map_threads(fit_in_turn, alike)
    else:
        for numbers in alike:
            fit_in_turn(numbers)
    return [results[number] for number in range(len(recipes))]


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
    if validated and (not parts.scarce or _kept_an_earlier_epoch(model, validated)):
        saved = validated
    else:
        everything = preprocessed([model], parts.everything, cache)
        saved = model.classifier.train_after(everything, part_of(progress, 0.8, 1))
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


def _kept_an_earlier_epoch(model: Model, predictor: Predictor) -> bool:
    """Then the validation rows chose its weights, and no training without them would give those."""
    net = predictor.classifier
    if not isinstance(net, FittedNet) or not model.classifier.keep_best:
        return False
    accuracies = net.history["val_accuracy"]
    return len(accuracies) > 0 and accuracies[-1] < accuracies.max()


def _rows_to_test(predictor: Predictor, test: Rows, seed: int) -> Rows:
    """kNN's time grows with training rows times test rows, so at first it gets a sample."""
    if not isinstance(knn := predictor.classifier, FittedKNN):
        return test
    most = max(KNN_TEST_PAIRS // len(knn.rows), LEAST_KNN_TEST_ROWS)
    return test.subset(sample(len(test), most, seed)) if len(test) > most else test


def _tested_in_full(result: Result, parts: Parts, tasks: Tasks) -> Result:
    if not parts.test or len(result.test.truth) == len(parts.test):
        return result
    progress = tasks(f"testing {result.label} on all the test rows")
    return replace(result, tested=score(result.model.predictor(), parts.test, progress))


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


def _make_ready_to_ship(model: Model, parts: Parts, data: Dataset) -> None:
    """Add a test for inputs unlike its training rows, and what the commands need to know."""
    rows = parts.everything
    with_test = with_test_of_backbone if rows.spec.is_image else with_unknown_test
    predictor = with_test(model.predictor(), rows)
    seen = Seen.of(rows).with_sketches(data.rows["train"], predictor.spec)
    model.set_fitted(replace(predictor, label=data.label, seen=seen))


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
