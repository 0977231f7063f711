"""Printing predictions as they come."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.predict.file import load_predictor
from shoal.text import cell_text
from shoal.workflows.predict import Predictions, predict


def print_predictions(
    path: Path, inputs: Sequence[Path], top: int, threads: int | None, as_json: bool
) -> int:
    """Returns the exit status."""
    predictor, complaints = load_predictor(path), []
    score_kind = predictor.classifier.score_kind

    def complain(message: str) -> None:
        complaints.append(message)
        say(f"shoal: {message}")

    with limit_threads(threads) if threads else nullcontext():
        rest = predict(predictor, inputs, top, complain, say)
        batches = chain(list(islice(rest, 1)), rest)  # so that a mistake comes before any output
        if as_json:
            _print_json(batches, predictor.classes, score_kind, top)
        else:
            _print_csv(batches, predictor.classes)
    if score_kind == "margin":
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
        return "\n  " + json.dumps(fields | {"top": best} if top > 1 else fields, default=str)

    sys.stdout.write("[")
    separator = ""
    for batch in batches:
        items = map(item, batch.inputs, classes[batch.classes].tolist(), batch.scores.tolist())
        sys.stdout.write(separator + ",".join(items))
        separator = ","
    sys.stdout.write("\n]\n")
