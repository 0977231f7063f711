"""Apple's BLAS, which NumPy uses on macOS and which threadpoolctl does not know."""

import ctypes
import os
import sys
import threading
from typing import Any

FRAMEWORK = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
MULTI_THREADED, SINGLE_THREADED = 0, 1


class Accelerate(threading.local):
    """Like one of threadpoolctl's controllers.

    Each thread can choose only between one thread and all, so any limit below all means one.
    """

    internal_api, filepath = "accelerate", FRAMEWORK

    def __init__(self, library: Any) -> None:
        self.library, self.cores = library, os.cpu_count() or 1
        self.num_threads = 1 if library.BLASGetThreading() == SINGLE_THREADED else self.cores

    def set_num_threads(self, count: int) -> None:
        self.library.BLASSetThreading(SINGLE_THREADED if count < self.cores else MULTI_THREADED)
        self.num_threads = count


def find_accelerate() -> list[Accelerate]:
    """Its switch came with macOS 15."""
    library = ctypes.CDLL(FRAMEWORK) if sys.platform == "darwin" else None
    return [Accelerate(library)] if hasattr(library, "BLASSetThreading") else []
