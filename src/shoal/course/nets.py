"""The course's networks: its parameter names and conventions, on the engine's one `Network`."""

from __future__ import annotations  # or `inspect.signature` needs the names that load late

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_choice, check_count, check_range
from shoal.course.arrays import as_labels, as_matrix, global_seed
from shoal.course.layers import share_dropped
from shoal.course.saving import Saveable
from shoal.course.solver import Solver
from shoal.course.stacks import Params, Reader, as_model
from shoal.features.scaling import Scaler
from shoal.nn.network import Network, initial_norms

if TYPE_CHECKING:
    from shoal.estimators import Model

RUNNING = ("mean", "var")  # batch norm's, which are not trained


class FullyConnectedNet(Saveable):
    """(affine, [batch or layer norm,] ReLU, [dropout]) for each of `hidden_dims`; affine; softmax.

    `params` has "W1" (D, H), "b1" (H,) and so on, and is read anew on each call. The net computes
    in `dtype`, by default in the precision of the data. The penalty is ½ reg ‖W‖², on the biases
    too with `penalize_bias`. A `seed` fixes the dropout masks of `loss`, for gradient checks.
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
        dtype: Any = None,
        seed: int | None = None,
        penalize_bias: bool = False,
    ) -> None:
        self.reg, self.seed, self.penalize_bias = reg, seed, penalize_bias
        self.dtype = dtype
        self.params: Params = {}
        self.running: Params = {}
        self.dropout = share_dropped("dropout_keep_ratio", dropout_keep_ratio)
        params, dtype = {}, np.float64 if dtype is None else dtype
        for i, shape in enumerate(pairwise((input_dim, *hidden_dims, num_classes)), 1):
            params[f"W{i}"] = (weight_scale * np.random.randn(*shape)).astype(dtype)
            params[f"b{i}"] = np.zeros(shape[1], dtype)
        if normalization is not None:
            check_choice("normalization", normalization, ("batchnorm", "layernorm"))
            for name, value in initial_norms(hidden_dims, 1, dtype).items():
                if normalization == "batchnorm" or not name.startswith(RUNNING):
                    params[name] = value[0]
        self._take_params(params)

    def loss(self, X: ArrayLike, y: ArrayLike | None = None, reg: float | None = None) -> Any:
        """Without y, the scores (N, C). With y, the loss and a dict of gradients."""
        x = as_matrix(X)
        x = x.astype(self._precision(x), copy=False)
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

    @property
    def runs_on_engine(self) -> bool:
        """Whether the Solver may go around `loss`, which a subclass might have replaced."""
        return getattr(self.loss, "__func__", None) is FullyConnectedNet.loss

    def for_training(self, X: np.ndarray, y: np.ndarray, batch_size: int) -> tuple[Network, Reader]:
        """The fast way: weights stored as the engine wants them, and the penalty left to it."""
        X = np.ascontiguousarray(as_matrix(X))
        as_labels(y, len(X), self.num_classes)
        dtype = self._precision(X)
        for group in (self.params, self.running):
            group.update({k: np.array(v, dtype, order="F") for k, v in group.items()})
        copy = Scaler.fit(X, np.empty(0, np.intp), "none")
        buffer = np.empty((batch_size, X.shape[1]), dtype)
        network = self.network(dtype, global_seed())
        return network, lambda draw: (copy.apply(X, draw["rows"], buffer), draw["y"])

    def network(self, dtype: Any, seed: int = 0) -> Network:
        """The engine's stack of one, sharing memory with `params` where the precision is right."""
        params = {k: np.asarray(v, dtype)[None] for k, v in (self.params | self.running).items()}
        dropout = np.full((1, 1, 1), self.dropout, dtype) if self.dropout else None
        return Network(params, dropout=dropout, seed=seed, penalize_bias=self.penalize_bias)

    def to_model(self) -> Model:
        """The net as `save_model` stores it. It takes the same input: subtract the same mean."""
        from shoal.estimators import NetClassifier

        hidden = tuple(len(self.params[f"b{i}"]) for i in range(1, self.num_layers))
        net = NetClassifier(hidden, batch_norm=bool(self.running), scaling="none")
        names = sorted(self.params | self.running, key=lambda name: (len(name), name))
        return as_model(net, {name: (self.params | self.running)[name] for name in names})

    def _take_params(self, params: Params) -> bool:
        self.params = {k: v for k, v in params.items() if not k.startswith(RUNNING)}
        self.running = {k: v for k, v in params.items() if k.startswith(RUNNING)}
        self.num_layers = sum(name.startswith("W") for name in params)
        return True

    def _precision(self, x: np.ndarray) -> np.dtype:
        """As in the course, float64 weights raise it above `dtype`: gradient checks need that."""
        return x.dtype if self.dtype is None else np.result_type(self.dtype, self.params["W1"])


class TwoLayerNet(FullyConnectedNet):
    """Affine, ReLU, affine, softmax.

    `train`, `predict` and `std`, another name for `weight_scale`, are those of the course's older
    net, which had no Solver.
    """

    def __init__(
        self,
        input_dim: int = 3 * 32 * 32,
        hidden_dim: int = 100,
        num_classes: int = 10,
        weight_scale: float = 1e-3,
        reg: float = 0.0,
        penalize_bias: bool = False,
        *,
        std: float | None = None,
    ) -> None:
        super().__init__(
            [hidden_dim],
            input_dim,
            num_classes,
            reg=reg,
            weight_scale=weight_scale if std is None else std,
            penalize_bias=penalize_bias,
        )

    def train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike,
        y_val: ArrayLike,
        learning_rate: float = 1e-3,
        learning_rate_decay: float = 0.95,
        reg: float | None = None,
        num_iters: int = 100,
        batch_size: int = 200,
        verbose: bool = False,
    ) -> dict[str, list[float]]:
        """SGD that ends with the last weights, not the best. `reg` overrides the net's own."""
        check_count("num_iters", num_iters)
        own_reg, reg = self.reg, self.reg if reg is None else reg
        check_range("reg", reg)
        solver = Solver(
            self,
            {"X_train": X, "y_train": y, "X_val": X_val, "y_val": y_val},
            optim_config={"learning_rate": learning_rate},
            lr_decay=learning_rate_decay,
            batch_size=batch_size,
            print_every=100,
            verbose=verbose,
        )
        self.reg = reg
        try:
            solver.take_steps(num_iters, keep_best=False)
        finally:
            self.reg = own_reg
        return {
            "loss_history": solver.loss_history,
            "train_acc_history": solver.train_acc_history,
            "val_acc_history": solver.val_acc_history,
        }

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score.  (N, D) -> (N,)"""
        return self.loss(X).argmax(axis=1)
