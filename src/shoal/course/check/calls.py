"""The ways to call a package's functions. The same code calls the student's and the reference's.

Each takes a `Caller`, the function's name and its inputs, and returns the outputs under the names
that a hint will use.
"""

import copy
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from shoal.course.check.messages import Value
from shoal.course.loops import softmax_loss_naive

Outputs = dict[str, Any]
Arrays = dict[str, np.ndarray]
LARGEST_OUTPUT = 100_000


class Absent(Exception):
    """The module has no such name."""


class BadReturn(Exception):
    """A function returned too few values, or too many."""


class Caller:
    """Finds a module's functions, and notices when they change their inputs."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.watched: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def run(
        self, call: Callable[..., Mapping[str, Any]], name: str, arguments: Mapping[str, Any]
    ) -> dict[str, Value]:
        outputs = call(self, name, **copy.deepcopy(arguments))
        return {key: _plain(value) for key, value in outputs.items()}

    def find(self, name: str) -> Any:
        found = self.module
        for part in name.split("."):
            if not hasattr(found, part):
                raise Absent
            found = getattr(found, part)
        return found

    def owner(self, method: str) -> Any:
        """The class of "Class.method"."""
        return self.find(method.partition(".")[0])

    def watch(self, inputs: Mapping[str, Any]) -> None:
        self.watched |= {k: (v, v.copy()) for k, v in inputs.items() if isinstance(v, np.ndarray)}

    def changed(self) -> tuple[str, ...]:
        return tuple(k for k, (now, was) in self.watched.items() if not np.array_equal(now, was))

    def unpack(self, returned: Any, names: Sequence[str]) -> Outputs:
        if len(names) == 1:
            return {names[0]: returned}
        if isinstance(returned, tuple | list) and len(returned) == len(names):
            return dict(zip(names, returned, strict=True))
        is_input = any(returned is array for array, _ in self.watched.values())
        is_zeros = isinstance(returned, np.ndarray | float | int) and not np.any(returned)
        if returned is None or is_input or is_zeros:
            raise NotImplementedError
        count = len(returned) if isinstance(returned, tuple | list) else 1
        raise BadReturn(f"It should return {len(names)} values ({', '.join(names)}), not {count}.")


def _plain(value: Any) -> Value:
    """Without the student's own types, which the parent could not read."""
    if value is None:
        return None
    if isinstance(value, str):
        return value[:80]
    try:
        array = np.array(value, np.float64)
    except TypeError, ValueError:
        return f"a {type(value).__name__}"
    return array if array.size <= LARGEST_OUTPUT else f"an array of shape {array.shape}"


def exists(caller: Caller, name: str) -> Outputs:
    caller.find(name)
    return {}


def function(caller: Caller, name: str, inputs: Outputs, outputs: Sequence[str]) -> Outputs:
    caller.watch(inputs)
    returned = caller.unpack(caller.find(name)(*inputs.values()), outputs)
    returned.pop("cache", None)  # what it holds is the student's choice
    return returned


def backward(
    caller: Caller, name: str, inputs: Arrays, dout: np.ndarray, outputs: Sequence[str]
) -> Outputs:
    """With the cache of the same package's forward pass."""
    returned = caller.find(name.replace("backward", "forward"))(*inputs.values())
    cache = caller.unpack(returned, ("out", "cache"))["cache"]
    caller.watch(inputs | {"dout": dout})
    return caller.unpack(caller.find(name)(dout, cache), outputs)


def knn(
    caller: Caller, name: str, X_train: np.ndarray, y_train: np.ndarray, inputs: Outputs
) -> Outputs:
    model, method = caller.owner(name)(), name.partition(".")[2]
    model.train(X_train, y_train)
    caller.watch(inputs | {"X_train": X_train, "y_train": y_train})
    output = "y_pred" if method == "predict_labels" else "dists"
    return {output: getattr(model, method)(*inputs.values())}


def linear_predict(caller: Caller, name: str, W: np.ndarray, X: np.ndarray) -> Outputs:
    model = caller.owner(name)()
    model.W = W
    caller.watch({"W": W, "X": X})
    return {"y_pred": model.predict(X)}


def linear_train(
    caller: Caller, name: str, W: np.ndarray, X: np.ndarray, y: np.ndarray, settings: Outputs
) -> Outputs:
    """Train with the reference's loss, and note the batches that it is given."""
    model, batches = caller.owner(name)(), []

    def loss(X_batch: Any, y_batch: Any, reg: float) -> tuple[float, np.ndarray]:
        if X_batch is None or y_batch is None:
            raise NotImplementedError
        batches.append((np.array(X_batch), np.array(y_batch)))
        return softmax_loss_naive(model.W, *batches[-1], reg)

    model.W, model.loss = W.copy(), loss
    caller.watch({"X": X, "y": y})
    model.train(X, y, **settings)
    outputs = {"the change in W": None if model.W is None else model.W - W}
    if batches:
        examples = {(*row, label) for row, label in zip(X, y, strict=True)}
        drawn = [(*row, label) for batch in batches for row, label in zip(*batch, strict=False)]
        outputs["the number of rows in a batch"] = len(batches[0][0])
        outputs["the share of rows with their own label"] = np.mean([e in examples for e in drawn])
        outputs["the share of rows ever drawn"] = len(set(drawn) & examples) / len(examples)
    return outputs


def _net(caller: Caller, name: str, sizes: Sequence[int], settings: Outputs) -> Any:
    kind, (input_dim, *hidden, num_classes) = caller.owner(name), sizes
    settings = settings | {"input_dim": input_dim, "num_classes": num_classes}
    if name.startswith("TwoLayerNet"):
        return kind(hidden_dim=hidden[0], **settings)
    if "dtype" in inspect.signature(kind).parameters:
        settings["dtype"] = np.float64
    return kind(hidden, **settings)


def net_start(caller: Caller, name: str, sizes: Sequence[int], weight_scale: float) -> Outputs:
    """A summary of a new net's parameters, which are random."""
    params = getattr(_net(caller, name, sizes, {"weight_scale": weight_scale}), "params", None)
    if not params or all(value is None for value in params.values()):
        raise NotImplementedError
    outputs: Outputs = {"the list of params": ", ".join(sorted(map(str, params)))}
    for key, value in params.items():
        outputs[f"the shape of {key}"] = str(np.shape(value))
        outputs[f"the root mean square of {key}"] = np.sqrt(np.mean(np.square(value)))
        outputs[f"the share of {key} below zero"] = np.mean(np.less(value, 0))
    return outputs


def net_loss(
    caller: Caller,
    name: str,
    sizes: Sequence[int],
    params: Arrays,
    X: np.ndarray,
    y: np.ndarray,
    settings: Outputs,
) -> Outputs:
    model = _net(caller, name, sizes, settings)
    model.params = getattr(model, "params", None) or {}
    model.params.update(params)
    caller.watch(params | {"X": X, "y": y})
    scores = _plain(model.loss(X))
    loss, grads = caller.unpack(model.loss(X, y), ("loss", "grads")).values()
    grads = grads if isinstance(grads, Mapping) else {}
    return {"scores": scores, "loss": loss} | {f"grads['{k}']": grads.get(k) for k in params}


def update(
    caller: Caller, name: str, w: np.ndarray, gradients: Sequence[np.ndarray], config: Outputs
) -> Outputs:
    """A step for each gradient. As the course allows, `w` and the state may change in place."""
    given, outputs = config, {}
    for i, dw in enumerate(gradients, 1):
        caller.watch({"dw": dw})
        before = np.array(w)
        returned = caller.find(name)(w, dw, config)
        if returned is w and np.array_equal(w, before):
            raise NotImplementedError
        w, config = caller.unpack(returned, ("next_w", "config")).values()
        if w is None or not np.any(w):
            raise NotImplementedError
        if not isinstance(config, Mapping):
            raise BadReturn("It should return config as its second value.")
        step = "next_w - w" if len(gradients) == 1 else f"step {i}'s next_w - w"
        outputs[step] = w - before if np.shape(w) == before.shape else w
    outputs |= {f"config['{key}']": value for key, value in config.items()}
    return outputs | {f"the caller's config['{key}']": value for key, value in given.items()}


def seconds(
    caller: Caller, name: str, call: Callable[..., Outputs], arguments: Outputs, loops: str
) -> Outputs:
    """The shortest of a few runs, in turns, so that a busy machine slows both forms alike."""
    times: dict[str, list[float]] = {"vectorised": [], "loops": []}
    for _ in range(3):
        for form, function_name in (("vectorised", name), ("loops", loops), ("vectorised", name)):
            start = time.perf_counter()
            call(caller, function_name, **arguments)
            times[form].append(time.perf_counter() - start)
    return {form: min(taken) for form, taken in times.items()}
