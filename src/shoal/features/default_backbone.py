"""The default backbone, DINOv2-small with 8-bit products, on ONNX Runtime.

Its graph is built once for each size and kept on disk. After that it needs neither the weights,
nor the hub's client, nor `onnx`.
"""

import hashlib
import os
import threading
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from PIL import Image

from shoal.compute import runtime
from shoal.compute.threads import map_threads
from shoal.data.readers.downloads import cache_folder
from shoal.features import hub
from shoal.files import write_atomically

NAME, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
METHOD = "onnx-int8"  # a graph that computes anything else needs another name
# Facts of that revision:
WEIGHTS, WEIGHTS_BYTES = "model.safetensors", 88_249_960
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
SIZE, HEADS = 224, 6
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_starting = threading.Lock()
if hasattr(os, "register_at_fork"):  # or a child could inherit it held by another thread
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )


def bytes_to_download(size: int = SIZE) -> int:
    """What embedding at `size` would download first; 0 if nothing. This makes no network call."""
    if _stored_graph(size) or hub.cached_file(NAME, WEIGHTS, REVISION):
        return 0
    return WEIGHTS_BYTES


def embed(images: np.ndarray, size: int) -> np.ndarray:
    """One image on each thread.  (N, H, W, C) from 0 to 255 -> (N, 384)"""
    running = session(size)

    def one(i: int) -> np.ndarray:
        return running.run(None, {"images": as_input(images[i], size)[None]})[0]

    return np.vstack(map_threads(one, range(len(images))))


def as_input(image: np.ndarray, size: int) -> np.ndarray:
    """(H, W, C) from 0 to 255 -> uint8 (size, size, 3)"""
    if image.dtype != np.uint8:
        image = np.rint(image.clip(0, 255)).astype(np.uint8)
    colour = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))
    return np.asarray(colour.resize((size, size), Image.Resampling.BICUBIC))


def session(size: int) -> Any:
    with _starting:  # so that threads which ask at once share one download and one session
        return _session(size)


def graph(size: int) -> bytes:
    """The serialised ONNX model. Raises `OfflineError` if the weights cannot be had."""
    if stored := _stored_graph(size):
        return stored
    weights = _weights()
    from shoal.features.dinov2 import build_model  # imports onnx, which is slow

    built = build_model(weights, size, HEADS, MEAN, STD).SerializeToString()
    with suppress(OSError):  # a read-only home only costs time
        write_atomically(_graph_path(size), _checksum(built) + built)
    return built


@lru_cache(maxsize=2)
def _session(size: int) -> Any:
    return runtime.session(graph(size))


def _weights() -> dict[str, np.ndarray]:
    path = hub.fetch(NAME, WEIGHTS, REVISION)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != WEIGHTS_SHA256:
        raise ValueError(
            f"the weights of {NAME} are damaged; delete {path.resolve()} to download them again"
        )
    return safetensors.numpy.load(content)


def _stored_graph(size: int) -> bytes | None:
    """None if the file is absent or damaged."""
    try:
        with _graph_path(size).open("rb", buffering=0) as file:
            checksum, stored = file.read(4), file.read()
    except OSError:
        return None
    return stored if checksum == _checksum(stored) else None


def _graph_path(size: int) -> Path:
    return cache_folder() / "backbones" / f"{REVISION}-{METHOD}-{size}.graph"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
