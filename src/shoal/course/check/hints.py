"""From numbers that differ to a likely cause. A hint asks a question, and gives no formula."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal.course.check.cases import C, Case, N
from shoal.course.check.messages import Value
from shoal.text import listing

FACTORS = {
    N: f"it is N = {N} times too large: is the 1/N missing?",
    1 / N: f"it is N = {N} times too small: is there a mean in place of a sum, or a second 1/N?",
    C: f"it is {C} times too large, the number of columns: is a sum over the wrong axis?",
    1 / C: f"it is {C} times too small, the number of columns: is there a mean in place of a sum?",
    N / C: "is it divided by the number of classes, in place of the number of rows?",
    -1: "it has the wrong sign",
}


def agree(got: Value, expected: Any, tolerance: float) -> bool:
    if not isinstance(got, np.ndarray) or isinstance(expected, str):
        return isinstance(got, str) and isinstance(expected, str) and got == expected
    expected = np.asarray(expected, float)
    if got.shape != expected.shape and not (expected.ndim == 0 and got.size == 1):
        return False
    with np.errstate(all="ignore"):
        return bool(np.all(np.abs(got - expected) <= tolerance * np.abs(expected).max()))


def looks_unwritten(got: Value, case: Case) -> bool:
    """Whether an output is None, zeros or one of the inputs."""
    if not isinstance(got, np.ndarray):
        return got is None
    inputs = [*case.arguments.values(), *case.arguments.get("inputs", {}).values()]
    is_input = any(isinstance(x, np.ndarray) and np.array_equal(got, x) for x in inputs)
    return is_input or (case.zeros_are_stub and not got.any())


def explain(case: Case, outputs: Mapping[str, Value], wrong: Sequence[str]) -> str:
    """A sentence for each cause: the outputs that share it, a value that differs, and the cause."""
    by_cause: dict[str, list[str]] = {}
    with np.errstate(all="ignore"):
        for name in wrong:
            by_cause.setdefault(_cause(case, name, outputs.get(name)), []).append(name)
        sentences = []
        for cause, (first, *others) in list(by_cause.items())[:3]:
            text = _difference(first, outputs.get(first), case.expected[first])
            if others:
                text += f" ({listing(others, 4)} {'differ' if others[1:] else 'differs'} too)"
            sentences.append(f"{text}; {cause}" if cause else text)
    text = " ".join(text if text.endswith("?") else f"{text}." for text in sentences)
    right = [name for name in case.expected if name not in wrong]
    if right and not case.cause:
        text += f" Right: {listing(right)}."
    return in_situation(case, text)


def in_situation(case: Case, text: str) -> str:
    return f"{case.situation[0].upper()}{case.situation[1:]}: {text}" if case.situation else text


def _difference(name: str, got: Value, expected: Any) -> str:
    if not isinstance(got, np.ndarray) or isinstance(expected, str):
        wanted = expected if isinstance(expected, str) else _kind(expected)
        return f"{name} is {'missing' if got is None else got}, and should be {wanted}"
    if expected.ndim == 0 and got.size == 1:
        return f"{name} is {got.item():.6g}, and should be {expected.item():.6g}"
    if got.shape != expected.shape:
        return f"{name} has shape {got.shape}, and should be {_kind(expected)}"
    worst = np.unravel_index(np.argmax(np.abs(got - expected)), got.shape)  # a NaN counts as worst
    place = ", ".join(map(str, worst))
    return f"{name} at [{place}] is {got[worst]:.6g}, and should be {expected[worst]:.6g}"


def _kind(expected: np.ndarray) -> str:
    return f"of shape {expected.shape}" if expected.ndim else "one number"


def _cause(case: Case, name: str, got: Value) -> str:
    expected = case.expected[name]
    if not isinstance(got, np.ndarray) or isinstance(expected, str):
        return case.cause
    for cause, outputs in case.mistakes.items():
        if name in outputs and agree(got, outputs[name], case.tolerance):
            return cause
    if got.shape != expected.shape and (expected.ndim or got.size != 1):
        return _shape_cause(got, expected)
    if case.cause:
        return case.cause
    if not np.isfinite(got).all():
        return "is there a division by zero, or a root or logarithm of a negative number?"
    for factor, cause in FACTORS.items():
        if agree(got, factor * expected, case.tolerance):
            return cause
    if expected.size > 1 and got.any():
        factor = np.sum(got * expected) / np.sum(expected * expected)
        if agree(got, factor * expected, case.tolerance):
            return f"every value is {factor:.4g} times the right one: check the constant factors"
        if np.array_equal(got, np.round(got)) and not np.array_equal(expected, np.round(expected)):
            return "the values are whole numbers: is the array's type an integer?"
    return ""


def _shape_cause(got: np.ndarray, expected: np.ndarray) -> str:
    if got.squeeze().shape == expected.shape:
        return "it has an extra axis of length 1: is a sum keeping its axis?"
    if got.shape == expected.shape[::-1]:
        return "is it transposed?"
    if got.size == expected.size:
        return "is it reshaped to the shape of its input?"
    return "is a sum or a choice made over the wrong axis, or left out?"
