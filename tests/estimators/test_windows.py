"""`NetClassifier(windows=...)`, from `fit` to the model file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning

from shoal import HOG, PCA, Model, NetClassifier, Patches, Sweep, load_model, save_model


def marks(count, seed, columns):
    """A bar that stands or lies, somewhere among those `columns` of a noisy picture."""
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 60, (count, 12, 12), np.uint8), np.arange(count) % 2
    for image, label in zip(X, y, strict=True):
        top, left = rng.integers(1, 8), rng.choice(columns)
        image[top : top + 1 + 2 * label, left : left + 3 - 2 * label] = 255
    return X, y


def test_shared_layers_know_a_pattern_where_training_never_showed_it():
    train, elsewhere = marks(200, 0, [2, 7]), marks(200, 1, [3, 4, 8])
    shared = NetClassifier(16, windows=3, epochs=40).fit(*train)
    assert shared.params_["W1"].shape == (9, 16)
    assert shared.score(*elsewhere) > 0.95
    assert NetClassifier(16, epochs=40).fit(*train).score(*elsewhere) < 0.7


@pytest.mark.parametrize("features", [None, HOG(3), Patches(8, size=3, cells=3)])
def test_a_saved_model_gives_the_same_scores(tmp_path, features):
    X, y = marks(100, 0, [2, 7])
    net = NetClassifier((8, 8, 5), windows=(1, 2), batch_norm=True, epochs=2)
    model = Model(net, features=features, flip=True, shift=int(features is None)).fit(X, y)
    save_model(model, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert loaded.classifier.windows == (1, 2)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_any_grid_of_features_will_do_and_its_cells_are_scaled_alike():
    X = np.random.default_rng(0).normal(size=(50, 2, 3, 7)) * np.arange(1, 8)
    X[:, 0] += 5
    net = NetClassifier(4, windows=1, scaling="standard", epochs=1).fit(X, np.arange(50) % 2)
    assert_allclose(net.mean_, np.tile(X.mean(axis=(0, 1, 2)), 6))
    assert_allclose(net.scale_, np.tile(1 / X.std(axis=(0, 1, 2)), 6))


@pytest.mark.parametrize("features", [None, Patches(64, size=3, cells=4)])
def test_training_in_bytes_follows_training_in_floats(features):
    X, y = marks(256, 0, range(1, 8))
    net = NetClassifier((96, 96), windows=(1, 2), batch_norm=True, epochs=2, scaling="global")
    model = Model(net, features=features)
    rounded, exact = (
        clone(model).set_params(classifier__precision=precision).fit(X, y).classifier_.history_
        for precision in ("int8", "float32")
    )
    assert not np.array_equal(rounded["loss"], exact["loss"])
    assert_allclose(rounded["loss"], exact["loss"], atol=0.02)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model(NetClassifier(windows=1), pca=PCA(3)), "needs a grid of cells"),
        (Model(NetClassifier(windows=1), features=[HOG(2), HOG(3)]), "needs a grid of cells"),
        (Model(NetClassifier(windows=3), features=HOG(2)), "do not fit into 2 x 2 cells"),
        (NetClassifier(windows=(1, 3)), "more sizes than hidden"),
        (NetClassifier(windows=0), "windows=0"),
    ],
)
def test_windows_that_cannot_be_are_refused_with_the_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*marks(20, 0, [2]))


def test_in_a_sweep_windows_that_are_too_large_fail_alone():
    grid = {"windows": [3, 13], "learning_rate": [1e-3, 1e-2]}
    with pytest.warns(FitFailedWarning, match="2 of 4 settings"):
        sweep = Sweep(NetClassifier(8, epochs=30), grid, halving=True).fit(*marks(200, 0, [2, 7]))
    failed = ["do not fit" in error for error in sweep.cv_results_["error"]]
    assert failed == [params["windows"] == 13 for params in sweep.cv_results_["params"]]
    assert sweep.best_params_ == {"windows": 3, "learning_rate": 1e-2}
