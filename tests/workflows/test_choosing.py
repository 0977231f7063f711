"""What `shoal train` chooses, and that its saved model is what it says."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import chisquare
from sklearn.metrics import log_loss

from shoal import Dataset, load_model, load_predictor
from shoal.data.rows import Rows
from shoal.data.units import is_table
from shoal.estimators.scoring import Verdicts
from shoal.inputs.spec import InputSpec
from shoal.nn.temperature import fit_temperature
from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import ladder
from shoal.workflows.train import train


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def trained(shoal):
    def run(*options, command="train", **arrays):
        np.savez("a.npz", **arrays)
        status, out, err = shoal(command, "a.npz", *options, "--json", "--out", "r", "--overwrite")
        assert status == 0, err
        found = json.loads(out)
        return found, found["results"][found["best"]], err

    return run


def test_few_rows_are_cross_validated_and_a_tie_goes_to_softmax(trained, rng):
    y = np.arange(300) % 3
    run, saved, err = trained(X=rng.standard_normal((300, 5)) + 1.5 * np.eye(3, 5)[y], y=y)
    assert (run["folds"], "5 folds" in err, len(saved["trials"][0]["fold_scores"])) == (5, True, 5)
    assert (saved["model"], saved["refit"], len(run["tied"]) > 1) == ("softmax", True, True)


def test_a_model_that_is_really_better_beats_softmax(trained, rng):
    X = rng.standard_normal((400, 2))
    run, saved, _ = trained(X=X, y=X[:, 0] * X[:, 1] > 0)
    assert saved["test_accuracy"] > 0.9
    assert "softmax" not in [run["results"][i]["model"] for i in run["tied"]]


def test_the_grid_goes_on_while_the_winner_is_on_its_edge(rng):
    X = rng.standard_normal((900, 60))
    y, X[:, 0] = (X[:, 0] > 0).astype(int), X[:, 0] / 15 + X[:, 1]  # only a weak penalty sees it
    data = Dataset.of("a", np.arange(2), {"train": (X[:800], y[:800]), "test": (X[800:], y[800:])})
    (recipe,) = ladder(replace(Problem.of(data, "quick"), is_table=False), ["softmax"], None)
    (result,) = train(data, [recipe], Search(folds=3)).results
    assert result.params["reg"] < min(recipe.grid["reg"])
    assert (result.trials[0]["rank"], result.test.accuracy > 0.9) == (1, True)


def test_one_row_of_each_class_gets_usual_settings_and_says_so(trained, rng):
    y = np.arange(200) % 25
    X = rng.standard_normal((25, 64))[y] + 0.3 * rng.standard_normal((200, 64))
    _, saved, err = trained(x_train=X[:25], y_train=y[:25], x_test=X[25:], y_test=y[25:])
    assert (saved["model"], saved["val_accuracy"], saved["test_accuracy"]) == ("softmax", None, 1)
    assert "too few rows" in err


def test_a_rare_class_is_weighed_unless_the_score_says_otherwise(trained, rng):
    y = (np.arange(2000) % 25 == 0).astype(int)
    X = rng.standard_normal((2000, 4)) + 0.9 * y[:, None]
    run, saved, err = trained("--effort", "quick", X=X, y=y)
    assert (run["score"], "96.0% of the rows" in err) == ("balanced", True)
    assert saved["balanced_accuracy"] > 0.75
    _, plain, _ = trained("--model", "softmax", "--score", "accuracy", X=X, y=y)
    assert (plain["test_accuracy"] > 0.95, plain["balanced_accuracy"] < 0.7) == (True, True)


def test_log_loss_leaves_out_the_svm(trained, rng):
    y = np.arange(100) % 2
    run, saved, _ = trained("--score", "log-loss", X=rng.random((100, 3)) + y[:, None] / 4, y=y)
    assert [result["model"] for result in run["results"]] == ["knn", "softmax", "net"]
    assert -np.log(2) < saved["val_score"] < 0


def test_columns_in_small_units_count_for_every_model(trained, rng):
    y, X = rng.integers(2, size=600), rng.standard_normal((600, 50))
    X[:, :8] = (X[:, :8] + 2 * y[:, None]) * 0.01
    run, _, _ = trained("--effort", "quick", X=X, y=y)
    assert min(result["test_accuracy"] for result in run["results"]) > 0.85


def test_pixels_and_embeddings_are_no_tables(rng, digits):
    def table(X):
        return is_table(Rows.over(np.asarray(X), InputSpec.learn(X)[0]))

    embedding = rng.standard_normal((200, 768)) * np.r_[40, 25, np.ones(766)]
    assert not table(embedding)
    assert not table(pd.DataFrame(embedding[:, 2:66]).add_prefix("e"))
    assert not table(digits.X_train.reshape(-1, 64) / 16)
    names = [a + b for a in "abcdefgh" for b in "abcdefgh"]
    assert table(pd.DataFrame(embedding[:, 2:66], columns=names))
    assert table(embedding * 10.0 ** rng.integers(-3, 3, 768))


@pytest.mark.parametrize("keep", [True, False])
def test_a_net_that_kept_its_best_epoch_is_saved_as_it_was_scored(trained, rng, keep):
    X, y = rng.standard_normal((300, 10)), rng.integers(2, size=300)
    grid = "--grid", "epochs=30", "--grid", f"keep_best={keep}"
    _, saved, _ = trained(*grid, command="tune", X=X, y=y)
    validated = load_model("r").classifier_.history_["val_accuracy"]
    assert (saved["refit"], len(validated)) == ((False, 30) if keep else (True, 0))


def test_a_net_whose_last_epoch_was_its_best_trains_again_on_all_the_rows(trained, rng):
    y = rng.integers(2, size=300)
    X = rng.standard_normal((300, 10)) + 9 * y[:, None]
    assert trained("--grid", "epochs=5", command="tune", X=X, y=y)[1]["refit"]


def test_the_saved_probabilities_are_as_sure_as_the_model_is_right(trained, rng):
    y = rng.integers(5, size=5000)
    X = rng.standard_normal((5000, 100)) + 1.5 * np.eye(5, 100)[y]
    arrays = {"x_train": X[:1000], "y_train": y[:1000], "x_test": X[1000:], "y_test": y[1000:]}
    _, saved, _ = trained(
        "--grid", "reg=5", "--model", "softmax", "--cv", 5, command="tune", **arrays
    )
    predictor = load_predictor("r")
    sure = predictor.predict_proba(X[1000:]).max(axis=1).mean()
    raw = softmax(predictor.scores(X[1000:]), axis=1).max(axis=1).mean()
    assert abs(sure - saved["test_accuracy"]) < 0.05 < 0.2 < abs(raw - saved["test_accuracy"])


def test_the_temperature_has_the_least_log_loss_and_few_right_rows_do_not_make_it_certain(rng):
    y = rng.integers(4, size=3000)
    scores = 5 * (rng.standard_normal((3000, 4)) + np.eye(4)[y])
    best = minimize_scalar(lambda t: log_loss(y, softmax(scores / t, axis=1)), bounds=(0.5, 30))
    assert fit_temperature(scores, y, None) == pytest.approx(best.x, rel=0.01)
    temperature = fit_temperature(np.eye(4)[y[:8]], y[:8], None)
    assert softmax(np.eye(4)[0] / temperature)[0] == pytest.approx(0.9, abs=0.001)


def test_a_lag_is_mcnemars_z(rng):
    y = rng.integers(3, size=2000)
    rows, noise = Rows.of(np.zeros((2000, 1)), y, np.arange(3)), rng.standard_normal((2000, 3))
    worse, better = (
        Verdicts.of(np.split(noise + gain * np.eye(3)[y], 4), rows, "margin", "accuracy")
        for gain in (1, 1.1)
    )
    won, lost = np.sum(better.right & ~worse.right), np.sum(worse.right & ~better.right)
    expected = chisquare([won, lost]).statistic ** 0.5
    assert (worse.lag_behind(better), better.lag_behind(worse)) == (
        pytest.approx(expected, 1e-3),
        0,
    )
