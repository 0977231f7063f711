"""Timing shoal and its peers in alternating runs, with every result checked."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Run = Callable[[], Any]


@dataclass(frozen=True)
class Contest:
    work: str
    shoal: Run
    peers: dict[str, Run]
    # Given shoal's result and a peer's, raises if either is wrong, and returns a remark.
    check: Callable[[Any, Any], str]


@dataclass(frozen=True)
class Standing:
    seconds: float
    peers: dict[str, float]
    remark: str

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.seconds


def hold(contest: Contest, rounds: int) -> Standing:
    """Median times over the rounds. The remark is that of the fastest peer."""
    runs = {"shoal": contest.shoal} | contest.peers
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        results = {}
        for name, run in runs.items():
            time.sleep(0.1)  # lets the threads of the one before stop spinning
            start = time.perf_counter()
            results[name] = run()
            times[name].append(time.perf_counter() - start)
        remarks = {name: contest.check(results["shoal"], results[name]) for name in contest.peers}
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    ours = medians.pop("shoal")
    return Standing(ours, medians, remarks[min(medians, key=medians.__getitem__)])


def warm(contest: Contest) -> None:
    for run in (contest.shoal, *contest.peers.values()):
        run()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
