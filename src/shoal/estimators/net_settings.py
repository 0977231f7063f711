"""A net's settings, with every choice that was left to shoal made."""

from dataclasses import dataclass, field
from itertools import pairwise

from shoal.estimators.weights import ClassWeight
from shoal.nn.updates import RULES


@dataclass(frozen=True)
class NetSettings:
    """Two that compare equal can train as one stack."""

    sizes: tuple[int, ...]  # the features, each hidden layer, and the classes
    activation: str
    batch_norm: bool
    loss: str
    optimizer: str
    schedule: str
    steps: int
    batch_size: int
    scaling: str
    mixup: float
    keep_best: bool
    device: str
    precision: str
    seed: int
    class_weight: ClassWeight

    # Each model of a stack has its own.
    learning_rate: float = field(compare=False)
    lr_decay: float = field(compare=False)
    reg: float = field(compare=False)
    dropout: float = field(compare=False)
    label_smoothing: float = field(compare=False)
    weight_scale: float | None = field(compare=False)  # None suits each layer's width

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.sizes[1:-1]

    @property
    def training_bytes(self) -> int:
        """For one model: weights, gradients, the best weights, the rule's state, activations."""
        if self.optimizer == "lbfgs":  # one path serves them all
            return 0
        rule = RULES[self.optimizer]
        weights = sum(a * b for a, b in pairwise(self.sizes)) * (3 + rule.kept)
        return 4 * (weights + 4 * self.batch_size * sum(self.sizes[1:]))
