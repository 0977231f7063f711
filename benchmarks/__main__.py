"""python -m benchmarks DATA [ROW...]: measure shoal beside its peers."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import mean

import torch
from threadpoolctl import threadpool_limits

from benchmarks import accuracy, commands, footprint, gpu, loading, pictures, scale, speed, wide
from benchmarks.contest import Contest, duration, hold, warm
from benchmarks.page import describe_machine, publish
from shoal import load_data

SHORT_JOB = 20  # seconds, below which a whole job runs three times


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.folder, self.misses = options, options.data.resolve(), []
        self.cifar = self.folder / "cifar-10-batches-py"
        self.data = load_data(self.cifar)

    def wanted(self, key: str) -> bool:
        rows = self.options.rows
        return key in rows or key[0] in rows or (not rows and key[0] != "G")

    def publish(self, key: str, *cells: str, met: bool = True) -> None:
        publish(key, list(cells), self.options.write)
        self.misses += [key] * (not met)

    def contests(self, required: dict[str, float], contests: list[Contest]) -> None:
        standings = hold(contests, self.options.rounds)
        for (key, ratio), contest, found in zip(required.items(), contests, standings, strict=True):
            cells = contest.work, *found.cells, f"{ratio}x" if ratio else "", found.remark
            self.publish(key, *cells, met=found.ratio >= (ratio or 0))

    def speed(self) -> None:
        data, table = self.data, speed.CONTESTS | gpu.CONTESTS
        part = data.with_rows(train=data.rows["train"].subset(slice(2400)))
        keys = [key for key in table if self.wanted(key)]
        # T2 and T3 have the same slow peer, which is timed once for both.
        together = [key for key in keys if key in ("T2", "T3")]
        for group in filter(None, [*([key] for key in keys if key not in together), together]):
            for key in group:
                warm(table[key][0](part))
            contests = [table[key][0](data) for key in group]
            self.contests({key: table[key][1] for key in group}, contests)
        for key, (build, required) in loading.CONTESTS.items():
            if self.wanted(key):
                with tempfile.TemporaryDirectory() as scratch:
                    warm(contest := build(self.folder, Path(scratch)))
                    self.contests({key: required}, [contest])

    def wide(self) -> None:
        for key in filter(self.wanted, wide.CASES):
            contest = wide.contest(key, self.data)
            with one_thread("on one thread" in contest.work):
                contest.shoal()  # a median of three sets a peer's cold first run aside
                (found,) = hold([contest], self.options.rounds)
            self.publish(key, contest.work, *found.cells, found.remark)

    def commands(self) -> None:
        for key in filter(self.wanted, commands.CASES):
            with tempfile.TemporaryDirectory() as scratch:
                photos = self.folder / "cifar10-jpeg" / "test"
                contest = commands.contest(key, Path(scratch), self.data, photos)
                contest.shoal()
                (found,) = hold([contest], self.options.rounds)
            self.publish(key, contest.work, *found.cells, found.remark)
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
                found, required, met = sorted(runs)[len(runs) // 2], "", True
                if key in footprint.LIMITS:
                    field, limit, unit = footprint.LIMITS[key]
                    required, met = f"{limit:,} {unit}", getattr(found, field) < limit
                self.publish(key, work, *found.cells, required, met=met)

    def scale(self) -> None:
        for key in filter(self.wanted, scale.JOBS):
            (work, job), cells = scale.JOBS[key], []
            for times in (1, 10):
                with tempfile.TemporaryDirectory() as scratch:
                    code = job(Path(scratch), self.data, times)
                    cells += footprint.run(code, Path(scratch)).cells
            self.publish(key, work, *cells)

    def accuracy(self) -> None:
        groups = {key: accuracy.one_net(self.cifar, key) for key in ("C1", "C2", "C3")}
        groups |= {
            "C10": accuracy.ladder(self.cifar),
            "F1": accuracy.fashion(self.folder / "fashion-mnist"),
        }
        groups |= {key: accuracy.trashnet(self.folder / "trashnet", key) for key in ("F2", "F3")}
        groups |= {"G3": accuracy.on_a_card(self.cifar)}
        for key, found in (row for name in filter(self.wanted, groups) for row in groups[name]):
            scores, units = found.accuracies, found.seconds / self.unit
            shown = f"**{mean(scores):.1%}** ({100 * min(scores):.1f}–{100 * max(scores):.1f})"
            required = f"{found.required:.1%}" if found.required else ""
            required += f" in {found.most_units} units" if found.most_units else ""
            met = mean(scores) >= (found.required or 0) and units <= (found.most_units or units)
            costs = duration(found.seconds), f"{units:.1f}", f"{found.megabytes:,.0f} MB"
            self.publish(key, found.work, shown, *costs, required, met=met)

    @cached_property
    def unit(self) -> float:
        """One PyTorch run of T1."""
        return hold([speed.t1(self.data)], 3)[0].peers["PyTorch"]


@contextmanager
def one_thread(wanted: bool) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    with threadpool_limits(1 if wanted else None):
        yield
    torch.set_num_threads(threads)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("rows", nargs="*", help="such as K1, or K for all of K1 to K4, or images")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    bench = Bench(options := parser.parse_args())
    describe_machine(options.write, card=any(row[0] == "G" for row in options.rows))
    bench.speed()
    bench.wide()
    bench.commands()
    bench.footprint()
    bench.scale()
    bench.accuracy()
    if options.write and bench.wanted("images"):
        pictures.draw(bench.data)
    if bench.misses:
        print(f"Below the required figure: {', '.join(bench.misses)}")
    return bool(bench.misses)


if __name__ == "__main__":
    raise SystemExit(main())
