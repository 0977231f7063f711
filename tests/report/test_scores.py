import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn import metrics

from shoal.nn.schedules import linear
from shoal.report import advice
from shoal.report.scores import Scores


@given(st.integers(0, 999))
def test_scores_match_scikit_learn_and_scipy(seed):
    rng, truth = np.random.default_rng(seed), np.arange(120) % 12
    raw = rng.random((120, 12)) + 0.4 * np.eye(12)[truth]
    scores = Scores.of(np.array_split(raw, 3), truth, np.arange(12))
    predicted = raw.argmax(axis=1)
    found = scores.as_json()
    assert_allclose(
        found["interval"],
        binomtest(np.sum(predicted == truth), 120).proportion_ci(method="wilson"),
        atol=1e-6,
    )
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert found["top5_accuracy"] == metrics.top_k_accuracy_score(truth, raw, k=5)
    precision = metrics.precision_score(truth, predicted, average=None, zero_division=0)
    assert_allclose([entry["precision"] or 0 for entry in found["per_class"]], precision)
    shown, matrix = scores.confusion(7)
    assert_array_equal(matrix, metrics.confusion_matrix(truth, predicted, labels=shown))


def test_a_straight_or_flat_loss_is_told_from_one_that_levels_off():
    t = (np.arange(400) + 0.5) / 400
    assert advice.rate_looks_low(2.3 - 0.5 * t)
    assert advice.rate_looks_low(2.3 + 0 * t)
    assert advice.rate_looks_low(2.3 - np.cumsum([linear(u) for u in t]) / 400, linear)
    assert not advice.rate_looks_low(1 + np.exp(-6 * t))


@pytest.mark.parametrize(
    ("train", "val", "words"),
    [(0.99, 0.6, ["overfitted"]), (0.5, 0.5, ["too small"]), (0.99, 0.98, [])],
)
def test_the_gap_is_put_into_words(train, val, words):
    found = advice.on_training(train, val, low_rate=False)
    assert all(word in sentence for word, sentence in zip(words, found, strict=True))


@pytest.mark.parametrize(
    ("name", "best_first", "count"),
    [
        ("reg", [1, 0.1, 0], 1),
        ("reg", [0.1, 1, 0], 0),
        ("reg", [0, 1], 0),
        ("metric", ["l1", "l2"], 0),
    ],
)
def test_only_a_winner_at_an_end_that_could_be_passed_is_on_the_edge(name, best_first, count):
    trials = [{"rank": i, "params": {name: value}} for i, value in enumerate(best_first)]
    assert len(advice.on_grid(trials)) == count
