"""A net's settings, with every choice that was left to shoal made."""

import math
from dataclasses import dataclass, field

from shoal.estimators.weights import ClassWeight
from shoal.nn.cells import Sharing
from shoal.nn.network import PIECE_ROWS, weight_shapes
from shoal.nn.updates import RULES


@dataclass(frozen=True)
class NetSettings:
    """Two that compare equal can train as one stack."""

    sizes: tuple[int, ...]  # the features, each hidden layer, and the classes
    sharing: Sharing | None
    activation: str
    batch_norm: bool
    loss: str
    optimizer: str
    schedule: str
    steps: int
    tolerance: float  # of L-BFGS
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
    def cells(self) -> int:
        """The number of parts of an input that are scaled alike."""
        return math.prod(self.sharing.grid) if self.sharing else 1

    @property
    def training_bytes(self) -> int:
        """For one model: weights, gradients, the best weights, the rule's state, activations."""
        if self.optimizer == "lbfgs":  # one path serves them all
            return 0
        rule = RULES[self.optimizer]
        shapes = weight_shapes(self.sizes, self.sharing)
        weights = sum(a * b for a, b in shapes) * (3 + rule.kept)
        activations = 4 * self.batch_size * sum(self.sizes[1:])
        if self.sharing:
            shared = zip(self.sharing.grids[1:], shapes, strict=False)
            activations += PIECE_ROWS * sum(y * x * (2 * a + 4 * b) for (y, x), (a, b) in shared)
        return 4 * (weights + activations)
