"""A linear classifier reaches its optimum, whatever the data's size, scale and weights."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from shoal import LinearClassifier, Sweep, check_gradient, limit_threads
from shoal.estimators import linear_problem, linear_steps
from shoal.nn.losses import rounded_svm_loss, svm_loss


def embeddings(n, width, classes, seed=0):
    """With a falling spectrum and an offset, which make the valley narrow."""
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.choice(classes, n - classes, p=rng.dirichlet([2] * classes))]
    X = 0.5 * rng.standard_normal((classes, width))[y] + rng.standard_normal((n, width))
    X /= np.arange(1, width + 1) ** 0.7
    return np.float32(X @ np.linalg.qr(rng.standard_normal((width, width)))[0] + 0.5), y


def objective(model, X, y, reg, weights=None):
    loss = log_loss(y, model.predict_proba(X.astype(float)), sample_weight=weights)
    return loss + reg / 2 * np.sum(model.coef_.astype(float) ** 2)


def optimum(X, y, reg, weights=None):
    total = len(y) if weights is None else weights.sum()
    theirs = LogisticRegression(alpha=reg * total, solver="newton-cg", tol=1e-9, max_iter=500)
    return objective(theirs.fit(X.astype(float), y, weights), X, y, reg, weights)


@settings(max_examples=25)
@given(
    st.sampled_from([(30, 80), (300, 5), (600, 40)]),
    st.sampled_from([3, 12]),
    st.sampled_from([1e-1, 1e-3, 1e-5]),
    st.sampled_from([None, "balanced"]),
    st.booleans(),
)
def test_the_objective_is_scikit_learns_with_weights_too(shape, classes, reg, class_weight, weigh):
    X, y = embeddings(*shape, classes)
    own = np.random.default_rng(1).exponential(size=len(y)) if weigh else None
    weights = np.ones(len(y)) if own is None else own
    if class_weight:
        weights = weights / np.bincount(y, weights)[y]
    ours = LinearClassifier(reg=reg, scaling="none", class_weight=class_weight)
    found = objective(ours.fit(X, y, sample_weight=own), X, y, reg, weights)
    assert found == pytest.approx(optimum(X, y, reg, weights), rel=1e-3)


def test_the_default_penalty_is_scikit_learns_for_the_same_weights():
    X, y = embeddings(500, 8, 3)
    ours = LinearClassifier(scaling="none", class_weight="balanced")
    theirs = LogisticRegression(tol=1e-8).fit(X, y, 5 * compute_sample_weight("balanced", y))
    found = ours.fit(X, y, sample_weight=np.full(len(y), 5)).predict_proba(X)
    assert_allclose(found, theirs.predict_proba(X), atol=0.01)


def test_whole_weights_are_like_repeated_rows_and_zero_hides_a_row():
    X, y = embeddings(200, 6, 3)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    X[counts == 0] *= 1000
    weighted = LinearClassifier().fit(X, y, sample_weight=counts)
    repeated = LinearClassifier().fit(X.repeat(counts, axis=0), y.repeat(counts))
    rows = X[counts > 0]
    assert_allclose(weighted.predict_proba(rows), repeated.predict_proba(rows), atol=0.02)


@pytest.mark.parametrize("scaling", ["none", "auto"])
def test_a_few_far_rows_do_not_stop_it_short(scaling):
    X, y = embeddings(500, 6, 3)
    X[[7, 90, 200]] *= 1000
    ours = LinearClassifier(reg=1e-4, scaling=scaling).fit(X, y)
    expected = optimum((X - ours.mean_) * ours.scale_, y, 1e-4)
    assert ours.history_["loss"][-1] == pytest.approx(expected, rel=1e-3)


def test_many_classes_that_are_fitted_one_by_one_waste_few_passes(monkeypatch):
    passes, evaluate = [], linear_problem.LinearProblem.evaluate
    monkeypatch.setattr(
        linear_problem.LinearProblem, "evaluate", lambda *a: passes.append(1) or evaluate(*a)
    )
    rng = np.random.default_rng(0)
    y = rng.integers(100, size=1600)
    X = 0.6 * rng.standard_normal((100, 192))[y] + rng.standard_normal((1600, 192))
    LinearClassifier(scaling="global").fit(X * np.arange(1, 193) ** -0.5, y)
    assert len(passes) < 55


@pytest.mark.parametrize("far", [1, 1000])
def test_many_classes_reach_the_optimum_with_weights_and_far_rows(far):
    X, y = embeddings(900, 12, 110)
    X[[7, 90]] *= far
    weights = np.random.default_rng(1).integers(4, size=len(y)) + 0.1
    ours = LinearClassifier(reg=1e-3, scaling="none").fit(X, y, sample_weight=weights)
    found = objective(ours, X, y, 1e-3, weights)
    assert found == pytest.approx(optimum(X, y, 1e-3, weights), rel=1e-3)


@pytest.mark.parametrize(("loss", "left"), [("softmax", 0.1), ("svm", 0.3)])
def test_a_wider_tolerance_takes_fewer_steps_and_leaves_that_much_to_gain(loss, left):
    X, y = embeddings(600, 40, 12)
    rough, exact = (
        LinearClassifier(loss, reg=1e-3, tolerance=tolerance).fit(X, y).history_["loss"]
        for tolerance in (0.1, 1e-4)
    )
    assert len(rough) < 0.7 * len(exact)
    assert exact[-1] < rough[-1] < (1 + left) * exact[-1]


def test_rows_too_wide_for_all_their_axes_converge_too(monkeypatch):
    monkeypatch.setattr(linear_steps, "ALL_AXES_UP_TO", 10)
    monkeypatch.setattr(linear_steps, "LEADING_AXES", 10)
    X, y = embeddings(600, 60, 4)
    found = objective(LinearClassifier(reg=1e-4, scaling="none").fit(X, y), X, y, 1e-4)
    assert found == pytest.approx(optimum(X, y, 1e-4), rel=1e-3)


def test_a_memory_map_read_anew_in_each_pass_on_any_threads_gives_the_same_bits(
    tmp_path, monkeypatch
):
    X, y = embeddings(3000, 400, 5)
    np.save(tmp_path / "X.npy", X.astype(np.float16))
    with limit_threads(1):
        kept = LinearClassifier(reg=0.01).fit(np.load(tmp_path / "X.npy"), y)
    monkeypatch.setattr(linear_problem, "KEPT_BYTES", 0)
    mapped = LinearClassifier(reg=0.01).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_array_equal(mapped.coef_, kept.coef_)


def test_a_path_reaches_each_optimum_in_fewer_steps_than_a_cold_start():
    X, y = embeddings(1500, 40, 6)
    sweep = Sweep(LinearClassifier(scaling="none"), {"reg": [1e-5, 1e-3, 1e-4, 3e-5]})
    X, y, X_val, y_val = X[:1000], y[:1000], X[:1000], y[:1000]  # so that the weakest wins
    warm = sweep.set_params(scoring="neg_log_loss").fit(X, y, X_val, y_val).best_estimator_
    assert objective(warm, X, y, 1e-5) == pytest.approx(optimum(X, y, 1e-5), rel=1e-3)
    cold = LinearClassifier(reg=1e-5, scaling="none").fit(X, y)
    assert len(warm.history_["loss"]) < len(cold.history_["loss"])


@pytest.mark.parametrize("reg", [1e-1, 1e-3])
def test_the_svm_reaches_the_optimum_of_its_quadratic_program(reg):
    X, y = embeddings(36, 4, 3)
    rows, wrong = np.nonzero(np.arange(3) != y[:, None])
    padded = np.c_[X, np.ones(len(X))][rows]
    signs = np.eye(3)[y[rows]] - np.eye(3)[wrong]
    margins = np.c_[np.einsum("id,ic->idc", padded, signs).reshape(72, 15), np.eye(72)]
    exact = minimize(
        lambda z: reg / 2 * z[:12] @ z[:12] + z[15:].sum() / len(X),
        np.r_[np.zeros(15), np.ones(72)],
        jac=lambda z: np.r_[reg * z[:12], np.zeros(3), np.full(72, 1 / len(X))],
        method="SLSQP",
        bounds=[(None, None)] * 15 + [(0, None)] * 72,
        constraints={"type": "ineq", "fun": lambda z: margins @ z - 1, "jac": lambda z: margins},
        options={"maxiter": 2000, "ftol": 1e-12},
    )
    ours = LinearClassifier("svm", reg=reg, scaling="none").fit(X, y)
    found = svm_loss(ours.decision_function(X), y)[0] + reg / 2 * np.sum(ours.coef_**2)
    assert found == pytest.approx(exact.fun, rel=5e-3)


def test_the_rounded_hinge_has_its_gradient_and_tends_to_the_hinge():
    rng = np.random.default_rng(0)
    scores, y = rng.standard_normal((20, 4)), rng.integers(4, size=20)
    gradient = rounded_svm_loss(scores, y, 0.7)[1]
    assert check_gradient(lambda s: rounded_svm_loss(s, y, 0.7)[0].sum(), scores, gradient)
    assert rounded_svm_loss(scores, y, 1e-9)[0].mean() == pytest.approx(svm_loss(scores, y)[0])


@pytest.mark.parametrize("loss", ["softmax", "svm"])
@pytest.mark.parametrize("scaling", ["auto", "none"])
def test_separable_rows_and_constant_columns_need_no_penalty(loss, scaling):
    X = np.c_[np.eye(3).repeat(4, axis=0), np.ones(12)]
    y = np.arange(12) // 4
    assert LinearClassifier(loss, reg=0, scaling=scaling).fit(X, y).score(X, y) == 1
    assert LinearClassifier(loss, scaling=scaling).fit(X[2:9, 3:], y[2:9]).predict([[1]]) == 1


@pytest.mark.parametrize(
    ("width", "scaling", "times"), [(4, "auto", 1), (100, "global", 20), (100, "none", 1)]
)
def test_the_default_penalty_is_stronger_for_many_scaled_features(width, scaling, times):
    X, y = embeddings(100, width, 5)
    default, given = (LinearClassifier(reg=reg, scaling=scaling) for reg in (None, times / 100))
    assert_array_equal(default.fit(X, y).coef_, given.fit(X, y).coef_)
