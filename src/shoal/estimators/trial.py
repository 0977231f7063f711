"""The result of training one setting, as it goes from a stack to the log and to `cv_results_`."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from shoal.estimators.scoring import Verdicts
from shoal.nn.solver import State


@dataclass(frozen=True)
class Trial:
    score: float | None = None  # on the validation rows; None without any, or if it failed
    finished: bool = True
    error: str = ""
    # If finished, what its predictor is made of; otherwise what it needs to continue.
    state: State = field(default_factory=dict, compare=False)
    accuracy: float | None = None  # on those rows, whatever the score is
    verdicts: Verdicts | None = field(default=None, compare=False)  # these are never logged

    # A sweep adds these.
    setting: int = 0  # its place in the grid
    fold: int = 0
    rung: int = 0
    seconds: float = 0.0
    state_file: int | None = None  # the number of the file to which the log moved `state`

    def judged(self, verdicts: Verdicts | None) -> Self:
        if verdicts is None:
            return self
        if not math.isfinite(verdicts.score):
            return type(self)(error="the score is not defined on these validation rows")
        return replace(self, score=verdicts.score, accuracy=verdicts.accuracy, verdicts=verdicts)
