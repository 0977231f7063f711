import numpy as np
import pytest
from helpers import line
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax
from scipy.stats import zscore

from shoal.nn import layers, losses
from shoal.nn.gradcheck import check_gradient

rng = np.random.default_rng(0)


def test_affine_and_relu_give_the_courses_values(course_values):
    out, _ = layers.affine_forward(
        line(-0.1, 0.5, 2, 120), line(-0.2, 0.3, 120, 3), line(-0.3, 0.1, 3)
    )
    assert_allclose(out, course_values["affine_out"], atol=1e-8, rtol=0)
    out, _ = layers.relu_forward(line(-0.5, 0.5, 3, 4))
    assert_allclose(out, course_values["relu_out"], atol=1e-8, rtol=0)


@pytest.mark.parametrize("name", losses.LOSSES)
def test_losses_give_the_courses_values(name, course_values):
    state = np.random.RandomState(231)
    x, y = 0.001 * state.randn(50, 10), state.randint(10, size=50)
    assert losses.LOSSES[name](x, y)[0] == pytest.approx(
        course_values[f"{name}_loss_seed231"], 1e-12
    )


@pytest.mark.parametrize("name", layers.ACTIVATIONS)
def test_activation_gradients_match_differences(name):
    forward, backward = layers.ACTIVATIONS[name]
    x, dout = 2 * rng.standard_normal((2, 5, 7))
    assert check_gradient(lambda x: np.sum(forward(x)[0] * dout), x, backward(dout, forward(x)[1]))


@pytest.mark.parametrize("layer", ["affine", "affine_relu"])
@pytest.mark.parametrize("models", [(), (3,)])
def test_affine_gradients_match_differences(layer, models):
    forward, backward = (getattr(layers, f"{layer}_{way}") for way in ("forward", "backward"))
    *inputs, dout = (rng.standard_normal(models + s) for s in ((4, 5), (5, 6), (6,), (4, 6)))
    for i, grad in enumerate(backward(dout, forward(*inputs)[1])):

        def f(value, i=i):
            return np.sum(forward(*inputs[:i], value, *inputs[i + 1 :])[0] * dout)

        assert check_gradient(f, inputs[i], grad)


@pytest.mark.parametrize("models", [(), (3,)])
def test_layer_norm_standardises_each_row_and_its_gradients_match_differences(models):
    x, dout = 50 * rng.standard_normal((2, *models, 4, 6))
    gamma, beta = rng.standard_normal((2, *models, 6))
    out, cache = layers.layernorm_forward(x, gamma, beta)
    assert_allclose(out, zscore(x, axis=-1) * gamma[..., None, :] + beta[..., None, :], atol=1e-6)
    for value, grad in zip((x, gamma, beta), layers.layernorm_backward(dout, cache), strict=True):
        assert check_gradient(
            lambda _: np.sum(layers.layernorm_forward(x, gamma, beta)[0] * dout), value, grad
        )


def test_sigmoid_and_leaky_relu_match_their_definitions_at_extremes():
    x = np.array([-1e4, -3, 0, 2, 1e4])
    assert_allclose(layers.sigmoid_forward(x)[0], expit(x), atol=1e-15)
    assert_allclose(layers.leaky_relu_forward(x)[0], [-100, -0.03, 0, 2, 1e4])


def test_dropout_drops_its_share_and_keeps_the_mean():
    out, mask = layers.dropout_forward(np.ones((300, 300)), 0.25, rng.random((300, 300)))
    assert np.mean(out == 0) == pytest.approx(0.25, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.01)
    assert_allclose(layers.dropout_backward(np.full((300, 300), 2.0), mask), 2 * out)


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 6), st.sampled_from([0.1, 1, 5]))
def test_losses_match_their_definitions_and_differences(seed, n, classes, scale):
    rng = np.random.default_rng(seed)
    x, y = scale * rng.standard_normal((n, classes)), rng.integers(classes, size=n)
    hinges = [
        max(0, s[j] - s[c] + 1) for s, c in zip(x, y, strict=True) for j in range(classes) if j != c
    ]
    expected = {"svm": sum(hinges) / n, "softmax": -log_softmax(x, axis=1)[range(n), y].mean()}
    for name, loss in losses.LOSSES.items():
        value, grad = loss(x, y)
        assert value == pytest.approx(expected[name])
        assert check_gradient(lambda x, loss=loss: loss(x, y), x, grad).error < 1e-5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_hopeless_score_has_a_finite_loss_and_gradient(dtype):
    loss, grad = losses.softmax_loss(np.array([[0, -800]], dtype), np.array([1]))
    assert loss == 800
    assert grad.tolist() == [[1, -1]]
    assert grad.dtype == dtype


def test_gelu_batch_norm_and_smoothing_match_pytorch(torch):
    x, (gamma, beta), y = rng.standard_normal((9, 4)), rng.standard_normal((2, 4)), np.arange(9) % 4
    f, (tx, tgamma, tbeta, ty) = torch.nn.functional, map(torch.tensor, (x, gamma, beta, y))
    assert_allclose(layers.gelu_forward(x)[0], f.gelu(tx, approximate="tanh"))
    assert_allclose(
        layers.batchnorm_forward(x, gamma, beta)[0],
        f.batch_norm(tx, None, None, tgamma, tbeta, True),
    )
    given = layers.batchnorm_forward(x, gamma, beta, (beta, gamma**2))[0]
    assert_allclose(given, f.batch_norm(tx, tbeta, tgamma**2, tgamma, tbeta))
    assert_allclose(losses.softmax_loss(x, y, 0.1)[0], f.cross_entropy(tx, ty, label_smoothing=0.1))
