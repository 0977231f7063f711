"""Which rows are meant. A split or a fold is another index into the same source."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.gather import gather_halves
from shoal.compute.threads import map_threads
from shoal.data.digests import value_digests
from shoal.inputs.arrays import as_matrix, working_type
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec, sample_of

Which = slice | np.ndarray


def _nothing() -> np.ndarray:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """The rows `index` of a `source`, with what is known about each.

    It reads like a matrix (N, D): `rows[which]` is an array in the working type, and only then is
    anything copied, converted or decoded.
    """

    source: Any  # a matrix, which may be a memory map, or `Photos`
    spec: InputSpec
    index: np.ndarray
    labels: np.ndarray = field(default_factory=_nothing)  # into `classes`, or −1; empty if none
    classes: np.ndarray = field(default_factory=_nothing)
    groups: np.ndarray | None = None  # the user's: rows with equal values must not be split up
    copies: np.ndarray | None = None  # likewise for equal and nearly equal rows, once looked for
    digests: np.ndarray | None = None  # its `hashes`, once they are known
    ids: Sequence[str] | None = None  # a file name or an id for each row of the source
    mirrored: bool = False  # whether the source's second half describes the mirror images
    private: bool = False  # whether the source is shoal's own, so that nobody can change it
    weights: np.ndarray | None = None  # how much each counts; None if all count alike

    @classmethod
    def over(cls, source: np.ndarray | Photos, spec: InputSpec | None = None) -> Self:
        """All the rows of a matrix or of photos."""
        return cls(source, spec or InputSpec(source.shape[1:]), np.arange(len(source)))

    @classmethod
    def of(cls, X: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> Self:
        """An array (N, ...) that a reader made."""
        spec = InputSpec.of(X[sample_of(len(X))]) if X.size else InputSpec(X.shape[1:])
        return cls(as_matrix(X), spec, np.arange(len(X)), labels, classes)

    @classmethod
    def accepted(cls, X: Any, spec: InputSpec) -> Self:
        """A user's later inputs, or a reader's rows, once `spec` has checked them."""
        if not isinstance(X, cls):
            X = cls.over(spec.accept(X), spec)
            if not isinstance(X.source, Photos):
                return X
        spec.check_shape(X.spec.shape)
        # Photos that are decoded as a viewer shows them are on the right scale already.
        if not isinstance(X.source, Photos) or X.source.format.deep:
            spec.check_scale(X.sample(), photos=isinstance(X.source, Photos))
        return replace(X, spec=spec)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.source.shape[1]

    @property
    def size(self) -> int:
        return len(self.index) * self.source.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return working_type(self.source.dtype)

    def __getitem__(self, which: Which) -> np.ndarray:
        if self.source.dtype == np.float16:
            return gather_halves(self.source, self.index[which])
        return np.ascontiguousarray(self.stored(which), self.dtype)

    def stored(self, which: Which = slice(None)) -> np.ndarray:
        """Some rows (n, D) in the source's own type. Neighbouring rows are not copied."""
        if self._start is not None and isinstance(which, slice):
            start, stop, step = which.indices(len(self))
            return self.source[self._start + start : self._start + stop : step]
        return self.source[self.index[which]]

    def inputs(self, which: Which = slice(None)) -> np.ndarray:
        """The same, each in the shape of one input."""
        return self.stored(which).reshape(-1, *self.spec.shape)

    def images(self, which: Which) -> np.ndarray:
        """Some rows as images (n, H, W, C), in the working type."""
        return self[which].reshape(-1, *self.spec.image_shape)

    def sample(self) -> np.ndarray:
        """Enough rows to show what is typical, in the source's own type."""
        return self.stored(sample_of(len(self)))

    def blocks(self) -> Iterator[np.ndarray]:
        return (self[part] for part in row_blocks(*self.shape))

    def subset(self, which: Which) -> Self:
        if isinstance(which, slice) and which == slice(0, len(self)):
            return self
        return replace(
            self,
            index=self.index[which],
            labels=self.labels[which] if len(self.labels) else self.labels,
            groups=None if self.groups is None else self.groups[which],
            copies=None if self.copies is None else self.copies[which],
            digests=None if self.digests is None else self.digests[which],
            weights=None if self.weights is None else self.weights[which],
        )

    def decoded(self) -> Self:
        """With a matrix as its source, for work that visits the rows at random."""
        if not isinstance(self.source, Photos):
            return self
        if self.source.pixels is not None:
            return replace(self, source=self.source.pixels)
        return replace(self, source=self[:], index=np.arange(len(self)), ids=None)

    def described_by(self, features: np.ndarray) -> Self:
        """The same rows as `features`: one row for each, and then perhaps its mirror image's."""
        spec, mirrored = InputSpec(features.shape[1:]), len(features) > len(self)
        index = np.arange(len(self))
        described = type(self)(features, spec, index, self.labels, self.classes, private=True)
        return replace(described, mirrored=mirrored, weights=self.weights)

    @property
    def views(self) -> list[np.ndarray]:
        """The index, and then that of the mirror images if there are any."""
        return [self.index, self.index + len(self.source) // 2] if self.mirrored else [self.index]

    def with_own_spec(self) -> Self:
        """After a split, so that no row of the other side leaves a trace in the spec."""
        spec = InputSpec.of(self.inputs(sample_of(len(self))), self.spec.columns)
        if isinstance(self.source, Photos):
            spec = replace(spec, white=self.source.format.white)
        return replace(self, spec=spec)

    def with_classes(self, classes: np.ndarray | None = None) -> Self:
        """Labelled by position in `classes`, by default the sorted ones that occur."""
        if classes is None:
            classes = np.unique(self.classes[np.unique(self.labels)])
        position = {name: i for i, name in enumerate(classes.tolist())}
        moved = np.array([position.get(name, -1) for name in self.classes.tolist()], np.intp)
        labels = np.where(self.labels < 0, -1, moved[self.labels])
        return replace(self, labels=labels, classes=classes)

    def name(self, row: int) -> str:
        """Its file or id, or else its place in the source."""
        place = int(self.index[row])
        return self.ids[place] if self.ids else f"row {place}"

    def named(self, names: Sequence[str]) -> Self:
        """With an id for each row."""
        ids = np.empty(len(self.source), object)
        ids[self.index] = names
        return replace(self, ids=ids.tolist())

    def hashes(self) -> np.ndarray:
        """A 64-bit number for each row, equal for rows of equal values."""
        if self.digests is not None:
            return self.digests
        return np.concatenate(
            map_threads(lambda p: value_digests(self[p]), row_blocks(*self.shape))
        )

    def hashed(self) -> Self:
        """With those kept, for it and for its subsets."""
        return replace(self, digests=self.hashes())

    @cached_property
    def _start(self) -> int | None:
        """Where the rows begin in the source, if they follow one another there."""
        index = self.index
        if not len(index) or index[-1] - index[0] != len(index) - 1:
            return None
        return int(index[0]) if len(index) <= 2 or (index[1:] > index[:-1]).all() else None


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of all in turn. Their values are not copied if they share a source.

    They keep their labels, and the groups, copies and digests that every part has. Groups and
    copies must be numbered alike in all parts, as they are in the subsets of one `Rows`.
    """
    first = parts[0]
    if all(rows.source is first.source for rows in parts):
        index = np.concatenate([rows.index for rows in parts])
        whole = Rows(first.source, first.spec, index, ids=first.ids)
    else:
        whole = Rows.over(np.concatenate([rows.stored() for rows in parts]), first.spec)
    return replace(
        whole,
        labels=np.concatenate([rows.labels for rows in parts]),
        classes=first.classes,
        groups=_concatenated([rows.groups for rows in parts]),
        copies=_concatenated([rows.copies for rows in parts]),
        digests=_concatenated([rows.digests for rows in parts]),
    )


def _concatenated(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """None if any is."""
    known = [array for array in arrays if array is not None]
    return np.concatenate(known) if len(known) == len(arrays) else None


def fingerprint(arrays: Iterable[np.ndarray | Rows]) -> str:
    """A digest that changes with any value, shape or type."""
    digest = hashlib.sha256()
    for array in arrays:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OT":
            array = np.array(array.tolist(), str)
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        for block in array.blocks() if isinstance(array, Rows) else [array]:
            digest.update(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]
