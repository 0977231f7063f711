"""Finding the `cs231n` package in a folder that a student handed in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shoal.text import listing

DEPTH = 4
SIGNS = ("layers.py", "classifiers/k_nearest_neighbor.py", "classifiers/softmax.py")
_LATER_ASSIGNMENT = re.compile(r"assignment[ _-]?[2-9]", re.IGNORECASE)


def find_package(folder: Path) -> Path:
    if not folder.is_dir():
        advice = "if it is an archive, unpack it first"
        if folder.suffix in (".py", ".ipynb"):
            advice = "give the whole cs231n folder"
        raise ValueError(f"{folder} is not a folder; {advice}")
    found = list(_packages(folder, DEPTH))
    found = [p for p in found if p.resolve().name == "cs231n"] or found
    found = [p for p in found if not _LATER_ASSIGNMENT.search(str(p.relative_to(folder)))] or found
    if not found:
        raise ValueError(f"{folder} holds no cs231n package: no layers.py, and no classifiers")
    if len(found) > 1:
        names = listing([path.relative_to(folder) for path in found])
        raise ValueError(f"{folder} holds several packages ({names}); name each that you mean")
    return found[0]


def _packages(folder: Path, depth: int) -> Iterator[Path]:
    with suppress(PermissionError):
        is_package = any((folder / sign).is_file() for sign in SIGNS)
        if is_package or (folder.name == "cs231n" and (folder / "optim.py").is_file()):
            yield folder
            depth = min(depth, 1)  # a stray layers.py may lie beside the real package
        if depth and not (folder / "pyvenv.cfg").exists():
            for inner in sorted(folder.iterdir()):
                if inner.is_dir() and not inner.name.startswith((".", "__")):
                    yield from _packages(inner, depth - 1)
