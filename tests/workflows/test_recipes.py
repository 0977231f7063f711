import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import GRID_BUDGET, ladder, recipe

SHAPES = [(1,), (384,), (4, 4, 1), (8, 8, 1), (28, 28, 1), (32, 32, 3), (20, 300, 3), (5, 5, 7)]


@given(
    st.sampled_from([4, 50, 500, 60_000, 2_000_000]),
    st.sampled_from(SHAPES),
    st.sampled_from(["quick", "standard", "thorough"]),
)
def test_every_problem_gets_valid_recipes(rows, shape, effort):
    for each in ladder(Problem(rows, shape, 3, effort), [], None):
        Search().sweep(each).check_settings()
        assert all(len(values) for values in each.grid.values())


@pytest.mark.parametrize("shape", [(1,), (4, 4, 1), (17, 40, 3), (5, 5, 7)])
@pytest.mark.parametrize("effort", ["quick", "thorough"])
def test_a_handful_of_rows_of_any_shape_trains(shoal, shape, effort, monkeypatch):
    monkeypatch.setitem(GRID_BUDGET, "thorough", GRID_BUDGET["standard"])  # the same nets, fewer
    y = np.r_[np.arange(14) % 2, 2]
    np.savez(
        "a.npz",
        X=np.random.default_rng(0).random((15, *shape)) + y.reshape(-1, *[1] * len(shape)),
        y=y,
    )
    status, out, err = shoal("train", "a.npz", "--effort", effort, "--json")
    assert status == 0, err
    assert max(result["test_accuracy"] for result in json.loads(out)["results"]) == 1


@pytest.mark.parametrize("rows", [400, 50_000, 500_000])
@pytest.mark.parametrize("effort", ["quick", "standard", "thorough"])
def test_patches_get_shared_layers_and_their_bytes_stay_under_3_gb(rows, effort):
    model = recipe(Problem(rows, (32, 32, 3), 10, effort), "net", "patches").estimator
    patches = model.features
    assert model.classifier.windows == (1, 3)
    assert 2 * rows * patches.cells**2 * 2 * patches.n_filters < 3e9


@pytest.mark.parametrize(("axis", "flip"), [(1, True), (2, False)])
def test_flips_are_used_unless_a_mirror_changes_the_class(shoal, axis, flip):
    X, y = np.random.default_rng(0).integers(0, 60, (200, 8, 8), np.uint8), np.arange(200) % 2
    X[:, :3, :3] = 255
    X[y == 1] = np.flip(X[y == 1], axis)
    np.savez("a.npz", X=X, y=y)
    (result,) = json.loads(
        shoal("train", "a.npz", "--model", "net", "--features", "hog", "--json")[1]
    )["results"]
    assert (result["params"].get("flip", False), result["test_accuracy"]) == (flip, 1)


def test_the_linear_models_and_the_quick_net_reach_their_accuracy_on_cifar(shoal, real_data):
    common = "train", real_data("cifar-10-batches-py"), "--features", "pixels", "--json"
    linear = json.loads(shoal(*common, "--model", "softmax", "--model", "svm")[1])["results"]
    net = json.loads(shoal(*common, "--model", "net", "--effort", "quick")[1])["results"]
    assert np.all(np.array([r["test_accuracy"] for r in linear + net]) >= [0.40, 0.385, 0.53])


def test_only_small_images_are_shifted():
    small, large = (recipe(Problem(30, (s, s, 3), 3), "net", "pixels") for s in (64, 1024))
    assert (small.estimator.shift, large.estimator.shift) == (4, 0)
