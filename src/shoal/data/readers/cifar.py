"""CIFAR-10 and CIFAR-100, in the binary or the Python edition, from an archive or a folder."""

import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset

PIXELS = 3 * 32 * 32
MAX_FILE_BYTES = 2**28  # the largest official file has 155 MB


@dataclass(frozen=True)
class Edition:
    name: str
    meta: str
    train: tuple[str, ...]
    test: str
    prefix: str = ""  # of the keys in a pickle
    label_bytes: int = 0  # at the start of a binary record, the fine label last; 0 for pickles

    @property
    def files(self) -> tuple[str, ...]:
        return (self.meta, *self.train, self.test)


_FIVE = tuple(f"data_batch_{i}" for i in range(1, 6))
EDITIONS = (
    Edition(
        "cifar10", "batches.meta.txt", tuple(f"{n}.bin" for n in _FIVE), "test_batch.bin", "", 1
    ),
    Edition("cifar10", "batches.meta", _FIVE, "test_batch"),
    Edition("cifar100", "fine_label_names.txt", ("train.bin",), "test.bin", "", 2),
    Edition("cifar100", "meta", ("train",), "test", "fine_"),
)


def find_cifar(path: Path) -> Path | None:
    """The archive or folder that `path` is or directly holds."""
    if _is_archive(path) or _edition_in(path):
        return path
    children = sorted(path.iterdir()) if path.is_dir() else []
    found = {
        child: edition.name
        for child in children
        if child.is_dir() and (edition := _edition_in(child))
    }
    found |= {
        child: "cifar100" if "100" in child.name else "cifar10"
        for child in children
        if _is_archive(child) and child.name.lower().startswith("cifar")
    }
    if len(set(found.values())) > 1:
        names = " and ".join(child.name for child in found)
        raise ValueError(f"{path} holds {names}; give the path of one of them")
    return next(iter(found), None)


def read_cifar(path: Path) -> Dataset:
    known = {name for edition in EDITIONS for name in edition.files}
    if path.is_dir():
        files = {f.name: _content(f) for f in path.iterdir() if f.name in known and f.is_file()}
    else:
        files = dict(_members(path, known))
    edition = max(EDITIONS, key=lambda edition: len(files.keys() & set(edition.files)))
    if not files:
        raise ValueError(f"{path} is not a CIFAR archive; unpack it, and give the folder")
    if missing := [name for name in edition.files if name not in files]:
        raise ValueError(f"{path} lacks {', '.join(missing)}; download or unpack it again")
    name = edition.meta
    try:
        classes, parts = _classes(files[name], edition), []
        for name in (*edition.train, edition.test):
            images, labels = _batch(files.pop(name), edition)
            if len(unnamed := labels[(labels < 0) | (labels >= len(classes))]):
                raise ValueError(f"it has the label {unnamed[0]}, which {edition.meta} lacks")
            parts.append((images, labels))
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(f"{name} in {path} is not a valid CIFAR file: {error}") from error
    test = parts.pop()
    X_train, y_train = map(np.concatenate, zip(*parts, strict=True))
    data = Dataset.of(edition.name, classes, {"train": (X_train, y_train), "test": test})
    return data.saying("Labels and splits: CIFAR's own.")


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz")) and path.is_file()


def _edition_in(folder: Path) -> Edition | None:
    def present(edition: Edition) -> bool:
        try:
            return sum((folder / name).is_file() for name in edition.files) >= 2
        except PermissionError:  # a neighbour such as lost+found
            return False

    return next(filter(present, EDITIONS), None)


def _check_file_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        limit = MAX_FILE_BYTES >> 20
        raise ValueError(f"{name} claims {size >> 20:,} MB; the limit for CIFAR is {limit} MB")


def _content(path: Path) -> bytes:
    _check_file_size(str(path), path.stat().st_size)
    return path.read_bytes()


def _members(path: Path, wanted: set[str]) -> Iterator[tuple[str, bytes]]:
    """Read the wanted files in one pass through the archive, without extracting anything."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                _check_file_size(f"{name} in {path}", member.size)
                if name in wanted and member.isfile() and (file := archive.extractfile(member)):
                    yield name, file.read()
            while archive.fileobj.read(2**20):  # gzip's checksum comes at the very end
                pass
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise ValueError(
            f"{path} is cut short or is not a tar archive; download it again"
        ) from error


def _classes(content: bytes, edition: Edition) -> np.ndarray:
    if edition.label_bytes:
        lines = content.decode("utf-8-sig").splitlines()
        return np.array([line.strip() for line in lines if line.strip()])
    return np.array(_unpickle(content)[f"{edition.prefix}label_names"]).astype(str)


def _batch(content: bytes, edition: Edition) -> tuple[np.ndarray, np.ndarray]:
    """Images (N, 32, 32, 3) and labels. In the file an image is a red, green and blue plane."""
    if edition.label_bytes:
        size = edition.label_bytes + PIXELS
        if len(content) % size:
            raise ValueError(f"its {len(content):,} bytes are not whole records of {size:,}")
        records = np.frombuffer(content, np.uint8).reshape(-1, size)
        rows, labels = records[:, -PIXELS:], records[:, -PIXELS - 1]
    else:
        batch = _unpickle(content)
        rows, labels = batch["data"].values, np.fromiter(batch[f"{edition.prefix}labels"], np.intp)
    planes = rows.reshape(len(labels), 3, 32, 32)
    return np.stack([planes[:, colour] for colour in range(3)], axis=-1), labels.astype(np.intp)


class _Pickled:
    """Stands in for NumPy's classes while unpickling, so that no NumPy code sees pickled state."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    @property
    def values(self) -> np.ndarray:
        _version, shape, _dtype, fortran, content = self.state
        return np.frombuffer(content, np.uint8).reshape(shape, order="F" if fortran else "C")


class _Unpickler(pickle._Unpickler):  # the C unpickler allocates whatever a damaged index claims
    def find_class(self, module: str, name: str) -> type:
        rebuilds = module in ("numpy.core.multiarray", "numpy._core.multiarray")
        if (rebuilds and name == "_reconstruct") or (
            module == "numpy" and name in ("ndarray", "dtype")
        ):
            return _Pickled
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which CIFAR does not use")


def _unpickle(content: bytes) -> dict[str, Any]:
    fields = _Unpickler(io.BytesIO(content), encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: item for key, item in fields.items()}
