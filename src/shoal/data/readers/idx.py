"""The IDX files of MNIST and its relatives."""

import gzip
import math
import re
import struct
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from shoal.data.dataset import Dataset, check_size, from_labels

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
NAME = re.compile(r"(?!\.).*?(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(\.gz)?", re.I)


def find_idx(folder: Path) -> dict[tuple[str, str], Path]:
    """The folder's IDX files by part and role, such as ("train", "images")."""
    found = defaultdict(list)
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if (match := NAME.fullmatch(path.name)) and path.is_file():
            found["train" if match[1].lower() == "train" else "test", match[2].lower()].append(path)
    for paths in found.values():
        if len({p.name.removesuffix(".gz").replace(".", "-") for p in paths}) > 1:
            names = " and ".join(path.name for path in paths)
            raise ValueError(f"{folder} holds {names}; keep each data set in a folder of its own")
    return {role: paths[0] for role, paths in found.items()}


def read_idx_folder(folder: Path) -> Dataset:
    files, parts = find_idx(folder), {}
    for part in sorted({"train"} | {part for part, _ in files}):
        if missing := [role for role in ("images", "labels") if (part, role) not in files]:
            raise ValueError(f"{folder} has no IDX file of {part} {missing[0]}")
        X, labels = read_idx(files[part, "images"]), read_idx(files[part, "labels"])
        if X.ndim < 2 or labels.ndim != 1:
            raise ValueError(f"{folder}: {part} images have shape {X.shape}, labels {labels.shape}")
        if X.ndim == 3 and files[part, "images"].name.lower().startswith("emnist"):
            X = X.transpose(0, 2, 1)  # its files hold each image column by column
        parts[part] = X[..., None] if X.ndim == 3 else X, labels.astype(np.int64)
    data = from_labels(folder.resolve().name, parts)
    return data.saying(f"Labels{' and splits' if 'test' in parts else ''}: the IDX files.")


def read_idx(path: Path) -> np.ndarray:
    """Two zero bytes, a type, the number of axes, their big-endian sizes, and the values."""
    with path.open("rb") as raw:
        # Browsers unzip a download and keep its name, so the content decides.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            zeros, kind, axes = struct.unpack(">HBB", file.read(4))
            if zeros or kind not in TYPES or not 1 <= axes <= 4:
                raise ValueError(f"{path} is not an IDX file: its first bytes are wrong")
            shape, dtype = struct.unpack(f">{axes}I", file.read(4 * axes)), np.dtype(TYPES[kind])
            size = math.prod(shape) * dtype.itemsize
            check_size(path, size)
            content = bytearray()  # grows with what is there, not with what the header claims
            while len(content) <= size and (chunk := file.read(2**24)):
                content += chunk
        except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is cut short or damaged; download it again") from error
    if len(content) != size or not size:
        raise ValueError(
            f"{path} has {len(content):,} bytes of values, but its header promises {size:,}; "
            "download it again"
        )
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
