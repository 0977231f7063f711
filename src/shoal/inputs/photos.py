"""Many photos as a matrix whose rows are decoded when they are wanted."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image

from shoal.compute.blocks import blocks
from shoal.compute.threads import map_threads, thread_count
from shoal.inputs.images import Photo, PhotoFormat, decode_all
from shoal.text import listing

PROCESSES_FROM = 4000  # small files keep threads waiting for the GIL; processes take time to start
BATCH_VALUES = 2**25  # decoded at a time
SMALL_SIDE = 64  # pixels; up to this, images are thumbnails
WAVE = 16  # pieces that threads decode before any is handed on

Failures = dict[int, str]  # by position, why each photo could not be read


@dataclass(frozen=True, eq=False)
class Photos:
    """Rows (N, H·W·C) of `files` in a `format`. A reader may keep them all as `pixels`."""

    files: Sequence[Photo]
    format: PhotoFormat
    pixels: np.ndarray | None = None
    large: bool = False  # whether a reader found the files to be larger than `SMALL_SIDE`

    def __len__(self) -> int:
        return len(self.files)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), math.prod(self.format.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.format.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if self.pixels is not None:
            return self.pixels[rows]
        numbers = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        pixels, failures = decode_together([self.files[i] for i in numbers], self.format)
        if bad := [f"{self._name(numbers[i])} ({reason})" for i, reason in failures.items()]:
            raise ValueError(f"cannot read {listing(bad, 20)}")
        return pixels

    def batches(self) -> Iterator[tuple[slice, np.ndarray, Failures]]:
        """In order: the positions of many photos, their rows, and which of them failed."""
        for part in blocks(len(self), BATCH_VALUES // self.shape[1]):
            pixels, failures = decode_together(self.files[part], self.format)
            yield part, pixels, {part.start + i: reason for i, reason in failures.items()}

    def _name(self, number: int) -> str:
        file = self.files[number]
        return str(file) if isinstance(file, str | os.PathLike) else f"photo {number}"


def as_photos(X: Any) -> list[Photo] | None:
    """X as a list, if it is a photo or a collection of them: paths, bytes, files or images."""
    if _is_photo(X):
        X = [X]
    if not (isinstance(X, list | tuple | Iterator) or getattr(X, "ndim", None) == 1):
        return None
    items = list(X)
    if not items:  # such as a glob that matched nothing
        raise ValueError("X is empty; give at least one row or photo")
    return list(map(_content, items)) if _is_photo(items[0]) else None


def _is_photo(item: Any) -> bool:
    is_file = hasattr(item, "read")
    return is_file or isinstance(item, str | os.PathLike | bytes | bytearray | Image.Image)


def _content(item: Any) -> Photo:
    if hasattr(item, "read"):
        return item.read()
    return bytes(item) if isinstance(item, bytearray) else item


def decode_pieces(
    files: Sequence[Photo], to: PhotoFormat
) -> Iterator[tuple[slice, np.ndarray, Failures]]:
    """As they are decoded in parallel: a few photos' positions, their rows, and any failures."""
    most = min(len(files) // (2 * WAVE), 500, BATCH_VALUES // WAVE // math.prod(to.shape))
    parts = blocks(len(files), most)
    if len(files) >= PROCESSES_FROM:
        from joblib import Parallel, delayed

        calls = (delayed(decode_all)(files[part], to) for part in parts)
        decoded = Parallel(thread_count(), "loky", "generator", batch_size=1)(calls)
    else:
        waves = (parts[wave] for wave in blocks(len(parts), WAVE))
        done = (map_threads(lambda part: decode_all(files[part], to), wave) for wave in waves)
        decoded = chain.from_iterable(done)
    for (images, failures), part in zip(decoded, parts, strict=True):
        rows = images.reshape(len(images), -1)
        yield part, rows, {part.start + i: reason for i, reason in failures.items()}


def decode_together(files: Sequence[Photo], to: PhotoFormat) -> tuple[np.ndarray, Failures]:
    """All the photos as rows (N, H·W·C). One that fails is left black."""
    pixels = np.empty((len(files), math.prod(to.shape)), to.dtype)
    failures: Failures = {}
    for part, rows, some in decode_pieces(files, to):
        pixels[part] = rows
        failures |= some
    return pixels, failures


def resized(X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Images (N, H, W, C) as photos of that `shape` would be read. Deep ones become float32."""
    if X.ndim != 4 or X.shape[3] not in (1, 3):
        raise ValueError(f"only images can be resized, not rows of shape {X.shape[1:]}")
    to = PhotoFormat((shape[0], shape[1]), grey=shape[2:] != (3,))
    if X.dtype == np.uint8:
        photos = [Image.fromarray(image if X.shape[3] == 3 else image[..., 0]) for image in X]
        return Photos(photos, to)[:].reshape(len(X), *to.shape)
    if X.shape[3] > to.shape[2]:
        raise ValueError(f"only uint8 images can be made grey, not {X.dtype} ones")
    # Pillow holds deep values in one channel only.
    planes = np.moveaxis(X, 3, 1).reshape(-1, *X.shape[1:3])
    planes = planes.astype(np.int32 if X.dtype.kind != "f" and X.itemsize < 4 else np.float32)
    each_plane = PhotoFormat(to.size, grey=True, deep=True)
    stretched = Photos(list(map(Image.fromarray, planes)), each_plane)[:]
    images = np.moveaxis(stretched.reshape(len(X), -1, *shape[:2]), 1, 3)
    return np.broadcast_to(images, (len(X), *to.shape)).copy()
