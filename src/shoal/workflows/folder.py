"""The folder of a run: one writer at a time, and an earlier run replaced whole, on request."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout

from shoal.files import partial_files, write_atomically
from shoal.workflows import outputs
from shoal.workflows.outputs import LOG, MODEL, NEW_LOG, REPORT, RESULTS, ROWS
from shoal.workflows.swap import Writer, recover, swap_files

LOCK = ".shoal.lock"


class RunFolder:
    """Enter it before any work, `claim` it once the data is read, and `save` before leaving.

    Entering refuses an `out` that cannot be used. A new folder is made only by `claim`, so that it
    is never mistaken for part of the data.
    """

    path: Path

    def __init__(
        self,
        out: Path | None,
        overwrite: bool,
        command: Literal["train", "tune", "evaluate", "course", "audit"],
    ) -> None:
        self.out, self.command = out, command
        self.overwrite = overwrite and out is not None
        self.saved: list[str] = []  # the names to tell the user
        self._log: Path | None = None
        self._held: ExitStack | None = None

    def __enter__(self) -> Self:
        if self.out is not None:
            _check_writable(self.out)
            if self.out.exists():
                self._take(self.out)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._held is not None:
            self._held.close()

    def claim(self, name: str) -> None:
        """Take `out` or, without one, the first free of runs/NAME, runs/NAME-2, ..."""
        if self.out is not None and self._held is None:
            self._take(self.out)
        numbers = count(1)
        while self._held is None:
            number = next(numbers)
            path = Path("runs", name if number == 1 else f"{name}-{number}")
            if not os.path.lexists(path) or self._may_be_abandoned(path):
                _check_writable(path)
                with suppress(FileExistsError):
                    self._take(path)

    def log(self, afresh: bool = False) -> Path:
        """Where a sweep logs or resumes. An earlier run keeps its own log until `save`."""
        assert self._held is not None
        new_log = self.path / NEW_LOG
        if afresh:
            _delete_log(new_log)
        replacing = bool(outputs.run_files(self.path)) and not _is_unfinished_sweep(self.path)
        if afresh or replacing or (self.overwrite and new_log.exists()):
            self._log = new_log
        else:
            self._log = self.path / LOG
        if not self._log.exists():
            self._held.callback(self._delete_log_without_scores, self._log)
        return self._log

    def save(
        self,
        page: str,
        results: dict[str, Any],
        write_model: Writer | None = None,
        rows: bytes | None = None,
    ) -> None:
        """Put this run in place of any earlier one. results.json marks it as finished."""
        files: dict[str, Writer] = {}
        if write_model is not None:
            files[MODEL] = write_model
        if rows is not None:
            files[ROWS] = partial(write_atomically, content=rows)
            results = results | {"rows_sha256": outputs.digest(rows)}
        files[REPORT] = partial(write_atomically, content=page.encode())
        files[RESULTS] = partial(write_atomically, content=outputs.as_json(results).encode())
        names = list(files)
        if self._log is not None:
            files[LOG] = partial(_copy, self._log)
            for state in outputs.state_files(self._log):
                files[str(outputs.states_folder(Path(LOG)) / state.name)] = partial(_copy, state)
        replaced = self._check(self.path)  # again, since the lock holds back only other runs
        earlier = [str(file.relative_to(self.path)) for file in replaced]
        swap_files(self.path, earlier, files, marker=RESULTS)
        self.saved = names

    def _take(self, path: Path) -> None:
        with ExitStack() as stack:
            stack.enter_context(_created(path))
            stack.enter_context(_locked(path))
            outputs.run_files(path)  # so that recovering cannot move a user's file
            recover(path)
            self._check(path)
            stack.callback(_remove_litter, path)
            self.path, self._held = path, stack.pop_all()

    def _check(self, path: Path) -> list[Path]:
        """The files that this run would replace. Only an audit replaces a rows.csv."""
        earlier = outputs.run_files(path)
        if self.command == "audit":
            earlier += outputs.unedited_rows(path)
        if self.command in ("evaluate", "audit") and path / MODEL in earlier:
            job = "evaluation" if self.command == "evaluate" else "audit"
            raise FileExistsError(
                f"{path / MODEL} would be lost if an {job} replaced its run; "
                f"choose another --out, such as {path / job}"
            )
        resuming = self.command == "tune" and _is_unfinished_sweep(path)
        if earlier and not self.overwrite and not resuming:
            raise FileExistsError(
                f"{path} holds an earlier run ({earlier[0].name}); "
                "choose another --out, or add --overwrite"
            )
        return earlier

    def _may_be_abandoned(self, path: Path) -> bool:
        """A run began there and has not finished. Only its lock can tell whether it still runs."""
        if not os.access(path, os.W_OK | os.X_OK) or (path / RESULTS).exists():
            return False
        return (path / LOCK).exists() or (self.command == "tune" and (path / LOG).exists())

    def _delete_log_without_scores(self, log: Path) -> None:
        """A sweep that stopped before its first score has nothing to resume."""
        if self.saved or not log.exists():
            return
        lines = log.read_bytes().split(b"\n")[1:-1]  # without the header, or a line cut short
        if all(record["score"] is None for line in lines for record in json.loads(line)):
            _delete_log(log)


def _check_writable(path: Path) -> None:
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is not a folder; choose another --out")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write to {path}; choose another --out")


@contextmanager
def _created(path: Path) -> Iterator[None]:
    """Make the folder and its parents. Those that were new are removed again if they stay empty."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system releases the lock of a killed process, so a file left behind blocks nobody."""
    lock = FileLock(path / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FileExistsError(
            f"another run is writing to {path}; wait for it to finish, or choose another --out"
        ) from None
    except OSError as error:
        raise OSError(f"cannot lock {path / LOCK} ({error}); choose another --out") from error
    try:
        yield
    finally:
        # Safe while the lock is held, because filelock rejects a lock on a deleted file.
        # Windows refuses to delete an open file, and there filelock deletes it on release.
        with suppress(OSError):
            (path / LOCK).unlink()
        lock.release()


def _is_unfinished_sweep(path: Path) -> bool:
    return (path / LOG).exists() and not (path / RESULTS).exists()


def _copy(source: Path, target: Path) -> None:
    write_atomically(target, source.read_bytes())


def _delete_log(log: Path) -> None:
    for file in (*outputs.state_files(log), log):
        file.unlink(missing_ok=True)


def _remove_litter(path: Path) -> None:
    """Half-written files of killed runs, and folders of states that have become empty."""
    for name in (MODEL, REPORT, RESULTS, ROWS, LOG, NEW_LOG):
        for file in partial_files(path, name):
            file.unlink()
    for states in (outputs.states_folder(path / name) for name in (LOG, NEW_LOG)):
        for file in partial_files(states, "*.safetensors"):
            file.unlink()
        with suppress(OSError):
            states.rmdir()
