"""What CSV and Parquet tables have in common: the roles of their columns, and chunks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.readers.names import IDS, LABELS, column_named, label_column
from shoal.data.readers.options import Options
from shoal.inputs.images import Photo
from shoal.text import listing


@dataclass(frozen=True)
class Roles:
    """Positions in a table's header."""

    header: Sequence[str]
    features: list[int]
    label: int | None
    group: int | None
    name: int | None  # a column of ids

    @classmethod
    def of(cls, path: Path, header: Sequence[str], options: Options) -> "Roles":
        wanted = set(options.columns)
        spare = ["" if name in wanted else name for name in header]
        label = label_column(spare, options.label_among(header))
        group = None if options.group is None else column_named(header, options.group, "--group")
        others = [i for i in range(len(header)) if i not in (label, group)]
        ids = [i for i in others if IDS.fullmatch(header[i].casefold())]
        if options.columns:
            features = _positions(path, header, options.columns)
        else:  # another column of labels would give the answer away
            features = [i for i in others if header[i].casefold() not in LABELS[:-1]]
            features = sorted(set(features) - set(ids))
        if not features:
            raise ValueError(f"{path} has no column of features, only {listing(header)}")
        return cls(header, features, label, group, next((i for i in ids if header[i]), None))

    @property
    def unused(self) -> list[str]:
        used = {*self.features, self.label, self.group}
        return [name or "an unnamed one" for i, name in enumerate(self.header) if i not in used]


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table."""

    roles: Roles
    inputs: np.ndarray | list[Photo]
    names: list[str]
    labels: list[Any]  # empty without a label column
    groups: list[str]


def _positions(path: Path, header: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where the columns are, by their exact names or else in any letter case."""
    position = {name.casefold(): i for i, name in enumerate(header)}
    position |= {name: i for i, name in enumerate(header)}
    found = [position.get(name, position.get(name.casefold(), -1)) for name in columns]
    if missing := [name for name, i in zip(columns, found, strict=True) if i < 0]:
        raise ValueError(f"{path} lacks columns that training had: {listing(missing)}")
    return found
