"""Update rules: (w, dw, m, v) before a step -> (w, m, v) after it.

`m` and `v` are running means of the gradient and of its square. Each rule is plain arithmetic, so
`fused.py` can compile it into one loop or apply it to whole tensors. The gradient of the L2
penalty, reg · w, is added here, where it costs no extra pass over the weights. A running mean is
written x + β (mean − x), since a literal 1 would widen a compiled float32 loop to float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from shoal.compute.arrays import Array, namespace


class Hyperparameters(NamedTuple):
    """What an update rule knows of one model at one step."""

    rate: Array
    reg: Array
    beta1: Array  # the share of the running mean `m` that is kept
    beta2: Array  # the same for the running mean square `v`
    epsilon: Array
    unbias1: Array  # 1 / (1 − beta1^t) at step t
    unbias2: Array


Updated = tuple[Array, Array, Array]
Formula = Callable[[Array, Array, Array, Array, Hyperparameters], Updated]


def sqrt(x: Array) -> Array:
    """The square root of an array or, inside a compiled loop, of one number."""
    return namespace(x).sqrt(x)


def sgd(w: Array, dw: Array, m: Array, v: Array, h: Hyperparameters) -> Updated:
    """Step down the gradient."""
    return w - h.rate * (dw + h.reg * w), m, v


def sgd_momentum(w: Array, dw: Array, m: Array, v: Array, h: Hyperparameters) -> Updated:
    """Step along a velocity `m` that the gradient accelerates."""
    m = h.beta1 * m - h.rate * (dw + h.reg * w)
    return w + m, m, v


def rmsprop(w: Array, dw: Array, m: Array, v: Array, h: Hyperparameters) -> Updated:
    """Divide each step by the root of the gradient's running mean square."""
    dw = dw + h.reg * w
    v = dw * dw + h.beta2 * (v - dw * dw)
    return w - h.rate * dw / (sqrt(v) + h.epsilon), m, v


def adam(w: Array, dw: Array, m: Array, v: Array, h: Hyperparameters) -> Updated:
    """RMSProp on the gradient's running mean, with both means corrected for their start at 0."""
    dw = dw + h.reg * w
    m = dw + h.beta1 * (m - dw)
    v = dw * dw + h.beta2 * (v - dw * dw)
    return w - h.rate * h.unbias1 * m / (sqrt(h.unbias2 * v) + h.epsilon), m, v


def adamw(w: Array, dw: Array, m: Array, v: Array, h: Hyperparameters) -> Updated:
    """Adam, except that `reg` shrinks the weights directly and is no part of the loss."""
    m = dw + h.beta1 * (m - dw)
    v = dw * dw + h.beta2 * (v - dw * dw)
    return w - h.rate * (h.unbias1 * m / (sqrt(h.unbias2 * v) + h.epsilon) + h.reg * w), m, v


@dataclass(frozen=True)
class Rule:
    """A formula and its constants."""

    formula: Formula
    kept: int  # how many of (m, v) are stored between steps
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    penalizes: bool = True  # whether ½ reg ‖w‖² counts in the loss

    def at_step(self, t: int, rate: Array, reg: Array) -> Hyperparameters:
        """For the t-th step, counted from 1."""
        unbias1, unbias2 = 1 / (1 - self.beta1**t), 1 / (1 - self.beta2**t)
        return Hyperparameters(rate, reg, self.beta1, self.beta2, self.epsilon, unbias1, unbias2)


RULES = {
    "sgd": Rule(sgd, kept=0),
    "sgd_momentum": Rule(sgd_momentum, kept=1),
    "rmsprop": Rule(rmsprop, kept=2, beta2=0.99),
    "adam": Rule(adam, kept=2),
    "adamw": Rule(adamw, kept=2, penalizes=False),
}
