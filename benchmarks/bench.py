"""Measuring the rows that were asked for, and publishing each."""

import argparse
import math
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import mean, median

import torch
from threadpoolctl import threadpool_limits

import shoal
from benchmarks import (
    accuracy,
    auditing,
    commands,
    embedding,
    footprint,
    gpu,
    linear,
    loading,
    pictures,
    precision,
    scale,
    speed,
    unknown,
    wide,
)
from benchmarks.contest import Contest, duration, hold, timed, warm
from benchmarks.page import describe_machine, publish

SHORT_JOB = 20  # seconds, below which a whole job runs three times
SECTIONS = (
    "speed",
    "wide",
    "commands",
    "footprint",
    "scale",
    "linear",
    "accuracy",
    "precision",
    "unknown",
    "auditing",
)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.folder, self.misses = options, options.data.resolve(), []
        self.cifar = self.folder / "cifar-10-batches-py"
        self.data = shoal.load_data(self.cifar)

    def run(self) -> list[str]:
        """Returns the rows that missed their limits, which each module keeps beside its rows."""
        options = self.options
        describe_machine(options.write, card=any(row[0] == "G" for row in options.rows))
        if options.no_peers:
            print(f"shoal from {Path(shoal.__file__).parent}")
        start = time.perf_counter()
        for section in SECTIONS:
            try:
                getattr(self, section)()
            except Exception:  # a failed check must not cost the other sections' hour
                traceback.print_exc()
                self.misses.append(f"the rest of {section}")
        if options.write and self.wanted("images"):
            pictures.draw(self.data)
        print(f"That took {(time.perf_counter() - start) / 60:.0f} minutes.")
        return self.misses

    def wanted(self, key: str) -> bool:
        rows = self.options.rows
        return key in rows or key[0] in rows or (not rows and key[0] != "G")

    def publish(self, key: str, *cells: str, met: bool = True) -> None:
        publish(key, list(cells), self.options.write)
        self.misses += [key] * (not met)

    def entrants(self, contest: Contest) -> Contest:
        return replace(contest, peers={}) if self.options.no_peers else contest

    def contests(
        self, required: dict[str, float | None], contests: list[Contest], rounds: int = 0
    ) -> None:
        standings = hold(list(map(self.entrants, contests)), rounds or self.options.rounds)
        for (key, ratio), contest, found in zip(required.items(), contests, standings, strict=True):
            if self.options.no_peers:
                self.publish(key, contest.work, duration(found.seconds))
                continue
            cells = contest.work, *found.cells, found.remark
            self.publish(key, *cells, met=found.ratio >= (ratio or 0))

    def speed(self) -> None:
        data, table = self.data, speed.CONTESTS | gpu.CONTESTS
        part = data.with_rows(train=data.rows["train"].subset(slice(2400)))
        keys = [key for key in table if self.wanted(key)]
        # T2 and T3 have the same slow peer, which is timed once for both.
        together = [key for key in keys if key in ("T2", "T3")]
        for group in filter(None, [*([key] for key in keys if key not in together), together]):
            for key in group:
                warm(self.entrants(table[key][0](part)))
            contests = [table[key][0](data) for key in group]
            self.contests({key: table[key][1] for key in group}, contests)
        for key, (build, required) in (
            speed.ON_FILES | embedding.CONTESTS | loading.CONTESTS
        ).items():
            if self.wanted(key):
                with tempfile.TemporaryDirectory() as scratch:
                    warm(contest := self.entrants(build(self.folder, Path(scratch))))
                    self.contests({key: required}, [contest])
        for key, (build, required) in embedding.LONG_CONTESTS.items():
            if self.wanted(key):
                with tempfile.TemporaryDirectory() as scratch:
                    self.contests({key: required}, [build(self.folder, Path(scratch))])

    def wide(self) -> None:
        for key in filter(self.wanted, wide.CASES):
            contest = wide.contest(key, self.data)
            with one_thread("on one thread" in contest.work):
                contest.shoal()  # a median of three sets a peer's cold first run aside
                self.contests({key: None}, [contest])

    def commands(self) -> None:
        for key in filter(self.wanted, commands.CASES):
            with tempfile.TemporaryDirectory() as scratch:
                photos = self.folder / "cifar10-jpeg" / "test"
                contest = commands.contest(key, Path(scratch), self.data, photos)
                contest.shoal()
                self.contests({key: None}, [contest])
        if self.wanted("E3"):
            with tempfile.TemporaryDirectory() as scratch:
                photos = self.folder / "cifar10-jpeg" / "test"
                warm(contest := commands.start_up(Path(scratch), self.data, photos))
                self.contests({"E3": 1.67}, [contest])

    def footprint(self) -> None:
        for key, (work, code) in footprint.jobs(self.cifar).items():
            if self.wanted(key):
                runs = [footprint.run(code)]
                runs += [footprint.run(code) for _ in range(2) if runs[0].seconds < SHORT_JOB]
                found = sorted(runs)[len(runs) // 2]
                field, limit = footprint.LIMITS.get(key, ("seconds", math.inf))
                self.publish(key, work, *found.cells, met=getattr(found, field) < limit)

    def scale(self) -> None:
        for key in filter(self.wanted, scale.JOBS):
            (work, job), cells = scale.JOBS[key], []
            for times in (1, 10):
                with tempfile.TemporaryDirectory() as scratch:
                    code = job(Path(scratch), self.data, times)
                    cells += footprint.run(code, Path(scratch)).cells
            self.publish(key, work, *cells)

    def linear(self) -> None:
        for key in filter(self.wanted, linear.PATHS):
            work, read, required = linear.PATHS[key]
            X, y = read(self.folder)
            warm(self.entrants(linear.path(work, X[:300], y[:300] % 10)))
            rounds = self.options.rounds if required else 1
            self.contests({key: required}, [linear.path(work, X, y)], rounds)
        for group in filter(self.wanted, linear.SMALL):
            for letter, found in zip("abc", linear.SMALL[group](self.folder), strict=True):
                self.publish(group + letter, *found.cells, met=found.met)
        if self.wanted("S7"):
            cells, met = linear.million_rows()
            self.publish("S7", *cells, met=met)

    def accuracy(self) -> None:
        groups = {key: accuracy.one_net(self.cifar, key) for key in ("C1", "C2", "C3")}
        groups |= {
            "C10": accuracy.ladder(self.cifar),
            "F1": accuracy.fashion(self.folder / "fashion-mnist"),
        }
        groups |= {key: accuracy.trashnet(self.folder / "trashnet", key) for key in ("F2", "F3")}
        for key, found in (row for name in filter(self.wanted, groups) for row in groups[name]):
            scores, units = found.accuracies, found.seconds / self.unit
            met = mean(scores) >= (found.required or 0) and units <= (found.most_units or units)
            met &= found.megabytes < accuracy.MOST_MEGABYTES
            costs = duration(found.seconds), f"{units:.1f}", f"{found.megabytes:,.0f} MB"
            self.publish(key, found.work, found.shown, *costs, met=met)
        if self.wanted("G3"):
            found = accuracy.on_a_card(self.cifar)
            met = (
                mean(found.accuracies) >= found.required and found.seconds <= accuracy.CARD_SECONDS
            )
            self.publish("G3", found.work, found.shown, duration(found.seconds), met=met)

    def precision(self) -> None:
        for key in filter(self.wanted, precision.CASES):
            work, read, name, optimizer = precision.CASES[key]
            found = precision.compare(read(self.folder / name), optimizer)
            self.publish(key, work, *found.cells, met=found.within_noise)

    def unknown(self) -> None:
        for key in filter(self.wanted, unknown.CASES):
            work, trials, required = unknown.CASES[key]
            found = unknown.measure(trials(self.folder))
            self.publish(key, work, *found.cells, met=found.meets(required))

    def auditing(self) -> None:
        rounds, peers = self.options.rounds, not self.options.no_peers
        for key in filter(self.wanted, auditing.WRONG_LABELS):
            cells, met = auditing.wrong_labels(key, self.folder, rounds, peers)
            self.publish(key, *cells, met=met)
        for key in filter(self.wanted, auditing.OTHERS):
            with tempfile.TemporaryDirectory() as scratch:
                cells, met = auditing.OTHERS[key](self.folder, Path(scratch))
            self.publish(key, *cells, met=met)

    @cached_property
    def unit(self) -> float:
        """One float32 PyTorch run of T1."""
        peer = speed.t1(self.data).peers["PyTorch float32"]
        peer.trial()
        seconds = median(timed(peer)[1] for _ in range(3))
        self.publish("Unit", f"{duration(seconds)}, for one float32 PyTorch run of T1")
        return seconds


@contextmanager
def one_thread(wanted: bool) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    with threadpool_limits(1 if wanted else None):
        yield
    torch.set_num_threads(threads)
