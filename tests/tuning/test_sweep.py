import json
import threading

import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from shoal import (
    HOG,
    PCA,
    ColorHistogram,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
    Sweep,
    limit_threads,
)

X, y = blobs(n=400, width=12, classes=4, spread=0.6)
SPLIT = X[:250], y[:250], X[250:], y[250:]
NET = NetClassifier(16, epochs=9, batch_size=25)
GRID = {"hidden": [8, 16, 24], "learning_rate": [1e-4, 1e-3, 1e-2], "reg": [0, 0.1, 1]}


def logged_stacks(log):
    """The records of each stack that a sweep trained."""
    return [json.loads(line) for line in log.read_text().splitlines()[1:]]


def test_knn_results_equal_scikit_learns_grid_search_from_one_search_per_fold(tmp_path):
    grid, groups = (
        {"n_neighbors": [1, 5, 20], "weights": ["uniform", "distance"]},
        np.arange(400) % 7,
    )
    ours = Sweep(KNNClassifier(), grid, cv=GroupKFold(3), log=tmp_path / "log")
    ours.fit(X, y, groups=groups)
    assert len(logged_stacks(tmp_path / "log")) == 3
    theirs = GridSearchCV(KNeighborsClassifier(), grid, cv=GroupKFold(3)).fit(X, y, groups=groups)
    for key, column in theirs.cv_results_.items():
        if "_test_" in key:
            assert_allclose(ours.cv_results_[key], column)
        elif "param" in key:
            assert list(ours.cv_results_[key]) == list(column)
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_stacked_trials_score_as_each_does_alone(tmp_path):
    sweep = Sweep(NET, GRID, log=tmp_path / "log").fit(*SPLIT)
    assert list(map(len, logged_stacks(tmp_path / "log"))) == [9, 9, 9]
    alone = [
        clone(NET).set_params(**p).fit(*SPLIT).score(*SPLIT[2:])
        for p in sweep.cv_results_["params"]
    ]
    assert_allclose(sweep.cv_results_["mean_test_score"], alone, atol=0.01)
    assert isinstance(sweep.best_estimator_, NetClassifier)
    assert sweep.score(*SPLIT[2:]) == sweep.best_score_


def test_folds_score_nets_as_grid_search_does_without_peeking():
    grid = {"learning_rate": [0.01, 0.1], "lr_decay": [1.0]}
    ours, theirs = (kind(NET, grid, cv=KFold(3)).fit(X, y) for kind in (Sweep, GridSearchCV))
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=0.006)


def test_stacks_are_sized_to_the_budget(tmp_path):
    # Five copies of the weights, and four of a batch's activations, in float32.
    each = 4 * (5 * (12 * 16 + 16 * 4) + 4 * 25 * (16 + 4))
    Sweep(NET, GRID | {"hidden": [16]}, stack_bytes=3 * each, log=tmp_path / "log").fit(*SPLIT)
    assert list(map(len, logged_stacks(tmp_path / "log"))) == [3, 3, 3]


def test_a_large_grid_keeps_sixteen_threads_busy_and_scores_as_on_one(sixteen_cores):
    X, y = blobs(n=300, width=3072, spread=0.05)
    grid = {"hidden": [50, 80, 100], "learning_rate": [1e-4, 2e-4, 3e-4], "reg": [0, 0.2, 0.9]}
    net = NetClassifier(optimizer="sgd", epochs=12, batch_size=200)
    split, counts, before = (X[:200], y[:200], X[200:], y[200:]), [], threading.active_count()
    many = Sweep(net, grid).fit(*split, progress=lambda _: counts.append(threading.active_count()))
    one = Sweep(net, grid, n_jobs=1).fit(*split)
    assert 12 <= max(counts) - before <= 16
    assert_array_equal(many.cv_results_["mean_test_score"], one.cv_results_["mean_test_score"])
    assert_array_equal(many.best_estimator_.params_["W1"], one.best_estimator_.params_["W1"])


def test_slices_of_one_pca_score_as_separate_ones_do():
    grid = {"n_components": [2, 5, 9], "n_neighbors": [1, 7]}
    sweep = Sweep(Model(KNNClassifier(), pca=PCA()), grid, cv=KFold(4)).fit(X, y)
    pipeline = make_pipeline(PCA(), KNeighborsClassifier())
    named = {"pca__n_components": [2, 5, 9], "kneighborsclassifier__n_neighbors": [1, 7]}
    expected = GridSearchCV(pipeline, named, cv=KFold(4)).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(sweep.cv_results_["mean_test_score"], expected.reshape(2, 3).T.ravel())


@pytest.mark.parametrize("classifier", [KNNClassifier(), NET], ids=repr)
def test_the_winner_keeps_the_slice_with_which_it_was_scored(classifier):
    grid = {"pca__n_components": [1, 4, 12], "whiten": [False, True]}
    sweep = Sweep(Model(classifier, pca=PCA()), grid).fit(*SPLIT)
    assert len(sweep.best_estimator_.pca_.components_) == sweep.best_params_["pca__n_components"]
    assert sweep.score(*SPLIT[2:]) == sweep.best_score_


@pytest.mark.parametrize("pca", [None, PCA(3, whiten=True)])
def test_an_extreme_held_out_row_changes_no_other_rows_answer(pca):
    extreme, fold = X.copy(), (np.arange(100, 400), np.arange(100))
    extreme[0] = 1e9
    plain, moved = (Sweep(Model(NET, pca=pca), {}, cv=[fold]).fit(a, y) for a in (X, extreme))
    assert plain.best_score_ > 0.45
    assert abs(plain.best_score_ - moved.best_score_) < 0.011


def test_halving_finishes_on_folds_that_take_different_numbers_of_steps():
    X, y = blobs(n=164, spread=9)  # 109 rows make ten steps, and 110 make eleven
    net = NetClassifier(8, epochs=1, batch_size=10)
    results = Sweep(net, {"reg": [0, 0.1, 1]}, cv=3, halving=True).fit(X, y).cv_results_
    whole = Sweep(net, {"reg": [0, 0.1, 1]}, cv=3).fit(X, y).cv_results_
    finished = results["trained"] == 1
    assert finished.sum() == 1
    assert_allclose(results["mean_test_score"][finished], whole["mean_test_score"][finished])


@pytest.mark.parametrize(
    ("model", "grid", "cause"),
    [
        (Model(KNNClassifier(), pca=PCA()), {"n_components": [500, 9]}, "n_components=500"),
        (Model(KNNClassifier(), features=Patches(4)), {"size": [9, 3]}, "size=9"),
        (Model(LinearClassifier(optimizer="lbfgs")), {"shift": [1, 0]}, "lbfgs"),
    ],
)
def test_a_setting_that_does_not_suit_the_rows_fails_alone(model, grid, cause, digits):
    data = digits.X_test, digits.y_test
    with pytest.warns(FitFailedWarning, match=f"1 of 2 .*{cause}"):
        sweep = Sweep(model, grid, cv=2).fit(*data)
    alone = Sweep(model, {name: values[1:] for name, values in grid.items()}, cv=2).fit(*data)
    assert (sweep.best_params_, sweep.best_score_) == (alone.best_params_, alone.best_score_)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("cells", [2, 4]), ("features__cells", [2, 4]), ("features__1__cells", [3, 2])],
)
def test_a_grid_reaches_the_settings_of_features_in_a_list(name, cells, digits):
    model = Model(KNNClassifier(), features=[HOG(3), ColorHistogram()])
    best = Sweep(model, {name: [2]}, cv=2).fit(digits.X_test, digits.y_test).best_estimator_
    assert [kind.cells for kind in best.features] == cells
    assert [kind.cells for kind in model.features] == [3, 4]


def test_a_sweep_has_the_winners_methods_and_no_others():
    sweep = Sweep(LinearClassifier(), {"loss": ["svm"]}).fit(*SPLIT)
    assert_array_equal(sweep.decision_function(X), sweep.best_estimator_.decision_function(X))
    assert not hasattr(sweep, "predict_proba")
    assert not hasattr(Sweep(KNNClassifier(), {}), "decision_function")


def test_settings_without_a_seed_share_one_and_still_stack(tmp_path):
    net = clone(NET).set_params(random_state=None)
    sweep = Sweep(net, {"reg": [0, 0]}, random_state=None, log=tmp_path / "log").fit(*SPLIT)
    ((first, second),) = logged_stacks(tmp_path / "log")
    assert first["score"] == second["score"] == sweep.score(*SPLIT[2:])


def test_data_sorted_by_class_is_stratified_unless_contiguous_folds_are_asked_for():
    X, y = blobs(n=100, classes=5, spread=9)
    X, y = X[np.argsort(y)], np.sort(y)
    assert Sweep(KNNClassifier(), {}, cv=5).fit(X, y).best_score_ == 1
    assert Sweep(KNNClassifier(), {}, cv=KFold(5)).fit(X, y).best_score_ == 0


def test_halving_continues_the_best_third_and_ends_as_a_whole_run_does(tmp_path):
    halved = Sweep(NET, GRID, halving=True, log=tmp_path / "log").fit(*SPLIT)
    rungs = [record["rung"] for stack in logged_stacks(tmp_path / "log") for record in stack]
    assert np.bincount(rungs).tolist() == [27, 9, 3]
    assert len(halved.best_estimator_.history_["loss"]) == 90
    results, full = halved.cv_results_, Sweep(NET, GRID).fit(*SPLIT)
    assert sorted(np.rint(9 * results["trained"])) == [1] * 18 + [3] * 6 + [9] * 3
    finished = results["trained"] == 1
    assert (results["rank_test_score"][finished] <= 3).all()
    expected = full.cv_results_["mean_test_score"][finished]
    assert_allclose(results["mean_test_score"][finished], expected, atol=0.01)
    assert halved.best_score_ >= full.best_score_ - 0.03


@pytest.mark.parametrize(("epochs", "finished"), [(1, 9), (45, 1)])
def test_halving_works_on_folds_with_a_pca_and_cuts_nothing_after_hardly_any_steps(
    epochs, finished
):
    model = Model(NetClassifier(8, epochs=epochs, batch_size=400), pca=PCA(4))
    sweep = Sweep(model, GRID | {"hidden": [8]}, cv=2, halving=True).fit(X, y)
    assert np.sum(sweep.cv_results_["trained"] == 1) == finished


@pytest.mark.parametrize("halving", [False, True])
def test_results_do_not_depend_on_the_number_of_workers_or_threads(halving):
    X, y = blobs(n=700, width=600, spread=0.1)  # wide enough for BLAS to want threads
    sweep = Sweep(NetClassifier(epochs=3, dropout=0.1), GRID | {"hidden": [99]}, halving=halving)
    one, two = (
        clone(sweep).set_params(n_jobs=n).fit(X[:500], y[:500], X[500:], y[500:]) for n in (1, 2)
    )
    with limit_threads(1):
        sweep.fit(X[:500], y[:500], X[500:], y[500:])
    for other in (two, sweep):
        assert_array_equal(one.cv_results_["mean_test_score"], other.cv_results_["mean_test_score"])
        assert_array_equal(one.best_estimator_.params_["W1"], other.best_estimator_.params_["W1"])


@pytest.mark.parametrize("halving", [False, True])
def test_a_diverged_trial_fails_alone_and_cannot_win(halving):
    linear = LinearClassifier(optimizer="sgd", learning_rate=1e-6, lr_decay=1)
    with pytest.warns(FitFailedWarning, match=r"1 of 3 .* lower reg=5e\+06"):
        sweep = Sweep(linear, {"reg": [5e6, 1, 10]}, halving=halving).fit(*SPLIT)
    assert np.isnan(sweep.cv_results_["mean_test_score"]).tolist() == [True, False, False]
    assert sweep.cv_results_["rank_test_score"][0] == 3
    with pytest.raises(ValueError, match="no setting finished: training diverged"):
        Sweep(linear, {"reg": [5e6]}).fit(*SPLIT)


def test_a_k_above_the_rows_of_a_fold_is_dropped_and_named():
    with pytest.warns(FitFailedWarning, match="n_neighbors=350.*n_samples=320"):
        sweep = Sweep(KNNClassifier(), {"n_neighbors": [350, 3]}).fit(X, y)
    assert sweep.best_params_ == {"n_neighbors": 3}


def test_random_draws_follow_the_seed():
    def rates(seed):
        sweep = Sweep(NET, {"learning_rate": loguniform(1e-3, 1e-1)}, n_iter=4, random_state=seed)
        return list(sweep.fit(*SPLIT).cv_results_["param_learning_rate"])

    assert rates(0) == rates(0) != rates(1)
    assert len({rate for rate in rates(0) if 1e-3 < rate < 1e-1}) == 4


def test_a_grid_may_swap_whole_steps():
    grid = [{"classifier": [KNNClassifier()], "n_neighbors": [1, 9]}, {"pca": [None, PCA(3)]}]
    sweep = Sweep(Model(NET), grid, halving=True).fit(*SPLIT)
    assert sweep.score(*SPLIT[2:]) == sweep.best_score_ > 0.5


def test_progress_rises_to_one():
    shares = []
    Sweep(NET, GRID, halving=True, n_jobs=1).fit(*SPLIT, progress=shares.append)
    assert_allclose(shares, np.sort(shares))
    assert shares[0] < 0.05
    assert shares[-1] == 1


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"lerning_rate": [1]}, "did you mean 'learning_rate'"),
        ({"optimizer": ["adam", "adma"]}, "did you mean 'adam'"),
        ({"optimizer": "adam"}, r"use a list, such as \['adam'\]"),
        ({"reg": []}, "no values"),
        ({"reg": loguniform(1, 2)}, "n_iter"),
        ({"pca": [PCA(2)]}, "sweep a Model"),
        (dict.fromkeys(["reg", "epochs", "hidden"], range(1000)), "1,000,000,000 .* to 10,000"),
    ],
)
def test_a_mistake_in_the_grid_is_refused_before_the_data_is_looked_at(grid, message):
    with pytest.raises(ValueError, match=message):
        Sweep(NET, grid).fit(None, None)
