import json

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_array_equal

from shoal import PCA, Model, NetClassifier, Sweep

X, y = blobs(n=300, width=12, classes=4, spread=0.6)
SPLIT = X[:200], y[:200], X[200:], y[200:]
GRID = {"hidden": [8, 16, 24], "learning_rate": [1e-3, 1e-2, 3e-2]}


def make(log=None, **changes):
    model = Model(NetClassifier(epochs=9, batch_size=25, dropout=0.1), pca=PCA(8))
    return Sweep(model, GRID, log=log, n_jobs=1).set_params(**changes)


def interrupt_at(limit):
    def progress(share):
        if share > limit:
            raise KeyboardInterrupt

    return progress


def assert_same(a, b):
    assert_array_equal(a.cv_results_["mean_test_score"], b.cv_results_["mean_test_score"])
    assert a.best_params_ == b.best_params_
    assert_array_equal(a.predict_proba(X), b.predict_proba(X))


@pytest.mark.parametrize("halving", [False, True])
@pytest.mark.parametrize("limit", [0.2, 0.5, 0.9])
@pytest.mark.parametrize("data", [SPLIT, (X, y)], ids=["validation set", "folds"])
def test_an_interrupted_sweep_resumes_to_the_same_end(tmp_path, halving, limit, data):
    log = tmp_path / "log.jsonl"
    with pytest.raises(KeyboardInterrupt):
        make(log, halving=halving).fit(*data, progress=interrupt_at(limit))
    before = log.read_text()
    assert_same(make(log, halving=halving).fit(*data), make(halving=halving).fit(*data))
    assert log.read_text().startswith(before)
    records = [record for line in log.read_text().splitlines()[1:] for record in json.loads(line)]
    assert len({(r["trial"], r["fold"], r["rung"]) for r in records}) == len(records)


def test_an_interrupted_sweep_tells_the_best_so_far():
    sweep = make()
    with pytest.raises(KeyboardInterrupt):
        sweep.fit(*SPLIT, progress=interrupt_at(0.5))
    scores = sweep.cv_results_["mean_test_score"]
    assert np.isnan(scores).sum() == 6
    assert sweep.best_score_ == np.nanmax(scores)


def test_a_finished_log_trains_nothing_and_keeps_only_the_winner(tmp_path):
    first = make(tmp_path / "log", halving=True).fit(*SPLIT)
    assert len(list((tmp_path / "log.states").iterdir())) == 1
    before = (tmp_path / "log").read_bytes()
    assert_same(make(tmp_path / "log", halving=True).fit(*SPLIT), first)
    assert (tmp_path / "log").read_bytes() == before


def test_a_line_cut_short_by_a_kill_is_done_again(tmp_path):
    log = tmp_path / "log"
    first = make(log).fit(X, y)
    log.write_bytes(log.read_bytes()[:-30])
    assert_same(make(log).fit(X, y), first)
    assert_same(make(log).fit(X, y), first)


@pytest.mark.parametrize(
    ("changes", "data", "cause"),
    [
        ({}, (X[:200] + 1e-9, *SPLIT[1:]), "data"),
        ({}, (*SPLIT[:3], y[200:][::-1]), "data"),
        ({"grid": GRID | {"reg": [1]}}, SPLIT, "settings"),
        ({"estimator__classifier__epochs": 8}, SPLIT, "settings"),
        ({"halving": True}, SPLIT, "halving"),
        ({"stack_bytes": 1}, SPLIT, "stack_bytes"),
    ],
)
def test_a_log_of_other_data_or_settings_is_refused_and_kept(tmp_path, changes, data, cause):
    make(tmp_path / "log").fit(*SPLIT)
    before = (tmp_path / "log").read_bytes()
    with pytest.raises(ValueError, match=f"with other {cause};"):
        make(tmp_path / "log", **changes).fit(*data)
    assert (tmp_path / "log").read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "my notes", "not a sweep log"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer shoal"),
        (lambda text: text.replace('"score": 0', '"score": 7', 1), "damaged at line 2"),
    ],
)
def test_a_file_that_is_no_sound_log_is_refused_and_kept(tmp_path, damage, message):
    log = tmp_path / "log"
    make(log).fit(*SPLIT)
    log.write_text(text := damage(log.read_text()))
    with pytest.raises(ValueError, match=message):
        make(log).fit(*SPLIT)
    assert log.read_text() == text
