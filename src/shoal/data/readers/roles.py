"""What each column of a table of features is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.data.readers import names
from shoal.data.readers.options import Options
from shoal.data.readers.table import Table, check_header, text_columns
from shoal.text import listing

NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
COUNTING_ROWS = 20  # above which a column that rises at every row is no measurement
LABEL_WORDS = {"label", "labels", "class", "category", "target", "y"}


@dataclass(frozen=True)
class Roles:
    """Positions in a table's header."""

    features: list[int]
    label: int | None
    group: int | None
    split: int | None
    name: int | None  # a column of ids
    left_out: dict[int, str]  # with the reason

    @property
    def text(self) -> list[int]:
        return sorted({i for i in (self.label, self.group, self.split, self.name) if i is not None})


def roles_in(table: Table, options: Options) -> Roles:
    header = table.header
    if all(map(NUMBER.fullmatch, header)) and header != [str(i) for i in range(len(header))]:
        raise ValueError(f"{table.path} has no header row; add one that names the columns")
    check_header(table)
    known = _positions(table, options.columns)
    left_out = dict.fromkeys(options.ignored_in(header) - set(known), "as asked")
    label = _label(table, options, taken={*known, *left_out}) if options.labelled else None
    group = None if options.group is None else names.column_named(header, options.group, "--group")
    taken = {label, group, *known, *left_out}
    others = [i for i in range(len(header)) if i not in taken]
    beside_vectors = any(map(table.holds_lists, others))  # then a counter is surely no feature
    ids = [
        i
        for i in others
        if names.is_id(header[i]) or (beside_vectors and names.may_be_id(header[i]))
    ]
    left_out |= dict.fromkeys(ids, "ids")
    others = [i for i in others if i not in left_out]

    split = None
    if label is not None:
        splits, other_labels = _splits_and_other_labels(table, label, others)
        split = next(iter(splits), None)
        left_out |= dict.fromkeys(splits[1:], "the same splits")
        left_out |= dict.fromkeys(other_labels, "other labels")
    elif not options.labelled:
        left_out |= {i: "labels" for i in others if _is_label_name(table, i, options.trained_label)}
    features = [i for i in others if i != split and i not in left_out]
    if chosen := known or [i for i in features if table.holds_photos(i)][:1]:
        left_out |= {i: "not needed" for i in features if i not in chosen}
        features = chosen
    if not features:
        raise ValueError(f"{table.path} has no column of features, only {listing(header)}")
    return Roles(features, label, group, split, next((i for i in ids if header[i]), None), left_out)


def id_columns(X: np.ndarray, rows: np.ndarray, header: Sequence[str]) -> np.ndarray:
    """Which hold whole numbers that rise at every row, or that are named and used as ids."""
    found = np.zeros(len(header), bool)
    if len(rows) <= COUNTING_ROWS:
        return found
    rising = np.all(np.diff(X[rows[:COUNTING_ROWS]].astype(float), axis=0) > 0, axis=0)
    named = np.array(list(map(names.may_be_id, header)))
    for i in np.flatnonzero(rising | named):
        column = X[rows, i].astype(float)
        all_different = named[i] and len(np.unique(column)) == len(rows)
        whole = np.all(column == np.rint(column))
        found[i] = whole and (all_different or np.all(np.diff(column) > 0))
    if found.all():  # something must be left to learn from
        found[:] = False
    return found


def _label(table: Table, options: Options, taken: set[int]) -> int | None:
    spare = ["" if i in taken else name for i, name in enumerate(table.header)]
    label = names.label_column(spare, options.label_among(spare))
    declared = table.class_columns - taken
    return min(declared) if label is None and len(declared) == 1 else label


def _is_label_name(table: Table, column: int, label: str | None = None) -> bool:
    """Such a column would give the answer away, whatever it holds."""
    name = table.header[column]
    by_name = name == label or {"label", "labels"} & set(names.words(name))
    return bool(by_name) or name.casefold() == "target" or column in table.class_columns


def _splits_and_other_labels(
    table: Table, label: int, columns: list[int]
) -> tuple[list[int], list[int]]:
    """A column called class may be a feature, unless it is the label again, or finer or coarser."""
    header, label_words = table.header, LABEL_WORDS | set(names.words(table.header[label]))
    others = [i for i in columns if _is_label_name(table, i)]

    def is_suspect(i: int) -> bool:
        said = set(names.words(header[i]))
        named = said & label_words and not any(map(str.isdigit, header[i]))
        scalar = not table.holds_lists(i)
        return scalar and bool(named or names.may_give_splits(header[i]) or table.holds_text(i))

    suspects = [i for i in columns if i not in others and is_suspect(i)]
    if not suspects:
        return [], others
    _, text = text_columns(table, [label, *suspects])
    found = names.split_columns(table.path, header, {i: text[i] for i in suspects})
    splits = found.columns if found else []
    others += [i for i in suspects if i not in splits and _nested(text[i], text[label])]
    return splits, others


def _nested(a: list[str], b: list[str]) -> bool:
    """Whether both are classes, and one of them settles the other."""
    counts = len(set(a)), len(set(b))
    classes = min(counts) > 1 and max(counts) <= len(a) / 4
    return classes and len(set(zip(a, b, strict=True))) == max(counts)


def _positions(table: Table, columns: Sequence[str]) -> list[int]:
    """Where the columns are, by their exact names or else in any letter case."""
    position = {name.casefold(): i for i, name in enumerate(table.header)}
    position |= {name: i for i, name in enumerate(table.header)}
    found = [position.get(name, position.get(name.casefold(), -1)) for name in columns]
    if missing := [name for name, i in zip(columns, found, strict=True) if i < 0]:
        raise ValueError(f"{table.path} lacks columns that training had: {listing(missing)}")
    return found


def left_out_text(header: Sequence[str], left_out: dict[int, str]) -> list[str]:
    each = [f"{header[i] or 'an unnamed one'} ({why})" for i, why in sorted(left_out.items())]
    return [f"Columns that are not features: {listing(each, 10)}."] if each else []
