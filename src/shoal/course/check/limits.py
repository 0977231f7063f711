"""The child process's limit on memory."""

import os
import sys
import threading
import time
import tracemalloc

MEMORY = 2**30
OUT_OF_MEMORY = f"needed more than {MEMORY // 2**30} GiB of memory"
OUT_OF_MEMORY_STATUS = 86


def limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        most = MEMORY if ceiling == resource.RLIM_INFINITY else min(MEMORY, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (most, ceiling))
    else:  # Windows has no such limit, and macOS does not enforce it
        watch_memory(MEMORY)


def watch_memory(most: int) -> None:
    """End this process soon after Python's objects and NumPy's arrays pass `most` bytes."""

    def watch() -> None:
        while tracemalloc.get_traced_memory()[0] <= most:
            time.sleep(0.01)
        os._exit(OUT_OF_MEMORY_STATUS)

    tracemalloc.start()
    threading.Thread(target=watch, daemon=True).start()
