"""The folder of a run. An earlier run is never overwritten unasked."""

import json
import os
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from shoal.files import write_atomically

MODEL, RESULTS, REPORT, LOG = "model.safetensors", "results.json", "report.html", "trials.jsonl"


def claim_folder(out: Path | None, name: str, overwrite: bool, resumable: bool = False) -> Path:
    """Make `out` ready for a run or, without one, the first free of runs/NAME, runs/NAME-2, ...

    A `resumable` run may also have the folder of a sweep that did not finish.
    """

    def unfinished(folder: Path) -> bool:
        return resumable and (folder / LOG).exists() and not (folder / RESULTS).exists()

    if out is None:
        folders = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
        out = next(folder for folder in folders if not folder.exists() or unfinished(folder))
    taken = [file for file in (MODEL, RESULTS, REPORT, LOG) if (out / file).exists()]
    if taken and not overwrite and not unfinished(out):
        raise FileExistsError(
            f"{out} holds an earlier run ({taken[0]}); choose another --out, or add --overwrite"
        )
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"cannot write to {out}; choose another --out")
    # The log of a finished run goes. One that is newer than the results is a sweep to resume.
    if {LOG, RESULTS} <= set(taken) and _modified(out / LOG) <= _modified(out / RESULTS):
        (out / LOG).unlink()
        shutil.rmtree(out / f"{LOG}.states", ignore_errors=True)
    return out


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns


def as_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"


def write_results(folder: Path, results: dict[str, Any]) -> None:
    write_atomically(folder / RESULTS, as_json(results).encode())
