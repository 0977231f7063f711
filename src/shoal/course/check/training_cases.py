"""Cases for what trains a model: first weights, update rules and the linear classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal import course
from shoal.course.check import calls
from shoal.course.check.cases import C, Case, D, N, labels, normal, reference

# Only epsilon has its default, so that a rule which ignores its config is found out.
SETTINGS: dict[str, dict[str, Any]] = {
    "sgd": {"learning_rate": 0.3},
    "sgd_momentum": {"learning_rate": 0.3, "momentum": 0.8},
    "rmsprop": {"learning_rate": 0.3, "decay_rate": 0.95, "epsilon": 1e-8},
    "adam": {"learning_rate": 0.3, "beta1": 0.8, "beta2": 0.95, "epsilon": 1e-8},
}
STATE: dict[str, dict[str, Any]] = {
    "sgd": {},
    "sgd_momentum": {"velocity": normal(0, D, C)},
    "rmsprop": {"cache": 0.5 + normal(1, D, C) ** 2},
    "adam": {"m": normal(0, D, C), "v": 0.5 + normal(1, D, C) ** 2, "t": 3},
}
STEP = "next_w - w"
NOT_KEPT = "the state is not kept between steps"


def update_cases(name: str) -> Iterator[Case]:
    w, dw, settings, state = normal(2, D, C), normal(3, D, C), SETTINGS[name], STATE[name]
    dw += np.sign(dw)  # away from zero, so that epsilon matters only in its own case

    def arguments(config: dict[str, Any], *gradients: np.ndarray) -> dict[str, Any]:
        return {"w": w, "gradients": gradients or [dw], "config": config}

    def step(config: dict[str, Any]) -> dict[str, Any]:
        return {STEP: reference(calls.update, name, arguments(config))[STEP]}

    config = settings | state
    mistakes = {
        f"is {ignored} read from config?": step({k: v for k, v in config.items() if k != ignored})
        for ignored in settings
    }
    mistakes |= {
        "are the settings read from config?": step(state),
        "is every setting read from config?": step(state | {"learning_rate": 0.3}),
        "is the learning rate left out?": step(config | {"learning_rate": 1.0}),
    }
    arrays = {key: 0 * value for key, value in state.items() if key != "t"}
    if state:
        mistakes[f"{NOT_KEPT}: is it read from config?"] = step(config | arrays)
        mistakes[f"{NOT_KEPT}: does each step start afresh?"] = step(settings)
    if "t" in state:
        late = "t is counted late: is it raised before the bias correction uses it?"
        mistakes[late] = step(config | {"t": state["t"] - 1})
        mistakes["t is one too high: is it raised twice?"] = step(config | {"t": state["t"] + 1})
        mistakes["is the bias correction missing?"] = step(config | {"t": 10**6})
        right, t = step(config)[STEP], state["t"] + 1
        mistakes["is m's bias correction missing?"] = {STEP: right * (1 - config["beta1"] ** t)}
        root = np.sqrt(1 - config["beta2"] ** t)
        mistakes["is v's bias correction missing?"] = {STEP: right / root}
        mistakes[f"{NOT_KEPT}: does t start again at each step?"] = step(config | {"t": 0})
    yield Case(calls.update, arguments(config), step(config), mistakes)
    if not state:
        return

    after = reference(calls.update, name, arguments(config))
    stored = {f"config['{key}']": after[f"config['{key}']"] for key in state}
    unchanged = {f"config['{key}']": value for key, value in state.items()}
    mistakes = {f"{NOT_KEPT}: is the new value stored in config?": unchanged}
    cause = "the step is right, but is what it stores the state that the next step needs?"
    yield Case(calls.update, arguments(config), stored, mistakes, cause=cause)

    run = arguments(settings, dw, normal(4, D, C), normal(5, D, C))
    steps = {k: v for k, v in reference(calls.update, name, run).items() if k.endswith(STEP)}
    cause = "does the state start at zero, and is it kept between steps?"
    yield Case(calls.update, run, steps, {}, "starting from a config with no state", cause)

    if "epsilon" in settings:
        # The tolerance admits Adam's other published form, which folds both corrections into the
        # rate and so scales epsilon.
        tiny = arguments(settings, 1e-4 * np.sign(dw) * (np.arange(C) > 0))
        expected = {STEP: reference(calls.update, name, tiny)[STEP]}
        cause = "is epsilon there, and outside the root?"
        situation = "with gradients that are tiny or zero"
        yield Case(calls.update, tiny, expected, {}, situation, cause, tolerance=1e-2)

    in_given = {f"the caller's {key}": value for key, value in stored.items()}
    cause = "the notebook looks for the state in the dict that it passed in"
    yield Case(calls.update, arguments(config), in_given, cause=cause, remark=True)


def net_start_cases(name: str) -> Iterator[Case]:
    sizes = (150, 110, 70) if name.startswith("TwoLayerNet") else (150, 110, 90, 70)
    arguments = {"sizes": sizes, "weight_scale": 0.037}
    summary = reference(calls.net_start, name, arguments)
    causes = {
        "the list": "each layer has a W and a b, numbered from 1",
        "the shape": "check each layer's inputs and outputs; a bias has one axis",
        "the root": "weights should be normal with deviation weight_scale, and biases zero",
        "the share": "are the weights drawn from a normal distribution around zero?",
    }
    for start, cause in causes.items():
        expected = {key: value for key, value in summary.items() if key.startswith(start)}
        yield Case(
            calls.net_start, arguments, expected, cause=cause, tolerance=0.15, zeros_are_stub=False
        )


def linear_predict_cases(name: str) -> Iterator[Case]:
    W, X = normal(6, D, C), normal(7, 3 * N, D)
    lowest = reference(calls.linear_predict, name, {"W": -W, "X": X})
    expected = reference(calls.linear_predict, name, {"W": W, "X": X})
    mistakes = {"is the lowest score chosen, in place of the highest?": lowest}
    yield Case(calls.linear_predict, {"W": W, "X": X}, expected, mistakes)


def linear_train_cases(name: str) -> Iterator[Case]:
    # All the rows are the same, so the steps are the same however the batches are drawn.
    W, X, y = 0.1 * normal(8, D, C), np.tile(normal(9, D), (20, 1)), np.full(20, C - 1)
    settings = {"learning_rate": 0.03, "reg": 0.2, "num_iters": 1, "batch_size": N}

    def change(steps: int, rate: float = 0.03) -> dict[str, Any]:
        trained = W
        for _ in range(steps):
            _, dW = course.softmax_loss_vectorized(trained, X, y, settings["reg"])
            trained, _ = course.sgd(trained.copy(), dW, {"learning_rate": rate})
        return {"the change in W": trained - W}

    arguments: dict[str, Any] = {"W": W, "X": X, "y": y, "settings": settings}
    mistakes = {"is the learning rate left out?": change(1, rate=1.0)}
    yield Case(calls.linear_train, arguments, change(1), mistakes)
    arguments = arguments | {"settings": settings | {"num_iters": 3}}
    yield Case(calls.linear_train, arguments, change(3), situation="over 3 steps")

    settings = settings | {"num_iters": 60}
    arguments = {"W": W, "X": normal(10, 20, D), "y": labels(20), "settings": settings}
    for output, value, cause in (
        ("the number of rows in a batch", N, "is batch_size used?"),
        ("the share of rows with their own label", 1, "are X and y drawn with the same indices?"),
        ("the share of rows ever drawn", 1, "is each batch drawn anew, from all the rows?"),
    ):
        yield Case(calls.linear_train, arguments, {output: np.array(value)}, cause=cause)
