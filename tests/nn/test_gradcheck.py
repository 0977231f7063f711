from types import SimpleNamespace

import numpy as np
import pytest

from shoal import check_gradient
from shoal.nn.losses import svm_loss

x = np.linspace(-2, 3, 12).reshape(3, 4)


def waves(x):
    return np.sin(x).sum()


def test_a_right_gradient_passes_and_leaves_x_alone():
    single = x.astype(np.float32)
    single.flags.writeable = False
    result = check_gradient(waves, single, np.cos(single.astype(float)))
    assert (result.passed, result.checked, result.kinks) == (True, 12, 0)


def test_a_gradient_a_thousandth_off_in_one_place_fails_there():
    grad = np.cos(x)
    grad[1, 2] *= 1.001
    result = check_gradient(waves, x, grad)
    assert not result
    assert result.worst == (1, 2)
    assert result.error == pytest.approx(5e-4, rel=0.01)


def test_kinks_are_skipped_and_counted_but_excuse_nothing_else():
    x = np.array([0, 3e-6, -1, 2])
    result = check_gradient(lambda x: np.maximum(x, 0).sum(), x, x > 0)
    assert (result.passed, result.checked, result.kinks) == (True, 2, 2)
    assert not check_gradient(lambda x: np.maximum(x, 0).sum(), x, 1.001 * (x > 0))


def test_a_hinge_exactly_at_its_margin_is_a_kink():
    scores, y = np.array([[1.0, 0.0, 0.5]]), np.array([0])
    result = check_gradient(lambda s: svm_loss(s, y)[0], scores, svm_loss(scores, y)[1])
    assert (result.passed, result.kinks) == (True, 2)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0])
def test_a_gradient_of_nan_infinity_or_zero_fails(bad):
    assert not check_gradient(waves, x, np.full_like(x, bad))


def test_a_sample_checks_so_many_coordinates():
    assert check_gradient(waves, x, np.cos(x), samples=5).checked == 5


def test_a_transposed_gradient_is_refused():
    with pytest.raises(ValueError, match=r"\(4, 3\).*\(3, 4\)"):
        check_gradient(waves, x, np.cos(x).T)


def test_both_values_at_the_worst_place_are_shown():
    result = check_gradient(lambda x: np.sum(x**2), [1.0, 3.0], [2.0, 3.0])
    assert (result.analytic, result.numerical) == pytest.approx((3, 6))
    assert str(result).startswith("FAILED at [1]: analytic 3, numerical 6,")


def test_a_function_may_return_its_gradient_with_its_loss():
    assert check_gradient(lambda x: (waves(x), np.cos(x)), x)
    assert not check_gradient(lambda x: (waves(x), 2 * np.cos(x)), x)
    assert check_gradient(lambda x: (waves(x), 2 * np.cos(x)), x, np.cos(x))


@pytest.mark.parametrize(
    ("f", "grad", "message"),
    [
        (waves, None, "no gradient"),
        (lambda x: (None, None), None, "no gradient"),
        (lambda x: None, x, "returned None"),
        (lambda x: (x, "cache"), x, r"array of shape \(3, 4\)"),
        (lambda x: (x, (x, x.T)), None, r"array of shape \(3, 4\)"),
        (waves, np.cos, "grad is a function"),
    ],
)
def test_a_function_without_a_loss_or_a_gradient_is_refused(f, grad, message):
    with pytest.raises(ValueError, match=message):
        check_gradient(f, x, grad)


def test_a_stub_that_returns_zeros_fails_and_is_named():
    result = check_gradient(lambda x: (0.0, np.zeros_like(x)), x)
    assert not result
    assert "all zeros: is it written yet?" in str(result)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_model_may_ignore_one_parameter_but_not_all(weight):
    model = SimpleNamespace(params={"used": x.copy(), "idle": x.copy()})
    model.loss = lambda X, y: (
        weight * waves(model.params["used"]),
        {"used": weight * np.cos(x), "idle": 0 * x},
    )
    result = check_gradient(model, x, [0])
    assert result.passed == bool(weight)
    assert "all zeros" in str(result["idle"])


def test_a_random_function_fails_and_is_named():
    rng = np.random.default_rng(0)
    result = check_gradient(lambda x: np.sum(x * (rng.random(x.shape) < 0.5)), x, np.ones_like(x))
    assert not result
    assert "f is random" in str(result)


@pytest.mark.parametrize(
    ("params", "returned", "message"),
    [
        ({}, (0, {}), "no params"),
        ({"W": x}, (0, {}), "W needs a gradient"),
        ({"W": x}, (0, None), "W needs a gradient"),
        ({"W": x}, None, "W needs a gradient"),
    ],
)
def test_a_model_that_is_not_yet_written_is_refused(params, returned, message):
    model = SimpleNamespace(params=params, loss=lambda X, y: returned)
    with pytest.raises(ValueError, match=message):
        check_gradient(model, x, [0])


def test_a_function_that_changes_x_in_place_is_judged_at_x_and_leaves_it_alone():
    def squares(x):
        x *= 2
        return np.sum(x**2) / 4, x

    given = x.copy()
    assert check_gradient(squares, given)
    np.testing.assert_array_equal(given, x)
