"""Scoring a model on labelled data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset, fingerprint
from shoal.data.load import read_data
from shoal.data.options import Options
from shoal.data.survey import check_values
from shoal.estimators import Model
from shoal.report.scores import Scores
from shoal.text import listing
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
                "input": names[i] if names else f"row {i}",
                "label": scores.classes[scores.truth[i]],
                "predicted": scores.classes[scores.predicted[i]],
            }
            for i in scores.worst_mistakes(MOST_MISTAKES)
        ]
        confusion = {"classes": scores.classes[shown].tolist(), "counts": matrix.tolist()}
        return (
            scores.as_json()
            | {"confusion": confusion, "mistakes": mistakes}
            | provenance(self.data)
        )


def options_for(model: Model) -> Options:
    """How to read data for a trained model."""
    return Options(shape=model.input_shape_, columns=tuple(getattr(model, "feature_names_in_", ())))


def evaluate(model: Model, source: str, options: Options) -> Evaluation:
    """Score the test split or, without one, the validation split, or else all the rows.

    Of the very data that `shoal train` split, only the rows that it held out are scored.
    """
    data = read_data(source, options)
    check_values(data)
    if data.X_train.ndim == 4 and data.sources:
        model.photo_format()
    part = next(part for part in ("test", "val", "train") if part in data.parts)
    (X, y), names, notes = data.parts[part], data.sources.get(part), data.notes
    held_out = getattr(model, "held_out_", None)
    if held_out and held_out["data"] == fingerprint([data.X_train]):
        rows, names = held_out["rows"], data.sources.get("train")
        X, y = data.X_train[rows], data.y_train[rows]
        names = [names[i] if names else f"row {i}" for i in rows]
        notes += (
            f"The model was trained on this data, so only the {len(y):,} held-out rows count.",
        )
    elif unknown := _unseen(model, data.classes[np.unique(y)]):
        raise ValueError(f"{data.name} has classes that the model lacks: {listing(unknown, 20)}")
    data = Dataset(
        data.name, data.classes, X, y, sources={"train": names} if names else {}, notes=notes
    )
    return Evaluation(data, score(model, data, "train"))


def _unseen(model: Model, classes: np.ndarray) -> list[str]:
    known = set(map(str, model.classes_.tolist()))
    return [name for name in map(str, classes.tolist()) if name not in known]
