"""Where arrays live: "cpu" is NumPy, and the other devices are PyTorch's.

"torch" is PyTorch on the CPU. It runs the code of "cuda" and "mps" on a machine without a card.
"""

import re
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np

from shoal.checks import check_choice
from shoal.text import install_extra

_resident: ContextVar[dict[tuple[int, str], Any] | None] = ContextVar("resident", default=None)


def check_device(device: Any, precision: Any = "auto") -> None:
    if not re.fullmatch(r"cuda:\d+", str(device)):
        check_choice("device", device, ("cpu", "cuda", "mps", "torch"))
    check_choice("precision", precision, ("auto", "int8", "float32", "bfloat16"))
    if precision == "int8" and device != "cpu":
        raise ValueError(f"precision='int8' needs device='cpu', not {device!r}")
    if precision == "bfloat16" and device in ("cpu", "mps"):
        raise ValueError(f"precision='bfloat16' needs device='cuda', not {device!r}")


def torch_device(device: str) -> Any:
    """PyTorch's device of that name, or one line on what to do without it."""
    try:
        import torch
    except ImportError as error:
        raise ValueError(f"device={device!r} needs PyTorch: {install_extra('gpu')}") from error
    found = torch.device("cpu" if device == "torch" else device)
    if found.type == "cuda" and (found.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but PyTorch sees {torch.cuda.device_count()} CUDA cards; "
            "install its CUDA build and NVIDIA's driver, or use the device cpu"
        )
    if found.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("device='mps' needs a Mac with Apple silicon; use the device cpu")
    return found


def is_ampere_or_later(device: str) -> bool:
    """Older CUDA cards only emulate bfloat16, and PyTorch's int8 product fails on some."""
    if not device.startswith("cuda"):
        return False
    found = torch_device(device)
    import torch

    return not torch.version.hip and torch.cuda.get_device_capability(found) >= (8, 0)


def autocast(device: str, enabled: bool) -> AbstractContextManager[Any]:
    """Turn PyTorch's products in bfloat16 on or off, whatever `autocast` a caller has opened."""
    if device == "cpu":
        return nullcontext()
    kind = torch_device(device).type
    import torch

    dtype = torch.bfloat16 if enabled else None  # MPS may warn of that type even when it is off
    return torch.autocast(kind, dtype, enabled, cache_enabled=False)  # a cache breaks CUDA graphs


def free_bytes(device: str) -> int:
    found = torch_device(device)
    import torch

    if found.type == "cuda":  # what PyTorch has reserved but does not use is free too
        spare = torch.cuda.memory_reserved(found) - torch.cuda.memory_allocated(found)
        return torch.cuda.mem_get_info(found)[0] + spare
    if found.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return 2**33


def check_room(what: str, size: int, device: str) -> None:
    if device != "cpu" and size > (free := free_bytes(device)):
        raise ValueError(
            f"{what} needs {size / 2**30:.1f} GB, but {device} has {free / 2**30:.1f} GB free; "
            "use less data, a smaller model, or the device cpu"
        )


def put(array: np.ndarray, device: str) -> Any:
    """`array` on `device`. A type that some devices lack, such as float64, becomes float32."""
    if device == "cpu":
        return array
    cache, key = _resident.get(), (id(array), device)
    if cache is not None and key in cache:
        return cache[key]
    found = torch_device(device)
    import torch

    supported = array.dtype in (np.uint8, np.int32, np.int64, np.float16, np.float32)
    host = np.asarray(array, None if supported else np.float32)
    if host.nbytes > 2**20:
        check_room("the data", host.nbytes, device)
    tensor = torch.tensor(host, device=found)
    if cache is not None:
        cache[key] = tensor
        weakref.finalize(array, cache.pop, key, None)
    return tensor


@contextmanager
def resident() -> Iterator[None]:
    """Inside the block, an array that is `put` again does not travel again."""
    if _resident.get() is not None:
        yield
        return
    cache: dict[tuple[int, str], Any] = {}
    token = _resident.set(cache)
    try:
        yield
    finally:
        _resident.reset(token)
        cache.clear()
