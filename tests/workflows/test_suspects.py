"""A run's folds name the training labels that were planted wrong."""

import numpy as np
import pytest
from helpers import blobs

from shoal.data.dataset import Dataset
from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import ladder
from shoal.workflows.suspects import suspects
from shoal.workflows.train import train

WRONG = [4, 23, 50, 77, 111, 130]


def run_of(model, folds=3):
    X, y = blobs(150, spread=5)
    y += 1  # the first class is in the test split alone
    given = y.copy()
    given[WRONG] = y[WRONG] % 3 + 1
    parts = {"train": (X, given), "test": (X[:8] + 0.1, np.arange(8) % 4)}
    data = Dataset.of("blobs", np.array(list("abcd")), parts)
    return train(data, ladder(Problem.of(data), [model], None), Search(folds=folds)), y, given


def test_the_planted_labels_are_named_with_their_true_classes():
    run, y, given = run_of("softmax")
    found = suspects(run)
    assert {(s.row, s.given, s.suggested) for s in found} == {(i, given[i], y[i]) for i in WRONG}
    assert found == sorted(found, key=lambda suspect: suspect.given_probability)


def test_rows_are_still_named_rightly_where_only_a_sample_of_scores_is_kept(monkeypatch):
    monkeypatch.setattr("shoal.estimators.scoring.SAMPLED_SCORES", 100)
    found = [suspect.row for suspect in suspects(run_of("softmax")[0])]
    assert found
    assert set(found) <= set(WRONG)


@pytest.mark.parametrize(("model", "folds"), [("knn", 3), ("softmax", None)])
def test_there_are_none_without_probabilities_or_folds(model, folds):
    assert suspects(run_of(model, folds)[0]) == []
