"""Replacing several files of a folder together. The caller must be the folder's only writer.

New files are written in full to WORK/new, and their names to WORK/plan.json. The old files then
move to WORK/old, and the new ones into the folder. One file, the marker, is the first to leave and
the last to arrive, so a folder that has it is never a mixture. Until it arrives, the moves can be
undone from what is on disk, even by another process after a kill.
"""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from shoal.files import errors_naming, write_atomically

WORK = ".shoal-saving"

Writer = Callable[[Path], None]


def swap_files(folder: Path, old: Sequence[str], new: Mapping[str, Writer], marker: str) -> None:
    """Remove the `old` files and write the `new` ones, or else leave `folder` as it was."""
    work = folder / WORK
    leaving = sorted(old, key=lambda name: name != marker)
    arriving = sorted(new, key=lambda name: name == marker)
    try:
        for name, write in new.items():
            with errors_naming(folder / name):
                (work / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                write(work / "new" / name)
        with errors_naming(folder / marker):
            write_atomically(work / "plan.json", json.dumps([leaving, arriving]).encode())
        for name in leaving:
            with errors_naming(folder / name):
                _move(name, folder, work / "old")
        for name in arriving:
            with errors_naming(folder / name):
                _move(name, work / "new", folder)
    finally:
        recover(folder)


def recover(folder: Path) -> None:
    """Undo a swap that stopped half-way, if there was one, and remove what any swap left."""
    work = folder / WORK
    if (work / "plan.json").exists():
        leaving, arriving = json.loads((work / "plan.json").read_bytes())
        marker = arriving[-1]
        if (work / "new" / marker).exists():
            for name in arriving:
                if (folder / name).exists() and not (work / "new" / name).exists():
                    _move(name, folder, work / "new")
            for name in reversed(leaving):
                if (work / "old" / name).exists():
                    _move(name, work / "old", folder)
        (work / "plan.json").unlink()  # first: it would misread a half-deleted folder
    with suppress(FileNotFoundError):
        shutil.rmtree(work)


def _move(name: str, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)
