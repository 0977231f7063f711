"""What to do after a run or an evaluation, each with the command that does it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.report import advice
from shoal.report.cards import label_text
from shoal.report.mistakes import COMMON_FROM, noun
from shoal.report.page import Advice, Section
from shoal.report.scores import Scores, interval, interval_text
from shoal.text import setting_text
from shoal.workflows import reporting
from shoal.workflows.counts import is_unbalanced
from shoal.workflows.evaluate import Evaluation

if TYPE_CHECKING:
    from shoal.workflows.results import Result, Run

READING = "features", "backbone", "size", "label", "group", "ignore", "skip_bad"
TRAINING = *READING, "score", "seed", "device", "threads"
SET_BY_OPTIONS = "features", "device", "class_weight"
WIDE_INTERVAL = 0.1
WEAK_BY = 0.1  # of a class's recall, below the accuracy
MIN_SCORE = 0.9  # always the same, so that nothing is chosen on the test rows


@dataclass(frozen=True)
class Command:
    """What the user typed, from which the advice's commands are made."""

    name: str
    data: str
    options: Mapping[str, Any]  # by their names in Python; None for one that was not given
    model: Path  # the run's folder, or the model that was evaluated

    def again(self, **changes: Any) -> list[str]:
        return self.on_data(self.name, tuple(self.options), **changes)

    def on_data(self, name: str, kept: tuple[str, ...], **changes: Any) -> list[str]:
        """The command `name` on the same data, with those of the user's options that are `kept`."""
        options = {key: self.options.get(key) for key in kept} | changes
        return ["shoal", name, _as_argument(self.data), *_option_words(options)]

    def on_model(self, name: str, *words: str) -> list[str]:
        return ["shoal", name, _as_argument(self.model), *words]


def _as_argument(path: str | Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _option_words(options: Mapping[str, Any]) -> Iterator[str]:
    for name, values in options.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if value:
                yield "--" + name.replace("_", "-")
                yield from () if value is True else [str(value)]


def section(steps: list[Advice]) -> Section:
    text = "Run these where you ran shoal, with a path of your own for MORE_DATA or NEW_DATA."
    return Section("What should I do next?", [text], advice=steps)


def after_run(run: Run, doubtful: int, command: Command) -> list[Advice]:
    """The data first, then the model, then using it. `doubtful` counts training labels."""
    best, things = run.results[run.best], noun(run.data.rows["train"])
    steps = [
        *_on_labels(doubtful, best.tested, command),
        *_on_a_weak_class(run, command),
        *_on_options(run, command),
        *_on_settings(best, run.search.score, command),
    ]
    evaluate = command.on_model("evaluate", "MORE_DATA")
    if not (test := best.tested):
        return [
            *steps,
            Advice(f"Get a score, on labelled {things} that it has not seen.", evaluate),
        ]
    low, high = interval(test.accuracy, len(test.truth))
    if high - low > WIDE_INTERVAL:
        text = (
            f"With {len(test.truth):,} test {things}, the true accuracy could be anywhere in "
            f"{interval_text(test.accuracy, len(test.truth))}. Label more to narrow that."
        )
        steps.append(Advice(text, evaluate))
    return steps + _on_using(test, things, run.search.score == "balanced", command)


def after_evaluation(found: Evaluation, command: Command) -> list[Advice]:
    things, steps = noun(found.rows), _on_labels(0, found.scores, command)
    if found.trained_on_all:
        text = f"Get an honest score, on labelled {things} that it has not seen."
        return [Advice(text, command.on_model("evaluate", "MORE_DATA")), *steps]
    return steps + _on_using(found.scores, things, is_unbalanced(found.rows), command)


def _on_labels(doubtful: int, test: Scores | None, command: Command) -> list[Advice]:
    if doubtful:
        reason = f"Cross-validation doubts {doubtful:,} of the training labels; see below."
    elif test and test.mistakes:
        reason = "Some mistakes may be the labels' and not the model's."
    else:
        reason = "A high score can come from copies on both sides of a split."
    text = (
        f"{reason} Look for wrong labels, copies and outliers. Correct a test label only on your "
        "own judgement: one that follows the model raises the score and proves nothing."
    )
    return [Advice(text, command.on_data("audit", (*READING, "seed", "device", "threads")))]


def _on_a_weak_class(run: Run, command: Command) -> list[Advice]:
    if not (test := run.results[run.best].tested):
        return []
    rows, _, right = test.counts
    recall = np.where(rows - right >= COMMON_FROM, right / np.maximum(rows, 1), 1)
    weakest = recall.argmin()
    if recall[weakest] > test.accuracy - WEAK_BY:
        return []
    name, train = test.classes[weakest], run.data.rows["train"]
    learnt = np.sum(train.classes[train.labels] == name)
    text = (
        f"“{label_text(name)}” is a weak class: {right[weakest]:,} of its {rows[weakest]:,} test "
        f"{noun(train)} were found, after training on {learnt:,}."
    )
    if run.data.origin:  # an audit's table, which would leave new rows out
        return [Advice(f"{text} Add more to the data, and audit that again.")]
    return [Advice(f"{text} Add more, and run this again.", command.again())]


def _on_options(run: Run, command: Command) -> list[Advice]:
    best = run.results[run.best]
    with_backbone = command.on_data("train", TRAINING, features="pretrained", size=None)
    steps = [Advice(hint, with_backbone) for hint in reporting.hints(run)]
    if run.search.score == "accuracy" and is_unbalanced(run.data.rows["train"]):
        text = "Some classes are rare. If they matter as much as the others, weigh them alike."
        steps.append(Advice(text, command.again(score="balanced")))
    may_grow = command.name == "train" and command.options.get("effort") != "thorough"
    if may_grow and best.recipe.model == "net" and (best.val_accuracy or 1) < reporting.POOR:
        text = "A net did best, so a larger one that trains for longer may do better."
        steps.append(Advice(text, command.again(effort="thorough")))
    return steps


def _on_settings(best: Result, score: str, command: Command) -> list[Advice]:
    from shoal.estimators import Patches  # with scikit-learn, which an evaluation does without

    if not best.trials:
        return []

    def tune(name: str, values: list[Any]) -> list[str]:
        """The other settings stay at their best."""
        axes = {key: [value] for key, value in best.params.items() if key not in SET_BY_OPTIONS}
        if len(kinds := best.model.kinds) == 1 and isinstance(kinds[0], Patches):
            axes |= {key: [getattr(kinds[0], key)] for key in ("n_filters", "size", "cells")}
        axes[name] = values
        grid = [f"{key}={','.join(map(setting_text, each))}" for key, each in axes.items()]
        features = None if best.recipe.features == "pixels" else best.recipe.features
        kept = (*TRAINING, "cv", "contiguous")
        return command.on_data("tune", kept, features=features, model=best.recipe.model, grid=grid)

    steps = [
        Advice(edge.sentence, tune(edge.name, edge.further))
        for edge in advice.edges(best.trials, extended=bool(best.recipe.further))
    ]
    if advice.RATE_TOO_LOW in reporting.diagnosis(best, score):
        rate = best.model.classifier.learning_rate or 1e-3
        steps.append(
            Advice(advice.RATE_TOO_LOW, tune("learning_rate", [3 * rate, 10 * rate, 100 * rate]))
        )
    return steps


def _on_using(scores: Scores, things: str, balanced: bool, command: Command) -> list[Advice]:
    if scores.mistakes and not scores.beats_largest_class(balanced):
        return []
    text, options = f"Label new {things}.", []
    for threshold, _, coverage, precision in scores.thresholds:
        if threshold == MIN_SCORE and precision and precision > scores.accuracy:
            options = ["--min-score", str(MIN_SCORE)]
            text = (
                f"Label new {things}, and leave the unsure ones to a person. Here, {coverage:.1%} "
                f"scored at least {MIN_SCORE}, and {precision:.1%} of those were right."
            )
    return [
        Advice(text, command.on_model("predict", "NEW_DATA", *options)),
        Advice(
            "Ship it as one file, which runs without shoal.",
            command.on_model("export", "model.onnx"),
        ),
    ]
