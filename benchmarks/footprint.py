"""The time and peak memory of whole jobs, each in a new process (Linux only)."""

import compileall
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import shoal
from benchmarks.contest import duration

PEAK = """
import atexit, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(status().split("VmHWM:")[1].split()[0], file=sys.stderr))
"""
# The kernel keeps no peak of a process's own memory, which leaves out the pages of mapped files.
OWN_PEAK = """
import atexit, sys, threading, time
seen = []
def watch():
    while True:
        seen.append(int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]))
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
atexit.register(lambda: print(max(seen), file=sys.stderr))
"""
NO_PYTORCH = """
class NoPyTorch:
    def find_spec(name, path, target=None):
        if name in ("torch", "transformers"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPyTorch)
"""
LOAD = """
from shoal import *
data = load_data({cifar!r})
X, y = data.X_train, data.y_train
"""
SWEEP = """
import numpy as np
net = NetClassifier(optimizer="sgd", lr_decay=0.95, epochs={epochs}, batch_size=200,
                    weight_scale=1e-3, scaling="center")
grid = dict(hidden=[50, 80, 100], learning_rate=np.linspace(1e-4, 3e-4, {rates}), reg=[0, 0.2, 0.9])
Sweep(net, grid).fit(X[:-1000], y[:-1000], X[-1000:], y[-1000:])
"""
# What the project requires of a job: a field of its `Footprint` must stay below a limit.
LIMITS = {
    **dict.fromkeys(("M1", "M2", "M3"), ("megabytes", 1000)),
    "M4": ("seconds", 0.3),
    "M5": ("seconds", 20),
    "M6": ("seconds", 5),
}


class Footprint(NamedTuple):
    seconds: float
    megabytes: float  # at the peak
    output: str

    @property
    def cells(self) -> tuple[str, str]:
        return duration(self.seconds), f"{self.megabytes:,.0f} MB"


def command(*arguments: object) -> str:
    """Without a --device, it runs as in the plain install, which has no PyTorch to import."""
    _write_bytecode()
    words = [str(argument) for argument in arguments]
    start = "" if "--device" in words else NO_PYTORCH
    return f"{start}from shoal.cli import run\nsys.argv[1:] = {words!r}\nsys.exit(run())"


@cache
def _write_bytecode() -> None:
    """As pip does for an installed package. Python may have been told not to."""
    compileall.compile_dir(Path(shoal.__file__).parent, quiet=1)


def jobs(cifar: Path) -> dict[str, tuple[str, str]]:
    """For each job, what it is and its code."""
    load = LOAD.format(cifar=str(cifar))
    return {
        "M1": ("K1", load + "KNNClassifier(10).fit(X, y).kneighbors(data.X_test)"),
        "M2": ("T2", load + SWEEP.format(epochs=5, rates=3)),
        "M3": (
            "`shoal train --features pixels` on CIFAR-10",
            command("train", cifar, "--features", "pixels"),
        ),
        "M4": ("`shoal --help`", command("--help")),
        "M5": (
            "`shoal train` on the digits for the first time, with compilation",
            "import os\nos.environ['NUMBA_CACHE_DIR'] = 'cache'\n" + command("train"),
        ),
        "M6": ("The same, later", command("train")),
        "M7": ("`shoal course` on the digits", command("course")),
        "M8": ("`shoal course` on CIFAR-10", command("course", cifar)),
    }


def run(code: str, folder: Path | None = None, peak: str = PEAK) -> Footprint:
    """In `folder`, or else in an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", peak + code], cwd=folder or empty, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    return Footprint(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)
