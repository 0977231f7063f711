"""Printing predictions as they come."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.estimators import load_model
from shoal.text import cell_text
from shoal.workflows.outputs import model_file
from shoal.workflows.predict import Predictions, predict, score_kind


def print_predictions(
    path: Path, inputs: Sequence[Path], top: int, threads: int | None, as_json: bool
) -> int:
    """Returns the exit status."""
    model, complaints = load_model(model_file(path)), []

    def complain(message: str) -> None:
        complaints.append(message)
        say(f"shoal: {message}")

    with limit_threads(threads):
        rest = predict(model, inputs, top, complain)
        batches = chain(list(islice(rest, 1)), rest)  # so that a mistake comes before any output
        if as_json:
            _print_json(batches, model.classes_, score_kind(model), top)
        else:
            _print_csv(batches, model.classes_)
    if score_kind(model) == "margin":
        say("The scores are an SVM's margins, not probabilities.")
    return int(bool(complaints))


def _print_csv(batches: Iterable[Predictions], classes: np.ndarray) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file must be able to hold any name
    labels = np.array([cell_text(label) for label in classes.tolist()], object)
    sys.stdout.write("input,label,score\n")
    for batch in batches:
        inputs = np.array([cell_text(name) for name in batch.inputs], object)
        scores = [f"{score:.6g}" for score in batch.scores.ravel().tolist()]
        columns = inputs.repeat(batch.classes.shape[1]), labels[batch.classes.ravel()], scores
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(zip(*columns, strict=True))
        sys.stdout.write(text.getvalue())


def _print_json(batches: Iterable[Predictions], classes: np.ndarray, kind: str, top: int) -> None:
    def item(name: str, labels: list[Any], scores: list[float]) -> str:
        best = [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)]
        fields = {"input": name, **best[0], "score_kind": kind}
        return "\n  " + json.dumps(fields | {"top": best} if top > 1 else fields)

    sys.stdout.write("[")
    for i, batch in enumerate(batches):
        items = map(item, batch.inputs, classes[batch.classes].tolist(), batch.scores.tolist())
        sys.stdout.write("," * bool(i) + ",".join(items))
    sys.stdout.write("\n]\n")
