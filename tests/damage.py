"""A small sound file of each format that shoal reads, ways to damage it, and a judge of errors."""

import io
import json
import re
import traceback
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
from helpers import COLOURS, archive_of, blobs, photo, write_cifar, write_idx

import shoal
from shoal import KNNClassifier, NetClassifier, Sweep, load_data, load_model, save_model
from shoal.cli import main

X, y = blobs(n=24, width=3, classes=2)
X = X.round(2).astype(np.float32)
NAMES = np.array(["red", "green"])
ARRAYS = {"X": X, "y": y, "is_valid": np.arange(24) >= 18}
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    id=range(24), label=NAMES[y], split=np.where(ARRAYS["is_valid"], "val", "train")
)
WORDS = [
    *(b"\xff\xff\xff\x7f", b"\xff" * 8, b"\0", b"\0\0\0\0", b"null", b"-1", b"1e999", b"99999"),
    *(b'"', b"[", b"{", b"\n", b"\r", b",", b";", b" ", b"r", b"/", b"~", b"\xc2\xb2"),
]


def damaged(content, rng):
    """Cut short, or with a few bytes changed, added or removed, mostly near an end."""
    for _ in range(rng.integers(1, 4)):
        near = min(rng.integers(400), len(content))
        start = rng.choice([near, len(content) - near, rng.integers(len(content) + 1)])
        new = WORDS[rng.integers(len(WORDS))] if rng.random() < 0.5 else rng.bytes(1)
        length = rng.choice([len(new), 0, 5, len(content)], p=[0.7, 0.1, 0.1, 0.1])
        content = content[:start] + new + content[start + length :]
    return content


def damaged_inside(archive, rng):
    """A zip file whose checksums are right, as from a program that wrote nonsense."""
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        sizes = np.array([member.file_size for member in old.filelist]).clip(max=2000)
        chosen = rng.choice(old.namelist(), p=sizes / sizes.sum())
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
    return out.getvalue()


def is_clear(error, *names):
    """Whether shoal wrote the message itself, briefly, and it holds one of the `names`."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    own = Path(shoal.__file__).parent in Path(last.filename).parents and last.line.startswith(
        "raise"
    )
    named = any(re.search(rf"\b{re.escape(name)}\b", str(error)) for name in names)
    return isinstance(error, ValueError | OSError) and own and named and len(str(error)) < 2000


def table(path):
    match path.suffix:
        case ".csv":
            FRAME.to_csv(path, index=False)
        case ".tsv":
            FRAME.to_csv(path, index=False, sep=";", decimal=",", quoting=1)
        case ".parquet":
            FRAME.to_parquet(path)
        case _:
            FRAME.to_excel(path, index=False)
    return path, lambda: load_data(path)


def hub_table(path):
    """As Hugging Face writes vectors or images."""
    column = list(X)
    if path.stem == "images":
        column = [{"bytes": photo_bytes(i, "PNG"), "path": None} for i in range(24)]
    about = {"info": {"features": {"label": {"_type": "ClassLabel", "names": NAMES.tolist()}}}}
    made = pyarrow.table({"input": column, "label": y}, metadata={"huggingface": json.dumps(about)})
    pyarrow.parquet.write_table(made, path, compression="none", store_schema=True)
    return path, lambda: load_data(path)


def arrays(path):
    match path.suffix:
        case ".npy":
            np.save(path.with_name("X.npy"), X)
            np.save(path.with_name("y.npy"), NAMES[y].astype("S"))
        case ".npz":
            np.savez_compressed(path, **ARRAYS, classes=NAMES)
        case ".safetensors":
            safetensors.numpy.save_file(ARRAYS, path)
        case ".pt":
            torch = pytest.importorskip("torch", reason="needs PyTorch")
            tensors = {name: torch.tensor(array) for name, array in ARRAYS.items()}
            torch.save(tensors | {"classes": NAMES.tolist()}, path)
        case _:
            with pytest.importorskip("h5py").File(path, "w") as file:
                file.update(ARRAYS | {"classes": NAMES.astype("S")})
    return path, lambda: load_data(path)


def photo_bytes(i, kind):
    photo(COLOURS[NAMES[i % 2]], i, (4, 4)).save(content := io.BytesIO(), kind)
    return content.getvalue()


def photos(path):
    """One photo among those of a folder for each class."""
    kind = {".jpg": "JPEG"}.get(path.suffix, path.suffix[1:])
    for i in range(10):
        file = path.parent / NAMES[i % 2] / f"{i}{path.name}"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(photo_bytes(i, kind))
    return file, lambda: load_data(path.parent)


def labels(path):
    """A table that names photos."""
    frame = pd.DataFrame({"file": [f"p{i}.png" for i in range(10)], "label": NAMES[y[:10]]})
    for i, name in enumerate(frame["file"]):
        path.with_name(name).write_bytes(photo_bytes(i, "PNG"))
    match path.suffix:
        case ".csv":
            frame.assign(split=["train"] * 8 + ["test"] * 2).to_csv(path, index=False)
        case ".jsonl":
            frame.to_json(path, orient="records", lines=True)
        case _:
            frame.to_csv(path, index=False, header=False, sep=" ")
    return path, lambda: load_data(path.parent)


def audit(path):
    """The rows.csv of an audit of photos or of a table."""
    source = path.parent / "source"
    source.mkdir()
    if path.stem == "photos":
        photos(source / "a.png")
    else:
        source, _ = table(source / "table.csv")
    assert main(["audit", str(source), "--out", str(path.parent / "out")]) == 0
    return path.parent / "out/rows.csv", lambda: load_data(path.parent / "out/rows.csv")


def idx(path):
    folder = write_idx(path.parent, np.ones((24, 2, 2)), y, zipped=path.suffix == ".gz")
    return min(folder.iterdir()), lambda: load_data(folder)


def cifar(path):
    folder = write_cifar(path.parent, binary=path.suffix in (".bin", ".txt", ".tar"))
    file = archive_of(folder) if path.suffix == ".tar" else folder / path.name
    return file, lambda: load_data(file.parent)


def model(path):
    save_model(NetClassifier(2, epochs=1).fit(X, y), path)
    return path, lambda: load_model(path).predict(X)


def log(path):
    sweep = Sweep(KNNClassifier(), {"n_neighbors": [1, 3]}, cv=2, log=path).fit(X, y)
    return path, lambda: sweep.fit(X, y)


# Each writes a file of the given name, and gives the file to damage and a function that reads it.
WRITERS = {
    table: "table.csv table.tsv table.xlsx table.parquet",
    hub_table: "vectors.parquet images.parquet",
    arrays: "X.npy y.npy arrays.npz arrays.safetensors arrays.pt arrays.h5",
    photos: "a.jpg a.png a.webp a.bmp a.gif a.tiff a.ppm",
    labels: "labels.csv metadata.jsonl labels.txt",
    audit: "photos.audit table.audit",
    idx: "idx idx.gz",
    cifar: "cifar.tar data_batch_1 batches.meta test_batch.bin batches.meta.txt",
    model: "model.safetensors",
    log: "trials.jsonl",
}
SAMPLES = {name: write for write, names in WRITERS.items() for name in names.split()}
