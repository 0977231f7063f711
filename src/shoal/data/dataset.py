"""A labelled data set in memory."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shoal.data.readers.names import natural

MAX_BYTES = 2**35  # of one array that a file may ask for
PARTS = ("train", "val", "test")


@dataclass(frozen=True, repr=False)
class Dataset:
    """Images are `uint8` (N, H, W, C), feature vectors are (N, D), and each y indexes `classes`.

    A part that the source lacks is None.
    """

    name: str
    classes: np.ndarray
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray | None = None
    y_test: np.ndarray | None = None
    X_val: np.ndarray | None = None
    y_val: np.ndarray | None = None
    groups: np.ndarray | None = None  # training rows with equal values must not be split up
    columns: tuple[str, ...] = ()  # a table's names for its features
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each part's file names
    notes: tuple[str, ...] = ()  # what the user should know: skipped files, duplicates
    test_rows: np.ndarray | None = None  # their places in the source, if shoal made the split
    label: str | None = None  # the column or array of labels, if one was chosen

    def __post_init__(self) -> None:
        for part, (X, y) in self.parts.items():
            if len(X) != len(y) or not len(X):
                raise ValueError(f"{self.name}: {part} has {len(X):,} rows and {len(y):,} labels")
            if X.shape[1:] != self.X_train.shape[1:]:
                raise ValueError(
                    f"{self.name}: {part} rows have shape {X.shape[1:]}, "
                    f"but train rows have shape {self.X_train.shape[1:]}"
                )
            if not 0 <= y.min() <= y.max() < len(self.classes):
                raise ValueError(
                    f"{self.name}: {part} has labels from {y.min()} to {y.max()}, "
                    f"but there are {len(self.classes)} classes"
                )
        if self.groups is not None and len(self.groups) != len(self.y_train):
            raise ValueError(
                f"{self.name}: {len(self.groups):,} groups for {len(self.y_train):,} rows"
            )

    @property
    def parts(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """(X, y) for each of "train", "val" and "test" that is present."""
        pairs = {p: (getattr(self, f"X_{p}"), getattr(self, f"y_{p}")) for p in PARTS}
        return {part: pair for part, pair in pairs.items() if pair[0] is not None}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(y):,} {part}" for part, (_, y) in self.parts.items())
        shape = " x ".join(map(str, self.X_train.shape[1:]))
        return f"{self.name}: {sizes} rows of {shape} values, in {len(self.classes):,} classes"


def from_labels(name: str, parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> Dataset:
    """A data set from (X, labels) for each part. Its classes are the labels that occur."""
    if len({labels.dtype.kind in "US" for _, labels in parts.values()}) > 1:
        raise ValueError(f"{name} has numbers as labels in one split, and text in another")
    classes = np.unique(np.concatenate([labels for _, labels in parts.values()]))
    order = np.arange(len(classes))
    if classes.dtype.kind == "U":
        order = np.array(sorted(order, key=lambda i: natural(classes[i])), np.intp)
    place = np.argsort(order)
    arrays = {f"X_{part}": X for part, (X, _) in parts.items()}
    arrays |= {f"y_{part}": place[np.searchsorted(classes, y)] for part, (_, y) in parts.items()}
    return Dataset(name, classes[order], **arrays)  # type: ignore[arg-type]


def check_size(what: object, size: int) -> None:
    """Refuse what a header claims, before anything is allocated."""
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} would take {size / 2**30:,.0f} GB; the limit is {MAX_BYTES >> 30} GB"
        )


def fingerprint(arrays: Iterable[np.ndarray]) -> str:
    """A digest that changes with any value, shape or type."""
    digest = hashlib.sha256()
    for array in arrays:
        values = array.astype(str) if array.dtype == object else array
        digest.update(f"{values.dtype.str}{values.shape}".encode())
        digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]
