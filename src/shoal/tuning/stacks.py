"""What the trials of a sweep can share. The answer depends on the grid and the budget alone."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from sklearn.base import BaseEstimator, clone

from shoal.compute.blocks import blocks
from shoal.compute.devices import free_bytes
from shoal.estimators import Model
from shoal.estimators.examples import Examples
from shoal.estimators.model import copy_input_description
from shoal.tuning.folds import Fold

# A small sweep is cut into about this many stacks, so that several workers can help, but not into
# stacks so small that their products are inefficient.
STACKS_WANTED = 8
SMALLEST_STACK = 2**22


def default_budget(models: Sequence[Model]) -> int:
    """On a CPU, what stays near the cache; on a card, a quarter of its free memory."""
    devices = {model.classifier.device for model in models} - {"cpu"}
    return min((free_bytes(device) // 4 for device in devices), default=2**24)


def grouped(trials: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return list(groups.values())


def width_of(model: Model) -> int | None:
    return model.pca.n_components if model.pca else None


def changed_settings(value: object) -> Any:
    """An estimator as plain values, without defaults, so that later releases can add settings."""
    if isinstance(value, list | tuple):
        return tuple(map(changed_settings, value))
    if not isinstance(value, BaseEstimator):
        return value.tolist() if hasattr(value, "tolist") else value
    settings = value.get_params(deep=False)
    defaults = inspect.signature(type(value)).parameters
    plain = {name: changed_settings(setting) for name, setting in settings.items()}
    return [type(value).__name__, {k: v for k, v in plain.items() if v != defaults[k].default}]


def front_key(model: Model) -> str:
    """Equal for models whose steps before the classifier differ at most in the size of a PCA."""
    front = clone(model).set_params(classifier=None)
    if width_of(front):
        front.set_params(pca__n_components=1)
    return repr(changed_settings(front))


class Front:
    """The steps before the classifier, fitted once on one fold for all the trials that use them."""

    def __init__(
        self,
        models: Sequence[Model],
        trials: list[int],
        fold: int,
        raw: Fold,
        inputs: BaseEstimator,
    ) -> None:
        self.trials, self.fold, self.raw = trials, fold, raw
        self.model: Model = clone(max((models[t] for t in trials), key=lambda m: width_of(m) or 0))
        copy_input_description(inputs, self.model)

    @property
    def is_empty(self) -> bool:
        return self.model.pca is None and self.model.features is None and not self.model.flip

    @cached_property
    def examples(self) -> tuple[Examples, Examples]:
        train, val = self.model.fit_front(*self.raw)
        assert val is not None
        return train, val

    def release(self) -> tuple[Examples, ...]:
        """Forget the transformed examples, and return those that there were."""
        return vars(self).pop("examples", ())


def plan_stacks(
    models: Sequence[Model], trials: Iterable[int], train: Examples, budget: int
) -> list[tuple[int, list[int]]]:
    """Cut trials with one front into stacks: (bytes, trials) for each."""

    def key(trial: int) -> Hashable:
        model = models[trial]
        return width_of(model), type(model.classifier), model.classifier.group_key()

    def size(trial: int) -> int:
        width = width_of(models[trial]) or train.width
        return models[trial].classifier.training_bytes(len(train), width, len(train.classes))

    groups = [(size(group[0]), group) for group in grouped(trials, key)]
    total = sum(each * len(group) for each, group in groups)
    target = min(budget, max(math.ceil(total / STACKS_WANTED), SMALLEST_STACK))
    if any(models[group[0]].classifier.device != "cpu" for _, group in groups):
        target = budget
    return [
        (each * len(group[part]), group[part])
        for each, group in groups
        for part in blocks(len(group), target // each if each else len(group))
    ]
