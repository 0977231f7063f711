"""python -m benchmarks DATA [ROW...]: measure shoal beside its peers."""

import argparse
from pathlib import Path

from benchmarks.machine import share_numpys_kernel


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("rows", nargs="*", help="such as K1, or K for all of K1 to K5, or images")
    parser.add_argument("--rounds", type=int, default=3)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    mode.add_argument("--no-peers", action="store_true", help="time shoal alone, unchecked")
    options = parser.parse_args()
    share_numpys_kernel()
    from benchmarks.bench import Bench  # only now, since it loads the BLAS libraries

    misses = Bench(options).run()
    if misses:
        print(f"These rows missed their limits, which are in benchmarks/: {', '.join(misses)}")
    return bool(misses)


if __name__ == "__main__":
    raise SystemExit(main())
