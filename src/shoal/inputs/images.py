"""Decoding one photo, straight to a small working size.

Worker processes import this module, so it imports nothing heavy.
"""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

type Photo = str | os.PathLike[str] | bytes | Image.Image
type Size = tuple[int, int]  # height, width

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .gif .tif .tiff .ppm .pgm .avif .heic .heif".split()  # noqa: SIM905
)
HEIC_MARKS = (b"ftypheic", b"ftypheix", b"ftypmif1")
REDUCING_GAP = 3  # a far larger photo is first averaged down to about so many times the size
ORIENTATION = 0x0112  # the EXIF tag
TURNS = {  # that bring each orientation upright
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class PhotoFormat:
    """What photos are decoded to: upright, on white where transparent, and stretched to `size`.

    They become `uint8`, as a viewer shows them. If `deep`, they become float32 instead: files with
    more than 8 bits keep their own values, and the others are scaled so that white is `white`.
    """

    size: Size | None = None
    grey: bool = False
    deep: bool = False
    white: float | None = 255

    @property
    def shape(self) -> tuple[int, int, int]:
        assert self.size
        return *self.size, 1 if self.grey else 3

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.deep else np.uint8)


class _UnusableError(ValueError):
    """A sound file whose values cannot be used."""


@cache
def _formats() -> list[str]:
    """Those that Pillow may try, whatever a file is called. Others can start outside programs."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    for plugin in ("Jpeg", "Png", "WebP", "Bmp", "Gif", "Tiff", "Ppm", "Avif"):
        import_module(f"PIL.{plugin}ImagePlugin")  # `Image.init` loads some fifty, which is slow
    known = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
    return [name for name in known if name in Image.OPEN]


def decode(photo: Photo, to: PhotoFormat) -> np.ndarray:
    """(H, W, 3) or (H, W, 1)"""
    with opened(photo) as image:
        if image is not photo and to.size and min(image.size) >= 4 * max(to.size):
            image.draft(None, (2 * max(to.size),) * 2)  # JPEG can skip the fine detail
        image = _upright(image)
        if not to.deep:
            return _as_viewed(image, to)
        if _is_deep(image):
            return _own_values(image, to)
        if to.white is None:
            raise _UnusableError("an 8-bit photo, and the training images were on another scale")
        return _as_viewed(image, to) / np.float32(255 / to.white)


def peek(photo: Photo, small: int) -> tuple[Size, np.ndarray | None]:
    """A photo's size and, if it has more than 8 bits, its extremes, as integers or floats.

    One with a side beyond `small` need not be decoded, so its sides may be the wrong way round.
    """
    with opened(photo) as image:
        if _is_deep(image) or max(image.size) <= small:
            image = _upright(image)
        if not _is_deep(image):
            return (image.height, image.width), None
        values = _values(image)
        return (image.height, image.width), np.array(
            [values.min(), values.max()], "f4" if image.mode == "F" else int
        )


@contextmanager
def opened(photo: Photo) -> Iterator[Image.Image]:
    # An image that is still only an open file takes the same way as its path, and is left alone.
    if getattr(photo, "tile", None) and getattr(photo, "filename", "") and not photo.tell():  # type: ignore[union-attr]
        photo = photo.filename  # type: ignore[union-attr]
    if isinstance(photo, Image.Image):
        yield photo
        return
    # Given a path, Pillow maps a TIFF file into memory, and scrambles it if it is turned.
    file = io.BytesIO(photo) if isinstance(photo, bytes) else open(photo, "rb")  # noqa: PTH123, SIM115
    with file, Image.open(file, formats=_formats()) as image:
        yield image


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    may_be_turned = image.format == "TIFF" or "exif" in image.info or "xmp" in image.info
    turn = None
    if may_be_turned:
        with suppress(Exception):  # damaged EXIF costs no photo
            turn = TURNS.get(image.getexif().get(ORIENTATION, 1))
    return image if turn is None else image.transpose(turn)


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _values(image: Image.Image) -> np.ndarray:
    values = np.asarray(image, np.float32)
    if not np.isfinite(values).all():
        raise _UnusableError("it holds NaN or infinity")
    return values


def _own_values(image: Image.Image, to: PhotoFormat) -> np.ndarray:
    values = _values(image)
    if to.size and values.shape != to.size:
        stretched = np.asarray(_stretched(Image.fromarray(values), to.size))
        values = stretched.clip(values.min(), values.max())  # cubic curves overshoot
        if image.mode != "F":
            values = np.rint(values)
    return values[..., None].repeat(1 if to.grey else 3, axis=2)


def _as_viewed(image: Image.Image, to: PhotoFormat) -> np.ndarray:
    if _is_deep(image):  # Pillow would cut these off at 255
        values = _values(image)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if to.size and image.size != to.size[::-1]:
        image = _stretched(image, to.size)
    pixels = np.frombuffer((image.convert("L") if to.grey else image).tobytes(), np.uint8)
    return pixels.reshape(image.height, image.width, -1)


def _stretched(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(size[::-1], Image.Resampling.BICUBIC, reducing_gap=REDUCING_GAP)


def decode_all(photos: Sequence[Photo], to: PhotoFormat) -> tuple[np.ndarray, dict[int, str]]:
    """The images, and by position the reason for each that could not be read and is left black."""
    out, failures = np.zeros((len(photos), *to.shape), to.dtype), {}
    for i, photo in enumerate(photos):
        try:
            out[i] = decode(photo, to)
        except Exception as error:  # decoders raise nearly anything on damaged files
            failures[i] = _reason(photo, error)
    return out, failures


def _reason(photo: Photo, error: Exception) -> str:
    if isinstance(error, _UnusableError):
        return str(error)
    if isinstance(error, Image.DecompressionBombError):
        return f"too large: the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    if isinstance(error, UnidentifiedImageError) and isinstance(photo, str | os.PathLike):
        with Path(photo).open("rb") as file:
            start = file.read(12)
        if start[4:] in HEIC_MARKS or str(photo).lower().endswith(".heic"):
            return "HEIC photos need: pip install pillow-heif"
        return "not an image, or cut short" if start else "an empty file"
    if isinstance(error, UnidentifiedImageError):
        return "not an image, or cut short"
    return getattr(error, "strerror", None) or "cut short or damaged"
