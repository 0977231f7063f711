"""Decoding many photos in parallel, and labelled photos as a data set."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from PIL import Image

from shoal.compute.blocks import blocks
from shoal.compute.threads import thread_count
from shoal.data.dataset import Dataset, check_size, from_labels
from shoal.data.readers.options import Options
from shoal.inputs.images import Photo, Size, decode, decode_all
from shoal.text import listing

PROCESSES_FROM = 4000  # small files keep threads waiting for the GIL; processes take time to start
PEEK = 12  # photos whose size decides whether all are resized


@dataclass
class Listing:
    """The photos of one part of a data set."""

    photos: list[Photo] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    labels: list[object] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)


def as_photos(X: Any) -> list[Photo] | None:
    """X as a list, if it is a path or a Pillow image, or a collection of them."""
    kinds = (str, os.PathLike, Image.Image)
    if isinstance(X, kinds):
        return [X]
    listed = isinstance(X, list | tuple | Iterator) or getattr(X, "ndim", None) == 1
    items = list(X) if listed else []
    return items if items and isinstance(items[0], kinds) else None


def decode_batches(
    photos: Sequence[Photo], size: Size, grey: bool
) -> Iterator[tuple[slice, np.ndarray, dict[int, str]]]:
    """In order: the positions of some photos, their pixels, and the failures by position."""
    parts = blocks(len(photos), min(len(photos) // 32, 500, 2**22 // (size[0] * size[1])))
    backend = "loky" if len(photos) >= PROCESSES_FROM else "threading"
    parallel = Parallel(min(thread_count(), len(parts) or 1), backend, "generator", batch_size=1)
    decoded = parallel(delayed(decode_all)(photos[part], size, grey) for part in parts)
    for (images, failures), part in zip(decoded, parts, strict=True):
        yield part, images, {part.start + i: reason for i, reason in failures.items()}


def decode_together(
    photos: Sequence[Photo], size: Size, grey: bool
) -> tuple[np.ndarray, dict[int, str]]:
    """All the pixels, and the failures by position."""
    batches = list(decode_batches(photos, size, grey))
    failures = {i: reason for _, _, some in batches for i, reason in some.items()}
    return np.concatenate([images for _, images, _ in batches]), failures


def read_photos(
    name: str, parts: Mapping[str, Listing], options: Options, notes: Sequence[str] = ()
) -> Dataset:
    """Every unreadable photo is named at once. Grey photos stay grey if all training ones are."""
    size = _working_size(parts["train"].photos, options)
    photos = [photo for part in parts.values() for photo in part.photos]
    check_size(
        f"{name}, with {len(photos):,} photos of {size[0]} x {size[1]},",
        3 * len(photos) * size[0] * size[1],
    )
    grey = options.shape is not None and options.shape[2:] != (3,)
    X = np.empty((len(photos), *size, 1 if grey else 3), np.uint8)
    failures: dict[int, str] = {}
    progress, coloured = options.tasks("reading photos"), options.shape is not None
    for part, images, some in decode_batches(photos, size, grey):
        X[part], failures = images, failures | some
        coloured = coloured or bool(np.any(images != images[..., :1]))
        progress(part.stop / len(photos))
    names = [name for part in parts.values() for name in part.names]
    bad = listing([f"{names[i]} ({reason})" for i, reason in failures.items()], most=200)
    if failures and not options.skip_bad:
        raise ValueError(f"cannot read {bad}; mend or remove these, or add --skip-bad")
    X, start, found, sources = X if coloured else X[..., :1].copy(), 0, {}, {}
    groups = None
    for key, listed in parts.items():
        kept = [i for i in range(len(listed.photos)) if start + i not in failures]
        block, start = X[start : start + len(listed.photos)], start + len(listed.photos)
        found[key] = block[kept] if failures else block, np.array(listed.labels)[kept]
        sources[key] = [listed.names[i] for i in kept]
        if key == "train" and listed.groups:
            groups = np.array(listed.groups)[kept]
    notes = (*notes, *[f"Skipped {len(failures):,} unreadable: {bad}."] * bool(failures))
    return replace(from_labels(name, found), sources=sources, groups=groups, notes=notes)


def _working_size(photos: Sequence[Photo], options: Options) -> Size:
    """Photos keep their size if they seem to share one that is small."""
    if options.shape and len(options.shape) < 2:
        raise ValueError("this model was trained on rows of numbers, so it cannot take photos")
    if options.shape:
        return options.shape[0], options.shape[1]
    if options.size:
        return options.size, options.size
    sizes = set()
    for photo in photos[:: len(photos) // PEEK + 1]:
        with suppress(Exception):  # it is reported with the others
            sizes.add(decode(photo).shape[:2])
        if len(sizes) > 1 or any(max(size) > 2 * options.default_size for size in sizes):
            return options.default_size, options.default_size
    return sizes.pop() if sizes else (options.default_size, options.default_size)
