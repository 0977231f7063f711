"""The result of training one setting, as it goes from a stack to the log and to `cv_results_`."""

from dataclasses import dataclass, field

from shoal.nn.solver import State


@dataclass(frozen=True)
class Trial:
    score: float | None = None  # accuracy on the validation rows; None without any, or if it failed
    finished: bool = True
    error: str = ""
    # If finished, what its predictor is made of; otherwise what it needs to continue.
    state: State = field(default_factory=dict, compare=False)

    # A sweep adds these.
    setting: int = 0  # its place in the grid
    fold: int = 0
    rung: int = 0
    seconds: float = 0.0
    state_file: int | None = None  # the number of the file to which the log moved `state`
