import numpy as np
import pytest
from helpers import COLOURS, photo
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal import (
    HOG,
    PCA,
    ColorHistogram,
    KNNClassifier,
    Model,
    NetClassifier,
    Patches,
    Sweep,
    load_model,
    save_model,
)

FRONTS = [
    {},
    {"pca": PCA(10)},
    {"shift": 1},
    {"shift": 1, "pca": PCA(10)},
    {"features": [HOG(2), ColorHistogram()]},
    {"features": Patches(8, size=3), "pca": PCA(10), "shift": 1},
]


def bars(count, column, seed):
    """A short bar (class 0) or a long one (class 1), on noise."""
    X, y = (
        np.random.default_rng(seed).integers(0, 40, (count, 8, 8, 1), np.uint8),
        np.arange(count) % 2,
    )
    X[:, 2:4, column], X[y == 1, 4:7, column] = 255, 255
    return X, y


@pytest.mark.parametrize("front", FRONTS, ids=str)
def test_with_flips_a_model_treats_mirror_images_alike_and_survives_its_file(front, tmp_path):
    (X, y), (X_val, y_val) = bars(100, 1, 0), bars(40, 6, 1)
    net = NetClassifier(16, activation="gelu", batch_norm=True, label_smoothing=0.1, epochs=60)
    model = Model(net, flip=True, **front).fit(X, y, X_val, y_val)
    assert model.score(X_val, y_val) == model.classifier_.history_["val_accuracy"].max() > 0.9
    assert_allclose(model.predict_proba(X), model.predict_proba(X[:, :, ::-1]), atol=1e-3)
    save_model(model, tmp_path / "m")
    assert_array_equal(load_model(tmp_path / "m").predict_proba(X), model.predict_proba(X))


def test_shifts_teach_positions_that_the_data_lacks():
    scores = [
        Model(NetClassifier(), shift=s).fit(*bars(100, 2, 0)).score(*bars(100, 4, 1))
        for s in (0, 2)
    ]
    assert scores[0] < 0.8 < 0.95 < scores[1]


def test_a_sweep_tunes_augmentation_features_and_slices_of_a_pca(digits):
    split = digits.X_train, digits.y_train, digits.X_test, digits.y_test
    model = Model(NetClassifier(32, epochs=4), features=HOG(), pca=PCA(), shift=1)
    grid = {"flip": [False, True], "cells": [1, 3], "n_components": [5, 20]}
    sweep = Sweep(model, grid, halving=True).fit(*split)
    assert (sweep.best_params_["cells"], sweep.best_params_["n_components"]) == (3, 20)
    assert sweep.score(*split[2:]) == sweep.best_score_


def test_knn_refuses_augmentation():
    with pytest.raises(ValueError, match="not kNN"):
        Model(KNNClassifier(), flip=True).fit(*bars(10, 1, 0))


def test_a_model_takes_paths_and_pillow_images_of_any_size(tmp_path):
    X = np.array([photo(colour, size=(8, 8)) for colour in COLOURS.values()])
    model = Model(KNNClassifier(1)).fit(X, list(COLOURS))
    photo(COLOURS["blue"], size=(90, 70)).save(path := tmp_path / "a.jpg")
    with Image.open(path) as opened:
        photos = [path, str(path), opened, photo(COLOURS["red"]).convert("CMYK")]
        assert model.predict(photos).tolist() == ["blue"] * 3 + ["red"]
        assert opened.size == (70, 90)
    assert (
        model.predict(path).tolist() == model.predict(tmp_path.glob("*.jpg")).tolist() == ["blue"]
    )
    with pytest.raises(ValueError, match=r"cannot read .*b\.jpg"):
        model.predict([path, tmp_path / "b.jpg"])
    with pytest.raises(ValueError, match="cannot take photos"):
        Model(KNNClassifier(1)).fit(X // 16, list(COLOURS)).predict([path])
