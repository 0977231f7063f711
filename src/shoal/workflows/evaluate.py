"""Scoring a model on labelled data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.load import read_data
from shoal.data.readers.options import Options
from shoal.data.splits import row_digests
from shoal.data.survey import DISTINCT_FROM, check_values
from shoal.estimators import Model
from shoal.report.scores import Scores
from shoal.text import listing, row_name
from shoal.workflows.provenance import provenance

MOST_CONFUSED, MOST_MISTAKES = 1000, 100  # in JSON


def score(model: Model, data: Dataset, part: str) -> Scores:
    """Classes are matched by name. One that the model never saw comes last, and is missed."""
    X, y = data.parts[part]
    names = [str(name) for name in model.classes_.tolist()]
    position = {name: i for i, name in enumerate(names)}
    given = [str(name) for name in data.classes.tolist()]
    unseen = [i for i in np.unique(y) if given[i] not in position]
    position |= {given[i]: len(names) + n for n, i in enumerate(unseen)}
    truth = np.array([position.get(name, -1) for name in given])[y]
    classes = np.array([*model.classes_.tolist(), *data.classes[unseen].tolist()], object)
    return Scores.of(model.row_scores(X), truth, classes)


@dataclass(frozen=True)
class Evaluation:
    data: Dataset  # its training part holds the rows that were scored
    scores: Scores

    def as_json(self) -> dict[str, Any]:
        scores, names = self.scores, self.data.sources.get("train")
        shown, matrix = scores.confusion(MOST_CONFUSED)
        mistakes = [
            {
                "input": row_name(names, i),
                "label": scores.classes[scores.truth[i]],
                "predicted": scores.classes[scores.predicted[i]],
            }
            for i in scores.worst_mistakes(MOST_MISTAKES)
        ]
        confusion = {"classes": scores.classes[shown].tolist(), "counts": matrix.tolist()}
        details = {"confusion": confusion, "mistakes": mistakes}
        return scores.as_json() | details | provenance(self.data)


def evaluate(model: Model, source: str, options: Options) -> Evaluation:
    """Score the test split or, without one, the validation split, or else all the rows.

    Of data that `shoal train` split, and that may have changed since, only unseen rows are scored.
    """
    data = read_data(source, options)
    check_values(data)
    if data.X_train.ndim == 4 and data.sources:
        model.photo_format()
    part, rows, note = _what_to_score(model, data)
    X, y = (array if rows is None else array[rows] for array in data.parts[part])
    if unknown := _unseen(model, data.classes[np.unique(y)]):
        raise ValueError(f"{data.name} has classes that the model lacks: {listing(unknown, 20)}")
    names = data.sources.get(part)
    if rows is not None:
        names = [row_name(names, i) for i in rows]
    notes = (*data.notes, note) if note else data.notes
    sources = {"train": names} if names else {}
    data = Dataset(data.name, data.classes, X, y, sources=sources, notes=notes)
    return Evaluation(data, score(model, data, "train"))


def _what_to_score(model: Model, data: Dataset) -> tuple[str, np.ndarray | None, str]:
    """A part, its rows (None for all), and a note that says so."""
    if "test" not in data.parts and hasattr(model, "seen_"):
        seen = np.isin(row_digests(data.X_train), model.seen_)
        # A few narrow rows may be equal by chance; half of the training set is not.
        if seen.sum() > (len(model.seen_) / 2 if data.X_train[0].size < DISTINCT_FROM else 0):
            if seen.all():
                return "train", None, "The model was trained on all of these rows."
            note = f"Training saw {seen.sum():,} of these rows, so only the held-out others count."
            return "train", np.flatnonzero(~seen), note
    part = next(part for part in ("test", "val", "train") if part in data.parts)
    return part, None, f"Scoring the {part} split." * (len(data.parts) > 1)


def _unseen(model: Model, classes: np.ndarray) -> list[str]:
    known = set(map(str, model.classes_.tolist()))
    return [name for name in map(str, classes.tolist()) if name not in known]
