"""The time and peak memory of whole jobs, each in a new process (Linux only)."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEAK = """
import atexit, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(status().split("VmHWM:")[1].split()[0], file=sys.stderr))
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
EMBEDDINGS = """
import numpy as np
rng = np.random.default_rng(0)
y = rng.integers(100, size={rows})
centres = 0.4 * rng.standard_normal((100, 128), np.float32)
np.savez("e.npz", X=centres[y] + rng.standard_normal((len(y), 128), np.float32), y=y)
"""


def command(*arguments: object) -> str:
    return f"from shoal.cli import main\nsys.exit(main({[str(a) for a in arguments]!r}))"


def jobs(cifar: Path) -> dict[str, tuple[str, str]]:
    """For each job, what it is and its code."""
    load = LOAD.format(cifar=str(cifar))
    return {
        "M1": ("K1", load + "KNNClassifier(10).fit(X, y).kneighbors(data.X_test)"),
        "M2": ("T2", load + SWEEP.format(epochs=5, rates=3)),
        "M3": ("T2's 27 settings for one epoch", load + SWEEP.format(epochs=1, rates=3)),
        "M4": ("270 such settings", load + SWEEP.format(epochs=1, rates=30)),
        "M5": (
            "`shoal train --features pixels` on CIFAR-10",
            command("train", cifar, "--features", "pixels"),
        ),
        "M6": ("`shoal --help`", command("--help")),
        "M7": ("`shoal train` on the digits", command("train")),
        "M8": (
            "The same for the first time, with compilation",
            "import os\nos.environ['NUMBA_CACHE_DIR'] = 'cache'\n" + command("train"),
        ),
        "M9": ("`shoal course` on the digits", command("course")),
        "M10": ("`shoal course` on CIFAR-10", command("course", cifar)),
        "M11": (
            "`shoal train` on 20,000 x 128 embeddings",
            EMBEDDINGS.format(rows=20_000) + command("train", "e.npz"),
        ),
        "M12": ("The same on 200,000", EMBEDDINGS.format(rows=200_000) + command("train", "e.npz")),
    }


def run(code: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and standard output."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", PEAK + code], cwd=folder, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    return seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout
