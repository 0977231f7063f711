"""A run's page: its neighbours, its doubtful labels, and its advice."""

import re
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs
from scipy.spatial.distance import cdist

from shoal import PCA, KNNClassifier, LinearClassifier, Model
from shoal.data.rows import Rows
from shoal.workflows import nearest


def page_in(folder):
    return Path(folder, "report.html").read_text("utf-8")


def commands(folder):
    lines = re.findall("<code>(.*?)</code>", page_in(folder))
    return [shlex.split(unescape(line))[1:] for line in lines]


@pytest.mark.parametrize("kind", ["scaled", "pca", "l1"])
@pytest.mark.parametrize("most", [120, 50])
def test_neighbours_are_the_nearest_in_the_models_features(kind, most, monkeypatch):
    monkeypatch.setattr(nearest, "LEAST_ROWS", most)
    monkeypatch.setattr(nearest, "MOST_READ", 0)
    X, y = blobs()
    X[:, 0] *= 1000
    model, features, metric = Model(LinearClassifier()), X / X.std(axis=0), "euclidean"
    if kind == "pca":
        model = Model(KNNClassifier(scaling="none"), pca=PCA(2))
        features = PCA(2).fit_transform(X)
    elif kind == "l1":
        model, features, metric = Model(KNNClassifier(metric="l1", scaling="none")), X, "cityblock"
    rows = Rows.of(X, y, np.arange(3))
    find = nearest.Nearest.of(model.fit(X, y).predictor(), rows, None)
    distances = cdist(features, features, metric)
    np.fill_diagonal(distances, np.inf)
    expected = find.searched[np.argsort(distances[:20, find.searched])[:, :3]]
    assert [[near.row for near in some] for some in find(rows, np.arange(20))] == expected.tolist()
    assert len(find.searched) == most


def test_a_wrong_training_label_gets_a_card_and_the_advice_can_be_run(shoal):
    X, y = blobs(150, width=3, spread=30)
    y[7] = 0
    lines = [f"r{i},{a},{b},{c},9,{'xyz'[y[i]]}" for i, (a, b, c) in enumerate(X)]
    parts = [f"{line},{'train' if i < 120 else 'test'}" for i, line in enumerate(lines)]
    Path("-it's $x.csv").write_text("\n".join(["id,a,b,c,my note,kind,split", *parts]))
    options = "--label", "kind", "--ignore", "my note"
    shoal("train", *options, "--model", "softmax", "--out", "a run", "--", "-it's $x.csv")
    doubted = page_in("a run").partition("<h2>Which labels may be wrong?")[2]
    assert re.search(r'"name">r7<.*?<dd>x</dd>\s*<dt>suggested</dt><dd>y<', doubted, re.DOTALL)
    audit, *others = commands("a run")
    assert audit == ["audit", "./-it's $x.csv", *options]
    assert [words[0] for words in others] == ["evaluate", "predict", "export"]
    for words in others:
        assert shoal(*(audit[1] if word.endswith("_DATA") else word for word in words))[0] == 0


def test_a_winner_on_the_edge_gets_a_grid_that_goes_beyond_it(shoal):
    X, y = blobs(300, spread=0.7)
    np.savez("a.npz", X=X, y=y)
    grid = "--model", "softmax", "--grid", "reg=10,100", "--score", "log-loss", "--seed", "3"
    shoal("tune", "a.npz", *grid, "--out", "run")
    further = [words for words in commands("run") if words[0] == "tune"][-1]
    assert {"reg=10,3.33,1.11", "log-loss", "softmax", "3"} <= set(further)
    assert shoal(*further)[0] == 0


def test_a_score_on_the_training_rows_is_called_that(shoal):
    X, y = blobs()
    np.savez("a.npz", x_train=X[:90], y_train=y[:90], x_test=X[90:], y_test=y[90:])
    np.savez("seen.npz", X=X[:90], y=y[:90])
    shoal("train", "a.npz", "--model", "softmax", "--out", "run")
    for data, honest in (("a.npz", True), ("seen.npz", False)):
        shoal("evaluate", "run", data, "--out", "scores", "--overwrite")
        assert ("of its own training rows" not in page_in("scores")) == honest
        assert (["export", "run", "model.onnx"] in commands("scores")) == honest
