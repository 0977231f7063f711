"""The files of a run: their names, and how to tell them from a user's files of the same names."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from shoal.predict.file import NAME_IN_RUN

MODEL, RESULTS, REPORT, LOG = NAME_IN_RUN, "results.json", "report.html", "trials.jsonl"
ROWS = "rows.csv"  # of an audit, for the user to edit
NEW_LOG = f"{LOG}.new"  # of a sweep that will replace the earlier run when it finishes


def as_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False, default=str) + "\n"


def states_folder(log: Path) -> Path:
    return log.with_name(f"{log.name}.states")


def state_files(log: Path) -> list[Path]:
    """The files beside `log` that are named as a sweep names its states."""
    paths = states_folder(log).glob("*.safetensors")
    return sorted(path for path in paths if path.stem.isdecimal())


def run_files(folder: Path) -> list[Path]:
    """The files that a new run would replace, results.json first. A user's file is refused."""
    tests: dict[Path, Callable[[Path], bool]] = {
        folder / RESULTS: _is_results,
        folder / MODEL: _is_model,
        folder / REPORT: _is_report,
    }
    for log in (folder / LOG, folder / NEW_LOG):
        if states_folder(log).is_file():
            raise _not_ours(states_folder(log))
        tests[log] = _is_log
        tests |= dict.fromkeys(state_files(log), _is_state)
    found = [path for path in tests if path.exists() or path.is_symlink()]
    for path in found:
        try:
            ours = path.is_file() and not path.is_symlink() and tests[path](path)
        except ValueError, LookupError, TypeError, SafetensorError:
            ours = False
        if not ours:
            raise _not_ours(path)
    return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def unedited_rows(folder: Path) -> list[Path]:
    """The rows.csv that an audit would replace. One that is not as an audit left it is refused."""
    path, results = folder / ROWS, folder / RESULTS
    if not (path.exists() or path.is_symlink()):
        return []
    written = json.loads(results.read_bytes()).get("rows_sha256") if results.exists() else None
    if path.is_symlink() or not path.is_file() or written != digest(path.read_bytes()):
        raise FileExistsError(
            f"{path} has been edited, or is not this folder's audit's, so it will not be replaced; "
            "move it, or choose another --out"
        )
    return [path]


def _not_ours(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} is not a file that shoal wrote, or is damaged, so it will not be replaced; "
        "move it, or choose another --out"
    )


def _is_results(path: Path) -> bool:
    results = json.loads(path.read_bytes())
    return "shoal" in results["versions"] and "fingerprint" in results["data"]


def _is_model(path: Path) -> bool:
    with safe_open(path, framework="numpy") as file:
        return file.metadata()["format"] == "shoal-model"


def _is_report(path: Path) -> bool:
    return b"<footer>Written by shoal " in path.read_bytes()


def _is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return json.loads(file.readline())["format"] == "shoal-sweep"


def _is_state(path: Path) -> bool:
    """Its tensors are named TRIAL/NAME."""
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
    return bool(names) and all(re.match(r"\d+/", name) for name in names)
