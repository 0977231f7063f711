"""Printing predictions as they come."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

from shoal.cli.terminal import say
from shoal.estimators import load_model
from shoal.text import cell_text
from shoal.threads import limit_threads
from shoal.workflows.outputs import model_file
from shoal.workflows.predict import Prediction, predict, score_kind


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
        predictions = chain(
            list(islice(rest, 1)), rest
        )  # so that a mistake comes before any output
        if as_json:
            _print_json(predictions, score_kind(model), top)
        else:
            _print_csv(predictions)
    if score_kind(model) == "margin":
        say("The scores are an SVM's margins, not probabilities.")
    return int(bool(complaints))


def _print_csv(predictions: Iterable[Prediction]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file must be able to hold any name
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["input", "label", "score"])
    for row in predictions:
        for label, score in zip(row.labels, row.scores, strict=True):
            writer.writerow([cell_text(row.input), cell_text(label), f"{score:.6g}"])


def _print_json(predictions: Iterable[Prediction], kind: str, top: int) -> None:
    sys.stdout.write("[")
    for i, row in enumerate(predictions):
        best = [{"label": a, "score": b} for a, b in zip(row.labels, row.scores, strict=True)]
        item = {"input": row.input, **best[0], "score_kind": kind} | (
            {"top": best} if top > 1 else {}
        )
        sys.stdout.write(("," if i else "") + "\n  " + json.dumps(item))
    sys.stdout.write("\n]\n")
