"""Printing predictions as they come."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.predict.file import load_predictor
from shoal.text import cell_text
from shoal.workflows.predict import Predictions, Request, predict, sort_photos
from shoal.workflows.sorting import Sorter


def print_predictions(
    path: Path, inputs: Sequence[Path], request: Request, threads: int | None, as_json: bool
) -> int:
    """Returns the exit status."""
    predictor, complaints, unknown = load_predictor(path), [], []
    score_kind = predictor.classifier.score_kind
    sorter = Sorter(request.sort_into, predictor.classes.tolist()) if request.sort_into else None

    def complain(message: str) -> None:
        complaints.append(message)
        say(f"shoal: {message}")

    def predictions() -> Iterator[Predictions]:
        for batch in predict(predictor, inputs, request, complain, say):
            if sorter:
                sort_photos(batch, sorter)
            unknown.append(int(batch.unknown.sum()))
            yield batch

    with limit_threads(threads) if threads else nullcontext():
        rest = predictions()
        batches = chain(list(islice(rest, 1)), rest)  # so that a mistake comes before any output
        if as_json:
            _print_json(batches, predictor.classes, score_kind, request.top)
        else:
            _print_csv(batches, predictor.classes)
    if score_kind == "margin":
        say("The scores are an SVM's margins, not probabilities.")
    if sum(unknown) and not (as_json or request.reject_unknown):
        say(
            f"Inputs unlike all of the training data: {sum(unknown):,}. "
            "--reject-unknown leaves their labels empty."
        )
    if sorter:
        counts = f"{sorter.copied:,}. There already: {sorter.there_already:,}"
        say(f"Copied into {sorter.root}: {counts}.")
    return int(bool(complaints))


def _print_csv(batches: Iterable[Predictions], classes: np.ndarray) -> None:
    """A rejected input has one row, with an empty label and its best score."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file must be able to hold any name
    labels = np.array([cell_text(label) for label in classes.tolist()], object)
    sys.stdout.write("input,label,score\n")
    for batch in batches:
        shown = batch.listed.copy()
        shown[batch.rejected, 1:] = False
        rows = shown.nonzero()[0]
        inputs = np.array([cell_text(name) for name in batch.inputs], object)
        scores = [f"{score:.6g}" for score in batch.scores[shown].tolist()]
        given = np.where(batch.rejected[rows], "", labels[batch.classes[shown]])
        lines = zip(inputs[rows], given, scores, strict=True)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(lines)
        sys.stdout.write(text.getvalue())


def _print_json(batches: Iterable[Predictions], classes: np.ndarray, kind: str, top: int) -> None:
    def item(
        name: str, labels: list[Any], scores: list[float], count: int, unknown: bool, rejected: bool
    ) -> str:
        best = [{"label": a, "score": b} for a, b in zip(labels, scores, strict=True)][:count]
        fields = {"input": name, **best[0], "score_kind": kind, "unknown": unknown}
        if rejected:
            fields["label"] = None
        return "\n  " + json.dumps(fields | {"top": best} if top > 1 else fields, default=str)

    sys.stdout.write("[")
    separator = ""
    for batch in batches:
        counts = batch.listed.sum(axis=1)
        columns = classes[batch.classes], batch.scores, counts, batch.unknown, batch.rejected
        items = map(item, batch.inputs, *(column.tolist() for column in columns), strict=True)
        sys.stdout.write(separator + ",".join(items))
        separator = ","
    sys.stdout.write("\n]\n")
