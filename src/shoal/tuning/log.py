"""The trial log: what has finished, on disk, so that a sweep can resume. See `docs/tuning.md`."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from shoal.files import write_atomically
from shoal.nn.solver import State

FORMAT_VERSION = 1


class LogRefusedError(ValueError):
    """A sweep's log, but not one from which this sweep can resume."""


@dataclass(frozen=True)
class Record:
    """One trial on one fold, at the end of one rung."""

    trial: int
    fold: int
    rung: int
    score: float | None  # None if it failed
    seconds: float
    finished: bool
    error: str = ""
    states: int | None = None  # the number of the file that holds its state


class TrialLog:
    """A JSON Lines file, a line for each finished stack, and a folder of states beside it.

    `identity` describes the data and the settings; a log of anything else is refused. An existing
    log has its own `stack_bytes`, so that a resumed sweep cuts the same stacks.
    """

    def __init__(self, path: Path, identity: Mapping[str, Any], stack_bytes: int) -> None:
        self.path, self.folder = path, path.with_name(path.name + ".states")
        self.records: dict[tuple[int, int, int], Record] = {}
        self._lines, self.stack_bytes = 0, stack_bytes
        header = {"format": "shoal-sweep", "format_version": FORMAT_VERSION, **identity}
        if path.exists() and path.stat().st_size:
            self._read(header)
        else:
            header["stack_bytes"] = stack_bytes
            write_atomically(path, json.dumps(header).encode() + b"\n")

    def append(self, records: Iterable[Record], states: Mapping[int, State]) -> None:
        """Store a stack's records, and the states of some of its trials."""
        tensors = {
            f"{trial}/{name}": np.ascontiguousarray(array)
            for trial, state in states.items()
            for name, array in state.items()
        }
        if tensors:  # first, so that no line ever points at a missing file
            write_atomically(self._file(self._lines), safetensors.numpy.save(tensors))
        records = [replace(r, states=self._lines if states.get(r.trial) else None) for r in records]
        with self.path.open("ab") as file:
            file.write(json.dumps([asdict(record) for record in records]).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._remember(records)

    def state(self, record: Record) -> State:
        if record.states is None:
            return {}
        prefix = f"{record.trial}/"
        try:
            with safe_open(self._file(record.states), framework="numpy") as file:
                names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
                state = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        except (OSError, SafetensorError):
            state = {}
        if not state:
            raise self._refusal(f"needs {self._file(record.states)}, which is missing or damaged")
        return state

    def discard(self, records: Iterable[Record], keep: Iterable[Record] = ()) -> None:
        """Delete the states of `records`, except those that share a file with one to `keep`."""
        for number in {r.states for r in records} - {r.states for r in keep}:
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
        except (ValueError, LookupError, TypeError):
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
                self._remember([_checked(Record(**fields)) for fields in json.loads(line)])
            except (ValueError, TypeError) as error:
                raise self._refusal(f"is damaged at line {number}") from error
        if torn:
            os.truncate(self.path, len(content) - len(torn))

    def _remember(self, records: list[Record]) -> None:
        self.records |= {(r.trial, r.fold, r.rung): r for r in records}
        self._lines += 1

    def _file(self, number: int) -> Path:
        return self.folder / f"{number:d}.safetensors"

    def _refusal(self, reason: str) -> ValueError:
        return LogRefusedError(f"{self.path} {reason}; delete it to start again, or log elsewhere")


def _checked(record: Record) -> Record:
    scored = record.score is not None and 0 <= record.score <= 1
    whole = all(
        type(n) is int for n in (record.trial, record.fold, record.rung, record.states or 0)
    )
    if scored == bool(record.error) or not whole or not math.isfinite(record.seconds):
        raise ValueError("not a record")
    return record
