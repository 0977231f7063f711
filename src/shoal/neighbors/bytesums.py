"""Sums over pairs of bytes, many pairs at a time.

Given a plain loop, Numba takes only as many bytes at a time as there are int32 totals in a
register, a quarter of what the CPU can do. These sums spell the width out in LLVM's portable
vector types, and LLVM picks each CPU's own instructions. Rows must be contiguous.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, register_jitable

WIDE, NARROW = 256, 16


def _lane_sum(term: Callable[[Any, Any, Any], Any], lanes: int) -> Any:
    """A compiled function (a, b, j) -> Σ term(a[i], b[i]) for i in range(j, j + lanes)."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), lanes) for bits in (8, 32))

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        def load(which: int) -> Any:
            row = context.make_array(signature.args[which])(context, code, arguments[which])
            start = code.bitcast(code.gep(row.data, [arguments[2]]), narrow.as_pointer())
            return code.zext(code.load(start, align=1), wide)

        name, kind = f"llvm.vector.reduce.add.v{lanes}i32", ir.FunctionType(wide.element, [wide])
        add_lanes = get_or_insert_function(code.module, kind, name)
        return code.call(add_lanes, [term(code, load(0), load(1))])

    return intrinsic(lambda _, a, b, j: (types.int32(a, b, types.intp), generate))


def _absolute_difference(code: Any, x: Any, y: Any) -> Any:
    difference = code.sub(x, y)
    negative = code.icmp_signed("<", difference, difference.type(None))
    return code.select(negative, code.neg(difference), difference)


def _minus_squared_difference(code: Any, x: Any, y: Any) -> Any:
    """(x − y)(y − x). LLVM multiplies two 16-bit factors twice as fast as it squares one."""
    a, b = (code.trunc(v, ir.VectorType(ir.IntType(16), x.type.count)) for v in (x, y))
    return code.mul(code.sext(code.sub(a, b), x.type), code.sext(code.sub(b, a), x.type))


def _product(code: Any, x: Any, y: Any) -> Any:
    return code.mul(x, y)


def _row_sum(term: Callable[[Any, Any, Any], Any]) -> Callable[[np.ndarray, np.ndarray], int]:
    """A compiled function (a, b) -> Σ term(a[j], b[j]) over two rows."""
    wide, narrow, single = (_lane_sum(term, lanes) for lanes in (WIDE, NARROW, 1))

    def total(a: np.ndarray, b: np.ndarray) -> int:
        result = j = 0
        while j + WIDE <= len(a):
            result, j = result + wide(a, b, j), j + WIDE
        while j + NARROW <= len(a):
            result, j = result + narrow(a, b, j), j + NARROW
        while j < len(a):
            result, j = result + single(a, b, j), j + 1
        return result

    total.__qualname__ = term.__name__
    return register_jitable(forceinline=True)(total)


absolute_differences = _row_sum(_absolute_difference)
minus_squared_differences = _row_sum(_minus_squared_difference)
dot = _row_sum(_product)
