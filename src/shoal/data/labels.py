"""Labels as they were written, and their positions among the classes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal.data.readers.names import natural

LONG_TEXT = 100  # characters; NumPy's own text arrays give every item the room of the longest
WHOLE = "(0|-?[1-9][0-9]{0,17})"
ZEROS = "[.,](0{1,2}|0{4,})"  # three zeros may be thousands


def text_array(texts: Sequence[str]) -> np.ndarray:
    # NumPy's text would also lose a last NUL, and so merge two labels.
    awkward = any(len(text) > LONG_TEXT or text.endswith("\0") for text in set(texts))
    return np.array(texts, object if awkward else str)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Two classes of one name stay two, as "crane (134)" and "crane (517)"."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)]


def as_written(parts: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[Any]]:
    """Integers if each part has them plainly, all as 7 or all as 7.0. Otherwise 007 is not 7."""
    numbers: dict[str, int] = {}
    for labels in parts.values():
        distinct = set(labels)
        patterns = WHOLE, WHOLE + ZEROS
        if not any(all(re.fullmatch(pattern, text) for text in distinct) for pattern in patterns):
            return parts
        numbers |= {text: int(re.split("[.,]", text)[0]) for text in distinct}
    return {part: list(map(numbers.__getitem__, labels)) for part, labels in parts.items()}


def numbered(name: str, parts: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The labels that occur in any part, in natural order, and each part's positions in them."""
    lists = {part: y.tolist() if isinstance(y, np.ndarray) else y for part, y in parts.items()}
    distinct = set().union(*lists.values())
    kinds = {isinstance(label, str) for label in distinct}
    if len(kinds) > 1:
        raise ValueError(f"{name} has numbers as labels in one split, and text in another")
    if kinds == {True}:
        classes = text_array(sorted(distinct, key=natural))
    else:
        types = [y.dtype for y in parts.values() if isinstance(y, np.ndarray)]
        classes = np.array(sorted(distinct), np.result_type(*types) if types else None)
    position = {label: i for i, label in enumerate(classes.tolist())}
    return classes, {
        p: np.fromiter(map(position.get, y), np.intp, len(y)) for p, y in lists.items()
    }


def matched(given: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The position of each given class among the known ones, or −1. 7 is "7", and else 7.0."""
    position = {str(label): i for i, label in enumerate(known.tolist())}
    numbers = [_number(text) for text in position]
    once = Counter(numbers)
    by_value = {n: i for i, n in enumerate(numbers) if n is not None and once[n] == 1}
    texts = map(str, given.tolist())
    return np.array([position.get(t, by_value.get(_number(t), -1)) for t in texts], np.intp)


def _number(text: str) -> Any:
    """Without needless zeros, if it is plainly a number."""
    if re.fullmatch(f"{WHOLE}({ZEROS})?", text):
        return re.split("[.,]", text)[0]
    return None
