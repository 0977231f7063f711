"""The axes on which a bound projects its rows. Any orthonormal ones give a valid bound."""

import numpy as np

from shoal.compute.int8 import MOST_TERMS, SEVEN_BITS, byte_product, bytes_are_faster, encode
from shoal.compute.limits import single_threaded_blas
from shoal.compute.subspace import orthonormal

AXES = 128
AXES_ROWS = 2048  # from which the axes are found


class Axes:
    """Orthonormal axes that span nearly what the orthonormal `directions` (D, r) do.

    They are `codes @ turn`, where the codes are whole numbers, so that pixels can be projected by a
    product of bytes. The turn also mixes the axes: a row's length is then spread evenly over them,
    and its own codes lose the least.
    """

    def __init__(self, directions: np.ndarray) -> None:
        self.count = directions.shape[1]
        codes = np.empty(directions.T.shape, np.int8)
        encode(np.ascontiguousarray(directions.T, np.float32), SEVEN_BITS, 0, codes, 0)
        self.codes = np.ascontiguousarray(codes.T)
        whole = self.codes.astype(np.float64)
        mixing = orthonormal(np.random.default_rng(0).standard_normal((self.count, self.count)))
        with single_threaded_blas():
            squares, basis = np.linalg.eigh(whole.T @ whole)
            distinct = squares > 1e-6 * squares.max()  # rounding can make two directions one
            self.turn = basis[:, distinct] / np.sqrt(squares[distinct]) @ mixing[distinct]
            self.matrix = (whole @ self.turn).astype(np.float32)

    def project_bytes(self, rows: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
        """(rows − centre) · scale @ matrix, for `uint8` rows and centre."""
        if not bytes_are_faster() or len(centre) > MOST_TERMS:
            return np.subtract(rows, centre, dtype=np.float32) @ self.matrix * np.float32(scale)
        sums = byte_product(rows, self.codes).astype(np.float64)
        sums -= byte_product(centre[None], self.codes)
        return (sums @ (self.turn * scale)).astype(np.float32)
