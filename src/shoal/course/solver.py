"""The course's Solver, as a front on the engine's."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_positive
from shoal.compute.blocks import blocks
from shoal.course.arrays import as_labels, global_seed
from shoal.course.optim import UpdateRule, configured
from shoal.course.saving import write_checkpoint
from shoal.course.stacks import Params, SelfUpdating, StackOfOne, reader
from shoal.nn import solver as engine
from shoal.nn.batches import Batches
from shoal.nn.solver import SolverSettings, Trainable
from shoal.nn.updates import RULES


class Solver:
    """Trains any `model` that has `params` and `loss`, on `data`'s X_train and y_train.

    Batches are drawn with replacement. Accuracy on X_val and y_val is checked after the first step
    and after each epoch, and the model ends with the parameters that did best. With a
    `checkpoint_name`, each check writes NAME_epoch_N.safetensors. `update_rule` is a name, or any
    function (w, dw, config) -> next_w, config.
    """

    def __init__(
        self,
        model: Any,
        data: Mapping[str, Any],
        update_rule: str | UpdateRule = "sgd",
        optim_config: Mapping[str, Any] | None = None,
        lr_decay: float = 1.0,
        num_epochs: int = 10,
        batch_size: int = 100,
        print_every: float = 10,
        verbose: bool = True,
        num_train_samples: int | None = 1000,
        num_val_samples: int | None = None,
        checkpoint_name: str | os.PathLike[str] | None = None,
    ) -> None:
        if missing := {"X_train", "y_train", "X_val", "y_val"} - set(data):
            raise ValueError(f"data lacks {', '.join(sorted(missing))}")
        check_positive("lr_decay", lr_decay)
        check_count("num_epochs", num_epochs)
        check_count("batch_size", batch_size)
        check_positive("print_every", print_every)
        self.model, self.update_rule = model, update_rule
        self.optim_config = dict(optim_config or {})
        if not callable(update_rule):
            configured(update_rule, self.optim_config)
        self.X_train, self.X_val = np.asarray(data["X_train"]), np.asarray(data["X_val"])
        self.y_train = as_labels(data["y_train"], len(self.X_train))
        self.y_val = as_labels(data["y_val"], len(self.X_val))
        self.lr_decay, self.num_epochs, self.batch_size = lr_decay, num_epochs, batch_size
        self.print_every, self.verbose = print_every, verbose
        self.num_train_samples, self.num_val_samples = num_train_samples, num_val_samples
        self.checkpoint_name = checkpoint_name
        self.epoch = 0
        self.loss_history: list[float] = []
        self.train_acc_history: list[float] = []
        self.val_acc_history: list[float] = []
        self.best_val_acc = 0.0
        self.best_params: Params = {}

    def train(self) -> None:
        """Train from the present parameters. The rate and the rule's state start afresh."""
        self.take_steps(self.num_epochs * self._steps_per_epoch, keep_best=True)
        self.best_params = {name: value.copy() for name, value in self.model.params.items()}

    def take_steps(self, steps: int, keep_best: bool) -> None:
        """`train`, for any number of steps."""
        stack, batches, settings = self._for_engine(steps, keep_best)
        last_epoch = self.epoch + steps // batches.per_epoch

        def accuracies() -> tuple[np.ndarray, np.ndarray]:
            train = self.check_accuracy(self.X_train, self.y_train, self.num_train_samples)
            val = self.check_accuracy(self.X_val, self.y_val, self.num_val_samples)
            self.train_acc_history.append(train)
            self.val_acc_history.append(val)
            self._say(f"(Epoch {self.epoch} / {last_epoch}) train acc: {train:f}; val_acc: {val:f}")
            self._save_checkpoint()
            return np.array([train]), np.array([val])

        def after_step(step: int, losses: np.ndarray) -> None:
            self.loss_history.append(float(losses[0]))
            if (step - 1) % self.print_every == 0:
                self._say(f"(Iteration {step} / {steps}) loss: {losses[0]:f}")
            if step % batches.per_epoch == 0:
                self.epoch += 1
                if isinstance(stack, SelfUpdating):
                    stack.decay_rate(self.lr_decay)
            elif step == 1 and steps > 1:  # the engine checks after each epoch, and at the end
                solver.check_accuracy()

        solver = engine.Solver(stack, batches, settings, accuracies)
        solver.train(on_step=after_step)
        if solver.history.diverged[0]:  # a warning, so that a loop over settings goes on
            solver.restore_best()
            message = solver.explain_divergence(0)
            if callable(self.update_rule):
                message = "training diverged: check the update rule, or lower its learning_rate"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        self.best_val_acc = float(solver.history.val_accuracy.max())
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

    @property
    def _steps_per_epoch(self) -> int:
        return max(len(self.X_train) // self.batch_size, 1)

    def _for_engine(self, steps: int, keep_best: bool) -> tuple[Trainable, Batches, SolverSettings]:
        any_model = StackOfOne(lambda: self.model.params, self.model.loss)
        stack: Trainable = any_model
        read, reg = reader(self.X_train), 0.0
        if callable(self.update_rule):
            configs = {name: dict(self.optim_config) for name in self.model.params}
            stack = SelfUpdating(any_model, self.update_rule, configs)
            rule, rate = RULES["sgd"], 0.0  # the engine is left nothing to update
        else:
            rule, rate = configured(self.update_rule, self.optim_config)
            if getattr(self.model, "runs_on_engine", False):
                stack, read = self.model.for_training(self.X_train, self.y_train, self.batch_size)
                reg = self.model.reg
        batches = Batches(read, self.y_train, self.batch_size, global_seed(), replace=True)
        settings = SolverSettings(rule, steps, [rate], [reg], [self.lr_decay], keep_best=keep_best)
        return stack, batches, settings

    def _save_checkpoint(self) -> None:
        if self.checkpoint_name is None:
            return
        history = {
            "loss": np.array(self.loss_history),
            "train_accuracy": np.array(self.train_acc_history),
            "val_accuracy": np.array(self.val_acc_history),
        }
        path = Path(f"{os.fspath(self.checkpoint_name)}_epoch_{self.epoch}.safetensors")
        write_checkpoint(self.model, history, path)
        self._say(f"{path} saved.")

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message)
