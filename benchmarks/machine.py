"""The kind of CPU, and the kernels that the BLAS libraries use on it. Importing this loads none."""

import os
import subprocess
import sys
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
VNNI = "vnni" in CPU_INFO

ASK_NUMPY = """
import numpy, threadpoolctl
print(*(blas.get("architecture") or "" for blas in threadpoolctl.threadpool_info()))
"""
# Kernels that extend SkylakeX's, under names that an old OpenBLAS may not know.
OLDER_NAMES = dict.fromkeys(("Cooperlake", "SapphireRapids"), "SkylakeX")


def share_numpys_kernel() -> None:
    """Give every OpenBLAS that loads later, here or in a child, the kernel that NumPy would pick.

    The old one in faiss's wheel does not recognise new CPUs, and a machine's own setting can slow
    them all.
    """
    assert "numpy" not in sys.modules, "OpenBLAS picks its kernel as it loads"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    if kernel := subprocess.check_output([sys.executable, "-c", ASK_NUMPY], text=True).strip():
        os.environ["OPENBLAS_CORETYPE"] = OLDER_NAMES.get(kernel, kernel)
