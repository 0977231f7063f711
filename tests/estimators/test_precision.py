import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shoal import PCA, LinearClassifier, Model, NetClassifier, Sweep, limit_threads
from shoal.compute.int8 import bytes_are_faster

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
    ("settings", "pca", "data", "reason"),
    [
        ({}, None, np.float32(X), "is float32, not uint8"),
        ({}, PCA(300), X, "is float32, not uint8"),
        ({"mixup": 0.2}, None, X, "mixup"),
        ({"scaling": "standard"}, None, X, "a scale of its own"),
    ],
)
def test_where_bytes_are_impossible_auto_means_floats_and_int8_says_why(
    settings, pca, data, reason
):
    def net(precision):
        return Model(NetClassifier(64, epochs=1, precision=precision, **settings), pca=pca)

    assert_array_equal(weights(net("auto"), data), weights(net("float32"), data))
    with pytest.raises(ValueError, match=reason):
        weights(net("int8"), data)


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
