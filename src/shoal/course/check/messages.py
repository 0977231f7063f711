"""What the parent and the child process say to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

# Numbers; or None for what is missing; or words for what cannot be held as numbers.
Value = np.ndarray | str | None


@dataclass(frozen=True)
class Request:
    """Import `module`, and run `call(caller, name, **arguments)`, one of the functions in `calls`.

    The student's functions that are named in `replaced` give way to the reference's meanwhile.
    """

    module: str
    name: str
    call: Callable[..., Mapping[str, Any]]
    arguments: Mapping[str, Any]
    seconds: float
    replaced: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Reply:
    outputs: Mapping[str, Value] = field(default_factory=dict)
    changed: tuple[str, ...] = ()  # the inputs that were changed in place
    reached: frozenset[str] = frozenset()  # those of `replaced` that were called
    failure: Literal["absent", "stub", "error", "memory"] | None = None
    message: str = ""
