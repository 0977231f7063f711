"""Exact products of 8-bit matrices, through ONNX Runtime.

A CPU with 8-bit dot products (VNNI) multiplies bytes four times as fast as floats. One without them
adds pairs of products in 16 bits, which hold 2 · 255 · 63 but not 2 · 255 · 127. So one factor
keeps to 7 bits, and then every CPU gives the same sums.
"""

import sys
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.runtime import session

SEVEN_BITS, EIGHT_BITS = 63, 127  # the largest code of each size
ZERO = 64  # of unsigned codes of 7 bits, which so stay below 128
MOST_TERMS = 2**17  # in one sum, which then fits in an int32
SMALLEST_STEP = 1e-18  # the product of two is still a normal float32


@cache
def bytes_are_faster() -> bool:
    """Whether this CPU multiplies bytes faster than floats.

    It goes by the CPU's instructions and not by a timing, so that a run can be repeated. Apple's
    chips have a matrix unit that only the float products use.
    """
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*simd.get("baseline", ()), *simd.get("found", ())}
    return bool(found & {"AVX2", "X86_V3"}) or ("ASIMDDP" in found and sys.platform != "darwin")


def byte_product(a: np.ndarray, b: np.ndarray, zero: int = 0) -> np.ndarray:
    """(a − zero) @ b.  uint8 (N, D), int8 (D, H) -> int32 (N, H)

    Exact if all of `a` is below 128, or all of `b` is within ±63.
    """
    inputs = {"a": a, "b": b, "zero": np.array(zero, np.uint8)}
    return _session("byte_product").run(["out"], inputs)[0]


def transposed(a: np.ndarray) -> np.ndarray:
    """aᵀ as a new array of bytes, eight times as fast as NumPy copies it."""
    return _session("transposed").run(["out"], {"a": a.view(np.uint8)})[0].view(a.dtype)


@kernel
def encode(rows: np.ndarray, largest: int, zero: int, codes: np.ndarray, start: int) -> np.ndarray:
    """Round each float32 row to whole steps of its own, at most `largest` of them.

    Returns the steps, such that rows[i, start + j] ≈ steps[i] · (codes[i, j] − zero).
    """
    steps = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        row, target, peak = rows[i, start:], codes[i], np.int32(0)
        for j in range(len(target)):  # a float's size has the order of its bits, which vectorise
            peak = np.int32(max(peak, np.int32(np.float32(row[j]).view(np.int32) & 0x7FFFFFFF)))
        steps[i] = np.maximum(np.int32(peak).view(np.float32) / np.float32(largest), SMALLEST_STEP)
        gain, shift = np.float32(1) / steps[i], np.float32(zero + 1.5 * 2**23)
        # So large a sum is rounded to a whole number, which stands in its last bits.
        for j in range(len(target)):
            target[j] = np.float32(row[j] * gain + shift).view(np.int32)
    return steps


@kernel
def encode_columns(rows: np.ndarray, largest: int, zero: int, codes: np.ndarray) -> np.ndarray:
    """As `encode`, with a step for each column: rows[i, j] ≈ steps[j] · (codes[i, j] − zero)."""
    peaks = np.zeros(rows.shape[1], np.int32)
    for row in rows.view(np.int32):
        for j in range(len(row)):
            peaks[j] = max(peaks[j], np.int32(row[j] & 0x7FFFFFFF))
    steps = np.maximum(peaks.view(np.float32) / np.float32(largest), np.float32(SMALLEST_STEP))
    gains, shift = np.float32(1) / steps, np.float32(zero + 1.5 * 2**23)
    for i in range(len(rows)):
        row, target = rows[i], codes[i]
        for j in range(len(row)):
            target[j] = np.float32(row[j] * gains[j] + shift).view(np.int32)
    return steps


@cache
def _session(name: str) -> Any:
    """A graph of one node, run on the calling thread. `tests/test_int8.py` has each one's text."""
    return session((files("shoal.compute") / f"{name}.onnx").read_bytes())
