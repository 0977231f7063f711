"""Which classes are taken for which, with the rows behind each count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoal.report.cards import Card, label_text
from shoal.report.scores import Scores

MOST_CLASSES, MOST_CELLS = 26, 300  # of a matrix; with more, the worst confusions are listed
MOST_PAIRS = 20  # in that list
MOST_CARDS = 200  # behind all the counts; in a fuller matrix, each still has one
MOST_IN_A_PANEL, MOST_RIGHT = 12, 3


class Panel(NamedTuple):
    title: str
    note: str
    cards: Sequence[Card]


class Cell(NamedTuple):
    true: str
    predicted: str
    rows: int
    share: float  # of the true class's rows
    right: bool
    panel: int


@dataclass(frozen=True)
class Confusions:
    """The first of the `panels` shows until the reader picks a cell."""

    classes: Sequence[str]  # of the matrix; none if there are too many
    cells: dict[tuple[int, int], Cell]  # by true and predicted class, the largest first
    panels: Sequence[Panel]


def confusions(scores: Scores, cards_of: Callable[[np.ndarray], Sequence[Card]]) -> Confusions:
    """`cards_of` makes a card for each of some scored rows, and is called once."""
    sizes, taken, _ = scores.counts
    present = np.flatnonzero(sizes + taken)
    pairs = scores.commonest_pairs(with_right=True)
    as_matrix = len(present) <= MOST_CLASSES and len(pairs) <= MOST_CELLS
    members = _rows_by_pair(scores, pairs if as_matrix else scores.commonest_pairs()[:MOST_PAIRS])
    most = _most_in_each([len(rows) for rows in members.values()])
    shown = {
        (a, b): rows[: min(most, MOST_RIGHT) if a == b else most]
        for (a, b), rows in members.items()
    }
    worst = scores.worst_mistakes(MOST_IN_A_PANEL)
    wanted = np.unique(np.concatenate([worst, *shown.values()]))
    cards = dict(zip(wanted.tolist(), cards_of(wanted), strict=True))

    def panel(title: str, rows: np.ndarray, total: int, order: str) -> Panel:
        count = f"{len(rows)} of {total:,}" if len(rows) < total else f"All {total}"
        note = f"{count}, {order} first." if total > 1 else ""
        return Panel(title, note, [cards[row] for row in rows.tolist()])

    title = "The worst mistakes" if len(worst) else "There are no mistakes"
    panels, cells = [panel(title, worst, scores.mistakes, "the worst")], {}
    for (a, b), rows in members.items():
        true, predicted = label_text(scores.classes[a]), label_text(scores.classes[b])
        row, column = np.searchsorted(present, [a, b]).tolist()
        share = len(rows) / sizes[a]
        cells[row, column] = Cell(true, predicted, len(rows), share, a == b, len(panels))
        title = f"{true}, rightly predicted" if a == b else f"{true} taken for {predicted}"
        order = "the least confident" if a == b else "the worst"
        panels.append(panel(title, shown[a, b], len(rows), order))
    classes = [label_text(name) for name in scores.classes[present]] if as_matrix else []
    return Confusions(classes, cells, panels)


def _rows_by_pair(scores: Scores, pairs: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """For each of the `pairs` of a true and a predicted class: the most telling row first."""
    confidence = 0 if scores.confidence is None else scores.confidence
    order = np.argsort(
        np.where(scores.predicted == scores.truth, confidence, -scores.deficit), kind="stable"
    )
    truth, predicted = scores.truth[order], scores.predicted[order]
    return {(a, b): order[(truth == a) & (predicted == b)] for a, b, _ in pairs.tolist()}


def _most_in_each(counts: list[int]) -> int:
    """The most cards that a panel can have, if all together are to stay within `MOST_CARDS`."""
    fitting = (
        n for n in range(MOST_IN_A_PANEL, 1, -1) if np.minimum(counts, n).sum() <= MOST_CARDS
    )
    return next(fitting, 1)
