import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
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
    found = advice.on_gap(train, val, "accuracy", linear=False, tuned=())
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
    trials = [
        {"val_score": -i, "trained": 1, "params": {name: value}}
        for i, value in enumerate(best_first)
    ]
    assert len(advice.on_grid(trials)) == count
    assert not advice.on_grid([trial | {"val_score": 0} for trial in trials])


def test_a_linear_model_is_not_told_to_use_dropout_or_a_setting_that_was_tuned():
    (sentence,) = advice.on_gap(0.99, 0.6, "accuracy", linear=True, tuned={"reg"})
    assert sentence.endswith("More data should narrow the gap.")


@given(st.integers(0, 999))
def test_thresholds_match_a_precision_recall_curve(seed):
    rng, truth = np.random.default_rng(seed), np.arange(200) % 4
    raw = 3 * rng.standard_normal((200, 4)) + 3 * np.eye(4)[truth]
    scores = Scores.of(np.split(raw, 2), truth, np.arange(4), lambda s: softmax(s, axis=1))
    right, sure = raw.argmax(axis=1) == truth, softmax(raw, axis=1).max(axis=1)
    precision, recall, cuts = metrics.precision_recall_curve(right, sure)
    for found in scores.thresholds:
        at = np.searchsorted(cuts, found.threshold)
        assert found.precision == pytest.approx(precision[at])
        assert found.coverage * found.precision == pytest.approx(recall[at] * right.mean())
    assert (len(scores.thresholds), Scores.of([raw], truth, np.arange(4)).thresholds) == (8, [])


def test_top_5_counts_a_right_prediction_among_ties_and_never_an_unknown_class():
    assert Scores.of([np.ones((2, 10))], np.array([0, 7]), np.arange(10)).top5_accuracy == 0.5
    assert Scores.of([np.eye(2)], np.array([0, 2]), np.arange(10)).top5_accuracy == 0.5
