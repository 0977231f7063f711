"""Joining a table to the photos that it names."""

import filecmp
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shoal.data.readers.layout import folder_of
from shoal.data.readers.matching import PhotoNames
from shoal.data.readers.names import LABELS, find_column, part_in_path
from shoal.data.readers.options import Options
from shoal.data.readers.table import Table, check_header, open_table, text_columns
from shoal.text import quoted

MOST_COLUMNS = 2000  # of a table of labels; a wider one holds features
PREDICTIONS = ["input", "label", "score"]  # as `shoal predict` writes them
TRIED_ROWS = 200  # from which it is clear that a column names no photos


class UnclearError(ValueError):
    """A table is about the photos, but cannot be joined to them in one way."""


@dataclass(frozen=True, eq=False)
class Joined:
    """A table whose column `key` names photos."""

    table: Table
    name: str  # its path under the root
    has_header: bool
    key: int
    places: list[int]
    columns: dict[int, list[str]]  # the key among them
    photos: list[str | None] = field(default_factory=list)  # for each row
    spare: set[str] = field(default_factory=set)  # identical files of the same names

    @property
    def orphans(self) -> list[str]:
        cells = zip(self.columns[self.key], self.photos, strict=True)
        return [cell or "an empty cell" for cell, photo in cells if photo is None]

    @property
    def by_bare_numbers(self) -> bool:
        return _bare_numbers(self.columns[self.key])

    @property
    def numbers_the_photos(self) -> bool:
        """Whether it is only a list of photos, each with a number of its own."""
        others = [cells for i, cells in self.columns.items() if i != self.key]
        own = len(others) == 1 and len(set(others[0])) == len(others[0]) > 2
        return own and _bare_numbers(others[0]) and not self.by_bare_numbers

    def where(self, row: int) -> str:
        return f"{self.table.path}, {self.table.place_word} {self.places[row]}"

    def by_photo(self, values: Sequence[str], kind: str) -> dict[str, str]:
        """A value for each row, as one for each photo. Empty ones are left out."""
        found: dict[str, str] = {}
        for row, (photo, value) in enumerate(zip(self.photos, values, strict=True)):
            if photo and value and (earlier := found.setdefault(photo, value)) != value:
                raise ValueError(
                    f"{self.where(row)}: {photo} has two {kind}, "
                    f"{quoted(earlier)} and {quoted(value)}"
                )
        return found


class Joiner:
    def __init__(
        self,
        files: Mapping[str, str],
        photos: Sequence[str],
        split_of: Callable[[str], str | None],
        options: Options,
    ) -> None:
        self.files, self.split_of, self.options = files, split_of, options
        self.names, self.splits = PhotoNames(photos), Counter(map(split_of, photos))

    def join(self, path: Path, name: str) -> Joined | None:
        """None if the table is about something else."""
        table = open_table(path)
        if len(table.header) > MOST_COLUMNS or table.header == PREDICTIONS:
            return None
        has_header = True
        if any(map(self._is_photo, table.header)) and hasattr(table, "without_header"):
            table, has_header = table.without_header(), False
        ignored = self.options.ignored_in(table.header)
        wanted = [i for i in range(len(table.header)) if not (i in ignored or table.holds_lists(i))]
        if not wanted:
            return None
        try:
            places, columns = text_columns(table, wanted)
        except ValueError as error:
            if any(
                self._is_photo(cell) and not cell.isdecimal()
                for row in getattr(table, "examples", ())
                for cell in row
            ):
                raise UnclearError(error) from error
            raise
        label = find_column(table.header, self.options.label)
        candidates = {
            i: self._candidates(cells, name)
            for i, cells in columns.items()
            if i != label and table.header[i].casefold() not in LABELS and self._names_some(cells)
        }
        if (key := self._key(table, columns, candidates)) is None:
            return None
        check_header(table)
        joined = Joined(table, name, has_header, key, places, columns)
        for row, found in enumerate(candidates[key]):
            if len(found) > 1:  # another cell may name its folder
                found = self._in_named_folder(
                    found, columns[key][row], [c[row] for c in columns.values()]
                )
            if not all(filecmp.cmp(self.files[found[0]], self.files[p], False) for p in found[1:]):
                raise UnclearError(
                    f"{joined.where(row)}: {quoted(columns[key][row])} could be {found[0]} or "
                    f"{found[1]}; leave a folder, or the table, out with --ignore"
                )
            joined.spare.update(found[1:])
            joined.photos.append(found[0] if found else None)
        return joined

    def _in_named_folder(self, photos: list[str], name: str, cells: list[str]) -> list[str]:
        for folder in filter(None, cells):
            if len(found := self.names.named_by(f"{folder}/{name}")) == 1 and found[0] in photos:
                return found
        return [p for p in photos if not set(cells).isdisjoint(p.split("/")[:-1])] or photos

    def _is_photo(self, heading: str) -> bool:
        """Whether a first row is data. A photo may be called label.png or image.jpg."""
        usual = heading.isalpha() or not heading
        return not usual and bool(self.names.named_by(heading))

    def _names_some(self, cells: list[str]) -> bool:
        return any(map(self.names.named_by, filter(None, cells[:: len(cells) // TRIED_ROWS + 1])))

    def _candidates(self, cells: list[str], table: str) -> list[list[str]]:
        """Each row's photos. A table that lies in a split, or is named for one, is about that."""
        distinct = list(dict.fromkeys(cells))
        found = [self.names.named_by(cell) if cell else [] for cell in distinct]
        own = part_in_path(table)
        in_two_splits = any(len(set(map(self.split_of, photos))) > 1 for photos in found)
        if (split := own or ("train" if in_two_splits else None)) and split in self.splits:
            inside = [[p for p in photos if self.split_of(p) == split] for photos in found]
            found = inside if any(inside) else found
        beside = "".join(f"{folder}/" for folder in folder_of(table))

        def nearest(photos: list[str]) -> list[str]:
            one_name = len({photo.rpartition("/")[2] for photo in photos}) == 1
            return [photo for photo in photos if one_name and photo.startswith(beside)] or photos

        photos_of = dict(zip(distinct, map(nearest, found), strict=True))
        return [photos_of[cell] for cell in cells]

    def _key(
        self, table: Table, columns: dict[int, list[str]], found: dict[int, list[list[str]]]
    ) -> int | None:
        """File names beat bare numbers, which may name photos by chance; then more beats fewer."""
        scores, labelled = {}, any(name.casefold() in LABELS for name in table.header)
        for i, rows in found.items():
            named = {photos[0] for photos in rows if photos}
            count, there = len(named), sum(self.splits[s] for s in set(map(self.split_of, named)))
            by_name = not _bare_numbers(columns[i])
            if by_name:
                enough = 2 * count >= min(len(set(columns[i])), there) and count > 1
                enough = enough or count == len(rows)
            else:
                enough = 2 * count >= there or (labelled and 2 * count >= len(rows))
            if count and enough:
                scores[i] = by_name and 2 * count >= min(len(rows), there), count
        # A missing photo or two must not decide between them.
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        best = [
            i for i in ranked if scores[i] >= (scores[ranked[0]][0], 0.9 * scores[ranked[0]][1])
        ]
        if rivals := [i for i in best if _differ(found[i], found[best[0]])]:
            a, b = (table.header[i] or '""' for i in (best[0], rivals[0]))
            raise UnclearError(
                f"in {table.path}, the columns {a} and {b} both name the photos, but differently; "
                "leave one out with --ignore"
            )
        return next(iter(best), None)


def _differ(a: list[list[str]], b: list[list[str]]) -> bool:
    return any(x and y and x[0] not in y and y[0] not in x for x, y in zip(a, b, strict=True))


def _bare_numbers(cells: list[str]) -> bool:
    """Such as count rows or classes. Long numbers are names."""
    numbers = [cell for cell in cells if cell]
    return all(map(str.isdecimal, numbers)) and any(len(cell) < 6 for cell in numbers)
