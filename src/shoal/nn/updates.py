"""Update rules: (w, dw, m, v) before a step -> (w, m, v) after it.

`m` and `v` are running means of the gradient and of its square. Each rule is plain arithmetic, so
the backend can compile it into one loop or apply it to whole tensors. The gradient of the L2
penalty, reg · w, is added here, where it costs no extra pass over the weights. A running mean is
written x + β (mean − x), since a literal 1 would widen a compiled float32 loop to float64.
"""

from dataclasses import dataclass

from shoal.nn.backend import Array, Formula, Step, sqrt

Updated = tuple[Array, Array, Array]


def sgd(w: Array, dw: Array, m: Array, v: Array, h: Step) -> Updated:
    """Step down the gradient."""
    return w - h.rate * (dw + h.reg * w), m, v


def sgd_momentum(w: Array, dw: Array, m: Array, v: Array, h: Step) -> Updated:
    """Step along a velocity `m` that the gradient accelerates."""
    m = h.beta1 * m - h.rate * (dw + h.reg * w)
    return w + m, m, v


def rmsprop(w: Array, dw: Array, m: Array, v: Array, h: Step) -> Updated:
    """Divide each step by the root of the gradient's running mean square."""
    dw = dw + h.reg * w
    v = dw * dw + h.beta2 * (v - dw * dw)
    return w - h.rate * dw / (sqrt(v) + h.epsilon), m, v


def adam(w: Array, dw: Array, m: Array, v: Array, h: Step) -> Updated:
    """RMSProp on the gradient's running mean, with both means corrected for their start at 0."""
    dw = dw + h.reg * w
    m = dw + h.beta1 * (m - dw)
    v = dw * dw + h.beta2 * (v - dw * dw)
    return w - h.rate * h.unbias1 * m / (sqrt(h.unbias2 * v) + h.epsilon), m, v


def adamw(w: Array, dw: Array, m: Array, v: Array, h: Step) -> Updated:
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

    def constants(self, t: int) -> tuple[float, ...]:
        """The fields of `Step` after `rate` and `reg`, at the t-th step (from 1)."""
        unbias1, unbias2 = 1 / (1 - self.beta1**t), 1 / (1 - self.beta2**t)
        return self.beta1, self.beta2, self.epsilon, unbias1, unbias2


RULES = {
    "sgd": Rule(sgd, kept=0),
    "sgd_momentum": Rule(sgd_momentum, kept=1),
    "rmsprop": Rule(rmsprop, kept=2, beta2=0.99),
    "adam": Rule(adam, kept=2),
    "adamw": Rule(adamw, kept=2, penalizes=False),
}
