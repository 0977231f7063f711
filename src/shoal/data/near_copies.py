"""Photos that were saved again, resized or brightened.

Two images are near copies if their centred thumbnails are within a small cosine distance, and also
far closer than their 20th neighbour. Frames from a fixed camera meet only the first condition. The
distance must be small both with the mean colour and without, or else any two plain red pictures
would be copies, or a red and a green version of one.

Comparing all pairs would take longer than training. So a large set is cut, a few times over, into
leaves of similar images, and searched within each by short sketches of the thumbnails.
"""

from collections.abc import Iterator

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.compiled import kernel
from shoal.compute.randomness import generator, sample
from shoal.compute.subspace import leading_axes
from shoal.compute.threads import map_threads

SIDE = 16  # of a thumbnail
CLOSE = 0.03  # at 0.01, small JPEG copies and some brightened ones are missed
NEIGHBOR, TIMES_CLOSER = 20, 10
ALL_PAIRS_ROWS = 2048
LEAF_ROWS, TREES, SKETCH_AXES = 512, 3, 32


def thumbnails(images: np.ndarray) -> np.ndarray:
    """The mean of each part of each image. Bytes stay bytes.  (N, H, W, C) -> (N, C, parts)"""
    count, height, width, channels = images.shape
    ys, xs = (np.linspace(0, side, min(side, SIDE) + 1).astype(int) for side in (height, width))
    means = _means(images.reshape(count, height, width * channels), ys, xs, channels)
    return (means + 0.5).astype(np.uint8) if images.dtype == np.uint8 else means


def near_pairs(thumbs: np.ndarray) -> np.ndarray:
    """The positions (pairs, 2) of near copies among thumbnails of different images."""
    if len(thumbs) <= ALL_PAIRS_ROWS:
        sketches = units(thumbs)
        leaves = [np.flatnonzero(sketches.any(axis=1))]
    else:
        sketches = _sketches(thumbs)
        not_blank = np.flatnonzero(sketches.any(axis=1))
        seeds = [generator(0, "leaves", tree) for tree in range(TREES)]
        trees = map_threads(lambda rng: list(_leaves(sketches, not_blank, rng)), seeds)
        leaves = [leaf for tree in trees for leaf in tree]
    return np.vstack(map_threads(lambda leaf: _pairs_in(leaf, sketches, thumbs), leaves))


def copy_limits(distances: np.ndarray) -> np.ndarray:
    """How close a copy must be, from the sorted distances to the neighbours.  (N, k) -> (N,)"""
    return np.minimum(distances[:, -1] / TIMES_CLOSER, CLOSE)


def in_one_plane(thumbs: np.ndarray) -> np.ndarray:
    """So that `units` leaves them their mean colour."""
    count, channels, parts = thumbs.shape
    return thumbs.reshape(count, 1, channels * parts)


def _pairs_in(leaf: np.ndarray, sketches: np.ndarray, thumbs: np.ndarray) -> np.ndarray:
    """Cosine distance is half the squared distance of unit vectors. A sketch's is never more."""
    from shoal.neighbors.search import Index

    points, none = sketches[leaf], np.empty((0, 2), np.intp)
    if len(leaf) < 3:
        return none
    index = Index(points, "l2")
    close = np.flatnonzero(index.search(points, 2).distances[:, 1] ** 2 / 2 < CLOSE)
    if not len(close):
        return none
    found = index.search(points[close], min(NEIGHBOR + 1, len(leaf)))
    distances = found.distances**2 / 2
    limits = copy_limits(distances)
    row, rank = np.nonzero((distances < limits[:, None]) & (found.indices != close[:, None]))
    pairs = leaf[np.column_stack([close[row], found.indices[row, rank]])]
    a, b = thumbs[pairs[:, 0]], thumbs[pairs[:, 1]]
    same_colour = _distances(in_one_plane(a), in_one_plane(b)) < CLOSE
    return pairs[same_colour & (_distances(a, b) < limits[row])]


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sum((units(a) - units(b)) ** 2, axis=1) / 2


def _sketches(thumbs: np.ndarray) -> np.ndarray:
    some = units(thumbs[sample(len(thumbs), 2 * LEAF_ROWS, seed=0)])
    axes = leading_axes(some - some.mean(axis=0), SKETCH_AXES, iterations=2, seed=0)
    parts = row_blocks(len(thumbs), 4 * some.shape[1])
    return np.vstack(map_threads(lambda part: units(thumbs[part]) @ axes, parts))


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the rows along the line through two of them, again and again."""
    if len(rows) <= LEAF_ROWS:
        yield rows
        return
    a, b = points[rows[rng.integers(len(rows), size=2)]]
    order = np.argpartition(points.take(rows, axis=0) @ (a - b), len(rows) // 2)
    for half in np.split(rows[order], [len(rows) // 2]):
        yield from _leaves(points, half, rng)


@kernel
def _means(lines: np.ndarray, ys: np.ndarray, xs: np.ndarray, channels: int) -> np.ndarray:
    down, across = len(ys) - 1, len(xs) - 1
    out = np.empty((len(lines), channels, down * across), np.float32)
    band = np.empty(lines.shape[2], np.float32)
    for i in range(len(lines)):
        for row in range(down):
            band[:] = 0
            for y in range(ys[row], ys[row + 1]):
                line = lines[i, y]
                for j in range(len(band)):
                    band[j] += line[j]
            for column in range(across):
                left, right = xs[column], xs[column + 1]
                share = np.float32(1) / np.float32((ys[row + 1] - ys[row]) * (right - left))
                for c in range(channels):
                    total = np.float32(0)
                    for x in range(left, right):
                        total += band[np.uint64(x * channels + c)]
                    out[i, c, row * across + column] = total * share
    return out


@kernel
def units(thumbs: np.ndarray) -> np.ndarray:
    """Each thumbnail less its mean colour, at length 1, or 0 if it is blank.  (N, C · parts)"""
    count, channels, parts = thumbs.shape
    out = np.empty((count, channels * parts), np.float32)
    for i in range(count):
        unit, square = out[i], 0.0
        for c in range(channels):
            plane, target, total = thumbs[i, c], unit[c * parts :], 0.0
            for j in range(parts):
                total += plane[j]
            mean = np.float32(total / parts)
            for j in range(parts):
                target[j] = plane[j] - mean
        for j in range(len(unit)):
            square += unit[j] * np.float64(unit[j])
        unit *= np.float32(1 / np.sqrt(square) if square > 0 else 0)
    return out
