"""Comparing many bounds at once, which no plain loop makes Numba do. See `bytesums.py`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from shoal.compute.compiled import inlined

CHUNK = 64


@inlined
def within(values: np.ndarray, start: int, limit: np.float32) -> np.uint64:
    """Bit j is set if the float32 values[start + j] exists and is within `limit`, for j < CHUNK."""
    if start + CHUNK <= len(values):
        return _whole_chunk_within(values, start, limit)
    bits = np.uint64(0)
    for j in range(len(values) - start):
        bits |= np.uint64(values[start + j] <= limit) << np.uint64(j)
    return bits


def _compare(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
    values, start, limit = arguments
    floats, lanes = (ir.VectorType(kind, CHUNK) for kind in (ir.FloatType(), ir.IntType(32)))
    data = context.make_array(signature.args[0])(context, code, values).data
    chunk = code.load(code.bitcast(code.gep(data, [start]), floats.as_pointer()), align=4)
    first = code.insert_element(floats(None), limit, lanes.element(0))
    limits = code.shuffle_vector(first, first, lanes(None))
    return code.bitcast(code.fcmp_ordered("<=", chunk, limits), ir.IntType(CHUNK))


@intrinsic
def _whole_chunk_within(_: Any, values: Any, start: Any, limit: Any) -> Any:
    return types.uint64(values, types.intp, types.float32), _compare


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def count_zeros(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), count_zeros
