"""Scoring a model on labelled data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.load import read_data
from shoal.data.readers.options import Options
from shoal.data.rows import Rows
from shoal.data.survey import DISTINCT_FROM, check_values
from shoal.predict.predictor import Predictor
from shoal.report.scores import Scores
from shoal.text import listing
from shoal.workflows.provenance import provenance

MOST_CONFUSED, MOST_MISTAKES = 1000, 100  # in JSON


def score(predictor: Predictor, rows: Rows) -> Scores:
    """Classes are matched by name. One that the model never saw comes last, and is missed."""
    classes = np.array([*predictor.classes.tolist(), *_unknown_classes(predictor, rows)], object)
    named = replace(rows, classes=_names(rows.classes)).with_classes(_names(classes))
    return Scores.of(predictor.score_batches(rows), named.labels, classes)


@dataclass(frozen=True)
class Evaluation:
    data: Dataset  # its training part holds the rows that were scored
    scores: Scores

    @property
    def rows(self) -> Rows:
        return self.data.rows["train"]

    def as_json(self) -> dict[str, Any]:
        scores = self.scores
        shown, matrix = scores.confusion(MOST_CONFUSED)
        mistakes = [
            {
                "input": self.rows.name(i),
                "label": scores.classes[scores.truth[i]],
                "predicted": scores.classes[scores.predicted[i]],
            }
            for i in scores.worst_mistakes(MOST_MISTAKES)
        ]
        confusion = {"classes": scores.classes[shown].tolist(), "counts": matrix.tolist()}
        details = {"confusion": confusion, "mistakes": mistakes}
        return scores.as_json() | details | provenance(self.data)


def evaluate(predictor: Predictor, source: str, options: Options) -> Evaluation:
    """Score the test split or, without one, the validation split, or else all the rows.

    Of data that `shoal train` split, and that may have changed since, only unseen rows are scored.
    """
    data = read_data(source, options)
    check_values(data)
    rows, notes = _what_to_score(predictor, data)
    if unknown := _unknown_classes(predictor, rows):
        raise ValueError(f"{data.name} has classes that the model lacks: {listing(unknown, 20)}")
    scored = Dataset(data.name, {"train": rows}, (*data.notes, *notes))
    return Evaluation(scored, score(predictor, rows))


def _what_to_score(predictor: Predictor, data: Dataset) -> tuple[Rows, list[str]]:
    """The rows, and a note that says which they are."""
    if "test" not in data.rows and predictor.seen is not None:
        rows = data.rows["train"].hashed()
        seen = np.isin(rows.hashes(), predictor.seen)
        # A few narrow rows may be equal by chance; half of the training set is not.
        if seen.sum() > (len(predictor.seen) / 2 if data.spec.width < DISTINCT_FROM else 0):
            if seen.all():
                return rows, ["The model was trained on all of these rows."]
            note = f"Training saw {seen.sum():,} of these rows, so only the held-out others count."
            return rows.subset(np.flatnonzero(~seen)), [note]
    part = next(part for part in ("test", "val", "train") if part in data.rows)
    return data.rows[part], [f"Scoring the {part} split."] if len(data.rows) > 1 else []


def _unknown_classes(predictor: Predictor, rows: Rows) -> list[Any]:
    known = set(_names(predictor.classes))
    present = rows.classes[np.unique(rows.labels)].tolist()
    return [label for label in present if str(label) not in known]


def _names(classes: np.ndarray) -> np.ndarray:
    return np.array([str(label) for label in classes.tolist()], object)
