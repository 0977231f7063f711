"""Labelled photos as a data set, in a format that the training photos alone decide."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from shoal.compute.blocks import row_blocks
from shoal.data.dataset import Dataset, check_size, numbered
from shoal.data.readers.options import Options
from shoal.data.rows import Rows
from shoal.inputs.images import Photo, PhotoFormat, peek
from shoal.inputs.levels import WHITES
from shoal.inputs.photos import Failures, Photos
from shoal.inputs.spec import InputSpec
from shoal.text import listing

PEEK = 32  # photos that show the size and the depth of all
# Decoded photos are kept if they are few, or so small that models will look at their pixels.
KEPT_BYTES, KEPT_SIDE = 2**28, 64


@dataclass
class Listing:
    """The photos of one part of a data set."""

    photos: list[Photo] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    labels: list[object] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)


def read_photos(
    name: str, parts: Mapping[str, Listing], options: Options, notes: Sequence[str] = ()
) -> Dataset:
    """Every unreadable photo is named at once."""
    to = options.spec.photo_format if options.spec else _format(parts["train"].photos, options)
    files = [photo for listed in parts.values() for photo in listed.photos]
    names = [name for listed in parts.values() for name in listed.names]
    source, failures = _tried(name, Photos(files, to), options)
    if failures:
        bad = listing([f"{names[i]} ({reason})" for i, reason in failures.items()], most=200)
        if not options.skip_bad:
            raise ValueError(f"cannot read {bad}; mend or remove these, or add --skip-bad")
        notes = (*notes, f"Skipped {len(failures):,} unreadable: {bad}.")

    all_labels = {part: np.array(listed.labels) for part, listed in parts.items()}
    kept, starts, start = {}, {}, 0
    for part, labels in all_labels.items():
        kept[part] = np.setdiff1d(np.arange(len(labels)), [i - start for i in failures])
        starts[part], start = start, start + len(labels)
    classes, y = numbered(name, {part: all_labels[part][kept[part]] for part in parts})
    spec = InputSpec(to.shape, to.dtype.name, white=to.white)
    rows = {p: Rows(source, spec, starts[p] + kept[p], y[p], classes, ids=names) for p in parts}
    data = Dataset(name, rows, tuple(notes))
    if parts["train"].groups:
        data = data.with_groups(np.array(parts["train"].groups)[kept["train"]])
    return data if options.spec else _grey_if_training_is(data)


def in_format_of_training(data: Dataset, options: Options) -> Dataset:
    """Once shoal has set test photos aside, decode again if they had decided anything."""
    train = data.rows["train"]
    if not isinstance(source := train.source, Photos):
        return data
    to = _format([source.files[i] for i in train.index.tolist()], options)
    if replace(to, grey=source.format.grey) != source.format:
        source, failures = _tried(data.name, Photos(source.files, to), options)
        used = {i: rows.name(n) for rows in data.rows.values() for n, i in enumerate(rows.index)}
        if bad := [f"{used[i]} ({reason})" for i, reason in failures.items() if i in used]:
            raise ValueError(f"cannot read {listing(bad, 200)}; mend or remove these")
        data = _with_source(data, source)
    return _grey_if_training_is(data)


def _format(photos: Sequence[Photo], options: Options) -> PhotoFormat:
    """Photos keep their size if they seem to share a small one, and their levels if most are deep.

    16-bit photos that span much of their range lose nothing that matters as a viewer shows them.
    """
    small, seen = 2 * options.default_size, []
    for photo in photos[:: len(photos) // PEEK + 1]:
        with suppress(Exception):  # it is reported with the others
            seen.append(peek(photo, small))
    sizes = {size for size, _ in seen}
    if options.size or len(sizes) != 1 or max(min(sizes)) > small:
        sizes = {(options.size or options.default_size,) * 2}
    ranges = [extremes for _, extremes in seen if extremes is not None]
    if 2 * len(ranges) <= len(seen):
        return PhotoFormat(sizes.pop())
    low, high = np.min(ranges), np.max(ranges)
    in_16_bits = low >= 0 and high <= 65535 and all(r.dtype.kind == "i" for r in ranges)
    if in_16_bits and high - low > 2**15:
        return PhotoFormat(sizes.pop())
    white = next((float(white) for white in WHITES if low >= 0 and high <= white), None)
    return PhotoFormat(sizes.pop(), grey=True, deep=True, white=white)


def _tried(name: str, photos: Photos, options: Options) -> tuple[Photos, Failures]:
    """Decode each photo once, to find those that fail."""
    height, width, _ = photos.format.shape
    size = len(photos) * photos.shape[1] * photos.dtype.itemsize
    if size <= KEPT_BYTES or max(height, width) <= KEPT_SIDE:
        check_size(f"{name}, with {len(photos):,} photos of {height} x {width},", size)
        pixels = np.empty(photos.shape, photos.dtype)
    else:
        pixels = None
    failures: Failures = {}
    progress = options.tasks("reading photos")
    for part, rows, some in photos.batches(max(len(photos) // 10, 256)):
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
    return _with_source(data, Photos(source.files, replace(source.format, grey=True), pixels))


def _with_source(data: Dataset, source: Photos) -> Dataset:
    spec = InputSpec(source.format.shape, source.dtype.name, white=source.format.white)
    rows = {p: replace(r, source=source, spec=spec, digests=None) for p, r in data.rows.items()}
    return replace(data, rows=rows | {"train": rows["train"].with_own_spec()})
