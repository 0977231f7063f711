"""Minimising a smallish problem's loss on all rows at once, with SciPy's L-BFGS."""

import numpy as np
from scipy.optimize import minimize

from shoal.nn.network import Network

TOLERANCE, MOST_ITERATIONS = 1e-3, 200


def fit_lbfgs(network: Network, x: np.ndarray, y: np.ndarray, reg: float) -> np.ndarray:
    """Train a stack of one in place, and return the loss at each evaluation."""
    params, losses = network.params, []
    ends = np.cumsum([param.size for param in params.values()])

    def assign(flat: np.ndarray) -> None:
        for param, end in zip(params.values(), ends, strict=True):
            param[...] = flat[end - param.size : end].reshape(param.shape)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        assign(flat)
        loss, grads = network.loss(x, y, reg=reg)
        losses.append(float(loss[0]))
        return losses[-1], np.concatenate([grads[name].ravel() for name in params], dtype=float)

    start = np.concatenate([param.ravel() for param in params.values()], dtype=float)
    options = {"gtol": TOLERANCE, "ftol": 1e-5, "maxiter": MOST_ITERATIONS, "maxcor": 6}
    assign(minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, options=options).x)
    return np.array(losses)
