import numpy as np
import pytest
from helpers import blobs, line
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy.stats import zscore

from shoal import NetClassifier, course, load_model, save_model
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


def test_layer_norm_standardises_each_row_in_training_and_in_prediction():
    net = FullyConnectedNet([7], 6, 3, normalization="layernorm", reg=0.1, weight_scale=3)
    p = net.params
    assert sorted(p) == ["W1", "W2", "b1", "b2", "beta1", "gamma1"]
    expected = np.maximum(zscore(X @ p["W1"], axis=1), 0) @ p["W2"]
    assert_allclose(net.loss(X), expected, atol=1e-4)
    assert check_gradient(net, X[:9], y[:9])


@pytest.mark.parametrize(("dtype", "data"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_given_dtype_beats_that_of_the_data(dtype, data):
    net = FullyConnectedNet([7], 6, 3, weight_scale=0.3, dtype=dtype)
    assert check_gradient(net, X[:9], y[:9])
    solver = Solver(net, DATA | {"X_train": X[:200].astype(data)}, "adam", {"learning_rate": 0.05})
    solver.train()
    assert solver.best_val_acc > 0.7
    assert net.params["W1"].dtype == net.loss(X.astype(data)).dtype == dtype


@pytest.mark.parametrize("penalize_bias", [False, True])
def test_the_node_by_node_pass_equals_the_closed_form(penalize_bias):
    net = TwoLayerNet(6, 9, 3, weight_scale=0.3, reg=0.2, penalize_bias=penalize_bias)
    net.params["b1"], net.params["b2"] = line(-1, 1, 9), line(0, 1, 3)
    loss, grads = course.two_layer_loss_stepwise(net.params, X, y, 0.2, penalize_bias)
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


def test_a_students_update_rule_trains_exactly_as_the_built_in_one(monkeypatch):
    def momentum(w, dw, config):
        velocity = config["keep"] * config.get("velocity", 0) - config["learning_rate"] * dw
        return w + velocity, config | {"velocity": velocity}

    monkeypatch.setattr(course.solver, "global_seed", lambda: 1)
    solvers = []
    for rule, config in (("sgd_momentum", {"momentum": 0.8}), (momentum, {"keep": 0.8})):
        np.random.seed(0)
        net, config = TwoLayerNet(6, 9, 3, 0.1, reg=0.05), config | {"learning_rate": 0.02}
        solvers.append(Solver(net, DATA, rule, config, 0.5, 4, 20, print_every=1e9))
        solvers[-1].train()
        assert solvers[-1].epoch == 4
        assert_array_equal(solvers[-1].best_params["W1"], net.params["W1"])
    assert_allclose(*(solver.loss_history for solver in solvers), rtol=1e-8)
    assert_allclose(*(solver.best_params["W1"] for solver in solvers), atol=1e-8)


def test_an_update_rule_that_is_not_written_is_named():
    with pytest.raises(ValueError, match=r"update_rule must return \(next_w, config\)"):
        Solver(TwoLayerNet(6, 4, 3), DATA, lambda w, dw, config: (None, config)).train()


def test_the_older_nets_train_is_plain_sgd_with_a_decay_after_each_epoch():
    net, rows, labels = TwoLayerNet(6, 9, 3, std=0.3), X[[0, 0]], y[[0, 0]]  # each batch is alike
    params, losses = {k: v.copy() for k, v in net.params.items()}, []
    for step in range(5):
        loss, grads = course.two_layer_loss_stepwise(params, rows, labels, 0.2)
        params = {k: v - 0.01 * 0.5 ** (step // 2) * grads[k] for k, v in params.items()}
        losses.append(loss)
    stats = net.train(rows, labels, X, y, 0.01, 0.5, 0.2, 5, 1, False)
    assert_allclose(stats["loss_history"], losses)
    assert_allclose(net.params["W1"], params["W1"])
    assert len(stats["train_acc_history"]) == len(stats["val_acc_history"]) == 4
    assert stats["val_acc_history"][-1] == np.mean(net.predict(X) == y)
    assert net.reg == 0


def test_each_check_of_accuracy_writes_a_checkpoint(tmp_path):
    ours = TwoLayerNet(6, 9, 3, 0.1)
    student, net = StudentsNet(ours.params), TwoLayerNet()
    solver = Solver(ours, DATA, "adam", num_epochs=2, checkpoint_name=tmp_path / "run")
    solver.train()
    files = sorted(tmp_path.iterdir())
    assert [file.name for file in files] == [f"run_epoch_{i}.safetensors" for i in range(3)]
    for file, accuracy in zip(files, solver.val_acc_history, strict=True):
        assert net.load(file)
        assert np.mean(net.predict(X[200:]) == y[200:]) == accuracy
    assert_array_equal(load_model(file).predictor().classifier.history["loss"], solver.loss_history)

    solver = Solver(student, DATA, num_epochs=1, checkpoint_name=tmp_path / "own")
    solver.train()
    arrays = load_file(tmp_path / "own_epoch_1.safetensors")
    assert_array_equal(arrays["history.loss"], solver.loss_history)
    scores = StudentsNet(arrays).loss(X[200:])
    assert np.mean(scores.argmax(axis=1) == y[200:]) == solver.val_acc_history[-1]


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


def test_weights_that_do_not_fit_the_flattened_images_are_named():
    images = np.zeros((4, 3, 2, 2))
    with pytest.raises(ValueError, match=r"shape \(3, 10\), but each input has 12 values"):
        course.softmax_loss_vectorized(np.zeros((images.shape[1], 10)), images, [0, 1, 2, 3], 0)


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


@pytest.mark.parametrize("normalization", [None, "batchnorm", "layernorm"])
def test_a_saved_net_loads_into_a_new_one(tmp_path, normalization):
    net, path = FullyConnectedNet([8, 5], 6, 3, 1, normalization), str(tmp_path / "best.npy")
    Solver(net, DATA, "adam", verbose=False).train()
    net.save(path)
    new = FullyConnectedNet([2])
    assert new.load(path) is True
    assert sorted(new.params) == sorted(net.params)
    assert_allclose(new.loss(X), net.loss(X), atol=1e-12)
    assert_allclose(load_model(path).decision_function(X), net.loss(X), atol=1e-12)
    assert new.loss(X, y)[0] == pytest.approx(net.loss(X, y)[0])


@pytest.mark.parametrize("kind", [course.Softmax, course.LinearSVM])
def test_a_saved_linear_classifier_loads_into_a_new_one(tmp_path, kind):
    old, new, path = kind(), kind(), tmp_path / "best.npy"
    assert new.load(path) is False
    old.train(X, y)
    old.save(path)
    assert new.load(path) is True
    assert_array_equal(new.W, old.W)


def test_load_refuses_a_pickle_and_a_model_of_another_kind(tmp_path):
    path = tmp_path / "best.npy"
    np.save(path, {"W": X})
    with pytest.raises(ValueError, match="never opens pickles"):
        course.Softmax().load(path)
    TwoLayerNet(6, 4, 3).save(path)
    with pytest.raises(ValueError, match="another kind of model than a Softmax"):
        course.Softmax().load(path)
    save_model(NetClassifier(4, epochs=1).fit(X, y), path)  # whose scaling would be lost
    with pytest.raises(ValueError, match="open it with load_model"):
        TwoLayerNet().load(path)


@pytest.fixture(scope="module")
def data(real_data):
    return course.get_CIFAR10_data(real_data("cifar-10-batches-bin"))


def test_the_courses_first_run_reaches_about_36_percent(data):
    assert data["X_train"].shape == (49_000, 3, 32, 32)
    assert data["X_val"].shape == data["X_test"].shape == (1000, 3, 32, 32)
    model = TwoLayerNet(32 * 32 * 3, 50, 10, reg=0.0)
    solver = Solver(model, data, "sgd", {"learning_rate": 1e-4}, 0.95, 5, 200, print_every=100)
    solver.train()
    assert max(solver.val_acc_history) == pytest.approx(0.36, abs=0.02)


@pytest.mark.parametrize(("kind", "expected"), [(course.Softmax, 0.36), (course.LinearSVM, 0.38)])
def test_the_courses_linear_grid_reaches_its_accuracy(data, kind, expected):
    rows = (data[key].reshape(-1, 3072) for key in ("X_train", "X_val"))
    train, val = (np.pad(part, ((0, 0), (0, 1)), constant_values=1) for part in rows)
    best = 0
    for rate in (1e-7, 1e-6):
        for reg in (2.5e4, 1e4):
            linear = kind()
            linear.train(train, data["y_train"], learning_rate=rate, reg=reg, num_iters=1000)
            best = max(best, np.mean(linear.predict(val) == data["y_val"]))
    assert best == pytest.approx(expected, abs=0.02)
