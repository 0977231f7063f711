"""A run, in sentences and tables for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.dataset import Dataset
from shoal.features.base import ImageStep
from shoal.features.pretrained import FittedPretrained
from shoal.inputs.photos import Photos
from shoal.nn.schedules import SCHEDULES
from shoal.report import advice, sections
from shoal.report.scores import SCORE_NAMES, interval_text, score_text
from shoal.report.tables import Table
from shoal.text import settings_text
from shoal.workflows.counts import FEW_VAL_ROWS, is_unbalanced

if TYPE_CHECKING:  # these bring scikit-learn, which an evaluation does without
    from shoal.workflows.parts import Search
    from shoal.workflows.recipes import Recipe
    from shoal.workflows.results import Result, Run

POOR = 0.85  # validation accuracy on photos


def summary(data: Dataset) -> str:
    """Real photos have no one size: a backbone sees more of them than the other features do."""
    if not _are_large_photos(data):
        return repr(data)
    sizes = ", ".join(f"{len(rows):,} {part}" for part, rows in data.rows.items())
    return f"{data.name}: {sizes} photos, in {len(data.classes):,} classes"


def _are_large_photos(data: Dataset) -> bool:
    return isinstance(source := data.rows["train"].source, Photos) and source.large


def plan(
    data: Dataset, search: Search, recipes: Sequence[Recipe], asked: Sequence[str]
) -> list[str]:
    """What `train` decided, in a line for each decision."""
    lines = []
    if not search.validates:
        lines.append(
            "There are too few rows of each class to validate on, so nothing is tuned: "
            "each model has settings that usually do well."
        )
    elif search.folds:
        lines.append(f"There are few rows, so models are compared by {search.folds} folds.")
    elif "val" in data.rows and len(data.rows["val"]) < FEW_VAL_ROWS:
        lines.append(
            f"With {len(data.rows['val']):,} rows in val, a model keeps its usual setting "
            "unless another is clearly better."
        )
    lines += on_rare_classes(data, search)
    return lines if asked else lines + _left_out(search, recipes)


def on_rare_classes(data: Dataset, search: Search) -> list[str]:
    rows = data.rows["train"]
    if search.score != "balanced" and not is_unbalanced(rows):
        return []
    counts = np.bincount(rows.labels)
    largest = rows.classes[counts.argmax()]
    share = f"The largest class, {largest}, has {counts.max() / len(rows):.1%} of the rows."
    weighed = (
        " Classes are weighed to count alike, and tuning goes by balanced accuracy; "
        "--score accuracy turns that off."
    )
    return [share + weighed if search.score == "balanced" else share]


def _left_out(search: Search, recipes: Sequence[Recipe]) -> list[str]:
    models, lines = {recipe.model for recipe in recipes}, []
    if "svm" not in models:
        reason = "gives no probabilities" if search.score == "log-loss" else "would take long here"
        lines.append(f"The SVM is left out, since it {reason}; --model svm asks for it.")
    if "net" not in models:
        lines.append(
            "The net is left out, since it would take long here, and has few rows of each class "
            "to learn from; --model net asks for it."
        )
    return lines


def comparison(run: Run) -> Table:
    score, results = run.search.score, run.results
    columns = {
        "model": [result.recipe.model for result in results],
        "features": [result.features for result in results],
    }
    if run.search.validates:
        marks = dict.fromkeys(run.tied, "= ") if len(run.tied) > 1 else {}
        columns[">validation"] = [
            marks.get(i, "") + score_text(result.val_score, score)
            for i, result in enumerate(results)
        ]
    if "test" in run.data.rows:
        tests = [result.test for result in results]
        columns[">test"] = [f"{test.accuracy:.1%}" for test in tests]
        columns[">95% interval"] = [interval_text(t.accuracy, len(t.truth)) for t in tests]
        if score == "balanced" or is_unbalanced(run.data.rows["train"]):
            columns[">balanced"] = [f"{test.balanced_accuracy:.1%}" for test in tests]
    columns[">time"] = [f"{result.fit_seconds:.1f} s" for result in results]
    shared = [f"{work.capitalize()} took {s:.1f} s more." for work, s in run.shared_seconds.items()]
    note = " ".join([*_why_saved(run), *_about_the_test(run), *_about_sizes(run), *shared])
    return Table(tuple(columns), list(zip(*columns.values(), strict=True)), note, run.best)


def _about_sizes(run: Run) -> list[str]:
    sentences = _about_the_backbone(run)
    if _are_large_photos(run.data) and any(r.recipe.features != "pretrained" for r in run.results):
        which = "The other features" if sentences else "The features"
        height, width, _ = run.data.spec.shape
        sentences.append(f"{which} are those of the photos at {height} x {width} pixels.")
    return sentences


def _about_the_backbone(run: Run) -> list[str]:
    for result in run.results:
        for step in result.model.predictor().steps:
            for kind in step.kinds if isinstance(step, ImageStep) else ():
                if isinstance(kind, FittedPretrained):
                    size = f"{kind.size} x {kind.size} pixels"
                    return [f"The pretrained features are those of {kind.backbone}, at {size}."]
    return []


def _why_saved(run: Run) -> list[str]:
    best, tied = run.results[run.best], run.tied
    if not run.search.validates:
        return ["The marked model is the one saved. Nothing could be validated."]
    sentences = [f"Validation shows {SCORE_NAMES[run.search.score]}."]
    if len(tied) == 1:
        sentences.append("The marked model did best there, and is the one saved.")
    else:
        rule = "softmax" if best.recipe.model == "softmax" else "the best score"
        sentences.append(
            f"Those with = are tied, within the noise. The tie goes to {rule}: "
            "the marked model, which is saved."
        )
    if best.refit:
        sentences.append("Before the test, it trained again on all the training rows.")
    return sentences


def _about_the_test(run: Run) -> list[str]:
    if "test" not in run.data.rows:
        return ["It has no test score: to get one, run shoal evaluate on more labelled data."]
    share = run.results[run.best].test.majority_share
    sentences = [f"Always naming the largest class would get {share:.1%} of the test right."]
    for result in run.results:
        if (count := len(result.test.truth)) < len(run.data.rows["test"]):
            sentences.append(f"To save time, {result.label} was tested on {count:,} of the rows.")
    return sentences


def run_tables(run: Run) -> list[Table]:
    """For the terminal."""
    test = run.results[run.best].tested
    thresholds = sections.threshold_tables(test) if test else []
    titled = [replace(table, title="The saved model, on test data") for table in thresholds]
    return [comparison(run), *titled]


def hints(run: Run) -> list[str]:
    best, data = run.results[run.best], run.data
    photos = isinstance(data.rows["train"].source, Photos)
    tried = any(result.recipe.features == "pretrained" for result in run.results)
    if not photos or tried or (best.val_accuracy or 0) >= POOR:
        return []
    return [
        "On photos, --features pretrained usually does far better; its first use needs the network."
    ]


def diagnosis(result: Result, score: str) -> list[str]:
    if not result.trials:
        return []
    on_grid = advice.on_grid(result.trials, extended=bool(result.recipe.further))
    return _on_training(result, score) + on_grid


def _on_training(result: Result, score: str) -> list[str]:
    if result.training is None:
        return []
    net = result.model.classifier
    loss, schedule = result.history["loss"], SCHEDULES[net.schedule_in_use]
    if took_steps(result) and advice.rate_looks_low(loss, schedule):
        return [advice.RATE_TOO_LOW]
    if score == "balanced":
        measure, train, val = (
            SCORE_NAMES[score],
            result.training.balanced_accuracy,
            result.val_score,
        )
    else:
        measure, train, val = "accuracy", result.training.accuracy, result.val_accuracy
    chosen = result.trials[0]["params"]
    tuned = {name for t in result.trials for name in chosen if t["params"][name] != chosen[name]}
    return advice.on_gap(train, val, measure, linear=not net.hidden, tuned=tuned)


def took_steps(result: Result) -> bool:
    """On batches. L-BFGS has no rate, and its curve says nothing, since it ends at the optimum."""
    model = result.model
    return bool(result.history) and model.classifier.trains_in_batches(model.preprocessing.jitters)


def why_not_the_best_score(result: Result, score: str) -> list[str]:
    finished = [trial for trial in result.trials if trial["trained"] == 1]
    best = max(finished, key=lambda trial: trial["val_score"], default=None)
    if best is None or best["val_score"] <= result.val_score:
        return []
    return [
        f"With {settings_text(best['params'])}, the validation {SCORE_NAMES[score]} was a little "
        f"better: {score_text(best['val_score'], score)} against "
        f"{score_text(result.val_score, score)}. That is within the noise, so the usual "
        "setting was kept."
    ]
