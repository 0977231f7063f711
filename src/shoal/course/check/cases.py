"""A case is one call, its right outputs, and the outputs that known mistakes would give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal import course
from shoal.course.check.calls import Caller

Call = Callable[..., Mapping[str, Any]]

# Rows, inputs and classes. No two sizes are equal or double, so a ratio or a shape names its size.
N, D, C = 7, 12, 5
IMAGE = (3, 2, 2)


@dataclass(frozen=True)
class Case:
    call: Call
    arguments: Mapping[str, Any]
    expected: Mapping[str, Any]
    # Each likely cause, with the outputs that it would give.
    mistakes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # What sets this case apart from the earlier ones, which have passed by the time that it runs.
    situation: str = ""
    cause: str = ""  # if the numbers point to no other
    tolerance: float = 1e-5  # as a share of the largest expected value; float32 passes
    remark: bool = False  # a failure is worth knowing of, but the function still counts as right
    zeros_are_stub: bool = True


def reference(call: Call, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `shoal.course` gives."""
    return Caller(course).run(call, name, arguments)


def normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape)


def labels(n: int) -> np.ndarray:
    """Every class, some of them twice, and in no order."""
    return (3 * np.arange(n) + 1) % C
