"""What an audit found, and its forms in rows.csv and results.json."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shoal.data.dataset import PARTS, Dataset
from shoal.data.readers.corrections import COLUMNS
from shoal.data.rows import Rows
from shoal.neighbors.votes import Neighbors
from shoal.text import cell_text
from shoal.workflows.audit.doubts import WORTH_A_LOOK
from shoal.workflows.provenance import provenance

MOST_LISTED = 100  # of each kind in JSON; rows.csv has all


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Each array has an item for every row of every split, in the source's order.

    `suspects`, `leaks`, `outliers` and `blanks` are positions in those arrays.
    """

    data: Dataset
    rows: Rows
    features: str
    split: np.ndarray
    doubt: np.ndarray  # the probability that the label is wrong
    predicted: np.ndarray  # the class that the features speak for
    first_copy: np.ndarray  # the first row that it is a copy of, or else itself
    distance: np.ndarray  # from its fifth neighbour
    is_outlier: np.ndarray
    is_blank: np.ndarray
    neighbors: Neighbors
    small_classes: list[Any]  # whose labels cannot be judged

    @property
    def label(self) -> np.ndarray:
        return self.rows.classes[self.rows.labels]

    @cached_property
    def suspects(self) -> np.ndarray:
        """The labels that are worth a look, the most doubtful first."""
        return _ranked(self.doubt > WORTH_A_LOOK, self.doubt)

    @cached_property
    def outliers(self) -> np.ndarray:
        """The farthest first, without the blanks."""
        return _ranked(self.is_outlier & ~self.is_blank, self.distance)

    @property
    def blanks(self) -> np.ndarray:
        return np.flatnonzero(self.is_blank)

    @cached_property
    def copies(self) -> list[np.ndarray]:
        """The groups of rows that are copies of one another."""
        rows = np.flatnonzero(np.bincount(self.first_copy)[self.first_copy] > 1)
        rows = rows[np.argsort(self.first_copy[rows], kind="stable")]
        starts = np.flatnonzero(np.diff(self.first_copy[rows])) + 1
        return np.split(rows, starts) if len(rows) else []

    @cached_property
    def conflicts(self) -> list[np.ndarray]:
        """The groups of copies under more than one label."""
        return [group for group in self.copies if np.ptp(self.rows.labels[group])]

    @cached_property
    def leaks(self) -> np.ndarray:
        """The val and test rows with a copy in an earlier split."""
        return self._with_an_earlier_copy(PARTS)

    def _with_an_earlier_copy(self, order: Sequence[str]) -> np.ndarray:
        """The rows with a copy in a split that comes earlier in this `order`."""
        part = np.select([self.split == name for name in order], list(range(len(order))))
        earliest = part.copy()
        np.minimum.at(earliest, self.first_copy, part)
        return np.flatnonzero(part > earliest[self.first_copy])

    @property
    def counts(self) -> dict[str, int]:
        return {
            "rows": len(self.rows),
            "suspects": len(self.suspects),
            "copies": sum(len(group) - 1 for group in self.copies),
            "conflicts": len(self.conflicts),
            "leaks": len(self.leaks),
            "outliers": len(self.outliers),
            "blanks": len(self.blanks),
        }

    def columns(self) -> dict[str, list[Any]]:
        """The table of rows.csv, as `pandas.DataFrame` takes it."""
        names = list(map(self.rows.name, range(len(self.rows))))
        firsts = enumerate(self.first_copy.tolist())
        return {
            "input": names,
            "label": self.label.tolist(),
            "split": self.split.tolist(),
            "predicted": self.predicted.tolist(),
            "doubt": self.doubt.tolist(),
            "copy_of": ["" if first == row else names[first] for row, first in firsts],
            "outlier": (self.is_outlier | self.is_blank).astype(int).tolist(),
            "finding": self._findings(),
        }

    def as_csv(self) -> bytes:
        """rows.csv. Unless it is ASCII, it has the byte order mark that Excel needs."""
        if not (origin := self.data.origin):
            raise ValueError("rows.csv names its data's path; audit a path, or use columns()")
        columns, text = self.columns(), io.StringIO()
        for name in ("input", "label", "predicted", "copy_of"):
            columns[name] = list(map(cell_text, columns[name]))
        columns["doubt"] = [f"{doubt:.6g}" for doubt in columns["doubt"]]
        columns["position"] = np.sort(origin.positions).tolist()
        columns["source"] = [cell_text(origin.source)] * len(self.rows)
        columns["reading"] = [origin.reading] * len(self.rows)
        lines = zip(*(columns[name] for name in COLUMNS), strict=True)
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(lines)
        return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")

    def as_json(self) -> dict[str, Any]:
        name, label = self.rows.name, self.label
        suspects = [
            {
                "input": name(i),
                "label": label[i : i + 1].item(),
                "split": str(self.split[i]),
                "predicted": self.predicted[i : i + 1].item(),
                "doubt": float(self.doubt[i]),
            }
            for i in self.suspects[:MOST_LISTED]
        ]
        groups = {"copies": self.copies, "conflicts": self.conflicts}
        rows = {"leaks": self.leaks, "outliers": self.outliers, "blanks": self.blanks}

        def named(some: np.ndarray) -> list[str]:
            return list(map(name, some[:MOST_LISTED]))

        return {
            "features": self.features,
            "counts": self.counts,
            "suspects": suspects,
            **{kind: list(map(named, each[:MOST_LISTED])) for kind, each in groups.items()},
            **{kind: named(some) for kind, some in rows.items()},
            "small_classes": self.small_classes,
            **provenance(self.data),
        }

    def _findings(self) -> list[str]:
        """In words, for a spreadsheet's filter."""
        kinds: dict[str, Iterable[int]] = {
            "doubtful label": self.suspects,
            "copy": np.flatnonzero(self.first_copy != np.arange(len(self.rows))),
            "has copies": [group[0] for group in self.copies],
            "two labels": [row for group in self.conflicts for row in group],
            "leak": self._with_an_earlier_copy(PARTS[::-1]),  # the rows to delete
            "seen before": self.leaks,
            "outlier": self.outliers,
            "blank": self.blanks,
        }
        found = [""] * len(self.rows)
        for kind, rows in kinds.items():
            for row in rows:
                found[row] += f" + {kind}" if found[row] else kind
        return found

    def __repr__(self) -> str:
        counts = ", ".join(f"{kind}={count}" for kind, count in self.counts.items())
        return f"Audit({counts})"


def _ranked(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(-values[rows], kind="stable")]
