import numpy as np
import pytest
from helpers import blobs, line
from numpy.testing import assert_allclose

from shoal.compute.divide import thread_pool
from shoal.nn.gradcheck import check_gradient
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import LOSSES
from shoal.nn.network import Network, initial_norms, initial_params


def test_the_two_layer_net_gives_the_courses_values(course_values):
    network = Network(
        {
            "W1": line(-0.7, 0.3, 1, 5, 50),
            "b1": line(-0.1, 0.9, 1, 50),
            "W2": line(-0.3, 0.4, 1, 50, 7),
            "b2": line(-0.9, 0.1, 1, 7),
        }
    )
    X, y = line(-5.5, 4.5, 5, 3).T, np.array([0, 5, 1])
    assert_allclose(network.scores(X)[0], course_values["two_layer_scores"], atol=1e-8, rtol=0)
    for reg in (0, 1):
        expected = course_values[f"two_layer_loss_reg{reg}"]
        assert network.loss(X, y, reg=reg)[0][0] == pytest.approx(expected, abs=1e-9)


def test_the_deep_net_gives_the_courses_values(course_values):
    state = np.random.RandomState(231)
    X, y = state.randn(2, 15), state.randint(10, size=2)
    for reg in (0, 3.14):
        params = initial_params((15, 20, 30, 10), [1], seed=0, dtype=float)
        for name in ("W1", "W2", "W3"):
            params[name] = 0.05 * state.randn(*params[name].shape)
        loss = Network(params).loss(X, y, reg=reg)[0][0]
        assert loss == pytest.approx(course_values[f"fc_loss_reg{reg}"], abs=1e-12)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("objective", ["softmax", "svm"])
@pytest.mark.parametrize(("hidden", "batch_norm"), [((), False), ((5, 4), False), ((5, 4), True)])
def test_every_gradient_of_a_stack_matches_differences(activation, objective, hidden, batch_norm):
    X, y = blobs(n=9)
    params = initial_params((6, *hidden, 3), [0.3, 0.5], seed=1, dtype=float)
    params |= initial_norms(hidden, 2, float) if batch_norm else {}

    def loss(params):
        shares = np.array([0, 0.3])[:, None, None]
        return Network(params, activation, objective, shares, shares).loss(X, y, 7, reg=0.1)

    for name, grad in loss(params)[1].items():
        assert check_gradient(lambda p, n=name: loss(params | {n: p})[0].sum(), params[name], grad)


def test_dropout_changes_with_the_step_and_is_off_when_scoring():
    X, y = blobs(n=9)
    params = initial_params((6, 20, 3), [0.5], seed=0, dtype=float)
    network = Network(params, dropout=0.5)
    assert network.loss(X, y, 1)[0] == network.loss(X, y, 1)[0] != network.loss(X, y, 2)[0]
    assert_allclose(network.scores(X), Network(params).scores(X))


@pytest.mark.parametrize("objective", ["softmax", "svm"])
def test_a_loss_divided_among_threads_is_the_whole_loss(objective):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((301, 5)), rng.integers(400, size=301)
    network = Network(initial_params((5, 400), [1, 2], seed=0, dtype=float), objective=objective)
    expected, dscores = LOSSES[objective](network.scores(x), y)
    with thread_pool():
        loss, grads = network.loss(x, y)
    assert_allclose(loss, expected)
    assert_allclose(grads["W1"], x.T @ dscores, atol=1e-10)
