"""What some scores come to: in a sentence, in a few numbers, and row by row."""

from collections.abc import Callable, Sequence

import numpy as np

from shoal.data.rows import Rows
from shoal.inputs.photos import Photos
from shoal.report.cards import Card, Example, label_text, suspect_card
from shoal.report.confusions import confusions
from shoal.report.page import Section, Stat
from shoal.report.scores import Scores, interval_text
from shoal.report.sections import class_table

COMMON_FROM = 3  # mistakes; fewer of one kind are no pattern

FindNeighbors = Callable[[Rows, np.ndarray], Sequence[Sequence[Example]]]


def noun(rows: Rows) -> str:
    if isinstance(rows.source, Photos):
        return "photos"
    return "images" if rows.spec.is_image else "rows"


def verdict(model: str, scores: Scores, scored: str, balanced: bool) -> str:
    """One sentence on the `model`. With rare classes it goes by `balanced` accuracy."""
    total = f"{len(scores.truth):,} {scored}"
    if balanced:
        found = f"{model} finds {scores.balanced_accuracy:.1%} of the average class in {total}"
    else:
        found = f"{model} gets {scores.accuracy:.1%} of {total} right"
    if not scores.mistakes:
        return f"{model} gets all {total} right."
    if not scores.beats_largest_class(balanced):
        return f"{found}, which is not clearly better than always naming the largest class."
    first, *others = scores.commonest_pairs()[:2].tolist()
    if first[2] < COMMON_FROM or (others and others[0][2] == first[2]):
        return f"{found}."
    true, predicted = map(label_text, scores.classes[first[:2]])
    return f"{found}; its commonest mistake is to take “{true}” for “{predicted}”."


def stats(scores: Scores) -> list[Stat]:
    reach = interval_text(scores.accuracy, len(scores.truth))
    found = [
        Stat(f"{scores.accuracy:.1%}", f"accuracy, or {reach} with 95% confidence"),
        Stat(f"{scores.balanced_accuracy:.1%}", "balanced accuracy, where each class counts alike"),
        Stat(f"{scores.majority_share:.1%}", "for always naming the largest class"),
        Stat(f"{scores.mistakes:,}", f"wrong, of {len(scores.truth):,}"),
    ]
    if scores.top5_accuracy is not None:
        found.insert(2, Stat(f"{scores.top5_accuracy:.1%}", "top-5 accuracy"))
    return found


def prediction_cards(
    scores: Scores,
    rows: Rows,
    which: np.ndarray,
    reference: Rows | None = None,
    find_neighbors: FindNeighbors | None = None,
) -> list[Card]:
    """For some of the scored `rows`. A table's row is compared with those of `reference`."""
    neighbors = find_neighbors(rows, which) if find_neighbors else [()] * len(which)
    return [
        suspect_card(
            Example(rows, row),
            scores.classes[scores.predicted[row]],
            _score(scores, row),
            near,
            role="predicted",
            reference=reference,
        )
        for row, near in zip(which.tolist(), neighbors, strict=True)
    ]


def _score(scores: Scores, row: int) -> list[tuple[str, str]]:
    if scores.confidence is not None:
        return [("score", f"{scores.confidence[row]:.2f}")]
    wrong = scores.predicted[row] != scores.truth[row]
    return [("margin", f"{scores.deficit[row]:.2f} above the label's")] if wrong else []


def mistakes_section(
    scores: Scores,
    rows: Rows,
    reference: Rows | None = None,
    find_neighbors: FindNeighbors | None = None,
    text: Sequence[str] = (),
) -> Section:
    found = confusions(
        scores, lambda which: prediction_cards(scores, rows, which, reference, find_neighbors)
    )
    classes = Section("Recall and precision of each class", tables=[class_table(scores)])
    return Section("Where does it fail?", text, confusions=found, folded=[classes])
