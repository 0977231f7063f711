"""Labelled photos as a data set, in a format that the training photos alone decide."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from shoal.compute.blocks import row_blocks
from shoal.data.dataset import PARTS, Dataset, check_size
from shoal.data.labels import numbered, text_array
from shoal.data.readers.options import Options
from shoal.data.rows import Rows
from shoal.inputs.images import Photo, PhotoFormat, peek
from shoal.inputs.levels import least_white
from shoal.inputs.photos import SMALL_SIDE, Failures, Photos, decode_pieces
from shoal.inputs.spec import InputSpec
from shoal.text import listing

PEEK = 32  # photos that show the size and the depth of all
# Decoded photos are kept if they are few, or so small that models will look at their pixels.
KEPT_BYTES = 2**28


class Entry(NamedTuple):
    """Every layout of photos becomes a list of these."""

    photo: Photo
    name: str
    label: Any
    split: str
    group: str = ""


def read_photos(
    name: str, entries: Sequence[Entry], options: Options, notes: Sequence[str] = ()
) -> Dataset:
    """Every unreadable photo is named at once."""
    parts = [part for part in PARTS if any(entry.split == part for entry in entries)]
    if options.spec and len(parts) > 1:  # nothing else will be scored, or need be decoded
        entries = [entry._replace(split="train") for entry in entries if entry.split == parts[-1]]
        parts, notes = ["train"], (*notes, f"Scoring the {parts[-1]} split.")
    files, names = [entry.photo for entry in entries], [entry.name for entry in entries]
    if options.spec:
        photos = Photos(files, options.spec.photo_format)
    else:
        photos = _in_format_of(files, [e.photo for e in entries if e.split == "train"], options)
    source, failures = _decoded_once(name, photos, options)
    if failures:
        bad = listing([f"{names[i]} ({reason})" for i, reason in failures.items()], most=200)
        if not options.skip_bad:
            raise ValueError(f"cannot read {bad}; mend or remove these, or add --skip-bad")
        notes = (*notes, f"Skipped {len(failures):,} unreadable: {bad}.")

    kept = {
        part: [i for i, entry in enumerate(entries) if entry.split == part and i not in failures]
        for part in parts
    }
    classes, y = numbered(name, {part: [entries[i].label for i in kept[part]] for part in parts})
    spec = _spec_of(source)
    rows = {p: Rows(source, spec, np.array(kept[p], int), y[p], classes, ids=names) for p in parts}
    data = Dataset(name, rows, tuple(notes))
    if any(groups := [entries[i].group for i in kept["train"]]):
        data = data.with_groups(text_array(groups))
    return data if options.spec else _grey_if_training_is(data)


def in_format_of_training(data: Dataset, options: Options) -> Dataset:
    """Once shoal has set test photos aside, decode again if they had decided anything."""
    train = data.rows["train"]
    if not isinstance(source := train.source, Photos):
        return data
    wanted = _in_format_of(source.files, [source.files[i] for i in train.index.tolist()], options)
    same_format = replace(wanted.format, grey=source.format.grey) == source.format
    if not same_format or wanted.large != source.large:
        source, failures = _decoded_once(data.name, wanted, options)
        used = {i: rows.name(n) for rows in data.rows.values() for n, i in enumerate(rows.index)}
        if bad := [f"{used[i]} ({reason})" for i, reason in failures.items() if i in used]:
            raise ValueError(f"cannot read {listing(bad, 200)}; mend or remove these")
        data = _with_source(data, source)
    return _grey_if_training_is(data)


def in_format(rows: Rows, to: PhotoFormat) -> Rows:
    """The same photos, to be decoded anew."""
    source = Photos(rows.source.files, to)
    return replace(rows, source=source, spec=_spec_of(source))


def _in_format_of(files: Sequence[Photo], training: Sequence[Photo], options: Options) -> Photos:
    """Photos keep their size if the `training` ones seem to share a small one."""
    small, seen = 2 * options.default_size, []
    for photo in training[:: len(training) // PEEK + 1]:
        with suppress(Exception):  # it is reported with the others
            seen.append(peek(photo, small))
    sizes = {size for size, _ in seen}
    own = min(sizes) if len(sizes) == 1 and max(min(sizes)) <= small else None
    size = (options.size, options.size) if options.size else own or (options.default_size,) * 2
    to = _with_depth(PhotoFormat(size), [extremes for _, extremes in seen])
    large = sum(max(size) > SMALL_SIDE for size, _ in seen) > len(seen) / 2
    return Photos(files, to, large=large)


def _with_depth(to: PhotoFormat, extremes: list[np.ndarray | None]) -> PhotoFormat:
    """Photos keep their levels if most are deep, unless they span much of 16 bits."""
    ranges = [each for each in extremes if each is not None]
    if 2 * len(ranges) <= len(extremes):
        return to
    low, high = np.min(ranges), np.max(ranges)
    in_16_bits = low >= 0 and high <= 65535 and all(each.dtype.kind == "i" for each in ranges)
    if in_16_bits and high - low > 2**15:  # as a viewer shows them, they lose nothing that matters
        return to
    return replace(to, grey=True, deep=True, white=least_white(low, high))


def _decoded_once(name: str, photos: Photos, options: Options) -> tuple[Photos, Failures]:
    """Decode each photo once, to find those that fail."""
    height, width, _ = photos.format.shape
    size = len(photos) * photos.shape[1] * photos.dtype.itemsize
    if size <= KEPT_BYTES or max(height, width) <= SMALL_SIDE:
        check_size(f"{name}, with {len(photos):,} photos of {height} x {width},", size)
        pixels = np.empty(photos.shape, photos.dtype)
    else:
        pixels = None
    failures: Failures = {}
    progress = options.tasks("reading photos")
    for part, rows, some in decode_pieces(photos.files, photos.format):
        failures |= some
        if pixels is not None:
            pixels[part] = rows
        progress(part.stop / len(photos))
    return replace(photos, pixels=pixels), failures


def _grey_if_training_is(data: Dataset) -> Dataset:
    train = data.rows["train"]
    source, colours = train.source, (block.reshape(-1, 3) for block in train.blocks())
    if source.format.grey or any(np.any(rgb != rgb[:, :1]) for rgb in colours):
        return data.with_rows(train=train.with_own_spec())
    pixels = None
    if source.pixels is not None:  # by Pillow's formula, as a later photo will be
        colour = source.pixels.reshape(len(source), -1, 3)
        parts = row_blocks(*source.shape)
        pixels = np.vstack([np.asarray(Image.fromarray(colour[p]).convert("L")) for p in parts])
    return _with_source(
        data, replace(source, format=replace(source.format, grey=True), pixels=pixels)
    )


def _spec_of(source: Photos) -> InputSpec:
    return InputSpec(source.format.shape, source.dtype.name, white=source.format.white)


def _with_source(data: Dataset, source: Photos) -> Dataset:
    spec = _spec_of(source)
    rows = {p: replace(r, source=source, spec=spec, digests=None) for p, r in data.rows.items()}
    return replace(data, rows=rows | {"train": rows["train"].with_own_spec()})
