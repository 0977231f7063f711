from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs, line
from numpy.testing import assert_allclose, assert_array_equal

from shoal.compute.arrays import to_numpy
from shoal.compute.gather import gather
from shoal.nn.batches import Batches
from shoal.nn.fused import update
from shoal.nn.network import Network, initial_norms, initial_params
from shoal.nn.schedules import SCHEDULES, linear
from shoal.nn.solver import Solver, SolverSettings
from shoal.nn.updates import RULES

X, y = blobs(n=60, spread=1)
# learning rate, reg, lr_decay, dropout, weight scale
SETTINGS = [(0.05, 0.0, 1.0, 0.0, 0.1), (0.01, 0.3, 0.9, 0.4, 0.3), (0.02, 0.1, 0.8, 0.2, None)]


def make_solver(
    settings=SETTINGS, rule="adam", convert=np.asarray, measure=None, batch_norm=False, **network
):
    rates, regs, decays, dropout, scales = zip(*settings, strict=True)
    params = initial_params((6, 8, 5, 3), scales, seed=0, dtype=float)
    params |= initial_norms((8, 5), len(rates), float) if batch_norm else {}
    shares = convert(np.reshape(dropout, (-1, 1, 1)))  # of dropout, and of label smoothing
    model = Network(
        {k: convert(v) for k, v in params.items()}, dropout=shares, smoothing=shares, **network
    )
    data, mean, scale, out = map(convert, (X, np.zeros(6), np.ones(6), np.empty((12, 6))))
    batches = Batches(
        lambda draw: (gather(data, draw["rows"], mean, scale, out), draw["y"]),
        y,
        12,
        0,
    )
    return Solver(
        model, batches, SolverSettings(RULES[rule], 20, rates, regs, decays, linear), measure
    )


def trained(*arguments, **options):
    solver = make_solver(*arguments, **options)
    solver.train()
    return solver


@pytest.mark.parametrize(
    ("name", "rate", "keys"),
    [
        ("sgd_momentum", 1e-3, ["momentum_next_w", "momentum_velocity", None]),
        ("rmsprop", 1e-2, ["rmsprop_next_w", None, "rmsprop_cache"]),
        ("adam", 1e-2, ["adam_next_w", "adam_m", "adam_v"]),
    ],
)
def test_update_rules_give_the_courses_values(name, rate, keys, course_values):
    w, dw, m = line(-0.4, 0.6, 1, 4, 5), line(-0.6, 0.4, 1, 4, 5), line(0.6, 0.9, 1, 4, 5)
    v = line(0.7, 0.5, 1, 4, 5) if name == "adam" else m.copy()
    rule = RULES[name]
    update(rule.formula, w, dw, [m, v][: rule.kept], np.array([rule.at_step(6, rate, 0)]))
    for array, key in zip((w, m, v), keys, strict=True):
        if key:
            assert_allclose(array[0], course_values[key], atol=1e-8, rtol=0)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("options", [{}, {"batch_norm": True, "activation": "gelu"}])
def test_a_model_in_a_stack_equals_the_same_model_alone(rule, options):
    stack = trained(rule=rule, **options)
    for i, setting in enumerate(SETTINGS):
        alone = trained([setting], rule, **options)
        assert_allclose(stack.history.loss[i], alone.history.loss[0], rtol=1e-10)
        for name, param in alone.model.params.items():
            assert_allclose(stack.model.params[name][i], param[0], atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("activation", "objective"),
    [("relu", "softmax"), ("leaky_relu", "svm"), ("sigmoid", "softmax"), ("gelu", "softmax")],
)
def test_the_same_net_trains_alike_on_numpy_and_pytorch(torch, rule, activation, objective):
    options = {"rule": rule, "activation": activation, "objective": objective}
    options["batch_norm"] = activation == "gelu"
    arrays, tensors = trained(**options), trained(convert=torch.asarray, **options)
    assert_allclose(tensors.history.loss, arrays.history.loss, rtol=1e-7)
    for name, param in tensors.model.params.items():
        assert isinstance(param, torch.Tensor)
        assert_allclose(to_numpy(param), arrays.model.params[name], atol=1e-7)


@pytest.mark.parametrize("rule", RULES)
def test_training_matches_autograd_and_pytorchs_optimisers(torch, rule):
    rate, reg = 0.01, 0.2
    solver = make_solver([(rate, reg, 1.0, 0.0, 0.3)], rule)
    solver.settings = replace(solver.settings, schedule=SCHEDULES["constant"])
    p = {k: torch.tensor(v[0], requires_grad=True) for k, v in solver.model.params.items()}
    groups = [{"params": [p[k]], "weight_decay": reg * k.startswith("W")} for k in p]
    optimizer = {
        "sgd": torch.optim.SGD,
        "sgd_momentum": lambda groups, lr: torch.optim.SGD(groups, lr, momentum=0.9),
        "rmsprop": torch.optim.RMSprop,
        "adam": torch.optim.Adam,
        "adamw": torch.optim.AdamW,
    }[rule](groups, lr=rate)
    losses = []
    for step in range(20):
        x, labels = map(torch.tensor, solver.batches.read(solver.batches.draw(step)))
        for i in (1, 2):
            x = torch.relu(x @ p[f"W{i}"] + p[f"b{i}"])
        loss = torch.nn.functional.cross_entropy(x @ p["W3"] + p["b3"], labels)
        penalty = sum(reg / 2 * p[k].square().sum() for k in ("W1", "W2", "W3"))
        losses.append((loss + penalty * (rule != "adamw")).item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    solver.train()
    assert_allclose(solver.history.loss[0], losses, rtol=1e-9)


def test_a_model_saved_from_one_stack_continues_in_another():
    first = make_solver()
    first.train(until=7)
    second = make_solver(SETTINGS[:0:-1])
    second.restore([first.save(2), first.save(1)])
    second.train()
    assert_allclose(second.history.loss, trained().history.loss[:0:-1], rtol=1e-10)


def test_each_model_ends_with_the_weights_of_its_own_best_epoch():
    accuracies = iter(np.array([[0.9, 0.1, 0.2], [0.5, 0.8, 0.3], [0.1, 0.2, 0.4], [0, 0, 0.5]]))
    seen = []

    def measure():
        seen.append(solver.model.params["W1"].copy())
        return np.zeros(3), next(accuracies)

    solver = make_solver(measure=measure)
    solver.train()
    assert_array_equal(solver.model.params["W1"], [seen[0][0], seen[1][1], seen[3][2]])


def test_the_rate_decays_after_each_epoch():
    class Slope:
        params, penalized = {"w": np.zeros((1, 1))}, ()

        def loss(self, x, y, step):
            return np.zeros(1), {"w": np.ones((1, 1))}

    Solver(
        Slope(), make_solver().batches, SolverSettings(RULES["sgd"], 15, [1.0], [0], [0.5])
    ).train()
    assert Slope.params["w"].item() == -5 * (1 + 0.5 + 0.25)


def test_a_model_diverges_alone_and_a_diverged_stack_stops():
    wild = (1e-1, 5e3, 1.0, 0.0, 0.1)
    stack = trained([SETTINGS[0], wild], "sgd")
    assert stack.history.diverged.tolist() == [False, True]
    assert_allclose(stack.history.loss[0], trained(SETTINGS[:1], "sgd").history.loss[0])
    alone = make_solver([wild], "sgd")
    alone.settings = replace(alone.settings, steps=10**6, schedule=SCHEDULES["constant"])
    alone.train()
    assert alone.step <= 50


@pytest.mark.parametrize("name", ["linear", "cosine"])
def test_schedules_warm_up_and_fall_to_zero(name):
    rates = np.array([SCHEDULES[name](t) for t in np.linspace(0, 1, 101)])
    assert_allclose(rates[[0, 5, 100]], [0, 1, 0], atol=1e-12)
    assert (np.diff(rates[:6]) > 0).all()
    assert (np.diff(rates[5:]) < 0).all()


def test_an_epoch_shows_each_row_once_in_a_new_order():
    batches = Batches(None, y[:30], 10, seed=0)
    first, second = (
        np.concatenate([batches.draw(s)["rows"] for s in range(e, e + 3)]) for e in (0, 3)
    )
    assert sorted(first) == sorted(second) == list(range(30))
    assert first.tolist() != second.tolist()
