"""`shoal export`: writing the file, and saying how to use it."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.predict.export.file import export
from shoal.predict.export.model import takes_photos
from shoal.predict.file import load_predictor


def export_model(
    model: Path, out: Path, overwrite: bool, threads: int | None, as_json: bool
) -> None:
    predictor = load_predictor(model)
    with limit_threads(threads) if threads else nullcontext():
        export(predictor, out, overwrite)
    size, spec, kind = out.stat().st_size, predictor.spec, predictor.classifier.score_kind
    given = "uint8 (N, H, W, C)" if takes_photos(spec) else f"float32 (N, {spec.width})"
    if as_json:
        found = {"path": str(out), "bytes": size, "input": given, "score_kind": kind}
        sys.stdout.write(json.dumps(found) + "\n")
        return
    shown = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size:,} bytes"
    say(f"Wrote {out} ({shown}). It takes {given}, and agrees with the model on sample inputs.")
    if kind == "margin":
        say("Its `probabilities` are an SVM's margins.")
    if not predictor.unknown_test:
        say("Its `unknown` is always false: only a model on embeddings has that test.")
