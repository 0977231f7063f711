import numpy as np
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

from shoal import KNNClassifier, Sweep

each_metric = pytest.mark.parametrize("metric", ["l2", "l1", "cosine"])


def nearest(rows, query, dtype, metric, copies):
    knn = KNNClassifier(len(rows), metric=metric).fit(
        np.array(rows, dtype)[:, None], range(len(rows))
    )
    return [array[-1].tolist() for array in knn.kneighbors(np.full((copies, 1), query, dtype))]


@pytest.mark.parametrize("metric", ["l2", "l1"])
@pytest.mark.parametrize("copies", [1, 50])
def test_bytes_do_not_wrap_and_floats_do_not_cancel(metric, copies):
    assert nearest([200, 11], 10, np.uint8, metric, copies) == [[1, 190], [1, 0]]
    assert nearest([16, 1], 0, np.uint8, metric, copies) == [[1, 16], [1, 0]]
    assert nearest([10_003, 10_001], 10_000, np.float32, metric, copies) == [[1, 3], [1, 0]]


@each_metric
def test_a_training_row_is_at_distance_zero_alone_and_among_a_thousand(metric):
    X = (100 + blobs(n=1000, width=50)[0]).astype(np.float32)
    knn = KNNClassifier(metric=metric).fit(X, np.arange(1000) % 2)
    distances, indices = knn.kneighbors(X)
    assert not distances[:, 0].any()
    assert_array_equal(indices[:, 0], range(1000))
    assert_array_equal(knn.kneighbors(X[[77]]), (distances[[77]], indices[[77]]))


def test_ties_go_to_the_lower_index_and_the_smaller_label():
    knn = KNNClassifier(2).fit([[1], [-1], [1]], ["b", "a", "c"])
    assert knn.kneighbors([[0]]).indices.tolist() == [[0, 1]]
    assert knn.predict_proba([[0]]).tolist() == [[0.5, 0.5, 0]]
    assert knn.predict([[0]]).tolist() == ["a"]


@each_metric
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_probabilities_match_scikit_learn(metric, weights):
    X, y = blobs(n=400, spread=1)
    ours = KNNClassifier(7, metric=metric, weights=weights).fit(X[:300], y[:300])
    theirs = KNeighborsClassifier(7, metric=metric, weights=weights).fit(X[:300], y[:300])
    assert_allclose(ours.predict_proba(X[300:]), theirs.predict_proba(X[300:]))


def test_a_zero_row_is_at_cosine_distance_one_from_everything():
    knn = KNNClassifier(2, metric="cosine").fit([[0.0, 0], [1, 0]], [0, 1])
    assert knn.kneighbors([[0, 0], [-2, 0]] * 5).distances[:2].tolist() == [[1, 1], [1, 2]]


def test_more_neighbours_than_rows_are_refused_with_both_numbers():
    with pytest.raises(ValueError, match=r"n_neighbors=200.*n_samples=120"):
        KNNClassifier(200).fit(*blobs())
    with pytest.raises(ValueError, match=r"n_neighbors=121.*n_samples=120"):
        KNNClassifier().fit(*blobs()).kneighbors(blobs()[0], 121)


def test_the_courses_test_counts_are_exact(cifar, course_values):
    for k, expected in course_values["knn_test_correct_of_500"].items():
        knn = KNNClassifier(int(k)).fit(cifar.X_train[:5000], cifar.y_train[:5000])
        assert np.sum(knn.predict(cifar.X_test[:500]) == cifar.y_test[:500]) == expected


def test_the_courses_fifty_fold_counts_are_exact(cifar, course_values):
    expected = course_values["knn_cv_correct_of_1000"]
    sweep = Sweep(KNNClassifier(), {"n_neighbors": [int(k) for k in expected]}, cv=KFold(5))
    results = sweep.fit(cifar.X_train[:5000], cifar.y_train[:5000]).cv_results_
    counts = np.rint([1000 * results[f"split{fold}_test_score"] for fold in range(5)])
    assert counts.T.tolist() == list(expected.values())
    assert sweep.best_params_ == {"n_neighbors": 10}


@pytest.mark.parametrize("metric", ["l2", "l1"])
def test_one_neighbour_on_all_of_cifar_is_exact(cifar, course_values, metric):
    predicted = (
        KNNClassifier(1, metric=metric).fit(cifar.X_train, cifar.y_train).predict(cifar.X_test)
    )
    assert np.sum(predicted == cifar.y_test) == course_values["one_nn_correct_of_10000"][metric]


@each_metric
def test_rows_that_change_after_fit_are_searched_as_they_are_now(metric):
    X, new, queries = (blobs(n=n, width=20, seed=n)[0] for n in (3000, 3001, 200))
    knn = KNNClassifier(1, metric=metric).fit(X, np.arange(3000) % 2)
    knn.kneighbors(queries)
    X[:] = 50 * new[1:]
    exact = cdist(queries, X, {"l2": "euclidean", "l1": "cityblock"}.get(metric, metric))
    assert_array_equal(knn.kneighbors(queries).indices[:, 0], exact.argmin(axis=1))


def test_settings_may_change_after_fit():
    X, y = blobs(spread=1)
    changed = KNNClassifier(1).fit(X, y).set_params(n_neighbors=9, metric="l1")
    expected = KNeighborsClassifier(9, metric="l1").fit(X, y).predict_proba(X)
    assert_allclose(changed.predict_proba(X), expected)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "neg_log_loss"])
def test_a_sweep_over_many_classes_scores_as_each_fitted_model_does(scoring):
    rng, y = np.random.default_rng(0), np.arange(400) % 40
    X = rng.integers(0, 4, (40, 5))[y] + rng.integers(0, 3, (400, 5))  # with many ties
    grid = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance", "exp"]}
    knn = KNNClassifier(class_weight={0: 3.0, 1: 0.5}, temperature=1)
    sweep = Sweep(knn, grid, scoring=scoring).fit(X[:300], y[:300], X[300:], y[300:])
    results = sweep.cv_results_
    for setting, found in zip(results["params"], results["mean_test_score"], strict=True):
        fitted = knn.set_params(**setting).fit(X[:300], y[:300])
        own = fitted.predict_proba(X[300:])[np.arange(100), y[300:]]
        if scoring == "neg_log_loss":
            assert found == pytest.approx(np.log(np.maximum(own, 1e-15)).mean())
        else:
            assert found == pytest.approx(get_scorer(scoring)(fitted, X[300:], y[300:]))
