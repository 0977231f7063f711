import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoal.compute.int8 import bytes_are_faster
from shoal.neighbors import coded
from shoal.neighbors.axes import Axes
from shoal.neighbors.bounds import Bounds
from shoal.neighbors.coded import CodedBound
from shoal.neighbors.copies import earlier_copies
from shoal.neighbors.euclidean import EuclideanBound, gamma
from shoal.neighbors.manhattan import ManhattanBound
from shoal.neighbors.pooled import RUNS, PooledBound
from shoal.neighbors.search import Index
from shoal.neighbors.votes import METRICS, vote

SCIPY = {"l2": "euclidean", "l1": "cityblock", "cosine": "cosine"}
AWKWARD = [
    *("bytes", "offset", "tiny", "wild", "clumps", "heavy tails", "huge column", "full scale"),
    *("black and white", "nearly equal", "wild float32"),
]


def brute_force(rows, queries, metric):
    return np.nan_to_num(cdist(queries.astype(float), rows.astype(float), SCIPY[metric]), nan=1)


def every_bound(rows, metric):
    def euclidean(axes):
        return lambda X: EuclideanBound(X, metric == "cosine", axes)

    def coded(build):
        return lambda X: CodedBound(build(X))

    builds = [ManhattanBound] if metric == "l1" else [euclidean(None), coded(euclidean(None))]
    bounds = [build(rows) for build in builds]
    if rows.dtype == np.uint8 and rows.shape[1] >= max(RUNS) and metric != "cosine":
        bounds += [PooledBound(rows, metric, run, build) for run in RUNS for build in builds]
    if metric != "l1":
        centred = rows - rows.mean(axis=0, dtype=float)
        projected = euclidean(Axes(np.linalg.svd(centred)[2][: rows.shape[1] // 2 + 1].T))
        bounds += [projected(rows), coded(projected)(rows)]
    return bounds


@st.composite
def problems(draw, kinds):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, width = draw(st.integers(1, 300)), draw(st.sampled_from([1, 2, 7, 43, 300]))
    shape = n + 6, width
    values = {
        "ties": lambda: rng.integers(0, 3, shape, np.uint8),
        "bytes": lambda: rng.integers(0, 256, shape, np.uint8),
        "flat": lambda: rng.integers(0, 256, (n + 6, 1), np.uint8).repeat(width, axis=1),
        "whole floats": lambda: rng.integers(-3, 3, shape).astype(np.float32),
        "offset": lambda: (1e4 + rng.standard_normal(shape)).astype(np.float32),
        "tiny": lambda: (1e-30 * rng.standard_normal(shape)).astype(np.float32),
        "wild": lambda: rng.standard_normal(shape) * 10.0 ** rng.integers(-20, 30, (n + 6, 1)),
        "clumps": lambda: 1e6 * rng.integers(0, 2, (n + 6, 1)) + 1e-3 * rng.random(shape),
        "heavy tails": lambda: rng.standard_cauchy(shape).astype(np.float32),
        "huge column": lambda: np.float32(rng.random(shape) * np.r_[1e7, np.ones(width - 1)]),
        "full scale": lambda: rng.choice(np.float32([-1, 1]), shape),
        "black and white": lambda: rng.choice(np.uint8([0, 255]), shape),
        "nearly equal": lambda: np.float32(rng.random(width) + 1e-7 * rng.integers(0, 3, shape)),
        "wild float32": lambda: np.float32(
            rng.random(shape) * 10.0 ** rng.integers(-40, 30, (n + 6, 1))
        ),
    }[draw(st.sampled_from(kinds))]()
    values[-1] = values[0]
    return values[:n], values[n:], draw(st.integers(1, min(n, 30)))


@given(
    problems(["ties", "bytes", "flat", "whole floats", "full scale"]), st.sampled_from(["l2", "l1"])
)
def test_every_bound_returns_what_brute_force_returns_ties_included(problem, metric):
    rows, queries, k = problem
    expected = np.argsort(brute_force(rows, queries, metric), axis=1, kind="stable")[:, :k]
    for bound in every_bound(rows, metric):
        bound.tile_rows, bound.tile_queries = 70, 4
        assert_array_equal(Index(rows, metric).search(queries, k, bound).indices, expected)


@given(problems(["ties", *AWKWARD]), st.sampled_from([*METRICS]))
def test_no_bound_changes_the_answer_on_awkward_numbers(problem, metric):
    rows, queries, k = problem
    index = Index(rows, metric)
    index.bounds.choose = lambda queries, k: None
    plain, *others = (index.search(queries, k, b) for b in [None, *every_bound(rows, metric)])
    expected = np.sort(brute_force(rows, queries, metric), axis=1)[:, :k]
    assert_allclose(plain.distances, expected, rtol=1e-10, atol=1e-13 * (metric == "cosine"))
    for found in others:
        assert_array_equal(found.indices, plain.indices)
        assert_array_equal(found.distances, plain.distances)


@given(problems(["flat", *AWKWARD]), st.sampled_from([*METRICS]))
def test_a_bound_never_exceeds_the_distance(problem, metric):
    rows, queries, _ = problem
    exact = brute_force(rows, queries, metric) ** (2 if metric == "l2" else 1)
    for bound in every_bound(rows, metric):
        side, offsets = bound.of_queries(queries)
        out = bound.between(side, bound.of_rows(slice(0, len(rows))))
        assert (out + offsets[:, None] <= bound.unit * exact).all()


@pytest.mark.parametrize("terms", [1, 3072, 2**24, 3 * 4000 * 3000])
def test_the_allowance_covers_a_rounding_at_every_term_however_long_the_sum(terms):
    assert gamma(terms) >= (1 + 2.0**-24) ** terms - 1


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_projection_is_chosen_only_where_it_prunes(metric, monkeypatch):
    monkeypatch.setattr("shoal.neighbors.bounds.bytes_are_faster", lambda: False)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((5000, 1500), np.float32)
    smooth = 0.1 * noise + noise[:, :20] @ noise[:20]
    assert Bounds(noise[:4000], metric).choose(noise[4000:], 5).axes is None
    index = Index(smooth[:4000], metric)
    assert index.bounds.choose(smooth[4000:], 5).axes is not None
    expected = np.argsort(brute_force(smooth[:4000], smooth[-40:], metric), axis=1)[:, :5]
    assert_array_equal(index.search(smooth[4000:], 5).indices[-40:], expected)


@pytest.mark.skipif(not bytes_are_faster(), reason="this CPU multiplies floats faster")
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_codes_are_chosen_unless_one_column_drowns_the_others(metric):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9000, 200), np.float32)
    assert isinstance(Bounds(X[:8000], metric).choose(X[8000:], 5), CodedBound)
    X[:, 0] = rng.choice([-100, 100], len(X))
    assert isinstance(Bounds(X[:8000], metric).choose(X[8000:], 5), EuclideanBound)


def test_rows_that_are_coded_a_tile_at_a_time_give_the_same_neighbours(monkeypatch):
    monkeypatch.setattr(coded, "KEPT_BYTES", 0)
    rows, queries = np.split(np.random.default_rng(0).standard_normal((5300, 40)), [5000])
    found = Index(rows, "l2").search(queries, 7, CodedBound(EuclideanBound(rows, False)))
    assert_array_equal(found.indices, np.argsort(brute_force(rows, queries, "l2"))[:, :7])


def test_rows_that_are_projected_a_tile_at_a_time_give_the_same_neighbours(monkeypatch):
    monkeypatch.setattr("shoal.neighbors.euclidean.KEPT_BYTES", 0)
    rows, queries = np.split(np.random.default_rng(0).standard_normal((5300, 40)), [5000])
    bound = EuclideanBound(rows, False, Axes(np.eye(40, 30)))
    found = Index(rows, "l2").search(queries, 7, bound)
    assert_array_equal(found.indices, np.argsort(brute_force(rows, queries, "l2"))[:, :7])
    assert "all_rows" not in vars(bound)


def test_axes_that_rounding_makes_equal_still_never_lengthen_a_vector():
    faint = np.r_[0, np.full(39_999, 0.005)]
    spike = np.eye(1, 40_000)[0]
    matrix = Axes(np.column_stack([spike + faint, spike - faint]) / 2**0.5).matrix
    assert_allclose(np.linalg.svd(matrix.astype(float), compute_uv=False), [1, 0], atol=1e-6)


def test_few_queries_share_out_the_rows_and_ties_still_go_to_the_lower_index():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (40_000, 1)).repeat(130, axis=1).astype(np.float32)
    rows[rng.choice(len(rows), 12, replace=False)] = 3
    queries = np.full((2, 130), [[3], [0.25]], np.float32)
    expected = np.argsort(brute_force(rows, queries, "l2"), axis=1, kind="stable")[:, :20]
    assert_array_equal(Index(rows, "l2").search(queries, 20).indices, expected)


@pytest.mark.parametrize("metric", ["l2", "l1"])
def test_pixels_are_pooled_only_where_neighbours_are_alike(metric):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (3100, 2048), np.uint8)
    smooth = noise[:, :32].repeat(64, axis=1) // 2 + noise // 8
    assert not isinstance(Bounds(noise[:3000], metric).choose(noise[3000:], 5), PooledBound)
    index, queries = Index(smooth[:3000], metric), smooth[3000:]
    assert isinstance(index.bounds.choose(queries, 5), PooledBound)
    for asked in (queries, queries + 0.25):  # sums of floats would not be exact
        order = np.argsort(brute_force(smooth[:3000], asked[:20], metric), axis=1, kind="stable")
        assert_array_equal(index.search(asked, 5).indices[:20], order[:, :5])


@given(problems(["ties", "flat", "whole floats"]))
def test_each_rows_earlier_copies_are_counted(problem):
    rows = problem[0]
    expected = np.tril(cdist(rows, rows) == 0, -1).sum(axis=1)
    assert_array_equal(earlier_copies(rows), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_many_copies_give_what_brute_force_gives_for_each_k(metric):
    rng = np.random.default_rng(0)
    distinct = rng.integers(0, 9, (30, 64)).astype(np.float32)
    rows, queries = distinct[rng.integers(30, size=9000)], rng.normal(4, 2, (1000, 64))
    index = Index(rows, metric)
    assert len(index._without_copies(queries, 3)) == 90
    order = np.argsort(brute_force(rows, queries[:50], metric), axis=1, kind="stable")
    for k in (1, 40, 400):
        assert_array_equal(index.search(queries, k).indices[:50], order[:, :k])


@pytest.mark.parametrize("metric", METRICS)
def test_large_images_do_not_overflow_integer_sums(metric):
    rows = np.full((6, 200_003), 255, np.uint8)
    rows[1], rows[2, ::2] = 1, 0
    found = Index(rows, metric).search(rows, 6)
    assert_allclose(found.distances, np.sort(brute_force(rows, rows, metric)), atol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_float_queries_search_byte_rows_beyond_their_range(metric):
    rng = np.random.default_rng(0)
    rows, queries = rng.integers(0, 256, (200, 9), np.uint8), rng.normal(100, 300, (20, 9))
    expected = np.argsort(brute_force(rows, queries, metric), axis=1)[:, :4]
    assert_array_equal(Index(rows, metric).search(queries, 4).indices, expected)


def test_votes_follow_their_formulas():
    distances, labels = np.array([[0.1, 0.2, 0.4]]), np.array([[1, 0, 0]])
    for weights, each in (
        ("uniform", np.ones(3)),
        ("distance", 1 / distances[0]),
        ("exp", np.exp((1 - distances[0]) / 0.07)),
    ):
        expected = np.array([[each[1] + each[2], each[0], 0]]) / each.sum()
        assert_allclose(vote(distances, labels, 3, weights, 0.07), expected)


def test_votes_survive_exact_matches_and_huge_distances():
    labels = np.array([[1, 2, 0]])
    assert vote(np.array([[0, 0, 1.0]]), labels, 3, "distance", 1).tolist() == [[0, 0.5, 0.5]]
    assert vote(np.array([[1e4, 2e4, 3e4]]), labels, 3, "exp", 0.07).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("metric", ["l2", "l1"])
@pytest.mark.parametrize("levels", [5, 40, 10**6])
def test_the_tree_for_narrow_rows_returns_what_brute_force_returns(metric, levels):
    rows, queries = np.random.default_rng(0).integers(levels, size=(2, 1100, 3)).astype(np.float32)
    expected = np.argsort(brute_force(rows, queries, metric), axis=1, kind="stable")[:, :4]
    index = Index(rows, metric)
    assert_array_equal(index.search(queries, 4).indices, expected)
    assert index._shortlists
