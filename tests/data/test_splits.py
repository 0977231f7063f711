import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from shoal import load_data
from shoal.data.splits import split


@given(st.lists(st.integers(1, 60), max_size=8), st.integers(0, 99))
def test_a_split_of_sorted_data_is_stratified_and_leaves_every_class_something(sizes, seed):
    sizes = np.array([20, *sizes])
    y = np.repeat(range(len(sizes)), sizes)
    kept, held = split(y, 0.2, np.arange(len(y)), np.random.default_rng(seed).random(len(y)), y)
    assert sorted([*kept, *held]) == list(range(len(y)))
    assert np.abs(np.bincount(y[held], minlength=len(sizes)) - 0.2 * sizes).max() <= 1.5
    assert len(set(y[kept])) == len(sizes)


def test_copies_stay_on_one_side(tmp_path):
    X = np.tile(np.random.default_rng(0).integers(0, 256, (50, 4, 4, 3), np.uint8), (2, 1, 1, 1))
    np.savez(tmp_path / "a.npz", X=X, y=np.arange(100) % 3)
    data = load_data(tmp_path / "a.npz")
    assert len(data.X_test) == 20
    assert not set(map(bytes, data.X_train)) & set(map(bytes, data.X_test))


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="too few"):
        split(np.arange(3), 0.2, np.arange(3), np.arange(3), np.arange(3))


def test_the_digits_are_split_by_the_seed(digits):
    assert (digits.X_train.shape, digits.X_test.shape) == ((1438, 8, 8, 1), (359, 8, 8, 1))
    assert_array_equal(load_data("digits").X_test, digits.X_test)
    assert not np.array_equal(load_data("digits", seed=1).X_test, digits.X_test)
