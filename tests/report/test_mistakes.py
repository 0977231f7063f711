"""The verdict, the confusions, and the size of a page."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from shoal.data.rows import Rows
from shoal.inputs.images import PhotoFormat
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec
from shoal.report.cards import Example
from shoal.report.confusions import confusions
from shoal.report.mistakes import mistakes_section, verdict
from shoal.report.page import render
from shoal.report.scores import Scores


def scores_of(truth, predicted, classes=("cat", "dog", "eel")):
    truth, predicted = np.array(truth), np.array(predicted)
    sure = np.random.default_rng(0).random(len(truth))
    right = truth == predicted
    return Scores(np.array(classes), truth, predicted, sure * ~right, right, sure)


def guessed(rows, classes):
    rng = np.random.default_rng(0)
    truth = rng.integers(len(classes), size=rows)
    guesses = rng.integers(len(classes), size=rows)
    return scores_of(truth, np.where(rng.random(rows) < 0.7, truth, guesses), classes)


@pytest.mark.parametrize(
    ("counts", "balanced", "expected"),
    [
        ([[50, 0], [0, 50]], False, "It gets all 100 rows right."),
        ([[48, 2], [0, 50]], False, "It gets 98.0% of 100 rows right."),
        ([[47, 3], [3, 47]], False, "It gets 94.0% of 100 rows right."),
        ([[49, 1], [4, 46]], False, "mistake is to take “dog” for “cat”."),
        ([[90, 0], [8, 2]], False, "92.0% of 100 rows right, which is not clearly better"),
        ([[72, 18], [1, 9]], True, "finds 85.0% of the average class in 100 rows; its"),
        ([[90, 0], [9, 1]], True, "55.0% of the average class in 100 rows, which is not clearly"),
    ],
)
def test_the_verdict_claims_no_more_than_the_counts_show(counts, balanced, expected):
    truth, predicted = np.divmod(np.repeat(range(4), np.ravel(counts)), 2)
    assert expected in verdict("It", scores_of(truth, predicted), "rows", balanced)


@pytest.mark.parametrize("classes", [7, 40])
def test_each_count_leads_to_its_own_rows_the_worst_first(classes):
    scores = guessed(900, [str(i) for i in range(classes)])
    found = confusions(scores, lambda rows: rows.tolist())
    expected = metrics.confusion_matrix(scores.truth, scores.predicted)
    for (a, b), cell in found.cells.items():
        rows = np.flatnonzero((scores.truth == a) & (scores.predicted == b))
        shown = found.panels[cell.panel].cards
        in_order = sorted(rows, key=lambda row: scores.confidence[row], reverse=a != b)
        assert (cell.rows, shown) == (expected[a, b], in_order[: max(len(shown), 1)])
    counts = [cell.rows for cell in found.cells.values()]
    if classes == 7:
        assert (len(found.classes), sum(counts)) == (7, 900)
    else:
        np.fill_diagonal(expected, 0)
        assert (found.classes, counts) == ([], sorted(expected.flat, reverse=True)[:20])


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}


@pytest.mark.parametrize("classes", [17, 1000])  # the fullest matrix, and a list
def test_a_page_of_100000_photos_with_long_names_stays_small_and_keeps_them_as_text(classes):
    name = "\"'></style><script onload=x>" + '"' * 300
    scores = guessed(100_000, [f"{i}{name}" for i in range(classes)])
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    photos = Photos([Image.fromarray(noise)] * 100_000, PhotoFormat((32, 32)))
    index, names = np.arange(100_000), [name] * 100_000
    rows = Rows(photos, InputSpec((32, 32, 3)), index, scores.truth, scores.classes, ids=names)

    def neighbors(rows, which):
        return [[Example(rows, row, "distance 1.23") for row in range(3)]] * len(which)

    page = render(name, name, [mistakes_section(scores, rows, find_neighbors=neighbors)], name)
    assert len(page.encode()) < 9_000_000  # which leaves room for the models' details
    assert page.count("<img") == 4 * page.count("<article") > 200
    assert not Tags(page).names & {"script", "onload"}
    assert re.search("default-src 'none'; img-src data:; style-src 'unsafe-inline';", page)
