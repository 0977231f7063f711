import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

from shoal import PCA, limit_threads
from shoal.data.rows import Rows
from shoal.features.scaling import Scaler


def spectrum(n, width, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, width)) / np.arange(1, width + 1) ** 0.7


@given(st.integers(0, 999), st.integers(6, 40), st.integers(4, 40), st.booleans())
def test_small_inputs_match_scikit_learns_exact_solver(seed, n, width, whiten):
    X = spectrum(n, width, seed)
    ours, theirs = PCA(4, whiten=whiten), decomposition.PCA(4, whiten=whiten, svd_solver="full")
    Z = ours.fit_transform(X)
    assert_allclose(Z, theirs.fit_transform(X), atol=1e-7)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-7)


@pytest.fixture(scope="module")
def large():
    return (spectrum(7000, 1000) + 5).astype(np.float32)


@pytest.mark.parametrize(("solver", "kept"), [("auto", 0.998), ("sampled", 0.99)])
def test_large_inputs_keep_nearly_all_of_the_exact_variance(large, solver, kept):
    pca = PCA(20, solver=solver)
    Z = pca.fit_transform(large)
    exact = np.linalg.eigvalsh(np.cov(large.T))[-20:].sum()
    assert kept < Z.var(axis=0, ddof=1, dtype=float).sum() / exact < 1 + 1e-6
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(20), atol=1e-5)
    assert_allclose(pca.transform(large), Z, atol=1e-4)


def test_large_inputs_whiten_exactly_and_alike_on_any_number_of_threads(large):
    Z = PCA(20, whiten=True).fit_transform(large)
    assert_allclose(np.cov(Z.T), np.eye(20), atol=1e-4)
    with limit_threads(1):
        assert_array_equal(PCA(20, whiten=True).fit_transform(large), Z)


def test_half_whitening_leaves_the_root_of_the_variance():
    pca = PCA(5, whiten=0.5)
    Z = pca.fit_transform(spectrum(100, 8))
    assert_allclose(Z.var(axis=0, ddof=1), np.sqrt(pca.explained_variance_))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_is_never_divided_by_rounding_noise(dtype):
    X = spectrum(50, 4).astype(dtype)
    X[:, 2] = 14.62
    other = X + np.array([0, 0, 1e-3, 0], dtype)
    assert not PCA(4, whiten=True).fit(X).transform(other)[:, 3].any()
    assert not Scaler.fit(X, np.arange(50), "standard")(other)[:, 2].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_axes_beyond_the_number_of_rows_are_zero(dtype):
    X = (spectrum(40, 30) + 1e3).astype(dtype)
    Z = PCA(10, whiten=True).fit(X[:5]).transform(X)
    assert_allclose(Z[:5, :4].std(axis=0, ddof=1), 1, rtol=1e-3)
    assert not Z[:, 4:].any()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-3), (np.float64, 1e-9)])
def test_an_offset_does_not_move_the_axes(dtype, tolerance):
    X = spectrum(300, 10)
    moved = PCA(4).fit((X + 10_000).astype(dtype))
    assert_allclose(moved.components_, PCA(4).fit(X).components_, atol=tolerance)


def test_a_slice_of_a_larger_pca_is_the_smaller_pca():
    X = spectrum(60, 12)
    larger, _ = PCA(whiten=True).learn(Rows.over(X), 9)
    assert_allclose(larger.truncated(3)(X), PCA(3, whiten=True).fit_transform(X))


def test_more_components_than_features_are_refused_with_both_numbers():
    with pytest.raises(ValueError, match=r"n_components=9.*n_features=4"):
        PCA(9).fit(spectrum(20, 4))


def test_float32_columns_of_very_different_scales_keep_their_axes_and_a_copied_one_adds_none():
    X = (np.random.default_rng(0).standard_normal((30_000, 4)) * [1e3, 1, 1e-2, 1]).astype(
        np.float32
    )
    X[:, 3] = 3 * X[:, 1]
    assert_allclose(PCA(4, whiten=True).fit_transform(X).std(axis=0), [1, 1, 1, 0], atol=1e-3)
