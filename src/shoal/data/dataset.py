"""A labelled data set: `Rows` for each of its parts, and those as arrays for users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from shoal.data.labels import distinct_names, numbered, text_array
from shoal.data.origin import Origin
from shoal.data.rows import Rows
from shoal.inputs.spec import InputSpec

MAX_BYTES = 2**35  # of one array that a file may ask for
PARTS = ("train", "val", "test")

Labelled = tuple[np.ndarray, np.ndarray]  # X and y


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Images are (N, H, W, C), feature vectors are (N, D), and each y indexes `classes`.

    A part that the source lacks is None. Each X is made when it is first used.
    """

    name: str
    rows: Mapping[str, Rows]  # for each of "train", "val" and "test" that is present
    notes: tuple[str, ...] = ()  # what the user should know: skipped files, duplicates
    understood: tuple[str, ...] = ()  # where the labels and the splits came from
    label: str | None = None  # the column or array of labels, if one was chosen
    split_by_shoal: bool = False  # whether the source had no test split
    origin: Origin | None = None  # if it was read for an audit, or from an audit's table

    @classmethod
    def of(cls, name: str, classes: np.ndarray, parts: Mapping[str, Labelled]) -> Self:
        return cls(name, {part: Rows.of(X, y, classes) for part, (X, y) in parts.items()})

    def __post_init__(self) -> None:
        in_order = {part: self.rows[part] for part in PARTS if part in self.rows}
        object.__setattr__(self, "rows", in_order)
        for part, rows in self.rows.items():
            y = rows.labels
            if len(rows) != len(y) or not len(y):
                raise ValueError(
                    f"{self.name}: {part} has {len(rows):,} rows and {len(y):,} labels"
                )
            if rows.spec.shape != self.spec.shape or not rows.spec.width:
                raise ValueError(
                    f"{self.name}: {part} rows have shape {rows.spec.shape}, "
                    f"but train rows have shape {self.spec.shape}"
                )
            if not 0 <= y.min() <= y.max() < len(self.classes):
                raise ValueError(
                    f"{self.name}: {part} has labels from {y.min()} to {y.max()}, "
                    f"but there are {len(self.classes)} classes"
                )
            if rows.groups is not None and len(rows.groups) != len(y):
                raise ValueError(f"{self.name}: {len(rows.groups):,} groups for {len(y):,} rows")

    def saying(self, *lines: str) -> Self:
        return replace(self, understood=(*self.understood, *lines))

    def with_rows(self, **parts: Rows) -> Self:
        return replace(self, rows={**self.rows, **parts})

    def split_into(self, rows: Rows, positions: Mapping[str, np.ndarray]) -> Self:
        """With other parts: the `rows` at each one's `positions`."""
        if not len(positions.get("train", ())):
            raise ValueError(f"no row of {self.name} is left to train on; put some in train")
        parts = {part: rows.subset(some) for part, some in positions.items()}
        return replace(self, rows=parts | {"train": parts["train"].with_own_spec()})

    def with_class_names(self, names: np.ndarray) -> Self:
        """For numbered classes."""
        classes = text_array(distinct_names(names.tolist()))[self.classes]
        return self.with_rows(**{p: replace(r, classes=classes) for p, r in self.rows.items()})

    def with_groups(self, groups: np.ndarray | None) -> Self:
        return self.with_rows(train=replace(self.rows["train"], groups=groups))

    def checked_rows(self, part: str) -> Rows:
        """A part's rows, once they are known to be on the training rows' scale."""
        try:
            return Rows.accepted(self.rows[part], self.spec)
        except ValueError as error:
            raise ValueError(f"{self.name}, {part} split: {error}") from error

    @property
    def spec(self) -> InputSpec:
        return self.rows["train"].spec

    @property
    def classes(self) -> np.ndarray:
        return self.rows["train"].classes

    @cached_property
    def X_train(self) -> np.ndarray:
        return self.rows["train"].inputs()

    @cached_property
    def X_val(self) -> Any:
        return self.rows["val"].inputs() if "val" in self.rows else None

    @cached_property
    def X_test(self) -> Any:
        return self.rows["test"].inputs() if "test" in self.rows else None

    @property
    def y_train(self) -> np.ndarray:
        return self.rows["train"].labels

    @property
    def y_val(self) -> Any:
        return self.rows["val"].labels if "val" in self.rows else None

    @property
    def y_test(self) -> Any:
        return self.rows["test"].labels if "test" in self.rows else None

    @cached_property
    def sources(self) -> dict[str, Sequence[str]]:
        """Each part's file names or ids; after shoal's split of an array, its places there."""
        named = {p: r for p, r in self.rows.items() if r.ids or len(r) < len(r.source)}
        return {part: list(map(rows.name, range(len(rows)))) for part, rows in named.items()}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(rows):,} {part}" for part, rows in self.rows.items())
        shape = " x ".join(map(str, self.spec.shape))
        return f"{self.name}: {sizes} rows of {shape} values, in {len(self.classes):,} classes"


def from_labels(name: str, parts: Mapping[str, Labelled]) -> Dataset:
    """A data set from (X, labels) for each part. Its classes are the labels that occur."""
    classes, y = numbered(name, {part: labels for part, (_, labels) in parts.items()})
    return Dataset.of(name, classes, {part: (X, y[part]) for part, (X, _) in parts.items()})


def check_size(what: object, size: int) -> None:
    """Refuse what a header claims, before anything is allocated."""
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} would take {size / 2**30:,.0f} GB; the limit is {MAX_BYTES >> 30} GB"
        )
