"""One labelled set, written in each layout and format, comes back the same."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shoal import load_data

CLASSES = ["cat", "golden retriever", "猫", "NA", "7", "bus", "n01440764"]


class Item(NamedTuple):
    number: int
    pixels: np.ndarray
    label: str
    split: str


@st.composite
def labelled_sets(draw):
    classes = draw(st.lists(st.sampled_from(CLASSES), min_size=2, max_size=4, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    pairs = [
        (label, split)
        for split, least in (("train", 6), ("val", 1), ("test", 1))
        for label in classes
        for _ in range(least + rng.integers(3))
    ]
    return [
        Item(int(number), rng.integers(0, 256, (4, 4, 3), np.uint8), *pairs[i])
        for number, i in zip(rng.permutation(200) + 1, rng.permutation(len(pairs)), strict=False)
    ]


def put(root, pattern, items):
    """Each photo's path under the root."""
    names = [pattern.format(**item._asdict()) for item in items]
    for name, item in zip(names, items, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(item.pixels).save(root / name)
    return names


def by_split(items):
    return {split: [i for i in items if i.split == split] for split in ("train", "val", "test")}


def frame_of(items, **columns):
    return pd.DataFrame(columns).assign(label=[i.label for i in items])


def folders(pattern):
    return lambda root, items: put(root, pattern, items)


def one_table(cell, save=lambda frame, root: frame.to_csv(root / "meta.csv", index=False)):
    def write(root, items):
        names = put(root, "images/{number}.png", items)
        cells = [
            cell.format(name=n, root=root, **i._asdict()) for n, i in zip(names, items, strict=True)
        ]
        columns = {"id": range(1, len(items) + 1)} if "png" in cells[0] else {}
        save(frame_of(items, **columns, image=cells, split=[i.split for i in items]), root)

    return write


def hugging_face_folders(root, items):
    for split, some in by_split(items).items():
        names = put(root / split, "{number}.png", some)
        frame = frame_of(some, file_name=names)
        frame.to_json(root / split / "metadata.jsonl", orient="records", lines=True)


def same_names_in_each_split(root, items):
    for split, some in by_split(items).items():
        some = [item._replace(number=i) for i, item in enumerate(some)]
        put(root, "{split}_images/{number}.png", some)
        frame = frame_of(some, id=range(len(some))).rename(columns={"label": "breed"})
        frame[::-1].to_csv(root / f"{split}.csv", index=False)


def roboflow(root, items):
    for split, some in by_split(items).items():
        folder = root / split.replace("val", "valid")
        frame = frame_of(some, filename=put(folder, "{number}_png.rf.png", some))
        flags = pd.get_dummies(frame.label).astype(int).add_prefix(" ")
        flags.insert(0, "filename", frame.filename)
        flags.to_csv(folder / "_classes.csv", index=False)


def lists(root, items):
    for split, some in by_split(items).items():
        names = put(root, "all/my photo {number}.png", some)
        lines = [f"{name} {item.label}\n" for name, item in zip(names, some, strict=True)]
        (root / f"{split}.txt").write_text("".join(lines), "utf-8")


def lists_of_paths(root, items):
    (root / "meta").mkdir()
    for split, some in by_split(items).items():
        names = put(root / "images", "{label}/{number}.png", some)
        (root / f"meta/{split}.txt").write_text("\n".join(names), "utf-8")


def tiny_imagenet(root, items):
    for split, some in by_split(items).items():
        for item in some:
            folder = root / split / item.label if split == "train" else root / split
            (name,) = put(folder / "images", "im{number}.png", [item])
            label = "" if split == "train" else f"{item.label}\t"
            with (folder / "annotations.txt").open("a", encoding="utf-8") as file:
                file.write(f"{name}\t{label}{item.number}\t0\t63\t{item.number % 7}\n")


def parquet_images(root, items):
    classes = sorted({item.label for item in items})
    about = {"info": {"features": {"label": {"_type": "ClassLabel", "names": classes}}}}
    for split, some in by_split(items).items():
        images = []
        for item in some:
            Image.fromarray(item.pixels).save(file := io.BytesIO(), "PNG")
            images.append({"bytes": file.getvalue(), "path": None})
        columns = {"image": images, "label": [classes.index(item.label) for item in some]}
        (folder := root / "default" / split).mkdir(parents=True)
        table = pyarrow.table(columns, metadata={"huggingface": json.dumps(about)})
        pyarrow.parquet.write_table(table, folder / "0000.parquet")


def rows_of(items):
    return np.array([item.pixels.ravel() for item in items])


def tables(suffix, method):
    def write(root, items):
        frame = frame_of(items, **{f"p{j}": column for j, column in enumerate(rows_of(items).T)})
        getattr(frame.assign(set=[i.split for i in items]), method)(
            root / f"a.{suffix}", index=False
        )
        return root / f"a.{suffix}"

    return write


def a_table_for_each_split(root, items):
    for split, some in by_split(items).items():
        frame = frame_of(some, **{f"p{j}": column for j, column in enumerate(rows_of(some).T)})
        frame.to_csv(root / f"my_{split}.csv", sep=";")


def npz_with_splits(root, items):
    np.savez(
        root / "a.npz", X=rows_of(items), y=[i.label for i in items], split=[i.split for i in items]
    )
    return root / "a.npz"


def a_file_for_each_split(suffix):
    def write(root, items):
        for split, some in by_split(items).items():
            path, X, y = root / f"{split}.{suffix}", rows_of(some), [i.label for i in some]
            if suffix == "npz":
                np.savez(path, embeddings=X, labels=y)
            elif suffix == "pt":
                torch = pytest.importorskip("torch")
                torch.save({"features": torch.tensor(X), "labels": y}, path)
            elif suffix == "safetensors":
                y = np.array([CLASSES.index(label) for label in y])
                safetensors.numpy.save_file({"features": X, "labels": y}, path)
                np.save(root / "train_classes.npy", CLASSES)

    return write


def hdf5(root, items):
    with pytest.importorskip("h5py").File(root / "a.h5", "w") as file:
        for split, some in by_split(items).items():
            file[f"{split}/x"], file[f"{split}/y"] = rows_of(some), [i.label for i in some]
    return root / "a.h5"


LAYOUTS = {
    "splits above classes": folders("{split}/{label}/{number}.png"),
    "splits below classes": folders("{label}/{split}/{number}.png"),
    "wrapped and deep": folders("archive/data/{split}_set/images/{label}/more/{number}.png"),
    "file names and row numbers": one_table("{number}.png"),
    "ids": one_table("{number:05}"),
    "absolute paths": one_table("{root}/{name}"),
    "another machine's paths": one_table("C:\\My photos\\{number}.png"),
    "Label Studio uploads": one_table("/data/upload/3/9f86d081-{number}.png"),
    "Label Studio storage": one_table("/data/local-files/?d=images%2F{number}.png"),
    "no header": one_table(
        "{name}",
        lambda f, root: f.drop(columns="id").to_csv(root / "a.csv", index=False, header=False),
    ),
    "a workbook of labels": one_table("{name}", lambda f, root: f.to_excel(root / "a.xlsx")),
    "Hugging Face folders": hugging_face_folders,
    "the same names in each split": same_names_in_each_split,
    "Roboflow": roboflow,
    "lists with labels": lists,
    "lists of paths": lists_of_paths,
    "Tiny ImageNet": tiny_imagenet,
    "Parquet images": parquet_images,
    "CSV": tables("csv", "to_csv"),
    "workbook": tables("xlsx", "to_excel"),
    "Parquet": tables("parquet", "to_parquet"),
    "a table for each split": a_table_for_each_split,
    "an array of splits": npz_with_splits,
    "HDF5": hdf5,
    **{
        f"a {kind} file for each split": a_file_for_each_split(kind)
        for kind in ("npz", "pt", "safetensors")
    },
}


def contents(data):
    return sorted(
        (split, np.asarray(x, np.uint8).tobytes(), str(data.classes[label]))
        for split in ("train", "val", "test")
        if getattr(data, f"y_{split}") is not None
        for x, label in zip(getattr(data, f"X_{split}"), getattr(data, f"y_{split}"), strict=True)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=8)
@given(labelled_sets())
def test_rows_labels_and_splits_come_back(tmp_path_factory, layout, items):
    root = tmp_path_factory.mktemp("set")
    file = LAYOUTS[layout](root, items)
    data = load_data(file if isinstance(file, Path) else root)
    assert contents(data) == sorted((i.split, i.pixels.tobytes(), i.label) for i in items)
    said = " ".join(data.understood)
    assert "Labels: " in said
    assert "Splits: " in said


@settings(max_examples=10)
@given(labelled_sets())
def test_shoals_own_split_depends_on_neither_format_nor_order(tmp_path_factory, items):
    root, labels = tmp_path_factory.mktemp("set"), [item.label for item in items]
    put(root / "folders", "{label}/{number}.png", items)
    names = put(root / "table", "x{number}.png", items)
    frame_of(items, file=names)[::-1].to_csv(root / "table/a.csv")
    assert contents(load_data(root / "folders")) == contents(load_data(root / "table"))
    np.savez(root / "a.npz", X=rows_of(items).astype("f4")[::-1], y=labels[::-1])
    pd.DataFrame(rows_of(items)).add_prefix("p").assign(label=labels).to_csv(root / "a.csv")
    assert contents(load_data(root / "a.npz")) == contents(load_data(root / "a.csv"))
