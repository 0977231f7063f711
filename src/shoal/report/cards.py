"""A card shows one row, or a group of rows, with what a reader needs to judge it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from shoal.compute.randomness import sample
from shoal.data.rows import Rows
from shoal.report.tables import Column, Table
from shoal.text import shortened

LONGEST_NAME, LONGEST_LABEL = 160, 60  # characters
MOST_MEMBERS = 6  # of a group
MOST_COLUMNS = 5
UNNAMED_COLUMNS = (
    32  # a wider row without names is an embedding, whose values tell a reader nothing
)
TYPICAL_ROWS = 200  # of a class, for its medians


@dataclass(frozen=True)
class Example:
    """One of `rows`, which must be the data's own and not its features."""

    rows: Rows
    row: int
    note: str = ""  # such as its split, or its distance

    @property
    def name(self) -> str:
        return shortened(self.rows.name(self.row), LONGEST_NAME)

    @property
    def label(self) -> str:
        return label_text(self.rows.classes[self.rows.labels[self.row]])

    @property
    def has_picture(self) -> bool:
        return len(self.rows.spec.shape) in (2, 3)


@dataclass(frozen=True)
class Card:
    """Each of the `examples` is shown with its picture, name, label and note."""

    examples: Sequence[Example]  # one, or a group side by side
    facts: Sequence[tuple[str, str]] = ()  # such as ("predicted", "cat") and ("score", "0.93")
    neighbors: Sequence[Example] = ()  # the nearest first
    values: Table | None = None  # in place of a picture
    title: str = ""


def label_text(label: object) -> str:
    return shortened(str(label), LONGEST_LABEL)


def suspect_card(
    example: Example,
    other: object,
    facts: Sequence[tuple[str, str]] = (),
    neighbors: Sequence[Example] = (),
    *,
    role: str = "suggested",
    reference: Rows | None = None,
) -> Card:
    """A row that a model gives the `other` class, by name; `role` says what to call that.

    A table's row is compared with both classes in `reference`, by default its own rows.
    """
    own = example.rows.classes[example.rows.labels[example.row]]
    values = _telling_values(example, reference or example.rows, list(dict.fromkeys([own, other])))
    return Card([example], [(role, label_text(other)), *facts], neighbors, values)


def outlier_card(
    example: Example, facts: Sequence[tuple[str, str]] = (), neighbors: Sequence[Example] = ()
) -> Card:
    """A table's row is shown by the values that are least typical of its class."""
    own = example.rows.classes[example.rows.labels[example.row]]
    return Card([example], facts, neighbors, _telling_values(example, example.rows, [own]))


def group_card(title: str, members: Sequence[Example]) -> Card:
    """Such as copies, each with its split as its note."""
    hidden = len(members) - MOST_MEMBERS
    facts = [("not shown", f"{hidden:,} more")] if hidden > 0 else []
    return Card(members[:MOST_MEMBERS], facts, title=title)


def neighbors_among(
    rows: Rows, indices: Iterable[int], distances: Iterable[float]
) -> list[Example]:
    """From one query's results of a search in `rows`."""
    pairs = zip(indices, distances, strict=True)
    return [Example(rows, int(row), f"distance {_number(distance, 3)}") for row, distance in pairs]


def _telling_values(example: Example, reference: Rows, classes: list[object]) -> Table | None:
    """The columns in which the row is farthest from the first class, and nearest to any second."""
    spec = example.rows.spec
    if example.has_picture or (not spec.columns and spec.width > UNNAMED_COLUMNS):
        return None
    samples = {name: some for name in classes if len(some := _of_class(reference, name))}
    if not samples:
        return None
    row = example.rows[np.array([example.row])][0].astype(float)
    medians = np.array([np.median(some, axis=0) for some in samples.values()])
    spread = np.vstack([row, *samples.values()]).std(axis=0)
    gaps = np.abs(row - medians) / np.where(spread > 0, spread, 1)
    telling = gaps[0] - gaps[1:].sum(axis=0)
    lines = [
        (
            label_text(spec.columns[i]) if spec.columns else f"column {i}",
            *map(_number, [row[i], *medians[:, i]]),
        )
        for i in np.argsort(-telling, kind="stable")[:MOST_COLUMNS]
    ]
    typical = [Column(f"median of {shortened(str(name), 16)}", numeric=True) for name in samples]
    return Table(("", ">this row", *typical), lines)


def _of_class(rows: Rows, name: object) -> np.ndarray:
    members = np.flatnonzero(np.isin(rows.labels, np.flatnonzero(rows.classes == name)))
    return rows[members[sample(len(members), TYPICAL_ROWS, 0)]].astype(float)


def _number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"
