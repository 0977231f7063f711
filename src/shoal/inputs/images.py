"""Decoding photos as a viewer shows them, straight to a small working size.

Worker processes import this module, so it imports nothing heavy.
"""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

Photo: TypeAlias = str | os.PathLike[str] | bytes | Image.Image
Size: TypeAlias = tuple[int, int]  # height, width

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .gif .tif .tiff .ppm .pgm .avif .heic .heif".split()  # noqa: SIM905
)
HEIC_MARKS = (b"ftypheic", b"ftypheix", b"ftypmif1")
ORIENTATION = 0x0112  # the EXIF tag


@cache
def _formats() -> list[str]:
    """Those that Pillow may try, whatever a file is called. Others can start outside programs."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    known = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
    return [name for name in known if name in Image.OPEN]


def decode(photo: Photo, size: Size | None = None, grey: bool = False) -> np.ndarray:
    """`uint8` (H, W, 3) or (H, W, 1): upright, on white where transparent, stretched to `size`."""
    # An image that is still only an open file takes the same way as its path, and is left alone.
    if getattr(photo, "tile", None) and getattr(photo, "filename", "") and not photo.tell():  # type: ignore[union-attr]
        photo = photo.filename  # type: ignore[union-attr]
    if isinstance(photo, Image.Image):
        return _pixels(photo, size, grey)
    with Image.open(
        io.BytesIO(photo) if isinstance(photo, bytes) else photo, formats=_formats()
    ) as image:
        if size and min(image.size) >= 4 * max(size):
            image.draft(None, (2 * max(size),) * 2)  # JPEG can skip the fine detail
        return _pixels(image, size, grey)


def _pixels(image: Image.Image, size: Size | None, grey: bool) -> np.ndarray:
    image.load()
    if (image.format == "TIFF" or "exif" in image.info or "xmp" in image.info) and (
        image.getexif().get(ORIENTATION, 1) != 1
    ):
        image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow would cut these off at 255
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode[0] == "I" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if size and image.size != size[::-1]:
        image = image.resize(size[::-1], Image.Resampling.BICUBIC, reducing_gap=3)
    pixels = np.frombuffer((image.convert("L") if grey else image).tobytes(), np.uint8)
    return pixels.reshape(image.height, image.width, -1)


def decode_all(
    photos: Sequence[Photo], size: Size, grey: bool
) -> tuple[np.ndarray, dict[int, str]]:
    """The images, and by position the reason for each that could not be read and is left black."""
    out, failures = np.zeros((len(photos), *size, 1 if grey else 3), np.uint8), {}
    for i, photo in enumerate(photos):
        try:
            out[i] = decode(photo, size, grey)
        except Exception as error:  # decoders raise nearly anything on damaged files
            failures[i] = _reason(photo, error)
    return out, failures


def _reason(photo: Photo, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"too large: the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    if isinstance(error, UnidentifiedImageError) and isinstance(photo, str | os.PathLike):
        with Path(photo).open("rb") as file:
            start = file.read(12)
        if start[4:] in HEIC_MARKS or str(photo).lower().endswith(".heic"):
            return "HEIC photos need: pip install pillow-heif"
        return "not an image, or cut short" if start else "an empty file"
    return getattr(error, "strerror", None) or "cut short or damaged"
