"""Cases for the affine and ReLU layers."""

from collections.abc import Iterator
from typing import Any

from shoal.course.check import calls
from shoal.course.check.cases import IMAGE, C, Case, D, N, normal, reference

NOT_FLAT = f"with x of shape {(N, *IMAGE)}"


def _inputs(name: str, shape: tuple[int, ...]) -> dict[str, Any]:
    x = normal(0, N, *shape)
    return {"x": x, "w": normal(1, D, C), "b": normal(2, C)} if "affine" in name else {"x": x}


def forward_cases(name: str) -> Iterator[Case]:
    for shape, situation in (((D,), ""), (IMAGE, NOT_FLAT)):
        inputs = _inputs(name, shape)
        arguments = {"inputs": inputs, "outputs": ("out", "cache")}
        expected = reference(calls.function, name, arguments)
        mistakes = {}
        if "affine" in name:
            no_bias = arguments | {"inputs": inputs | {"b": 0 * inputs["b"]}}
            mistakes["is the bias left out?"] = reference(calls.function, name, no_bias)
            no_relu = reference(calls.function, "affine_forward", arguments)
            mistakes["is the ReLU left out?"] = no_relu
        else:
            mistakes["is it the mask, in place of the values?"] = {"out": expected["out"] > 0}
            mistakes["is the wrong side of zero kept?"] = {"out": inputs["x"] - expected["out"]}
        cause = "are the axes of x kept in their order?" if situation else ""
        yield Case(calls.function, arguments, expected, mistakes, situation, cause)


def backward_cases(name: str) -> Iterator[Case]:
    for shape, situation in (((D,), ""), (IMAGE, NOT_FLAT)):
        inputs = _inputs(name, shape)
        dout = normal(3, N, C) if "affine" in name else normal(3, N, *shape)
        outputs = ("dx", "dw", "db") if "affine" in name else ("dx",)
        arguments = {"inputs": inputs, "dout": dout, "outputs": outputs}
        expected = reference(calls.backward, name, arguments)
        mistakes = {}
        if "affine" in name:
            no_relu = reference(calls.backward, "affine_backward", arguments)
            mistakes["is the ReLU's backward pass left out?"] = no_relu
        else:
            dx, x = expected["dx"], inputs["x"]
            mistakes["is dout left out of the chain rule?"] = {"dx": dx != 0}
            mistakes["does the mask come from dout, not from x?"] = {"dx": dout.clip(min=0)}
            mistakes["is the mask the wrong way round?"] = {"dx": dout - dx}
            mistakes["is it scaled by the values of x, where only their sign matters?"] = {
                "dx": dx * x
            }
        yield Case(calls.backward, arguments, expected, mistakes, situation)
