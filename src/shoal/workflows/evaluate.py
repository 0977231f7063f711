"""Scoring a model on labelled data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.labels import matched
from shoal.data.load import read_data
from shoal.data.readers.options import Options
from shoal.data.rows import Rows
from shoal.data.survey import check_values
from shoal.predict.predictor import Predictor
from shoal.progress import Progress, silent
from shoal.report.scores import Scores
from shoal.text import listing
from shoal.workflows.provenance import provenance

MOST_CONFUSED, MOST_MISTAKES = 1000, 100  # in JSON
TRAINED_ON_ALL = "The model was trained on all of these rows."


def score(predictor: Predictor, rows: Rows, progress: Progress = silent) -> Scores:
    """Classes are matched by name. One that the model never saw comes last, and is missed."""
    position = matched(rows.classes, predictor.classes)
    unknown = _unknown_classes(predictor, rows)
    position[unknown] = len(predictor.classes) + np.arange(len(unknown))
    classes = np.array([*predictor.classes.tolist(), *rows.classes[unknown].tolist()], object)

    def batches() -> Iterator[np.ndarray]:
        done = 0
        for scores in predictor.score_batches(rows):
            done += len(scores)
            progress(done / len(rows))
            yield scores

    classifier = predictor.classifier
    as_shares = None if classifier.score_kind == "margin" else classifier.reported
    return Scores.of(batches(), position[rows.labels], classes, as_shares)


@dataclass(frozen=True)
class Evaluation:
    data: Dataset  # its training part holds the rows that were scored
    scores: Scores
    trained_on_all: bool = False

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

    Rows that `shoal train` trained the model on are left out, and so are near copies of its photos.
    """
    data = read_data(source, options)
    check_values(data)
    part = next(part for part in ("test", "val", "train") if part in data.rows)
    rows, notes = _not_trained_on(predictor, data.rows[part])
    if unknown := rows.classes[_unknown_classes(predictor, rows)].tolist():
        raise ValueError(
            f"{data.name} has classes that the model lacks: "
            f"{_with_near_matches(unknown, predictor)}; "
            f"its own are {listing(predictor.classes.tolist(), 20)}"
        )
    if len(data.rows) > 1:
        notes.insert(0, f"Scoring the {part} split.")
    scored = replace(data, rows={"train": rows}, notes=(*data.notes, *notes))
    return Evaluation(scored, score(predictor, rows), TRAINED_ON_ALL in notes)


def _not_trained_on(predictor: Predictor, rows: Rows) -> tuple[Rows, list[str]]:
    """The rows to score, and what to say of the others."""
    if predictor.seen is None:
        return rows, []
    if not predictor.seen.of_bytes:
        rows = rows.hashed()
    equal = predictor.seen.among(rows)
    if equal.all():
        return rows, [TRAINED_ON_ALL]
    near, alike = predictor.seen.near_copies(Rows.accepted(rows, predictor.spec))
    seen, notes = equal | near, []
    if seen.all():
        notes.append(TRAINED_ON_ALL)
    elif seen.any():
        notes.append(
            f"Training saw {seen.sum():,} of these rows, so only the held-out others count."
        )
        rows = rows.subset(np.flatnonzero(~seen))
    if count := np.sum(near & ~equal):
        notes.append(f"Of those, near copies of training photos, such as resized ones: {count:,}.")
    if count := np.sum(alike & ~equal):
        notes.append(
            f"{count:,} rows look like copies of training photos, but make up most of their "
            "classes, so they are scored, and scores may be too high."
        )
    if predictor.seen.places is not None and not seen.any():
        notes.append("Such rows are often equal by chance, so none is taken for a training row.")
    return rows, notes


def _with_near_matches(unknown: list[object], predictor: Predictor, most: int = 20) -> str:
    """Numbers get none, since 12 is no misspelling of 1."""
    known = {name.casefold(): name for name in predictor.classes.tolist() if isinstance(name, str)}
    shown = list(map(str, unknown))
    for i, name in enumerate(shown[:most]):
        if near := get_close_matches(name.casefold(), known, n=1, cutoff=0.8):
            shown[i] = f"{name} (did you mean {known[near[0]]}?)"
    return listing(shown, most)


def _unknown_classes(predictor: Predictor, rows: Rows) -> np.ndarray:
    """The positions of the classes that occur among the rows, and that the model lacks."""
    present = np.unique(rows.labels)
    return present[matched(rows.classes[present], predictor.classes) < 0]
