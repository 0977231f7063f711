"""Lower bounds on L2 and cosine distances, from a product of bytes.

Each vector is rounded to whole steps of its own size, x = s·c + r, and the length e of r is kept.
By Cauchy and Schwarz, q·x <= s_q s_x (c_q·c_x) + e_q ‖x‖ + (‖q‖ + e_q) e_x, where c_q·c_x is exact.
`docs/rounding.md` derives the allowance for rounding.
"""

from typing import NamedTuple

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.int8 import EIGHT_BITS, SEVEN_BITS, byte_product, encode, transposed
from shoal.compute.threads import map_threads
from shoal.neighbors.euclidean import EuclideanBound
from shoal.neighbors.matrix import blocks_of

ALLOWANCE = 2.0**-16  # of the squared norms, for the float32 arithmetic of `_bounds`
KEPT_BYTES = 2**28  # of codes; larger sets are coded a tile at a time
QUERY_ZERO = 128
STEP, ERROR, LENGTH, LEFTOVER, SQUARE = range(5)


class Coded(NamedTuple):
    codes: np.ndarray
    terms: np.ndarray  # (5, N): each vector's STEP, ERROR, LENGTH, LEFTOVER and SQUARE


class CodedBound:
    """The bound `inner`, projected or not, with its product taken in bytes."""

    tile_rows, tile_queries = 2048, 256

    def __init__(self, inner: EuclideanBound) -> None:
        self.inner, self.unit, rows = inner, inner.unit, inner.rows
        self._kept: Coded | None = None
        if len(rows) * inner.width <= KEPT_BYTES:
            codes = np.empty((len(rows), inner.width), np.int8)
            terms = np.empty((5, len(rows)), np.float32)

            def fill(part: slice) -> None:
                codes[part], terms[:, part] = self._coded_rows(part)

            map_threads(fill, blocks_of(rows, cached=True))
            self._kept = Coded(codes, terms)

    def of_queries(self, queries: np.ndarray) -> tuple[Coded, np.ndarray]:
        coded = self._coded(queries, EIGHT_BITS, QUERY_ZERO, np.uint8)
        return coded, self.inner.offsets(coded.terms[SQUARE])

    def of_rows(self, tile: slice) -> Coded:
        if self._kept:
            codes, terms = self._kept.codes[tile], self._kept.terms[:, tile].copy()
        else:
            codes, terms = self._coded_rows(tile)
        return Coded(transposed(codes), terms)

    def between(self, queries: Coded, rows: Coded) -> np.ndarray:
        bounds = byte_product(queries.codes, rows.codes, QUERY_ZERO).view(np.float32)
        _bounds(bounds, queries.terms, rows.terms)
        return bounds

    def _coded_rows(self, part: slice) -> Coded:
        return self._coded(self.inner.rows[part], SEVEN_BITS, 0, np.int8)

    def _coded(self, rows: np.ndarray, largest: int, zero: int, dtype: type) -> Coded:
        vectors, leftovers, squares = self.inner.sketch(rows)
        codes: np.ndarray = np.empty(vectors.shape, dtype)
        terms = np.empty((5, len(rows)), np.float32)
        terms[STEP] = encode(vectors, largest, zero, codes, 0)
        _measure(vectors, codes, zero, terms)
        terms[LEFTOVER], terms[SQUARE] = leftovers, squares - ALLOWANCE * np.abs(squares)
        return Coded(codes, terms)


@kernel
def _measure(vectors: np.ndarray, codes: np.ndarray, zero: int, terms: np.ndarray) -> None:
    """Fill in the length of each vector, and of what its codes lost."""
    for i in range(len(vectors)):
        vector, code, step = vectors[i], codes[i], np.float64(terms[STEP, i])
        lost = square = 0.0
        for j in range(len(vector)):
            value = np.float64(vector[j])
            lost += (value - step * np.int32(code[j] - zero)) ** 2
            square += value * value
        terms[ERROR, i], terms[LENGTH, i] = np.sqrt(lost), np.sqrt(square)


@kernel
def _bounds(out: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> None:
    """Turn the integer products, whose bits `out` holds, into ‖x‖² − 2 (the most that q·x is)."""
    steps, errors, lengths = rows[STEP], rows[ERROR], rows[LENGTH]
    leftovers, squares, two = rows[LEFTOVER], rows[SQUARE], np.float32(2)
    for i in range(len(out)):
        step, error, leftover = queries[STEP, i], queries[ERROR, i], queries[LEFTOVER, i]
        reach, line = queries[LENGTH, i] + error, out[i]
        for j in range(len(line)):
            most = np.float32(np.float32(line[j]).view(np.int32)) * steps[j] * step
            most += error * lengths[j] + reach * errors[j] + leftover * leftovers[j]
            line[j] = squares[j] - two * most
