"""A run or an evaluation, as tables and as a page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.survey import class_counts
from shoal.inputs.photos import Photos
from shoal.nn.schedules import SCHEDULES
from shoal.report import advice, sections
from shoal.report.page import Section, render
from shoal.report.scores import interval_text
from shoal.report.tables import Table
from shoal.text import install_extra, settings_text
from shoal.workflows.evaluate import Evaluation
from shoal.workflows.parts import Search, is_unbalanced
from shoal.workflows.recipes import Recipe
from shoal.workflows.results import Result, Run

POOR = 0.85  # validation accuracy on photos
SCORE_NAMES = {"accuracy": "accuracy", "balanced": "balanced accuracy", "log-loss": "log loss"}


def plan(
    data: Dataset, search: Search, recipes: Sequence[Recipe], asked: Sequence[str]
) -> list[str]:
    """What `train` decided, in a line for each decision."""
    lines, rows = [], data.rows["train"]
    if not search.validates:
        lines.append(
            "There are too few rows of each class to validate on, so nothing is tuned: "
            "each model has settings that usually do well."
        )
    elif search.folds:
        lines.append(f"There are few rows, so models are compared by {search.folds} folds.")
    if search.score == "balanced" or is_unbalanced(rows):
        counts = np.bincount(rows.labels)
        largest = rows.classes[counts.argmax()]
        share = f"The largest class, {largest}, has {counts.max() / len(rows):.1%} of the rows."
        weighed = (
            " So classes are weighed to count alike, and tuning goes by balanced accuracy; "
            "--score accuracy turns that off."
        )
        lines.append(share + weighed if search.score == "balanced" else share)
    if not asked and all(recipe.model != "svm" for recipe in recipes):
        reason = "gives no probabilities" if search.score == "log-loss" else "would take long here"
        lines.append(f"The SVM is left out, since it {reason}.")
    return lines


def comparison(run: Run) -> Table:
    score, tied = run.search.score, run.tied
    balanced = score == "balanced" or is_unbalanced(run.data.rows["train"])
    columns = {
        "model": [result.recipe.model for result in run.results],
        "features": [result.features for result in run.results],
        ">validation": [
            ("= " if len(tied) > 1 and i in tied else "")
            + sections.score_text(result.val_score, score)
            for i, result in enumerate(run.results)
        ],
        ">test": [f"{result.test.accuracy:.1%}" for result in run.results],
        ">95% interval": [interval_text(r.test.accuracy, len(r.test.truth)) for r in run.results],
        ">balanced": [f"{result.test.balanced_accuracy:.1%}" for result in run.results],
        ">time": [f"{result.fit_seconds:.1f} s" for result in run.results],
    }
    if not balanced:
        del columns[">balanced"]
    if not run.search.validates:
        del columns[">validation"]
    return Table(
        tuple(columns), list(zip(*columns.values(), strict=True)), _why_saved(run), run.best
    )


def _why_saved(run: Run) -> str:
    best, tied = run.results[run.best], run.tied
    if not run.search.validates:
        return "The marked model is the one saved. Nothing could be validated."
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
    return " ".join(sentences)


def hints(run: Run) -> list[str]:
    best, data = run.results[run.best], run.data
    photos = isinstance(data.rows["train"].source, Photos)
    if not photos or best.recipe.features == "pretrained" or (best.val_accuracy or 0) >= POOR:
        return []
    return [
        "On photos, pretrained features usually do far better: "
        f"{install_extra('pretrained')}, then add --features pretrained."
    ]


def diagnosis(result: Result) -> list[str]:
    if not result.trials:
        return []
    found = advice.on_grid(result.trials)
    if result.train_accuracy is None:
        return found
    schedule = SCHEDULES[result.model.classifier.schedule_in_use]
    stepped = result.model.classifier.trains_in_batches(jitters=result.model.preprocessing.jitters)
    low = stepped and advice.rate_looks_low(result.history["loss"], schedule)
    return advice.on_training(result.train_accuracy, result.val_accuracy, low) + found


def model_section(result: Result, curves: bool = True) -> Section:
    label = result.recipe.model
    pictures = sections.grid_pictures(result.trials, label) if result.trials else []
    pictures += sections.curve_pictures(result.history, label) if curves and result.history else []
    pictures += sections.weight_pictures(result.model.predictor(), label)
    kinds = result.model.kinds
    described = f" Features: {', '.join(map(repr, kinds))}." if kinds else ""
    settings = settings_text({k: v for k, v in result.params.items() if k != "features"})
    text = [f"Settings: {settings or 'the defaults'}.{described}"]
    return Section(result.label, text, advice=diagnosis(result), pictures=pictures)


def run_page(run: Run) -> str:
    best, data = run.results[run.best], run.data
    trained = [result for result in run.results if result.history]
    charted = max(trained, key=lambda result: result.val_accuracy or 0, default=None)
    tables = [comparison(run)]
    if len(run.results) == 1 and len(best.trials) > 1:
        tables.append(sections.trials_table(best.trials))
    title = f"The saved model, {best.label}, on test data"
    parts = [
        Section("Results", tables=tables, advice=[*data.notes, *hints(run)]),
        sections.mistakes_section(title, best.test, data.rows["test"]),
        *(model_section(result, curves=result is charted) for result in run.results),
    ]
    parts.append(Section("The data", [*data.understood, *class_counts(data)]))
    return render(f"shoal: {data.name}", f"{data!r}. Seed {run.search.seed}.", parts)


def evaluation_tables(found: Evaluation) -> list[Table]:
    tables = sections.summary_table, sections.class_table, sections.confusion_table
    mistakes = sections.mistakes_table(found.scores, found.rows)
    return [*(table(found.scores) for table in tables), mistakes]


def evaluation_page(found: Evaluation, model: Path) -> str:
    data, scores = found.data, found.scores
    section = sections.mistakes_section("Results", scores, found.rows)
    lead = f"The model {model}, on {len(scores.truth):,} rows."
    return render(
        f"shoal: {data.name}", lead, [replace(section, text=data.understood, advice=data.notes)]
    )
