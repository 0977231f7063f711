"""What the columns of a table that names photos say: labels, splits and groups."""

from collections.abc import Mapping
from dataclasses import dataclass

from shoal.data.readers import names
from shoal.data.readers.joining import Joined
from shoal.data.readers.options import Options
from shoal.data.readers.roles import NUMBER
from shoal.data.readers.table import UNLABELLED
from shoal.text import listing

OTHER_LABELS = ("choice", "class_name", "label_name")  # Label Studio writes the first


@dataclass(frozen=True)
class PhotoValues:
    """A value for each of some photos, and which columns gave it."""

    values: dict[str, str]
    columns: tuple[int, ...]


def named_label(joined: Joined, options: Options) -> int | None:
    """The column that was asked for, or that has a label's usual name."""
    header = [name if i in joined.columns else "" for i, name in enumerate(joined.table.header)]
    if wanted := options.label_among(header):
        return names.find_column(header, wanted)
    found = [
        names.label_column(header, None),
        *(names.find_column(header, n) for n in OTHER_LABELS),
    ]
    return next((column for column in found if column is not None), None)


def labels_in(joined: Joined, column: int) -> PhotoValues:
    cells = ["" if cell == UNLABELLED else cell for cell in joined.columns[column]]
    return PhotoValues(joined.by_photo(cells, "labels"), (column,))


def split_column(joined: Joined, label: int | None) -> PhotoValues | None:
    others = {i: cells for i, cells in joined.columns.items() if i not in (joined.key, label)}
    if not (found := names.split_columns(joined.table.path, joined.table.header, others)):
        return None
    return PhotoValues(joined.by_photo(found.splits, "splits"), tuple(found.columns))


def guessed_labels(
    joined: Joined, taken: set[int], folders: Mapping[str, str]
) -> PhotoValues | None:
    """Where no column has a label's name: the one that is left, or a 0/1 column for each class."""
    header, columns = joined.table.header, joined.columns
    if joined.numbers_the_photos:
        return None
    spare = [i for i in columns if i != joined.key and i not in taken and any(columns[i])]
    spare = [i for i in spare if not names.is_id(header[i]) or _repeats(columns[i])]
    if len(spare) > 1 and joined.has_header and (flags := _one_column_each(joined, spare)):
        return flags
    words = [i for i in spare if not all(map(NUMBER.fullmatch, columns[i]))]
    if not joined.has_header and len(words) == 1:  # the numbers beside it are boxes or sizes
        spare = words
    if len(spare) <= 1:
        return labels_in(joined, spare[0]) if spare else None
    for i in spare:
        by_photo = dict(zip(filter(None, joined.photos), _of_photos(joined, i), strict=True))
        if len({folders.get(photo) for photo in by_photo}) > 1 and translation(by_photo, folders):
            return labels_in(joined, i)
    way_out = ", or say --label folder" if folders else ""
    raise ValueError(
        f"{joined.table.path} names the photos, but its labels could be in "
        f"{listing([header[i] for i in spare], 10)}; choose one with --label{way_out}, "
        "or leave the table out with --ignore"
    )


def translation(labels: Mapping[str, str], folders: Mapping[str, str]) -> dict[str, str] | None:
    """The folder for each label, if the two sort the photos that they share alike."""
    pairs = {(label, folders[photo]) for photo, label in labels.items() if photo in folders}
    one_to_one = all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
    folder_names = set(folders.values())
    swapped = any(label != folder and label in folder_names for label, folder in pairs)
    return dict(pairs) if one_to_one and not swapped else None


def _of_photos(joined: Joined, column: int) -> list[str]:
    return [
        cell for cell, photo in zip(joined.columns[column], joined.photos, strict=True) if photo
    ]


def _repeats(cells: list[str]) -> bool:
    """A column such as class_id holds labels. One of rows' own ids does not."""
    return len(set(cells)) <= len(cells) / 2


def _one_column_each(joined: Joined, columns: list[int]) -> PhotoValues | None:
    cells = [joined.columns[i] for i in columns]
    if not all(cell.lower() in names.TRUTHS for column in cells for cell in set(column)):
        return None
    labels = []
    for row, flags in enumerate(zip(*cells, strict=True)):
        ones = [
            joined.table.header[i]
            for i, flag in zip(columns, flags, strict=True)
            if names.TRUTHS[flag.lower()]
        ]
        if len(ones) > 1:
            raise ValueError(
                f"{joined.where(row)} has several classes, {listing(ones)}, and shoal takes one "
                "for each photo; to learn one column, name it with --label"
            )
        labels.append("".join(ones))
    return PhotoValues(joined.by_photo(labels, "labels"), tuple(columns))
