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

from shoal import PCA, KNNClassifier, LinearClassifier, Model, NetClassifier, Sweep, limit_threads
from shoal.estimators import training
from shoal.features.scaling import Scaler
from shoal.neighbors import Index
from shoal.nn.solver import Solver

X, y = blobs(n=400, width=12, classes=4, spread=0.6)
SPLIT = X[:250], y[:250], X[250:], y[250:]
NET = NetClassifier(16, epochs=9, batch_size=25)
GRID = {"hidden": [8, 16, 24], "learning_rate": [1e-4, 1e-3, 1e-2], "reg": [0, 0.1, 1]}


def spy(monkeypatch, owner, name):
    """Records the arguments and the result of each call."""
    calls, original = [], getattr(owner, name)

    def recorded(*arguments):
        calls.append((arguments, original(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, recorded)
    return calls


def test_knn_results_equal_scikit_learns_grid_search_from_one_search_per_fold(monkeypatch):
    searches = spy(monkeypatch, Index, "search")
    grid, groups = (
        {"n_neighbors": [1, 5, 20], "weights": ["uniform", "distance"]},
        np.arange(400) % 7,
    )
    ours = Sweep(KNNClassifier(), grid, cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert len(searches) == 3
    theirs = GridSearchCV(KNeighborsClassifier(), grid, cv=GroupKFold(3)).fit(X, y, groups=groups)
    for key, column in theirs.cv_results_.items():
        if "_test_" in key:
            assert_allclose(ours.cv_results_[key], column)
        elif "param" in key:
            assert list(ours.cv_results_[key]) == list(column)
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_stacked_trials_score_as_each_does_alone(monkeypatch):
    stacks = spy(monkeypatch, training, "initial_params")
    sweep = Sweep(NET, GRID).fit(*SPLIT)
    assert [len(arguments[1]) for arguments, _ in stacks] == [9, 9, 9]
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


def test_stacks_are_sized_to_the_budget(monkeypatch):
    stacks = spy(monkeypatch, training, "initial_params")
    Sweep(NET, GRID | {"hidden": [16]}, stack_bytes=3 * NET.training_bytes(250, 12, 4)).fit(*SPLIT)
    assert [len(arguments[1]) for arguments, _ in stacks] == [3, 3, 3]


def test_pca_is_fitted_once_per_fold_and_sliced(monkeypatch):
    fits = spy(monkeypatch, PCA, "_fit")
    grid = {"n_components": [2, 5, 9], "n_neighbors": [1, 7]}
    sweep = Sweep(Model(KNNClassifier(), pca=PCA()), grid, cv=KFold(4)).fit(X, y)
    assert [(pca.n_components, len(rows)) for (pca, rows), _ in fits[:-1]] == [(9, 300)] * 4
    pipeline = make_pipeline(PCA(), KNeighborsClassifier())
    named = {"pca__n_components": [2, 5, 9], "kneighborsclassifier__n_neighbors": [1, 7]}
    expected = GridSearchCV(pipeline, named, cv=KFold(4)).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(sweep.cv_results_["mean_test_score"], expected.reshape(2, 3).T.ravel())


@pytest.mark.parametrize("classifier", [KNNClassifier(), NET], ids=repr)
def test_the_winner_keeps_the_slice_with_which_it_was_scored(classifier, monkeypatch):
    fits = spy(monkeypatch, PCA, "_fit")
    grid = {"pca__n_components": [1, 4, 12], "whiten": [False, True]}
    sweep = Sweep(Model(classifier, pca=PCA()), grid).fit(*SPLIT)
    assert len(fits) == 2
    assert len(sweep.best_estimator_.pca_.components_) == sweep.best_params_["pca__n_components"]
    assert sweep.score(*SPLIT[2:]) == sweep.best_score_


@pytest.mark.parametrize("pca", [None, PCA(3, whiten=True)])
def test_an_extreme_held_out_row_moves_neither_scaling_nor_pca(monkeypatch, pca):
    scalers, fits = spy(monkeypatch, Scaler, "fit"), spy(monkeypatch, PCA, "_fit")
    extreme = X.copy()
    extreme[0] = 1e9
    for data in (X, extreme):
        Sweep(Model(NET, pca=pca), {}, cv=[(np.arange(100, 400), np.arange(100))]).fit(data, y)
    # Each sweep fits on its fold, and then again on all rows.
    assert_array_equal(scalers[0][1].scale, scalers[2][1].scale)
    assert not np.array_equal(scalers[1][1].scale, scalers[3][1].scale)
    if pca:
        assert_array_equal(fits[0][0][0].components_, fits[2][0][0].components_)


def test_data_sorted_by_class_is_stratified_unless_contiguous_folds_are_asked_for():
    X, y = blobs(n=100, classes=5, spread=9)
    X, y = X[np.argsort(y)], np.sort(y)
    assert Sweep(KNNClassifier(), {}, cv=5).fit(X, y).best_score_ == 1
    assert Sweep(KNNClassifier(), {}, cv=KFold(5)).fit(X, y).best_score_ == 0


def test_halving_continues_the_best_third_and_restarts_none(monkeypatch):
    steps = spy(monkeypatch, Solver, "_take_step")
    halved = Sweep(NET, GRID, halving=True).fit(*SPLIT)
    assert sum(len(losses) for _, losses in steps) == 27 * 10 + 9 * 20 + 3 * 60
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
