"""The course's Solver, as a front on the engine's."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_positive
from shoal.compute.blocks import blocks
from shoal.course.arrays import as_labels, as_matrix, global_seed
from shoal.course.nets import FullyConnectedNet
from shoal.course.optim import configured
from shoal.course.stacks import StackOfOne, reader
from shoal.features.scaling import Scaler
from shoal.nn import solver as engine
from shoal.nn.batches import Batches
from shoal.nn.solver import SolverSettings, Trainable


class Solver:
    """Trains any `model` that has `params` and `loss`, on `data`'s X_train and y_train.

    Batches are drawn with replacement. Accuracy on X_val and y_val is checked after the first step
    and after each epoch, and the model ends with the parameters that did best.
    """

    def __init__(
        self,
        model: Any,
        data: Mapping[str, Any],
        update_rule: str = "sgd",
        optim_config: Mapping[str, float] | None = None,
        lr_decay: float = 1.0,
        num_epochs: int = 10,
        batch_size: int = 100,
        print_every: int = 10,
        verbose: bool = True,
        num_train_samples: int | None = 1000,
        num_val_samples: int | None = None,
    ) -> None:
        if missing := {"X_train", "y_train", "X_val", "y_val"} - set(data):
            raise ValueError(f"data lacks {', '.join(sorted(missing))}")
        check_positive("lr_decay", lr_decay)
        check_count("num_epochs", num_epochs)
        check_count("batch_size", batch_size)
        check_count("print_every", print_every)
        self.model, self.update_rule = model, update_rule
        self.optim_config = dict(optim_config or {})
        configured(update_rule, self.optim_config)
        self.X_train, self.X_val = np.asarray(data["X_train"]), np.asarray(data["X_val"])
        self.y_train = as_labels(data["y_train"], len(self.X_train))
        self.y_val = as_labels(data["y_val"], len(self.X_val))
        self.lr_decay, self.num_epochs, self.batch_size = lr_decay, num_epochs, batch_size
        self.print_every, self.verbose = print_every, verbose
        self.num_train_samples, self.num_val_samples = num_train_samples, num_val_samples
        self.loss_history: list[float] = []
        self.train_acc_history: list[float] = []
        self.val_acc_history: list[float] = []
        self.best_val_acc = 0.0

    def train(self) -> None:
        own = getattr(self.model.loss, "__func__", None) is FullyConnectedNet.loss
        stack, read, reg = self._own_net() if own else self._any_model()
        batches = Batches(read, self.y_train, self.batch_size, global_seed(), replace=True)
        rule, rate = configured(self.update_rule, self.optim_config)
        settings = SolverSettings(
            rule, self.num_epochs * batches.per_epoch, [rate], [reg], [self.lr_decay]
        )

        def accuracies() -> tuple[np.ndarray, np.ndarray]:
            train = self.check_accuracy(self.X_train, self.y_train, self.num_train_samples)
            val = self.check_accuracy(self.X_val, self.y_val, self.num_val_samples)
            epoch = f"{solver.step // batches.per_epoch} / {self.num_epochs}"
            self._say(f"(Epoch {epoch}) train acc: {train:f}; val_acc: {val:f}")
            return np.array([train]), np.array([val])

        def report(step: int, losses: np.ndarray) -> None:
            if (step - 1) % self.print_every == 0:
                self._say(f"(Iteration {step} / {settings.steps}) loss: {losses[0]:f}")
            if step == 1 and batches.per_epoch > 1:
                solver.check_accuracy()

        solver = engine.Solver(stack, batches, settings, accuracies)
        solver.train(on_step=report)
        self.loss_history += solver.history.loss[0].tolist()
        self.train_acc_history += solver.history.train_accuracy[0].tolist()
        self.val_acc_history += solver.history.val_accuracy[0].tolist()
        self.best_val_acc = float(solver.history.val_accuracy.max())
        if solver.history.diverged[0]:  # a warning, so that a loop over settings goes on
            solver.restore_best()
            warnings.warn(solver.explain_divergence(0), RuntimeWarning, stacklevel=2)
        self.model.params.update({k: v.copy(order="C") for k, v in self.model.params.items()})

    def check_accuracy(
        self, X: ArrayLike, y: ArrayLike, num_samples: int | None = None, batch_size: int = 1000
    ) -> float:
        """The share of X, or of `num_samples` rows of it, that the model gets right."""
        X = np.asarray(X)
        y = as_labels(y, len(X))
        if num_samples is not None and len(X) > num_samples:
            rows = np.random.choice(len(X), num_samples, replace=False)
            X, y = X[rows], y[rows]
        scores = np.vstack([self.model.loss(X[block]) for block in blocks(len(X), batch_size)])
        return float(np.mean(scores.argmax(axis=1) == y))

    def _any_model(self) -> tuple[Trainable, Any, float]:
        stack = StackOfOne(lambda: self.model.params, self.model.loss)
        return stack, reader(self.X_train), 0

    def _own_net(self) -> tuple[Trainable, Any, float]:
        """The fast way: weights stored as the engine wants them, and the penalty in the update."""
        X, model = np.ascontiguousarray(as_matrix(self.X_train)), self.model
        as_labels(self.y_train, len(X), model.num_classes)
        for group in (model.params, model.running):
            group.update({k: np.array(v, X.dtype, order="F") for k, v in group.items()})
        copy = Scaler.fit(X, np.empty(0, np.intp), "none")
        buffer = np.empty((self.batch_size, X.shape[1]), X.dtype)
        network = model.network(X.dtype, global_seed())
        return network, lambda draw: (copy.apply(X, draw["rows"], buffer), draw["y"]), model.reg

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message)
