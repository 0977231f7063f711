"""python -m benchmarks DATA [ROW...]: time shoal beside its peers."""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks import footprint, speed
from benchmarks.contest import duration, hold, warm
from benchmarks.page import describe_machine, publish
from shoal import load_data


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds cifar-10-batches-py")
    parser.add_argument("rows", nargs="*", help="such as K1, or K for all of K1 to K4")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    options = parser.parse_args()
    cifar = options.data.resolve() / "cifar-10-batches-py"

    def wanted(key: str) -> bool:
        return not options.rows or key in options.rows or key[0] in options.rows

    describe_machine(options.write)
    data, misses = load_data(cifar), []
    part = replace(data, X_train=data.X_train[:4000], y_train=data.y_train[:4000])
    for key, (build, required) in speed.CONTESTS.items():
        if wanted(key):
            warm(build(part))
            standing = hold(contest := build(data), options.rounds)
            peers = "; ".join(f"{name} {duration(s)}" for name, s in standing.peers.items())
            figures = [duration(standing.seconds), peers, f"**{standing.ratio:.3g}x**"]
            publish(key, [contest.work, *figures, f"{required}x", standing.remark], options.write)
            misses += [key] * (standing.ratio < required)
    for key, (work, code) in footprint.jobs(cifar).items():
        if wanted(key):
            seconds, megabytes, _ = footprint.run(code)
            publish(key, [work, duration(seconds), f"{megabytes:,.0f} MB"], options.write)
    if misses:
        print(f"Below the required figure: {', '.join(misses)}")
    return bool(misses)


raise SystemExit(main())
