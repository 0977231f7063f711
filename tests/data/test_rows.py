"""Rows read like the array that they index, and copy none of it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from shoal import (
    PCA,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Sweep,
    limit_threads,
    load_data,
)
from shoal.data.rows import Rows, joined


@given(st.data(), st.sampled_from(["u1", "f2", "f4", "f8", "i2", ">f4", "?"]))
def test_subsets_of_subsets_read_as_numpy_indexes(data, dtype):
    X = (np.arange(40 * 6).reshape(40, 2, 3) % 200).astype(dtype)
    rows, numbers = Rows.of(X, np.arange(40), np.arange(40)), np.arange(40)
    for _ in range(2):
        some = st.lists(st.integers(0, len(numbers) - 1), min_size=1).map(np.array)
        which = data.draw(some | st.integers(0, len(numbers) - 1).map(lambda i: slice(i, None)))
        rows, numbers = rows.subset(which), numbers[which]
    assert_array_equal(rows.labels, numbers)
    assert_array_equal(rows.inputs(), X[numbers])
    assert_array_equal(rows[1::2], X[numbers][1::2].reshape(-1, 6))
    assert rows.name(0) == f"row {numbers[0]}"


@pytest.mark.parametrize("one_source", [True, False])
def test_joined_rows_keep_what_every_part_knows(one_source):
    X, numbers = np.arange(12.0).reshape(6, 2), np.arange(6)
    rows = replace(Rows.of(X, numbers, numbers), groups=numbers // 2, copies=numbers // 3).hashed()
    first, second = rows.subset(slice(4, None)), rows.subset(slice(4))
    if not one_source:
        second = replace(second, source=X.copy())
    both, order = joined([first, second]), [4, 5, 0, 1, 2, 3]
    assert_array_equal(both[:], X[order])
    for name in ("labels", "groups", "copies", "digests"):
        assert_array_equal(getattr(both, name), getattr(rows, name)[order])
    assert joined([first, replace(second, groups=None)]).groups is None


@pytest.mark.parametrize("dtype", [np.float16, np.int16])
@pytest.mark.parametrize(
    "estimator",
    [
        *(KNNClassifier(metric=metric) for metric in ("l2", "l1", "cosine")),
        LinearClassifier(),
        Model(NetClassifier(8, epochs=3), pca=PCA(5), shift=1),
    ],
    ids=repr,
)
def test_any_type_gives_what_its_values_give_in_float32(estimator, dtype):
    X, y = blobs(n=300, width=64, spread=0.3)
    X = (100 * X).astype(dtype).reshape(300, 8, 8)
    stored, converted = (clone(estimator).fit(a, y).predict_proba(a) for a in (X, X.astype("f4")))
    assert_allclose(stored, converted, atol=1e-3)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """A folder with 164 MB of float16 rows."""
    folder, rng = tmp_path_factory.mktemp("mapped"), np.random.default_rng(0)
    y = np.arange(160_000) % 4
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float16, (len(y), 512))
    X[:] = np.resize(rng.standard_normal((1000, 512)).astype(np.float16), X.shape)
    X[:, 0], X[:, 1] = 20 * y, np.arange(len(y)) // 1000 / 100
    X.flush()
    np.save(folder / "y.npy", y)
    return folder


def peak_of(function):
    tracemalloc.start()
    result = function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize("estimator", [KNNClassifier(1), LinearClassifier(epochs=1)], ids=repr)
def test_folds_of_a_float16_memory_map_copy_nothing(mapped, estimator):
    X, y = np.load(mapped / "X.npy", mmap_mode="r"), np.load(mapped / "y.npy")
    held = np.arange(len(y)) % 4001
    cv = [(np.flatnonzero(held != i), np.flatnonzero(held == i)) for i in range(2)]
    Sweep(estimator, {}, cv=2).fit(X[:300], y[:300])  # compiles
    with limit_threads(2):
        sweep, peak = peak_of(lambda: Sweep(estimator, {}, cv=cv).fit(X, y))
    assert sweep.best_score_ > 0.9
    assert peak < X.nbytes / 2


def test_nor_does_the_test_split(mapped):
    data, peak = peak_of(lambda: load_data(mapped))
    assert peak < 164e6 / 2
    assert data.X_test.dtype == np.float16
