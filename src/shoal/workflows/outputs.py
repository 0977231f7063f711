"""The folder of a run. An earlier run is never overwritten unasked."""

import json
import os
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from shoal.estimators import Model, save_model
from shoal.files import write_atomically

MODEL, RESULTS, REPORT, LOG = "model.safetensors", "results.json", "report.html", "trials.jsonl"


def model_file(path: Path) -> Path:
    """The folder of a run stands for its model."""
    return path / MODEL if path.is_dir() else path


def check_folder(out: Path | None, overwrite: bool, resumable: bool = False) -> None:
    """Refuse the folder of an earlier run. A `resumable` run may have an unfinished sweep's."""
    if out is None or overwrite or (resumable and _unfinished(out)):
        return
    if taken := [file for file in (MODEL, RESULTS, REPORT, LOG) if (out / file).exists()]:
        raise FileExistsError(
            f"{out} holds an earlier run ({taken[0]}); choose another --out, or add --overwrite"
        )


def claim_folder(out: Path | None, name: str, overwrite: bool, resumable: bool = False) -> Path:
    """Make `out` ready for a run or, without one, the first free of runs/NAME, runs/NAME-2, ..."""
    check_folder(out, overwrite, resumable)
    if out is None:
        folders = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        out = next(f for f in folders if not f.exists() or (resumable and _unfinished(f)))
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"cannot write to {out}; choose another --out")
    # The log of a finished run goes. One that is newer than the results is a sweep to resume.
    both = (out / LOG).exists() and (out / RESULTS).exists()
    if resumable and both and _modified(out / LOG) <= _modified(out / RESULTS):
        discard_log(out)
    return out


def discard_log(folder: Path) -> None:
    (folder / LOG).unlink()
    shutil.rmtree(folder / f"{LOG}.states", ignore_errors=True)


def _unfinished(folder: Path) -> bool:
    return (folder / LOG).exists() and not (folder / RESULTS).exists()


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns


def as_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def write_run(folder: Path, model: Model | None, page: str, results: dict[str, Any]) -> list[str]:
    """Returns the files' names. results.json comes last, and marks the run as finished."""
    if model is not None:
        save_model(model, folder / MODEL)
    write_atomically(folder / REPORT, page.encode())
    write_atomically(folder / RESULTS, as_json(results).encode())
    return [MODEL, REPORT, RESULTS][model is None :]
