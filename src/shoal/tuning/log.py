"""The trial log: what has finished, on disk, so that a sweep can resume. See `docs/tuning.md`."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from shoal import __version__
from shoal.estimators.trial import Trial
from shoal.files import errors_naming, write_atomically
from shoal.nn.solver import State

FORMAT_VERSION = 1
KEYS = {  # of a record in the file, with the fields of `Trial` that they hold
    "trial": "setting",
    **{name: name for name in ("fold", "rung", "score", "seconds", "finished", "error")},
    "states": "state_file",
}


class LogRefusedError(ValueError):
    """A sweep's log, but not one from which this sweep can resume."""


class TrialLog:
    """A JSON Lines file, a line for each finished stack, and a folder of states beside it.

    `identity` describes the data and the settings; a log of anything else is refused. An existing
    log has its own `stack_bytes`, so that a resumed sweep cuts the same stacks.
    """

    def __init__(self, path: Path, identity: Mapping[str, Any], stack_bytes: int) -> None:
        self.path, self.folder = path, path.with_name(path.name + ".states")
        self.trials: dict[tuple[int, int, int], Trial] = {}  # by setting, fold and rung
        self._lines, self.stack_bytes = 0, stack_bytes
        header = {"format": "shoal-sweep", "format_version": FORMAT_VERSION, **identity}
        if path.exists() and path.stat().st_size:
            self._read(header)
        else:
            header |= {"stack_bytes": stack_bytes, "shoal_version": __version__}
            write_atomically(path, json.dumps(header).encode() + b"\n")

    def append(self, trials: Sequence[Trial]) -> list[Trial]:
        """Store a stack's trials, and return them with any states moved to a file."""
        tensors = {
            f"{trial.setting}/{name}": np.ascontiguousarray(array)
            for trial in trials
            for name, array in trial.state.items()
        }
        if tensors:  # first, so that no line ever points at a missing file
            write_atomically(self._file(self._lines), safetensors.numpy.save(tensors))
        stored = [replace(t, state={}, state_file=self._lines if t.state else None) for t in trials]
        records = [{key: getattr(trial, name) for key, name in KEYS.items()} for trial in stored]
        for record, trial in zip(records, stored, strict=True):
            if trial.accuracy != trial.score:
                record["accuracy"] = trial.accuracy
        with errors_naming(self.path), self.path.open("ab") as file:
            file.write(json.dumps(records).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._remember(stored)
        return stored

    def state(self, trial: Trial) -> State:
        if trial.state_file is None:
            return {}
        path, prefix = self._file(trial.state_file), f"{trial.setting}/"
        try:
            with safe_open(path, framework="numpy") as file:
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
                state = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        except OSError, SafetensorError:
            state = {}
        if not state:
            raise self._refusal(f"needs {path}, which is missing or damaged")
        return state

    def discard(self, trials: Iterable[Trial], keep: Iterable[Trial] = ()) -> None:
        """Delete the states of `trials`, except those that share a file with one to `keep`."""
        for number in {t.state_file for t in trials} - {t.state_file for t in keep}:
            if number is not None:
                self._file(number).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()  # succeeds only if it is empty

    def _read(self, expected: Mapping[str, Any]) -> None:
        content = self.path.read_bytes()
        *lines, torn = content.split(b"\n")  # a kill may have cut the last line short
        try:
            header = json.loads(lines[0])
            known = header["format"] == "shoal-sweep"
            newer = header["format_version"] > FORMAT_VERSION
        except ValueError, LookupError, TypeError:
            known = newer = False
        if not known:
            raise ValueError(f"{self.path} exists and is not a sweep log; choose another name")
        if newer:
            raise ValueError(f"{self.path} was written by a newer shoal; upgrade shoal")
        if differing := [key for key, value in expected.items() if header.get(key) != value]:
            raise self._refusal(f"is the log of a sweep with other {' and '.join(differing)}")
        self.stack_bytes = header.get("stack_bytes")
        if not isinstance(self.stack_bytes, int):
            raise self._refusal("is damaged at line 1")
        for number, line in enumerate(lines[1:], 2):
            try:
                self._remember([_trial_from(record) for record in json.loads(line)])
            except (ValueError, LookupError, TypeError) as error:
                raise self._refusal(f"is damaged at line {number}") from error
        if torn:
            os.truncate(self.path, len(content) - len(torn))

    def _remember(self, trials: list[Trial]) -> None:
        self.trials |= {(trial.setting, trial.fold, trial.rung): trial for trial in trials}
        self._lines += 1

    def _file(self, number: int) -> Path:
        return self.folder / f"{number:d}.safetensors"

    def _refusal(self, reason: str) -> ValueError:
        return LogRefusedError(f"{self.path} {reason}; delete it to start again, or log elsewhere")


def written_by_first_release(path: Path) -> bool:
    """Release 0.1.0 made other splits, and did not put its version in a log."""
    with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        return "shoal_version" not in json.loads(file.readline())
    return False


def _trial_from(record: dict[str, Any]) -> Trial:
    trial = Trial(**{name: record[key] for key, name in KEYS.items()})
    trial = replace(trial, accuracy=record.get("accuracy", trial.score))
    scored = (
        trial.score is not None and math.isfinite(trial.score) and 0 <= (trial.accuracy or 0) <= 1
    )
    numbers = trial.setting, trial.fold, trial.rung, trial.state_file or 0
    whole = all(type(number) is int for number in numbers)
    if scored == bool(trial.error) or not whole or not math.isfinite(trial.seconds):
        raise ValueError("not a record")
    return trial
