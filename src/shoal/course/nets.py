"""The course's networks: its parameter names and conventions, on the engine's one `Network`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_choice
from shoal.course.arrays import as_labels, as_matrix, global_seed
from shoal.course.layers import share_dropped
from shoal.course.stacks import Params, as_model
from shoal.estimators import Model, NetClassifier
from shoal.nn.network import Network, initial_norms


class FullyConnectedNet:
    """(affine, [batch norm,] ReLU, [dropout]) for each of `hidden_dims`; affine; softmax.

    `params` has "W1" (D, H), "b1" (H,) and so on, and is read anew on each call, in the precision
    of the data. The penalty is ½ reg ‖W‖², on the biases too with `penalize_bias`. A `seed` fixes
    the dropout masks of `loss`, for gradient checks.
    """

    def __init__(
        self,
        hidden_dims: Sequence[int],
        input_dim: int = 3 * 32 * 32,
        num_classes: int = 10,
        dropout_keep_ratio: float = 1,
        normalization: str | None = None,
        reg: float = 0.0,
        weight_scale: float = 1e-2,
        dtype: Any = np.float64,
        seed: int | None = None,
        penalize_bias: bool = False,
    ) -> None:
        self.reg, self.seed, self.penalize_bias = reg, seed, penalize_bias
        self.num_layers = len(hidden_dims) + 1
        self.dropout = share_dropped("dropout_keep_ratio", dropout_keep_ratio)
        self.params: Params = {}
        self.running: Params = {}  # batch norm's means and variances, which are not trained
        for i, shape in enumerate(pairwise((input_dim, *hidden_dims, num_classes)), 1):
            self.params[f"W{i}"] = (weight_scale * np.random.randn(*shape)).astype(dtype)
            self.params[f"b{i}"] = np.zeros(shape[1], dtype)
        if normalization is not None:
            check_choice("normalization", normalization, ("batchnorm",))
            for name, value in initial_norms(hidden_dims, 1, dtype).items():
                (self.running if name.startswith(("mean", "var")) else self.params)[name] = value[0]

    def loss(self, X: ArrayLike, y: ArrayLike | None = None, reg: float | None = None) -> Any:
        """Without y, the scores (N, C). With y, the loss and a dict of gradients."""
        x = as_matrix(X)
        if y is None:
            return self.network(x.dtype).scores(x)[0]
        labels = as_labels(y, len(x), self.num_classes)
        seed = global_seed() if self.dropout and self.seed is None else self.seed or 0
        network = self.network(x.dtype, seed)
        loss, grads = network.loss(x, labels, reg=float(self.reg if reg is None else reg))
        self.running = {name: network.params[name][0] for name in self.running}
        return loss[0], {name: grads[name][0] for name in self.params}

    @property
    def num_classes(self) -> int:
        return np.shape(self.params[f"W{self.num_layers}"])[1]

    def network(self, dtype: Any, seed: int = 0) -> Network:
        """The engine's stack of one, sharing memory with `params` where the precision is right."""
        params = {k: np.asarray(v, dtype)[None] for k, v in (self.params | self.running).items()}
        dropout = np.full((1, 1, 1), self.dropout, dtype) if self.dropout else None
        return Network(params, dropout=dropout, seed=seed, penalize_bias=self.penalize_bias)

    def to_model(self) -> Model:
        """The net as `save_model` stores it. It takes the same input: subtract the same mean."""
        hidden = tuple(len(self.params[f"b{i}"]) for i in range(1, self.num_layers))
        net = NetClassifier(hidden, batch_norm=bool(self.running), scaling="none")
        names = sorted(self.params | self.running, key=lambda name: (len(name), name))
        return as_model(net, {name: (self.params | self.running)[name] for name in names})


class TwoLayerNet(FullyConnectedNet):
    """Affine, ReLU, affine, softmax."""

    def __init__(
        self,
        input_dim: int = 3 * 32 * 32,
        hidden_dim: int = 100,
        num_classes: int = 10,
        weight_scale: float = 1e-3,
        reg: float = 0.0,
        penalize_bias: bool = False,
    ) -> None:
        super().__init__(
            [hidden_dim],
            input_dim,
            num_classes,
            reg=reg,
            weight_scale=weight_scale,
            penalize_bias=penalize_bias,
        )
