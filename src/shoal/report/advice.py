"""What a run's curves and grid suggest, in words."""

from collections.abc import Callable, Container, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shoal.nn.schedules import constant
from shoal.text import setting_text

STRAIGHT = 0.6  # the second half's fall in loss, relative to the first's, in a straight curve
NO_GAP, WIDE_GAP = 0.02, 0.12  # between training and validation accuracy
LOWEST = {"n_neighbors": 1, "reg": 0, "dropout": 0, "label_smoothing": 0, "shift": 0, "whiten": 0}
HIGHEST = {"lr_decay": 1, "whiten": 1}
SHARES = "dropout", "label_smoothing", "lr_decay", "whiten", "momentum", "crop"
RATES = "reg", "learning_rate", "weight_scale", "temperature", "mixup"  # even if written as 1 or 10
RATE_TOO_LOW = (
    "The learning rate looks too low: the loss had not begun to level off. "
    "Raise learning_rate, or train for more epochs."
)


def rate_looks_low(loss: np.ndarray, schedule: Callable[[float], float] = constant) -> bool:
    """Whether the loss still falls in a straight line, or has hardly moved.

    Progress is counted in the summed learning rate, so that a schedule does not bend the line.
    """
    if len(loss) < 30:
        return False
    travelled = np.cumsum([schedule(t) for t in (np.arange(len(loss)) + 0.5) / len(loss)])
    share = travelled / travelled[-1]
    start, end = loss[:3].mean(), loss[share > 0.9].mean()
    middle = loss[abs(share - 0.5) < 0.1].mean()
    stuck = abs(start - end) < 0.02 * start and loss.std() < 0.02 * start
    return bool(stuck or (start > end and middle - end > STRAIGHT * (start - middle)))


def on_gap(
    train: float, val: float, measure: str, linear: bool, tuned: Container[str]
) -> list[str]:
    """From a `measure` on both sets of rows. A setting that was `tuned` is no remedy."""
    scores = f"its {measure} is {train:.1%} on training data and {val:.1%} on validation data"
    if train - val > WIDE_GAP:
        settings = ("reg",) if linear else ("reg", "dropout")
        remedies = ["More data", *(f"a larger {name}" for name in settings if name not in tuned)]
        return [
            f"The model looks overfitted: {scores}. {' or '.join(remedies)} should narrow the gap."
        ]
    if train - val < NO_GAP and train < 0.9:
        larger = "a net" if linear else "more hidden units"
        return [
            f"The model looks too small: {scores}, so it cannot even fit what it has seen. "
            f"Unless the classes overlap, {larger} or better features should do better."
        ]
    return []


class Edge(NamedTuple):
    """A setting whose best value is the first or last tried."""

    name: str
    sentence: str
    further: list[Any]  # that value, and some beyond it


def on_grid(trials: Sequence[Mapping[str, Any]], extended: bool = False) -> list[str]:
    return [edge.sentence for edge in edges(trials, extended)]


def edges(trials: Sequence[Mapping[str, Any]], extended: bool = False) -> list[Edge]:
    """`trials` are best first.

    An `extended` grid is shoal's own, which went on past its edges as far as it could.
    """
    found, winner = [], trials[0]
    finished = [trial for trial in trials if trial["trained"] == 1]
    as_good = [trial for trial in finished if trial["val_score"] >= winner["val_score"]]
    for name, best in winner["params"].items():
        sizes = {magnitude(trial["params"][name]) for trial in trials}
        own, short = magnitude(best), name.rpartition("__")[2]
        tied = any(magnitude(trial["params"][name]) != own for trial in as_good)
        # Larger windows may not fit into the cells.
        if None in sizes or len(sizes) < 2 or tied or short == "windows":
            continue
        edge = "the last that shoal train tries" if extended else "on the edge of its grid"
        how = ", which shoal tune can try" if extended else ""
        for end, limits, word in ((min, LOWEST, "lower"), (max, HIGHEST, "higher")):
            if own == end(size for size in sizes if size is not None) and own != limits.get(short):
                sentence = (
                    f"The best {name}, {setting_text(best)}, is {edge}: "
                    f"a {word} value may do better{how}."
                )
                further = [
                    _beyond(short, best, steps if end is max else -steps) for steps in range(3)
                ]
                found.append(Edge(name, sentence, list(dict.fromkeys(further))))
    return found


def _beyond(name: str, value: Any, steps: int) -> Any:
    """Counts double at each step, shares halve their way to 0 or 1, and the rest triple."""
    if isinstance(value, tuple | list):
        return tuple(_beyond(name, width, steps) for width in value)
    if name in SHARES:
        return value * 2**steps if steps <= 0 else 1 - (1 - value) / 2**steps
    if isinstance(value, int) and name not in RATES:
        return max(round(value * 2**steps), LOWEST.get(name, 1)) if value else max(steps, 0)
    return value * 3**steps


def magnitude(value: Any) -> float | None:
    """Where a setting lies along its axis, if the axis has an order."""
    if isinstance(value, tuple | list) and all(isinstance(width, int) for width in value):
        return sum(value)
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else None
