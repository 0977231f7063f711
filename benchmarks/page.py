"""Putting figures into the tables of `docs/benchmarks.md`."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch

from shoal.compute.threads import thread_count

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def publish(key: str, cells: list[str], write: bool) -> None:
    """Print a row and, if `write`, put it in place of the page's row that starts with `key`."""
    row = f"| {' | '.join([key, *cells])} |"
    print(row, flush=True)
    if write:
        text, count = re.subn(rf"(?m)^\| {key} \|.*$", lambda _: row, PAGE.read_text("utf-8"))
        assert count == 1, f"{PAGE} needs one row for {key}"
        PAGE.write_text(text, "utf-8")


def describe_machine(write: bool, card: bool) -> None:
    if card:
        return publish(
            "Card", [f"{torch.cuda.get_device_name()}, torch {torch.__version__}"], write
        )
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", info)
    vectors = next((f", {x}" for x in ("avx512f", "avx2") if x in info), "").upper()
    cpu = f"{model[1] if model else platform.processor()}{vectors}, {thread_count()} cores"
    publish("Hardware", [f"{cpu}, {platform.system()}"], write)
    packages = ("numpy", "numba", "scikit-learn", "torch", "faiss-cpu")
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in packages)]
    publish("Versions", [", ".join(versions)], write)
