"""Checks of settings, whose errors give the name, the value and the way out."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from shoal.text import listing


class MisfitError(ValueError):
    """A setting that is sound, but does not suit these rows. In a sweep, its trial fails alone."""


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if isinstance(value, str) and value in choices:
        return
    near = get_close_matches(str(value), list(choices), n=1)
    hint = f"did you mean {near[0]!r}? Choose" if near else "choose"
    raise ValueError(f"{name}={value!r} is unknown; {hint} from {listing(list(choices), 50)}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name}={value!r}; use a whole number, {least} or more")


def check_seed(value: Any) -> None:
    if value is not None and not hasattr(value, "bytes"):  # as NumPy's generators have
        check_count("random_state", value, least=0)


def check_flag(name: str, value: Any) -> None:
    if value not in (False, True):
        raise ValueError(f"{name}={value!r}; use False or True")


def check_positive(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name}={value!r}; use a number above 0")


def check_range(name: str, value: Any, below: float = math.inf) -> None:
    """0 <= value < below."""
    if not (isinstance(value, Real) and 0 <= float(value) < below):
        limit = f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name}={value!r}; use a number that is 0 or more{limit}")
