"""The course's way to configure an update rule, and to take one step with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shoal.checks import check_choice, check_range
from shoal.course.arrays import as_floats
from shoal.nn.updates import RULES, Rule

Config = dict[str, Any]
UpdateRule = Callable[[np.ndarray, np.ndarray, Config], tuple[np.ndarray, Config]]

# The engine's names for the course's settings, and the course's names for the engine's (m, v).
SETTINGS = {
    "momentum": "beta1",
    "decay_rate": "beta2",
    "beta1": "beta1",
    "beta2": "beta2",
    "epsilon": "epsilon",
}
STATE = {
    "sgd": {},
    "sgd_momentum": {0: "velocity"},
    "rmsprop": {1: "cache"},
    "adam": {0: "m", 1: "v"},
}
CONSTANTS = {
    "sgd": (),
    "sgd_momentum": ("momentum",),
    "rmsprop": ("decay_rate", "epsilon"),
    "adam": ("beta1", "beta2", "epsilon"),
}


def configured(name: str, config: Mapping[str, Any]) -> tuple[Rule, float]:
    """The engine's rule, and the learning rate."""
    check_choice("update_rule", name, STATE)
    for key, value in config.items():
        check_choice("optim_config", key, ("learning_rate", *SETTINGS))
        check_range(key, value, below=np.inf if key in ("learning_rate", "epsilon") else 1)
    constants = {SETTINGS[key]: value for key, value in config.items() if key in SETTINGS}
    rate = config.get("learning_rate", 1e-3 if name == "adam" else 1e-2)
    return replace(RULES[name], **constants), rate


def _stepper(name: str) -> Callable[..., tuple[np.ndarray, Config]]:
    def step(
        w: np.ndarray, dw: np.ndarray, config: Config | None = None
    ) -> tuple[np.ndarray, Config]:
        """Return the next w, and `config`, into which the defaults and the state are written."""
        config, slots, w = {} if config is None else config, STATE[name], as_floats(w)
        settings = dict(config)
        state = [settings.pop(slots.get(i, ""), np.zeros_like(w)) for i in (0, 1)]
        t = settings.pop("t", 0) + 1
        rule, rate = configured(name, settings)
        w, *state = rule.formula(w, dw, state[0], state[1], rule.at_step(t, rate, reg=0))
        config["learning_rate"] = rate
        config.update({key: getattr(rule, SETTINGS[key]) for key in CONSTANTS[name]})
        config.update({key: state[i] for i, key in slots.items()})
        if name == "adam":
            config["t"] = t
        return w, config

    step.__name__ = step.__qualname__ = name
    return step


sgd = _stepper("sgd")
sgd_momentum = _stepper("sgd_momentum")
rmsprop = _stepper("rmsprop")
adam = _stepper("adam")
