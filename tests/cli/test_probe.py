import json
import sys
from statistics import stdev

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, top_k_accuracy_score

from shoal.workflows.probe import few

KEYS = "data shots model accuracy spread balanced_accuracy top5_accuracy params"


def embeddings(rows=300, classes=4, width=16):
    rng = np.random.default_rng(0)
    y = rng.permutation(rows + 200) % classes
    X = (0.6 * rng.normal(size=(classes, width))[y] + rng.normal(size=(len(y), width))).astype("f")
    return {"x_train": X[:rows], "y_train": y[:rows], "x_test": X[rows:], "y_test": y[rows:]}


def probed(shoal, *arguments):
    status, out, err = shoal("probe", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)["results"]


def dino_accuracy(X, y, queries, truth, k):
    X, queries = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (X, queries))
    votes = np.zeros((len(queries), y.max() + 1))
    for row, similarities in zip(votes, queries.astype(float) @ X.T, strict=True):
        nearest = np.argsort(-similarities)[:k]
        np.add.at(row, y[nearest], np.exp(similarities[nearest] / 0.07))
    return np.mean(votes.argmax(axis=1) == truth)


@pytest.mark.parametrize("rows", [300, 10_500])
def test_the_figures_are_those_of_the_stated_protocol_on_all_the_rows(shoal, rows):
    arrays = embeddings(rows, classes=12)
    np.savez("a.npz", **arrays)
    knn, softmax = probed(shoal, "a.npz")
    assert list(knn) == list(softmax) == KEYS.split()
    assert [knn[key] for key in ("data", "shots", "model", "spread")] == ["a.npz", None, "knn", 0]
    k = knn["params"]["n_neighbors"]
    assert k == 20 if rows < 1000 else k in (100, 200)
    assert knn["accuracy"] == dino_accuracy(*arrays.values(), k)

    X, y, queries, truth = arrays.values()
    X, queries = ((a - X.mean(axis=0)) / X.var(axis=0).mean() ** 0.5 for a in (X, queries))
    peer = LogisticRegression(alpha=softmax["params"]["reg"] * rows).fit(X, y)
    expected = {
        "accuracy": peer.score(queries, truth),
        "balanced_accuracy": balanced_accuracy_score(truth, peer.predict(queries)),
        "top5_accuracy": top_k_accuracy_score(truth, peer.predict_proba(queries), k=5),
    }
    assert {key: softmax[key] for key in expected} == pytest.approx(expected, abs=0.006)


def test_few_shots_give_the_mean_and_spread_of_their_draws(shoal):
    arrays = embeddings()
    np.savez("a.npz", **arrays)
    results = probed(shoal, "a.npz", "--shots", "7,1", "--draws", 3, "--seed", 4)
    assert [line["shots"] for line in results] == [1, 1, 7, 7, None, None]
    X, y, *test = arrays.values()
    for line, k in ((results[0], 4), (results[2], 20)):
        picks = [few(y, line["shots"], 4, draw) for draw in range(3)]
        each = [dino_accuracy(X[rows], y[rows], *test, k) for rows in picks]
        assert (line["accuracy"], line["spread"]) == pytest.approx((np.mean(each), stdev(each)))
        assert line["spread"] > 0


def test_a_draw_has_so_many_rows_of_each_class_whatever_the_classes_are_called():
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [50, 9, 2]))
    rows = few(y, 5, seed=0, draw=0)
    assert np.bincount(y[np.unique(rows)]).tolist() == [5, 5, 2]
    assert rows.tolist() == few(2 - y, 5, 0, 0).tolist()
    assert set(few(y, 1, 0, 0)) < set(rows)
    assert rows.tolist() not in (few(y, 5, 1, 0).tolist(), few(y, 5, 0, 1).tolist())


def test_few_shots_learn_nothing_from_other_rows(shoal):
    arrays = embeddings()
    np.savez("a.npz", **arrays)
    X, y = arrays["x_train"], arrays["y_train"]
    others = np.setdiff1d(np.arange(len(y)), few(y, 5, 0, 0))
    X[others] = 9 * np.random.default_rng(1).normal(size=X[others].shape)
    np.savez("b.npz", **arrays, x_val=X[others], y_val=y[others])
    results = probed(shoal, "a.npz", "b.npz", "--shots", 5, "--draws", 1)
    assert [line | {"data": "b.npz"} for line in results[:2]] == results[4:6]
    assert results[7]["accuracy"] < results[3]["accuracy"] - 0.2


def test_test_labels_choose_nothing(shoal):
    arrays = embeddings(1200)
    np.savez("a.npz", **arrays)
    np.savez("b.npz", **arrays | {"y_test": (arrays["y_test"] + 1) % 4})
    params = [line["params"] for line in probed(shoal, "a.npz", "b.npz")]
    assert params[:2] == params[2:]


def test_files_of_the_same_inputs_are_split_and_drawn_alike(shoal):
    X, y, _, _ = embeddings().values()
    np.savez("a.npz", X=X, y=y)
    np.savez("b.npz", X=-2 * X[:, ::-1], y=y)
    results = probed(shoal, "a.npz", "b.npz", "--shots", 3, "--draws", 2)
    accuracies = [line["accuracy"] for line in results]
    assert accuracies[:4] == accuracies[4:]


def test_the_table_shows_names_as_text_and_says_which_classes_are_short(shoal):
    name = "[b].npz" if sys.platform == "win32" else "[b]:cat:.npz"
    np.savez(name, **embeddings(20))
    status, out, err = shoal("probe", name, "--shots", 9, "--draws", 2)
    assert (status, out.count(f" {name} "), out.count("±")) == (0, 4, 2)
    assert "fewer than 9 training rows" in err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--shots", "0"], "such as 1,5,10"),
        (["--shots", "1,,x"], "such as 1,5,10"),
        (["--draws", "0"], "--draws"),
        (["missing.npz"], "missing.npz does not exist"),
    ],
)
def test_a_mistake_is_found_before_any_work(shoal, arguments, said):
    np.savez("a.npz", **embeddings())
    status, out, err = shoal("probe", "a.npz", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert said in err


def test_a_bad_file_does_not_lose_the_earlier_results(shoal):
    arrays = embeddings()
    np.savez("a.npz", **arrays)
    np.savez("b.npz", **arrays | {"y_train": 0 * arrays["y_train"]})
    status, _, err = shoal("probe", "a.npz", "b.npz")
    assert status == 2
    assert "b.npz has one class" in err
    assert "softmax" in err.split("The results so far")[1]


def test_files_that_are_tested_on_different_rows_are_named(shoal):
    np.savez("a.npz", **embeddings(60))
    np.savez("wider.npz", **embeddings(60, width=20))
    np.savez("other.npz", **embeddings(80))
    assert "differ" not in shoal("probe", "a.npz", "wider.npz")[2]
    err = shoal("probe", "a.npz", "wider.npz", "other.npz")[2]
    assert "The test labels of other.npz differ from those of a.npz" in err
