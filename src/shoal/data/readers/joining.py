"""Joining photos with a table of their names or ids and their labels."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from shoal.data.readers.names import column_named, label_column
from shoal.data.readers.options import Options
from shoal.data.readers.sheets import open_sheet
from shoal.text import listing

Entry = tuple[str, str]  # a photo's label and its group


def join(
    table: Path, names: Sequence[str], optional: Collection[str], options: Options
) -> tuple[dict[str, Entry], list[str]]:
    """Each labelled photo's entry, and the orphans of either kind in words.

    `optional` photos need no row, and give way to another that has the same id.
    """
    known = defaultdict(set)
    for name in names:
        for form in {name, name.partition("/")[2], name.rpartition("/")[2]} - {""}:
            known[_id(form)].add(name)
            known[_id(form.rpartition(".")[0])].add(name)
    with open_sheet(table) as sheet:
        header, rows = sheet.header, list[tuple[int, tuple[str, ...]]]()
        for block in sheet.blocks:
            columns = map(block.text, range(len(header)))
            rows += zip(block.lines, zip(*columns, strict=True), strict=True)
    label = label_column(header, options.label_among(header))
    others = [i for i in range(len(header)) if i != label and (header[i] or len(header) == 2)]
    if not others or (label is None and len(others) != 2):
        raise ValueError(f"{table} has columns {listing(header, 10)}; choose one with --label")
    key = max(others, key=lambda i: len({_id(cells[i]) for _, cells in rows} & known.keys()))
    label = sum(others) - key if label is None else label
    group = None if options.group is None else column_named(header, options.group, "--group")
    found: dict[str, Entry] = {}
    orphans = []
    for line, cells in rows:
        matches, where = known.get(_id(cells[key]), set()), f"{table}, line {line}: {cells[key]}"
        matches = {name for name in matches if name not in optional} or matches
        entry = cells[label], "" if group is None else cells[group]
        if len(matches) > 1:
            raise ValueError(f"{where} could be {' or '.join(sorted(matches))}")
        if not matches:
            orphans.append(cells[key])
        elif entry[0] and (earlier := found.setdefault(min(matches), entry)[0]) != entry[0]:
            raise ValueError(f"{where} has two labels, {earlier} and {entry[0]}")
    unlabelled = [name for name in names if name not in found and name not in optional]
    kinds = {"rows without a photo": orphans, "photos without a label": unlabelled}
    return found, [f"{kind}: {listing(items, 20)}" for kind, items in kinds.items() if items]


def _id(text: str) -> str:
    """Spreadsheets drop leading zeros, and Windows writes paths its own way."""
    text = unicodedata.normalize("NFC", text.strip().replace("\\", "/").removeprefix("./"))
    return text.lstrip("0") or "0" if text.isdecimal() else text.casefold()
