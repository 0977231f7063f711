"""What a run's curves and grid suggest, in words."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from shoal.nn.schedules import constant
from shoal.text import setting_text

STRAIGHT = 0.6  # the second half's fall in loss, relative to the first's, in a straight curve
NO_GAP, WIDE_GAP = 0.02, 0.12  # between training and validation accuracy
LOWEST = {"n_neighbors": 1, "reg": 0, "dropout": 0, "label_smoothing": 0, "shift": 0, "whiten": 0}
HIGHEST = {"lr_decay": 1, "whiten": 1}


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


def on_training(train: float, val: float, low_rate: bool) -> list[str]:
    if low_rate:
        return [
            "The learning rate looks too low: the loss had not begun to level off. "
            "Raise learning_rate, or train for more epochs."
        ]
    scores = f"{train:.1%} on training data and {val:.1%} on validation data"
    if train - val > WIDE_GAP:
        return [
            f"The model looks overfitted: it scores {scores}. "
            "More data, a larger reg or dropout should narrow the gap."
        ]
    if train - val < NO_GAP and train < 0.9:
        return [
            f"The model looks too small: it scores {scores}, so it cannot even fit what it has "
            "seen. Try a net with more hidden units, or better features."
        ]
    return []


def on_grid(trials: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name each setting whose best value is the first or last tried. `trials` are best first."""
    advice, winner = [], trials[0]
    for name, best in winner["params"].items():
        tried = [(magnitude(t["params"][name]), t) for t in trials if name in t["params"]]
        sizes = {size for size, _ in tried}
        own, short = magnitude(best), name.rpartition("__")[2]
        tied = any(size != own and t["rank"] == winner["rank"] for size, t in tried)
        if None in sizes or len(sizes) < 2 or tied:
            continue
        for end, limits, word in ((min, LOWEST, "lower"), (max, HIGHEST, "higher")):
            if own == end(size for size in sizes if size is not None) and own != limits.get(short):
                advice.append(
                    f"The best {name}, {setting_text(best)}, is on the edge of its grid: "
                    f"a {word} value may do better."
                )
    return advice


def magnitude(value: Any) -> float | None:
    """Where a setting lies along its axis, if the axis has an order."""
    if isinstance(value, tuple | list) and all(isinstance(width, int) for width in value):
        return sum(value)
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else None
