import numpy as np
import pytest
from helpers import blobs, line
from numpy.testing import assert_allclose, assert_array_equal

from shoal import course, load_model, save_model
from shoal.course import FullyConnectedNet, Solver, TwoLayerNet, check_gradient

X, y = blobs(n=300, spread=1.5)
DATA = {"X_train": X[:200], "y_train": y[:200], "X_val": X[200:], "y_val": y[200:]}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(231)


class StudentsNet:
    """A two-layer net that shares no code with the engine."""

    def __init__(self, params, reg=0.0, slip=1.0):
        self.params, self.reg, self.slip = {k: v.copy() for k, v in params.items()}, reg, slip

    def loss(self, X, y=None):
        p = self.params
        if y is None:
            return np.maximum(X @ p["W1"] + p["b1"], 0) @ p["W2"] + p["b2"]
        loss, grads = course.two_layer_loss_stepwise(p, X, y, self.reg)
        return loss, grads | {"b1": self.slip * grads["b1"]}


def test_assigned_parameters_give_the_courses_values_in_the_datas_precision(course_values):
    net = TwoLayerNet(5, 50, 7)
    net.params["W1"], net.params["b1"] = line(-0.7, 0.3, 5, 50), line(-0.1, 0.9, 50)
    net.params["W2"], net.params["b2"] = line(-0.3, 0.4, 50, 7), line(-0.9, 0.1, 7)
    X, y = line(-5.5, 4.5, 5, 3).T, np.array([0, 5, 1])
    assert_allclose(net.loss(X), course_values["two_layer_scores"], atol=1e-8, rtol=0)
    assert net.loss(X, y, reg=1)[0] == pytest.approx(course_values["two_layer_loss_reg1"])
    assert net.loss(X.astype(np.float32), y)[1]["W1"].dtype == np.float32
    net.penalize_bias, biases = True, np.r_[net.params["b1"], net.params["b2"]]
    expected = course_values["two_layer_loss_reg1"] + biases @ biases / 2
    assert net.loss(X, y, reg=1)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("key", "normalization"), [("fc", None), ("fc_bn", "batchnorm")])
def test_the_seeded_deep_net_gives_the_courses_losses(course_values, key, normalization):
    X, y = np.random.randn(2, 15), np.random.randint(10, size=2)
    for reg in (0, 3.14):
        net = FullyConnectedNet([20, 30], 15, 10, 1, normalization, reg, weight_scale=0.05)
        assert net.loss(X, y)[0] == pytest.approx(course_values[f"{key}_loss_reg{reg}"], abs=1e-11)


def test_the_node_by_node_pass_equals_the_closed_form():
    net = TwoLayerNet(6, 9, 3, weight_scale=0.3, reg=0.2)
    loss, grads = course.two_layer_loss_stepwise(net.params, X, y, 0.2)
    assert loss == pytest.approx(net.loss(X, y)[0])
    for name, grad in net.loss(X, y)[1].items():
        assert_allclose(grads[name], grad, atol=1e-12)


def test_a_wrong_gradient_is_reported_by_parameter():
    net = FullyConnectedNet([7, 5], 6, 3, 0.8, "batchnorm", 0.1, weight_scale=0.3, seed=1)
    assert check_gradient(net, X[:9], y[:9])
    student = StudentsNet(TwoLayerNet(6, 9, 3, 0.3).params, slip=1.001)
    before, report = dict(student.params), check_gradient(student, X[:9], y[:9])
    assert [name for name, check in report.items() if not check] == ["b1"]
    assert not report
    assert "b1: FAILED" in str(report)
    assert "5.0e-04" in str(report)
    assert all(student.params[name] is value for name, value in before.items())


def test_the_courses_idiom_of_a_function_that_ignores_its_argument_works():
    net = TwoLayerNet(6, 9, 3, 0.3)
    assert check_gradient(lambda _: net.loss(X, y)[0], net.params["W1"], net.loss(X, y)[1]["W1"])


@pytest.mark.parametrize("rule", ["sgd", "sgd_momentum", "rmsprop", "adam"])
def test_a_students_net_trains_exactly_as_the_built_in_one(rule, monkeypatch):
    monkeypatch.setattr(course.solver, "global_seed", lambda: 1)
    ours = TwoLayerNet(6, 9, 3, 0.1, reg=0.05)
    solvers = [
        Solver(net, DATA, rule, {"learning_rate": 0.02}, 0.9, 4, 20, verbose=False)
        for net in (ours, StudentsNet(ours.params, 0.05))
    ]
    for solver in solvers:
        solver.train()
        assert (len(solver.loss_history), len(solver.val_acc_history)) == (40, 5)
        assert solver.check_accuracy(X[200:], y[200:]) == solver.best_val_acc
        assert solver.best_val_acc == max(solver.val_acc_history) > 0.6
    assert_allclose(*(solver.loss_history for solver in solvers), rtol=1e-8)
    assert_allclose(*(solver.model.params["W1"] for solver in solvers), atol=1e-8)


def test_a_subclass_is_trained_through_its_own_loss(capsys):
    class Frozen(TwoLayerNet):
        def loss(self, X, y=None):
            out = super().loss(X, y)
            return out if y is None else (out[0], {k: 0 * v for k, v in out[1].items()})

    net = Frozen(6, 4, 3)
    before = net.params["W1"].copy()
    Solver(net, DATA, num_epochs=1, print_every=1).train()
    assert_array_equal(net.params["W1"], before)
    assert "(Iteration 2 / 2) loss" in capsys.readouterr().out


def test_divergence_stops_and_warns_so_that_a_loop_over_settings_goes_on():
    with pytest.warns(RuntimeWarning, match=r"reg=5e\+06"):
        assert len(course.Softmax().train(X, y, 1e-6, 5e6, num_iters=5000)) <= 50
    net = TwoLayerNet(6, 4, 3, reg=5e6)
    with pytest.warns(RuntimeWarning, match=r"lower reg=5e\+06"):
        Solver(
            net, DATA, optim_config={"learning_rate": 1e-6}, num_epochs=99, verbose=False
        ).train()
    assert np.isfinite(net.params["W1"]).all()


def test_a_misspelt_setting_is_refused():
    with pytest.raises(ValueError, match="did you mean 'learning_rate'"):
        Solver(TwoLayerNet(6, 4, 3), DATA, optim_config={"learning-rate": 1})


def test_the_courses_models_can_be_saved(tmp_path):
    knn, svm = course.KNearestNeighbor(), course.LinearSVM()
    net = FullyConnectedNet([8, 8], 6, 3, normalization="batchnorm")
    knn.train(X, y), svm.train(X, y, 1e-2)
    Solver(net, DATA, "adam", num_epochs=30, verbose=False).train()
    assert not np.allclose(net.running["var1"], 1)
    for model, expected in (
        (knn, knn.predict(X)),
        (svm, svm.predict(X)),
        (net, net.loss(X).argmax(1)),
    ):
        save_model(model, tmp_path / "m")
        assert_array_equal(load_model(tmp_path / "m").predict(X), expected)
        assert np.mean(expected == y) > 0.8


@pytest.fixture(scope="module")
def data(real_data):
    return course.get_CIFAR10_data(real_data("cifar-10-batches-bin"))


def test_the_courses_first_run_reaches_about_36_percent(data):
    assert [data[f"X_{part}"].shape for part in ("train", "test")] == [(49_000, 3072), (1000, 3072)]
    model = TwoLayerNet(32 * 32 * 3, 50, 10, reg=0.0)
    solver = Solver(model, data, "sgd", {"learning_rate": 1e-4}, 0.95, 5, 200, print_every=100)
    solver.train()
    assert max(solver.val_acc_history) == pytest.approx(0.36, abs=0.02)


@pytest.mark.parametrize(("kind", "expected"), [(course.Softmax, 0.36), (course.LinearSVM, 0.38)])
def test_the_courses_linear_grid_reaches_its_accuracy(data, kind, expected):
    train, val = (
        np.pad(data[k], ((0, 0), (0, 1)), constant_values=1) for k in ("X_train", "X_val")
    )
    best = 0
    for rate in (1e-7, 1e-6):
        for reg in (2.5e4, 1e4):
            linear = kind()
            linear.train(train, data["y_train"], learning_rate=rate, reg=reg, num_iters=1000)
            best = max(best, np.mean(linear.predict(val) == data["y_val"]))
    assert best == pytest.approx(expected, abs=0.02)
