"""The pictures on a page's cards, which together stay within a budget of bytes."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from shoal.compute.threads import map_threads
from shoal.inputs.images import Photo, PhotoFormat, decode, opened
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec
from shoal.report.cards import Card, Example

BUDGET = 5_000_000  # bytes of the page
SIDE, NEIGHBOR_SIDE = 448, 144  # the most pixels, which is about twice the size on the screen
NEIGHBOR_SHARE = 0.2  # of the bytes that a card's own picture gets
CRISP_SIDE = 96  # up to this, an image is kept without loss, and enlarged without smoothing
QUALITY = 78


class Thumbnail(NamedTuple):
    source: str  # a data URL
    crisp: bool


Wanted = tuple[Example, bool]  # and whether it is shown as a neighbour


def thumbnails(cards: Sequence[Card], budget: int = BUDGET) -> dict[Wanted, Thumbnail | None]:
    """Each use of a picture gets a share of the `budget`. None stands for an unreadable file."""
    uses = Counter((example, False) for card in cards for example in card.examples)
    uses.update((example, True) for card in cards for example in card.neighbors)
    shares = {(one, near): NEIGHBOR_SHARE if near else 1 for one, near in uses if one.has_picture}
    total = sum(share * uses[wanted] for wanted, share in shares.items())

    def make(wanted: Wanted) -> Thumbnail | None:
        example, is_neighbor = wanted
        image = _picture(example, NEIGHBOR_SIDE if is_neighbor else SIDE)
        return None if image is None else _within(image, budget * shares[wanted] / total)

    return dict(zip(shares, map_threads(make, list(shares)), strict=True))


def _picture(example: Example, side: int) -> Image.Image | None:
    rows = example.rows
    if not isinstance(photos := rows.source, Photos):
        pixels = _as_bytes(rows.inputs(np.array([example.row]))[0], rows.spec)
    else:
        try:
            pixels = _decoded(photos.files[rows.index[example.row]], photos.format, side)
        except Exception:  # a photo that has gone or changed since must not cost the run
            return None
        pixels = _as_bytes(pixels, rows.spec) if photos.format.deep else pixels
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return image


def _decoded(photo: Photo, to: PhotoFormat, side: int) -> np.ndarray:
    """Upright, in colour and in its own proportions."""
    with opened(photo) as image:
        if image is not photo:
            image.draft(None, (side, side))
        return decode(image, replace(to, size=None, grey=False))


def _as_bytes(values: np.ndarray, spec: InputSpec) -> np.ndarray:
    """(H, W) or (H, W, 3), on one scale for all the data's images."""
    values = np.atleast_3d(values).astype(float)
    values = values[..., :3] if values.shape[2] >= 3 else values[..., 0]
    if spec.white:
        black, white = 0.0, spec.white
    elif spec.levels:
        black, white = spec.levels.low, spec.levels.high
    else:
        black, white = values.min(), values.max()
    return np.rint(255 * np.clip((values - black) / (white - black or 1), 0, 1)).astype(np.uint8)


def _within(image: Image.Image, most: float) -> Thumbnail | None:
    """As large as `most` bytes allow."""
    crisp = max(image.size) <= CRISP_SIDE
    if crisp and len(source := _data_url(image, "png")) <= most:
        return Thumbnail(source, crisp)
    while len(source := _data_url(image, "jpeg")) > most:
        side = int(max(image.size) * min((most / len(source)) ** 0.5, 0.9))
        if side < 8:
            return None
        image.thumbnail((side, side))
    return Thumbnail(source, crisp)


def _data_url(image: Image.Image, kind: str) -> str:
    out = io.BytesIO()
    image.save(out, kind, quality=QUALITY, optimize=kind == "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}"
