"""Timing shoal and its peers in alternating runs, with every result checked."""

import statistics
import time
from collections.abc import Callable, Sequence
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
    def cells(self) -> list[str]:
        peers = "; ".join(f"{name} {duration(seconds)}" for name, seconds in self.peers.items())
        verdict = f"**{self.ratio:.3g}x**" if self.ratio >= 1 else f"**{self.ratio:.2f}x, slower**"
        return [duration(self.seconds), peers, verdict]

    @property
    def ratio(self) -> float:
        return min(self.peers.values()) / self.seconds


def hold(contests: Sequence[Contest], rounds: int) -> list[Standing]:
    """Median times over the rounds, for contests that share the first one's peers."""
    peers = contests[0].peers
    runs: dict[int | str, Run] = {i: contest.shoal for i, contest in enumerate(contests)} | peers
    times: dict[int | str, list[float]] = {name: [] for name in runs}
    results = {}
    for _ in range(rounds):
        for name, run in runs.items():
            if (
                name in peers
                and times[name]
                and times[name][0] > max(5 * min(times[p][0] for p in peers), 3)
            ):
                continue  # so slow, and so far behind another peer, that one run will do
            results[name], seconds = _timed(run)
            times[name].append(seconds)
        remarks = [
            {name: contest.check(results[i], results[name]) for name in peers}
            for i, contest in enumerate(contests)
        ]
    medians = {name: statistics.median(times[name]) for name in peers}
    fastest = min(medians, key=medians.__getitem__)
    return [
        Standing(statistics.median(times[i]), medians, r[fastest]) for i, r in enumerate(remarks)
    ]


def _timed(run: Run) -> tuple[Any, float]:
    """Very short work is repeated, and its median counts."""
    time.sleep(0.15)  # lets the threads of the one before stop spinning
    times: list[float] = []
    while sum(times) < 0.2:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def warm(contest: Contest) -> None:
    for run in (contest.shoal, *contest.peers.values()):
        run()


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
