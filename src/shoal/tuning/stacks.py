"""Which settings train together. That depends on the grid and the budget, never on the machine."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.devices import free_bytes
from shoal.estimators import Model
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.tuning.sharing import n_components

# A sweep is cut into about this many stacks, each for up to two threads, but not into stacks so
# small that their products are inefficient.
STACKS_WANTED = 8
SMALLEST_STACK = 2**23


def default_budget(models: Sequence[Model]) -> int:
    """On a CPU, what stays near the cache; on a card, a quarter of its free memory."""
    devices = {model.classifier.device for model in models} - {"cpu"}
    return min((free_bytes(device) // 4 for device in devices), default=2**24)


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def plan_stacks(
    models: Sequence[Model],
    settings: Iterable[int],
    data: Preprocessed,
    budget: int,
    groups_in_all: int,
) -> list[tuple[int, list[int]]]:
    """Cut settings with one preprocessing into stacks: (bytes, settings) for each.

    The sweep has `groups_in_all` such sets, counting each fold.
    """

    def key(setting: int) -> Hashable:
        model = models[setting]
        return n_components(model), type(model.classifier), model.classifier.stack_key(shape(model))

    def shape(model: Model) -> Shape:
        return replace(data.shape, width=n_components(model) or data.shape.width)

    groups = grouped(settings, key)
    firsts = [models[group[0]] for group in groups]
    sizes = [model.classifier.training_bytes(shape(model)) for model in firsts]
    total = groups_in_all * sum(
        size * len(group) for size, group in zip(sizes, groups, strict=True)
    )
    on_cpu = all(model.classifier.device == "cpu" for model in firsts)
    wanted = max(ceil_divide(total, STACKS_WANTED), SMALLEST_STACK) if on_cpu else budget

    def models_in_a_stack(size: int) -> int:
        return min(budget // size, ceil_divide(wanted, size))

    return [
        (size * len(group[part]), group[part])
        for size, group in zip(sizes, groups, strict=True)
        for part in blocks(len(group), models_in_a_stack(size) if size else len(group))
    ]
