import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shoal import PCA, LinearClassifier, Model, NetClassifier, Sweep, limit_threads
from shoal.compute.int8 import bytes_are_faster
from shoal.compute.products import products_in
from shoal.nn.network import Network, initial_params

RNG = np.random.default_rng(0)
Y = RNG.integers(4, size=500)
X = np.uint8(RNG.normal(100 + RNG.normal(0, 6, (4, 16, 16, 3))[Y], 40).clip(0, 255))


def weights(estimator, X=X):
    return Model.around(estimator).fit(X, Y).classifier_.params_["W1"]


@pytest.mark.parametrize("scaling", ["auto", "center", "none"])
@pytest.mark.parametrize("kind", [NetClassifier, LinearClassifier])
def test_bytes_follow_the_losses_of_floats(kind, scaling):
    rate = 1e-2 if scaling == "auto" else 1e-7
    settings = {"optimizer": "sgd", "learning_rate": rate, "epochs": 4, "scaling": scaling}
    coded, exact = (kind(precision=p, **settings).fit(X, Y) for p in ("int8", "float32"))
    assert_allclose(coded.history_["loss"], exact.history_["loss"], rtol=0.1)
    assert coded.params_["W1"].dtype == np.float32
    assert not np.array_equal(coded.params_["W1"], exact.params_["W1"])


@pytest.mark.parametrize("shift", [0, 1])
def test_auto_means_bytes_for_a_large_layer_on_pixels(shift):
    def net(precision):
        return Model(NetClassifier(64, epochs=1, precision=precision), shift=shift)

    expected = "int8" if bytes_are_faster() else "float32"
    assert_array_equal(weights(net("auto")), weights(net(expected)))


def test_auto_means_floats_where_the_cpu_is_no_faster_with_bytes(monkeypatch):
    monkeypatch.setattr("shoal.estimators.gradient.bytes_are_faster", lambda: False)
    auto, floats = (NetClassifier(64, epochs=1, precision=p) for p in ("auto", "float32"))
    assert_array_equal(weights(auto), weights(floats))


@pytest.mark.parametrize(
    ("settings", "pca", "data"),
    [
        ({}, None, np.float32(X)),
        ({}, PCA(300), X),
        ({"mixup": 0.2}, None, X),
        ({"scaling": "standard"}, None, X),
    ],
)
def test_large_products_of_images_are_rounded_where_a_batch_cannot_stay_in_bytes(
    settings, pca, data
):
    def losses(precision):
        net = NetClassifier((256, 256), epochs=2, batch_size=128, precision=precision, **settings)
        return Model(net, pca=pca).fit(data, Y).classifier_.history_["loss"]

    rounded, exact = losses("int8"), losses("float32")
    assert_allclose(rounded, exact, atol=0.05)
    assert not np.array_equal(rounded, exact)
    assert np.array_equal(losses("auto"), exact) != bytes_are_faster()


def test_auto_leaves_vectors_of_floats_in_floats():
    auto, floats = (
        NetClassifier((256, 256), epochs=1, batch_size=128, precision=p)
        for p in ("auto", "float32")
    )
    vectors = np.float32(X).reshape(len(X), -1)
    assert_array_equal(weights(auto, vectors), weights(floats, vectors))


def test_small_probabilities_of_many_classes_still_reach_the_last_layers_gradient():
    rng, network = np.random.default_rng(0), Network(initial_params((8, 128, 512), [None], 0))
    x, y = rng.standard_normal((256, 8), np.float32), np.arange(256)
    with products_in("int8", "cpu"):
        rounded = network.loss(x, y)[1]["W2"]
    assert_allclose(rounded, network.loss(x, y)[1]["W2"], atol=1e-5)


def test_asking_a_linear_model_for_bytes_asks_for_batches():
    assert LinearClassifier(precision="int8").fit(X, Y).score(X, Y) > 0.9


def test_divergence_is_noticed_in_bytes():
    with pytest.raises(ValueError, match="diverged"):
        NetClassifier(optimizer="sgd", learning_rate=1e20, precision="int8").fit(X, Y)


def test_a_sweep_in_bytes_gives_the_same_weights_on_any_number_of_threads():
    def winner(threads):
        sweep = Sweep(NetClassifier(400, epochs=2, precision="int8"), {"reg": [0, 0.1, 1]})
        with limit_threads(threads):
            return sweep.fit(X[:400], Y[:400], X[400:], Y[400:]).best_estimator_.params_["W1"]

    assert_array_equal(winner(1), winner(2))


def test_a_first_release_log_in_which_float32_was_the_default_resumes(tmp_path):
    log = tmp_path / "log.jsonl"

    def sweep(precision):
        net = NetClassifier(4, epochs=1, precision=precision)
        return Sweep(net, {"reg": [0, 1]}, log=log).fit(X[:400], Y[:400], X[400:], Y[400:])

    sweep("auto")
    with pytest.raises(ValueError, match="other settings"):
        sweep("float32")
    header, *lines = log.read_text().splitlines()
    header = {key: value for key, value in json.loads(header).items() if key != "shoal_version"}
    log.write_text(text := "\n".join([json.dumps(header), *lines, ""]))
    sweep("float32")
    assert log.read_text() == text
