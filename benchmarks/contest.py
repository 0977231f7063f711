"""Timing shoal and its peers in alternating runs, with every result checked."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

Run = Callable[[], Any]

LOST_TRIAL = 1.5  # times the fastest variant's time, from which a variant is left out
FAR_BEHIND, SLOW = 2, 2.0  # times the fastest peer's time, and seconds: such a peer runs once


@dataclass(frozen=True)
class Variant:
    """One of several ways to run a peer. `trial` is a short piece of the same work."""

    run: Run
    trial: Run

    def __call__(self) -> Any:
        return self.run()


def pytorch(run: Callable[[bool], Any], trial: Callable[[bool], Any]) -> dict[str, Run]:
    """PyTorch in both precisions. Each function is told whether to autocast to bfloat16."""
    return {
        f"PyTorch {name}": Variant(partial(run, bfloat16), partial(trial, bfloat16))
        for name, bfloat16 in (("float32", False), ("bfloat16", True))
    }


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
    peers = _without_slow_variants(contests[0].peers)
    runs: dict[int | str, Run] = {i: contest.shoal for i, contest in enumerate(contests)} | peers
    times: dict[int | str, list[float]] = {name: [] for name in runs}
    results = {}
    for _ in range(rounds):
        for name, run in runs.items():
            if name in peers and times[name]:
                quickest = min(times[peer][0] for peer in peers)
                if times[name][0] > max(FAR_BEHIND * quickest, SLOW):
                    continue
            results[name], seconds = timed(run)
            times[name].append(seconds)
        remarks = [
            {name: contest.check(results[i], results[name]) for name in peers}
            for i, contest in enumerate(contests)
        ]
    medians = {name: statistics.median(times[name]) for name in peers}
    fastest = min(medians, key=medians.__getitem__, default="")
    return [
        Standing(statistics.median(times[i]), medians, remark.get(fastest, ""))
        for i, remark in enumerate(remarks)
    ]


def _without_slow_variants(peers: dict[str, Run]) -> dict[str, Run]:
    """Each variant's best of three alternating trials counts."""
    trials = {name: peer.trial for name, peer in peers.items() if isinstance(peer, Variant)}
    rounds = [{name: timed(trial)[1] for name, trial in trials.items()} for _ in range(3)]
    best = {name: min(times[name] for times in rounds) for name in trials}
    slow = {name for name in best if best[name] > LOST_TRIAL * min(best.values())}
    return {name: peer for name, peer in peers.items() if name not in slow}


def timed(run: Run) -> tuple[Any, float]:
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
