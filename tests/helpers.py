"""Small inputs that several test files make."""

import gzip
import math
import pickle
import struct
import tarfile

import numpy as np
from PIL import Image


def line(start, stop, *shape):
    """The course's test inputs: evenly spaced values in a shape."""
    return np.linspace(start, stop, math.prod(shape)).reshape(shape)


def blobs(n=120, width=6, classes=3, seed=0, spread=3.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return spread * rng.standard_normal((classes, width))[y] + rng.standard_normal((n, width)), y


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, X, y, part="train", separator="-", zipped=False):
    folder.mkdir(parents=True, exist_ok=True)
    for role, array in (("images", X), ("labels", y)):
        content = idx_bytes(np.asarray(array, np.uint8))
        name = f"{part}-{role}{separator}idx{array.ndim}-ubyte" + ".gz" * zipped
        (folder / name).write_bytes(gzip.compress(content) if zipped else content)
    return folder


COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def photo(colour, seed=0, size=(20, 20)):
    noise = np.random.default_rng(seed).integers(-25, 25, (*size, 3))
    return Image.fromarray((noise + colour).astype(np.uint8))


def write_photos(root, classes=COLOURS, count=10, first=0, size=(20, 20)):
    """A folder for each class, of noisy PNG files in its colour."""
    for name, colour in zip(classes, COLOURS.values(), strict=False):
        (root / name).mkdir(parents=True)
        for i in range(first, first + count):
            photo(colour, i, size).save(root / name / f"{i}.png")
    return root


def labels_by_source(data):
    return {
        name: data.classes[label].item()
        for part, names in data.sources.items()
        for name, label in zip(names, getattr(data, f"y_{part}"), strict=True)
    }


CIFAR_NAMES = [f"class {i}" for i in range(6)]


def write_cifar(parent, hundred=False, binary=True):
    """Two images for each batch, labelled by the batch, with a green mark at row 0, column 1."""
    folder = parent / f"cifar-{100 if hundred else 10}-{'bin' if binary else 'py'}"
    folder.mkdir()
    batches = (
        ["train", "test"] if hundred else [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    )
    prefix, rows = "fine_" * hundred, np.zeros((2, 3072), np.uint8)
    rows[:, 1024 + 1] = 200
    for label, name in enumerate(batches):
        if binary:
            labels = np.array([[5, label]] * 2, np.uint8)[:, -1 - hundred :]
            np.hstack([labels, rows]).tofile(folder / f"{name}.bin")
        else:
            batch = {b"data": rows, f"{prefix}labels".encode(): [label] * 2}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=4))
    if binary:
        meta = folder / ("fine_label_names.txt" if hundred else "batches.meta.txt")
        meta.write_bytes("\r\n".join([*CIFAR_NAMES, "", ""]).encode("utf-8-sig"))
    else:
        content = pickle.dumps({f"{prefix}label_names": [name.encode() for name in CIFAR_NAMES]})
        (folder / ("meta" if hundred else "batches.meta")).write_bytes(content)
    return folder


def archive_of(folder):
    path = folder.parent / "packed" / f"{folder.name}.tar.gz"
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(folder.iterdir(), reverse=True):
            archive.add(file, f"{folder.name}/{file.name}")
    return path
