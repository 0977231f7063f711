"""What the page and the terminal say of a run."""

import json
from pathlib import Path

import numpy as np
import pytest

from shoal import load_predictor
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import ladder


@pytest.fixture
def rare(shoal):
    y = (np.arange(1200) % 10 == 0).astype(int)
    X = np.random.default_rng(0).standard_normal((1200, 4)) + 0.7 * y[:, None]
    np.savez("a.npz", x_train=X[:600], y_train=y[:600], x_test=X[600:], y_test=y[600:])
    return X[600:], y[600:]


def written():
    run = json.loads(Path("run/results.json").read_text("utf-8"))
    return run, Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize("model", ["softmax", "knn"])
def test_thresholds_are_those_of_the_saved_probabilities(shoal, rare, model):
    out = shoal("train", "a.npz", "--model", model, "--out", "run")[1]
    (X, y), (run, page) = rare, written()
    shares = load_predictor("run").predict_proba(X)
    kept = shares.max(axis=1) >= 0.7
    precision = np.mean(shares.argmax(axis=1)[kept] == y[kept])
    expected = {"threshold": 0.7, "rows": kept.sum(), "coverage": kept.mean()}
    evaluated = json.loads(shoal("evaluate", "run", "a.npz", "--json")[1])
    for thresholds in (run["results"][0]["thresholds"], evaluated["thresholds"]):
        assert expected | {"precision": precision} in thresholds
    for text in (out, page, shoal("evaluate", "run", "a.npz")[1]):
        assert all(part in text for part in ("coverage", f"{precision:.1%}", "90.0%"))


def test_an_svm_has_no_thresholds(shoal, rare):
    out = shoal("train", "a.npz", "--model", "svm", "--out", "run")[1]
    (result,) = written()[0]["results"]
    assert ("coverage" in out, result["thresholds"]) == (False, [])


def test_trials_are_shown_by_the_runs_score(shoal, rare):
    grid = "--model", "softmax", "--grid", "reg=1,10,100"
    out = shoal("tune", "a.npz", *grid, "--score", "log-loss", "--out", "run")[1]
    run, page = written()
    for trial in run["results"][0]["trials"]:
        assert all(f"{-trial['val_score']:.3f}" in text for text in (out, page))
    assert all(part in page for part in ("log loss against reg", "on the edge of its grid"))
    assert "training batch" not in page  # L-BFGS has none


def test_the_page_says_when_the_usual_setting_was_kept(shoal, rare):
    shoal("train", "a.npz", "--model", "softmax", "--model", "svm", "--out", "run")
    run, page = written()
    kept = [r["val_score"] < max(t["val_score"] for t in r["trials"]) for r in run["results"]]
    assert page.count("usual setting was kept") == sum(kept) > 0
    assert ("edge of its grid" in page, "Classes are weighed" in page) == (False, True)


def test_knn_is_tested_on_a_sample_unless_it_is_saved(shoal, rare, monkeypatch):
    monkeypatch.setattr("shoal.workflows.train.KNN_TEST_PAIRS", 0)
    monkeypatch.setattr("shoal.workflows.train.LEAST_KNN_TEST_ROWS", 100)
    out = shoal("train", "a.npz", "--model", "knn", "--model", "softmax", "--out", "run")[1]
    assert [result["test_rows"] for result in written()[0]["results"]] == [100, 600]
    assert "tested on 100 of the rows" in out
    shoal("train", "a.npz", "--model", "knn", "--out", "run", "--overwrite")
    assert written()[0]["results"][0]["test_rows"] == 600


def test_many_small_classes_get_no_slow_model_unless_it_is_asked_for():
    problem = Problem(20_000, (64,), 5000)
    assert [recipe.model for recipe in ladder(problem, [], None)] == ["knn", "softmax"]
    assert [recipe.model for recipe in ladder(problem, ["net", "svm"], None)] == ["net", "svm"]
