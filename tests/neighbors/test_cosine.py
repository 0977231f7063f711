"""Cosine distance depends on a row's direction alone, however small its values are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoal import KNNClassifier

# Powers of two change no digit. From near 1e38, by way of 1e-70, 1e-100, 1e-170 and 1e-300, to
# the smallest subnormal.
EXPONENTS = [114, 0, -240, -245, -332, -510, -540, -565, -795, -812, -997, -1040, -1074]


def whole_numbers(rng, count, width):
    """Small enough to stay exact as subnormals, and near a subspace, so that projecting pays."""
    rows = rng.standard_normal((count, 4)) @ rng.standard_normal((4, width))
    return np.rint(200 * rows).clip(-4000, 4000)


def scaled(rng, rows, exponents):
    return np.ldexp(rows, rng.choice(exponents, (len(rows), 1)))


def neighbors(rows, queries, k):
    return KNNClassifier(k, metric="cosine").fit(rows, np.arange(len(rows)) % 2).kneighbors(queries)


def check_against_scipy(rng, rows, queries, k, exponents):
    found = neighbors(scaled(rng, rows, exponents), scaled(rng, queries, exponents), k)
    exact = np.nan_to_num(cdist(queries, rows, "cosine"), nan=1)
    assert_allclose(found.distances, np.sort(exact)[:, :k], rtol=0, atol=1e-14)
    assert_allclose(np.take_along_axis(exact, found.indices, 1), found.distances, atol=1e-14)
    ordinary = neighbors(rows, queries, k)
    assert_array_equal(found.indices, ordinary.indices)
    assert_array_equal(found.distances, ordinary.distances)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 7, 43, 300]),
    st.sampled_from([2, 150]),  # so few queries that no bound is used, or many
    st.lists(st.sampled_from(EXPONENTS), min_size=1, max_size=4),
)
def test_scaling_rows_changes_no_neighbour_and_no_distance(seed, width, n_queries, exponents):
    rng = np.random.default_rng(seed)
    rows, queries = np.split(whole_numbers(rng, 500 + n_queries, width), [500])
    rows[3] = queries[0] = 0
    check_against_scipy(rng, rows, queries, rng.integers(1, 10), exponents)


def test_nor_does_it_in_a_search_large_enough_to_project():
    rng = np.random.default_rng(0)
    rows, queries = np.split(whole_numbers(rng, 3200, 1200), [1600])
    check_against_scipy(rng, rows, queries, 2, [114, 0, -332, -565])


@pytest.mark.parametrize("scale", [1e37, 1, 1e-70, 1e-100, 1e-160, 1e-170, 1e-300, 1e-315])
@pytest.mark.parametrize("n_queries", [2, 200])
def test_a_row_is_at_distance_zero_from_itself(scale, n_queries):
    rows = scale * np.random.default_rng(0).standard_normal((200, 37))
    found = neighbors(rows, rows[:n_queries], 1)
    assert_array_equal(found.indices[:, 0], np.arange(n_queries))
    assert_array_equal(found.distances, 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_tiny_queries_find_rows_of_other_types(dtype):
    rows = np.random.default_rng(0).integers(0, 256, (200, 37)).astype(dtype)
    found = neighbors(rows, rows.astype(float) * 1e-300, 3)
    assert_allclose(found.distances, np.sort(cdist(rows, rows, "cosine"))[:, :3], atol=1e-14)
