"""The test for inputs that are like none of the training rows."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import COLOURS, blobs, photo
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from shoal import HOG, PCA, LinearClassifier, Model, load_predictor
from shoal.data.rows import Rows
from shoal.estimators import Pretrained
from shoal.features.pretrained import FittedPretrained
from shoal.predict.file import write_model
from shoal.predict.unknown import MOST_ROWS, with_unknown_test

X, y = blobs(n=4600, width=64, classes=5, spread=1.0)
TRAIN, LABELS, NEW = X[:600], y[:600], X[600:]
OTHER = blobs(n=200, width=64, classes=5, seed=1, spread=1.0)[0]
PLAIN = LinearClassifier().fit(TRAIN, LABELS).predictor()


def fitted(X, y, **known):
    return with_unknown_test(PLAIN, replace(Rows.of(X, y, np.unique(y)), **known))


def test_one_in_twenty_of_its_own_kind_is_unknown_and_nearly_all_of_another():
    draws = [blobs(n=1600, width=64, classes=5, seed=seed, spread=1.0) for seed in range(10)]
    shares = [fitted(X[:600], y[:600]).unknown(X[600:]).mean() for X, y in draws]
    assert np.mean(shares) == pytest.approx(0.05, abs=0.01)
    predictor = fitted(TRAIN, LABELS)
    assert predictor.unknown(OTHER).mean() > 0.95
    assert not predictor.unknown(TRAIN).any()
    assert not PLAIN.unknown(OTHER).any()


def test_unknown_means_far_from_every_training_row():
    predictor = fitted(TRAIN, LABELS)
    beyond = cdist(NEW, TRAIN, "cosine").min(axis=1) - predictor.unknown_test.threshold
    clear = np.abs(beyond) > 1e-3
    assert_array_equal(predictor.unknown(NEW)[clear], beyond[clear] > 0)
    assert predictor.unknown(np.zeros((1, 64))).all()


@pytest.mark.parametrize(("times", "noise", "told"), [(30, 0, 0), (4, 0.2, 0), (4, 0.6, 1)])
def test_copies_do_not_shrink_the_threshold(times, noise, told):
    originals = np.tile(np.arange(200), times)
    copies = TRAIN[originals] + noise * np.random.default_rng(9).normal(size=(200 * times, 64))
    predictor = fitted(copies, LABELS[originals], groups=originals if told else None)
    assert predictor.unknown(NEW).mean() < 0.1
    assert predictor.unknown(OTHER).mean() > 0.95


def test_the_sample_is_bounded_and_has_every_small_class():
    many, labels = blobs(n=12_000, width=64, classes=2, spread=1.0)
    rare = OTHER[:5]
    predictor = fitted(np.vstack([many, rare]), np.r_[labels, 2 + np.arange(5)])
    assert len(predictor.unknown_test.rows) == MOST_ROWS
    assert not predictor.unknown(rare).any()


def test_tables_pixels_and_copies_of_one_row_get_no_test():
    pixels = np.random.default_rng(0).integers(0, 256, TRAIN.shape, np.uint8)
    for rows in (TRAIN * np.geomspace(1, 1e4, 64), pixels, TRAIN[np.zeros(600, int)]):
        assert fitted(rows, LABELS).unknown_test is None


def test_the_file_keeps_the_test_and_asking_needs_no_heavy_library(tmp_path):
    predictor = fitted(TRAIN, LABELS)
    write_model(predictor, {}, tmp_path / "model")
    assert_array_equal(load_predictor(tmp_path / "model").unknown(NEW), predictor.unknown(NEW))
    ask = "import shoal, sys; print(shoal.load_predictor('model').unknown([[0.] * 64]))"
    command = [sys.executable, "-c", f"{ask}; print(*sys.modules)"]
    answer, *modules = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert (answer, {"sklearn", "numba"} & set(modules[0].split())) == ("[ True]", set())


@pytest.mark.parametrize("settings", [{}, {"pca": PCA(3), "flip": True}], ids=["plain", "pca"])
def test_a_model_with_a_backbone_gets_the_test_and_embeds_each_input_once(settings, monkeypatch):
    embedded = []

    def centred_pixels(self, images):
        embedded.append(len(images))
        return images.reshape(len(images), -1) - np.float32(128)

    monkeypatch.setattr(FittedPretrained, "describe", centred_pixels)
    monkeypatch.setattr(Pretrained, "learn", lambda *_: FittedPretrained("stand-in", "", 8, 192))
    images = np.array([photo(colour, i, (8, 8)) for i in range(10) for colour in COLOURS.values()])
    model = Model(LinearClassifier(), features=[HOG(2), Pretrained()], **settings)
    predictor = model.fit(images, list(COLOURS) * 10).predictor()
    embedded.clear()
    new = np.array([photo(colour, 99, (8, 8)) for colour in (COLOURS["red"], (200, 200, 30))])
    ((scores, unknown),) = predictor.answer_batches(new)
    assert (unknown.tolist(), sum(embedded)) == ([False, True], 4 if settings else 2)
    assert_array_equal(scores, predictor.scores(new))
    assert model.classifier_.predictor().unknown_test is None
