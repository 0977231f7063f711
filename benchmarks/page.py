"""Putting figures into the tables of `docs/benchmarks.md`."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch
from threadpoolctl import threadpool_info

from benchmarks.machine import CPU_INFO, VNNI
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
    model = re.search(r"model name\s*: (.*)", CPU_INFO)
    vectors = next((f", {x}" for x in ("avx512f", "avx2") if x in CPU_INFO), "").upper()
    kind = "with VNNI" if VNNI else "without VNNI"
    cpu = f"{model[1] if model else platform.processor()}{vectors}, {kind}, {thread_count()} cores"
    publish("Hardware", [f"{cpu}, {platform.system()}"], write)
    packages = ("numpy", "numba", "onnxruntime", "scikit-learn", "torch", "faiss-cpu")
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in packages)]
    publish("Versions", [", ".join(versions)], write)
    publish("BLAS", ["; ".join(blas_kernels())], write)


def blas_kernels() -> list[str]:
    """Each BLAS, named for the wheel that holds it. PyTorch's is linked in, and tells no kernel."""
    import faiss  # noqa: F401  (loads its BLAS)
    import scipy.linalg  # noqa: F401  (the same)

    found = sorted(
        f"{Path(blas['filepath']).parent.stem}: {blas['internal_api']} {blas['version']}, "
        f"{blas.get('architecture')}"
        for blas in threadpool_info()
        if blas["user_api"] == "blas"
    )
    linked = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    return [*found, f"torch: {linked[1] if linked else 'unknown'}"]
