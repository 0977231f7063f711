"""Which photo a cell names: the one whose path ends most like it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from shoal.inputs.images import SUFFIXES

# What labelling tools put before an uploaded file's name, as in 3fa85f64-cat.jpg.
UPLOAD_PREFIX = re.compile(r"[0-9a-f]{6,}(-[0-9a-f]{4,})*[-_](?=.+\.)")

Ending = tuple[str, ...]


class PhotoNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_ending: dict[Ending, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for name in names:
            *folders, file = _pieces(name)
            self._folders.update(folders)
            for form in {file, _without_suffix(file), UPLOAD_PREFIX.sub("", file, count=1)}:
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], form)].append(name)

    def named_by(self, cell: str) -> list[str]:
        """Those that fit equally well."""
        for text in dict.fromkeys((cell, unquote(cell))):
            *folders, file = _pieces(text)
            file = file.rpartition("?d=")[2].partition("?")[0] if "?" in file else file
            forms = file, UPLOAD_PREFIX.sub("", file, count=1), _without_suffix(file)
            for form in dict.fromkeys(forms):
                if found := self._longest(folders, form):
                    return found
        return []

    def _longest(self, folders: list[str], file: str) -> list[str]:
        for start in range(len(folders) + 1):
            if found := self._by_ending.get((*folders[start:], file)):
                # If cat/1.png is missing, it is not dog/1.png.
                elsewhere = start == len(folders) > 0 and folders[-1] in self._folders
                return [name for name in found if "/" not in name] if elsewhere else found
        return []


def _pieces(path: str) -> list[str]:
    """Windows writes paths its own way, and spreadsheets change how numbers are written."""
    text = unicodedata.normalize("NFC", path.strip().replace("\\", "/")).casefold()
    *folders, file = text.split("/")
    folders = [folder.rpartition("=")[2] for folder in folders if folder not in ("", ".")]
    return [*folders, _as_number(file)]


def _without_suffix(file: str) -> str:
    stem, dot, suffix = file.rpartition(".")
    return _as_number(stem) if dot + suffix in SUFFIXES else file


def _as_number(text: str) -> str:
    match = re.fullmatch(r"0*([0-9]+?)([.,]0{1,2})?", text)
    return match[1] if match else text
