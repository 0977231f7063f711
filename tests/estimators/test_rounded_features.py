import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from shoal import HOG, PCA, KNNClassifier, Model, NetClassifier, Patches, Sweep, limit_threads
from shoal.data.rows import Rows
from shoal.features.base import ImageStep
from shoal.features.coding import CodedFeatures
from shoal.features.scaling import SCALINGS, ByteProjection

RNG = np.random.default_rng(0)
Y = RNG.integers(4, size=400)
NOISE = RNG.normal(0, 200, (400, 14, 12, 3)) + RNG.normal(0, 60, (4, 14, 12, 3))[Y]
X = np.uint8((128 + gaussian_filter(NOISE, (0, 1, 1, 0))).clip(0, 255))
ROWS = Rows.of(X, Y, np.arange(4))
TRAIN, VAL = ROWS.subset(slice(0, 300)), ROWS.subset(slice(300, 400))


@pytest.fixture(autouse=True)
def small_data_is_rounded_on_any_cpu(monkeypatch):
    monkeypatch.setattr("shoal.estimators.preprocessing.ROUNDED_ROWS", 100)
    for module in ("features.patches", "features.pca", "estimators.gradient"):
        monkeypatch.setattr(f"shoal.{module}.bytes_are_faster", lambda: True)


def on_patches(**settings):
    net = NetClassifier(64, **{"epochs": 3, "scaling": "standard"} | settings)
    return Model(net, features=Patches(16, size=4), flip=True)


@pytest.mark.parametrize(("channels", "size", "cells"), [(3, 6, 3), (1, 3, 1), (3, 11, 6)])
def test_patch_responses_in_bytes_are_near_those_in_floats(channels, size, cells):
    images = np.ascontiguousarray(X[:60, ..., :channels])
    images[0], images[1] = 255, 0
    exact = Patches(16, size=size, cells=cells).fit(images)._descriptor
    floats, rounded = exact.describe(images), exact.rounded().describe(images)
    assert 0 < (rounded - floats).std() < 0.05 * floats.std()
    assert_array_equal(rounded[:2], 0)
    assert_array_equal(exact.rounded().describe(np.float32(images)), floats)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_codes_lose_at_most_half_a_step_and_rare_values_cost_the_others_nothing(scaling):
    x = np.float32(RNG.normal(5, RNG.uniform(1, 3, 60), (3000, 60)))
    x[:, :3] = 0
    x[7, :2] = 1e-3, 400  # two rare columns, and a constant one
    coding = CodedFeatures.fit(ImageStep((1, 60, 1), ()), x, scaling)
    codes, scaled = coding(x), coding.scaler(x)
    assert codes.dtype == np.uint8
    assert np.abs(coding.decoder(codes) - scaled).max() <= 0.501 * coding.step
    assert np.median(codes.std(axis=0)) > 5
    assert coding.scaler(np.full((1, 60), 5.0))[0, 0] < 255 * coding.step
    assert_array_equal(coding(np.float32([[-1e6] * 60, [1e6] * 60]))[:, -1], [0, 255])


def test_constant_features_can_be_coded():
    x = np.ones((5, 4), np.float32)
    coding = CodedFeatures.fit(ImageStep((1, 4, 1), ()), x, "standard")
    assert_allclose(coding.decoder(coding(x)), 0, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"mixup": 0.2}, {"scaling": "center"}])
def test_a_net_on_codes_learns_as_on_floats_and_is_scored_as_it_predicts(settings):
    model = on_patches(**settings)
    data = model.preprocessing.fit(TRAIN, VAL)
    assert (data.train.source.dtype, data.val.source.dtype) == (np.uint8, np.float32)
    (trial,) = NetClassifier.train_together([model.classifier], data)
    coded = model.classifier.predictor_from(trial.state, data)
    assert trial.score == np.mean(coded.predict(X[300:]) == Y[300:])
    assert not coded.steps[0].kinds[0].rounds
    floats = on_patches(precision="float32", **settings).train(TRAIN, VAL)
    assert_allclose(coded.predict_proba(X), floats.predict_proba(X), atol=0.15)
    assert_allclose(coded.classifier.history["loss"], floats.classifier.history["loss"], rtol=0.05)


def test_auto_takes_codes_into_the_first_layer_in_bytes():
    auto, int8 = (on_patches(precision=p).fit(X, Y).classifier_.params_ for p in ("auto", "int8"))
    assert_array_equal(auto["W1"], int8["W1"])


@pytest.mark.parametrize(
    "classifier",
    [KNNClassifier(), NetClassifier(precision="float32"), NetClassifier(device="torch")],
)
def test_other_classifiers_get_the_features_that_transform_returns(classifier):
    data = Model(classifier, features=Patches(16, size=4)).preprocessing.fit(ROWS, None)
    assert_array_equal(data.train.source, Patches(16, size=4).fit_transform(X))


def test_a_sweep_shares_no_codes_between_precisions_or_scalings():
    grid = {"precision": ["auto", "float32"], "scaling": ["standard", "none"]}
    parts = X[:300], Y[:300], X[300:], Y[300:]
    results = Sweep(on_patches(epochs=1), grid, halving=False).fit(*parts).cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        alone = Sweep(on_patches(epochs=1, **setting), {"reg": [None]}).fit(*parts)
        assert alone.best_score_ == score


def test_no_float_copy_of_all_the_features_is_made(monkeypatch):
    monkeypatch.setattr("shoal.estimators.preprocessing.CODING_ROWS", 100)
    monkeypatch.setattr("shoal.compute.blocks.BLOCK_VALUES", 2**16)
    preprocessing = Model(NetClassifier(), features=HOG(6), flip=True).preprocessing
    preprocessing.fit(TRAIN, None)  # compiles
    many = ROWS.subset(np.arange(6000) % len(ROWS))
    tracemalloc.start()
    with limit_threads(1):
        data = preprocessing.fit(many, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * data.train.source.size


@pytest.mark.parametrize("shift", [0, 1])
def test_rounded_rows_are_the_same_on_any_number_of_threads(shift):
    def weights(threads):
        sweep = Sweep(on_patches(epochs=1).set_params(shift=shift), {"reg": [0, 1]})
        with limit_threads(threads):
            sweep.fit(X[:300], Y[:300], X[300:], Y[300:])
        return sweep.best_estimator_.classifier_.params_["W1"]

    assert_array_equal(weights(1), weights(2))


def test_shifted_pixels_are_projected_in_bytes_nearly_as_in_floats():
    model = Model(NetClassifier(), pca=PCA(40, whiten=True), shift=1)
    for count in (40, 10):
        data = model.preprocessing.fit(ROWS, None).narrowed(count)
        assert isinstance(data.jitter.projection, ByteProjection)
        assert (data.jitter.unmoved(ROWS[:]) - data.steps[-1](ROWS[:])).std() < 0.05
    floats = replace(model.preprocessing, rounding=None).fit(ROWS, None)
    assert not isinstance(floats.jitter.projection, ByteProjection)


def test_axes_that_rounding_would_drown_stay_in_floats():
    x = np.uint8(RNG.integers(250, size=(500, 1)) + RNG.integers(2, size=(500, 40)))
    assert PCA(1).fit(x)._step.rounded()
    assert PCA(5).fit(x)._step.rounded() is None


def test_an_iteration_in_bytes_keeps_the_variance_and_projects_in_floats(monkeypatch):
    monkeypatch.setattr("shoal.features.pca.SMALL", 0)
    pca = PCA(20)
    projected = pca.fit_transform(X)
    assert not np.array_equal(pca.components_, pca.learn(ROWS, 20, rounds=False)[0].components)
    assert pca.explained_variance_.sum() > 0.998 * np.linalg.eigvalsh(np.cov(ROWS[:].T))[-20:].sum()
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(20), atol=1e-5)
    assert_allclose(projected, (ROWS[:] - pca.mean_) @ pca.components_.T, atol=0.01)


def test_a_first_release_log_resumes_on_the_features_that_it_was_trained_on(tmp_path, monkeypatch):
    log = tmp_path / "log.jsonl"

    def scores():
        model = Model(NetClassifier(8, epochs=1), pca=PCA(20))
        sweep = Sweep(model, {"reg": [0, 1]}, log=log).fit(X[:300], Y[:300], X[300:], Y[300:])
        return sweep.best_estimator_.predict_proba(X)

    monkeypatch.setattr("shoal.features.pca.SMALL", 0)
    with monkeypatch.context() as first_release:
        first_release.setattr("shoal.estimators.preprocessing.ROUNDED_ROWS", np.inf)
        expected = scores()
    header, *lines = log.read_text().splitlines()
    header = {key: value for key, value in json.loads(header).items() if key != "shoal_version"}
    log.write_text("\n".join([json.dumps(header), *lines, ""]))
    assert_array_equal(scores(), expected)
