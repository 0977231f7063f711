"""Named arrays as a data set: which hold the inputs, the labels and the splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from shoal.checks import check_choice
from shoal.data.dataset import PARTS, Dataset, from_labels
from shoal.data.readers.array_files import Arrays, open_arrays
from shoal.data.readers.names import (
    PART_WORDS,
    are_shards,
    may_give_splits,
    part_named,
    splits_in,
    words,
)
from shoal.data.readers.options import Options
from shoal.text import listing

_VECTORS = ("features", "feat", "feats", "embeddings", "embedding", "embs", "emb", "vectors")
PICKS = {"idx", "index", "indices", "inds", "mask"}
ROLES = {
    **dict.fromkeys(("x", "feature", "images", "data", *_VECTORS), "X"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "y"),
    **dict.fromkeys(("classes", "names", "classnames"), "classes"),
}


def role_of(name: str, loosely: bool = False) -> str | None:
    """It is "X" for x_train or train_features, "y" for labels, and "classes" for class_names.

    `loosely`, the last word decides, as in dino_features.
    """
    said = [word for word in words(name) if word not in (*PART_WORDS, "set")]
    if said and (len(said) == 1 or said[0] in ("class", "target", "label")):
        return ROLES.get(said[-1])
    return ROLES[said[-1]] if loosely and said and said[-1] in (*_VECTORS, "labels") else None


def inputs_among(names: Sequence[str]) -> list[str]:
    return _with_role(names, "X")


def read_arrays(name: str, files: Sequence[tuple[Path, str | None]], options: Options) -> Dataset:
    """From each file, and the split that it holds if its arrays' names do not say."""
    with ExitStack() as stack:
        pieces = defaultdict(list)
        for path, part in files:
            for key, read in stack.enter_context(open_arrays(path)).items():
                full_name = key if part is None or part_named(key) else f"{part}/{key}"
                pieces[full_name].append((path, read))
        arrays = {key: _from_shards(key, shards) for key, shards in pieces.items()}
        options.check_ignored(list(arrays))
        ignored = options.ignored_in(list(arrays))
        kept = {key: read for i, (key, read) in enumerate(arrays.items()) if i not in ignored}
        return _dataset(name, kept, list(arrays), options)


def _from_shards(
    key: str, shards: list[tuple[Path, Callable[[], np.ndarray]]]
) -> Callable[[], np.ndarray]:
    """Files such as train_0 and train_1 hold one array between them, or each the class names."""
    paths = [path for path, _ in shards]
    if not are_shards(paths):
        raise ValueError(
            f"{key} is in each of {listing(paths)}; leave all but one out with --ignore"
        )
    if len(shards) == 1 or role_of(key) == "classes":
        return shards[0][1]
    return lambda: np.concatenate([read() for _, read in shards])


def _dataset(name: str, arrays: Arrays, all_names: list[str], options: Options) -> Dataset:
    names = list(arrays)
    wanted = options.label or next(iter(_same_kind(names, options.trained_label)), None)
    label_names = _chosen(names, wanted, "--label") if wanted else _with_role(names, "y")
    inputs = _by_part(name, [n for n in inputs_among(names) if n not in label_names], "--ignore")
    labels = _by_part(name, label_names, "--label")
    if "train" not in inputs and len(inputs) == 1:  # a file that holds only its test split, say
        (only,) = inputs
        inputs, labels = {"train": inputs[only]}, {"train": labels[only]} if only in labels else {}
    if "train" not in inputs or "train" not in labels:
        raise ValueError(
            f"{name} holds {listing(names, 10)}; shoal takes X and y, "
            "or x_train, y_train, x_test and y_test"
        )
    parts = [part for part in PARTS if part in inputs and part in labels]
    pairs = {
        p: (as_inputs(arrays[inputs[p]]()), _labels(arrays[labels[p]](), labels[p])) for p in parts
    }
    notes = [f"Skipped {key}, which has no labels." for p, key in inputs.items() if p not in labels]
    data = replace(from_labels(name, pairs), notes=tuple(notes), label=options.label)
    used = {*inputs.values(), *labels.values()}
    said = [f"Labels: {listing([labels[part] for part in parts])}."]

    for key in _with_role(names, "classes"):
        if key not in used and (classes := _class_names(key, arrays[key](), data)) is not None:
            data, said[0] = data.with_class_names(classes), f"{said[0][:-1]}, named by {key}."
            used.add(key)
    if options.group is not None:
        if not (groups := _by_part(name, _same_kind(names, options.group), "--group")).get("train"):
            raise ValueError(f"{name} has no array {options.group}, only {listing(names, 10)}")
        data = data.with_groups(arrays[groups["train"]]().reshape(-1))
        used.update(groups.values())
    if len(parts) > 1:
        said.append(f"Splits: {listing([inputs[part] for part in parts])}.")
    for key in (
        key for key in names if len(parts) == 1 and key not in used and may_give_splits(key)
    ):
        if len(data.rows) == 1 and (split := _split_by(data, key, arrays[key]())):
            data = split
            said.append(f"Splits: the array {key}.")
            used.add(key)
    if len(data.rows) == 1 and len(picks := _by_part(name, _picking(names), "--ignore")) > 1:
        data = _split_by_picks(data, {part: arrays[key]() for part, key in picks.items()})
        said.append(f"Splits: {listing(list(picks.values()))}.")
        used.update(picks.values())
    if unused := [key for key in all_names if key not in used]:
        said.append(f"Arrays that are not used: {listing(unused, 10)}.")
    return data.saying(*said)


def _with_role(names: Sequence[str], role: str) -> list[str]:
    plain = [name for name in names if role_of(name) == role]
    return plain or [name for name in names if role_of(name, loosely=True) == role]


def _same_kind(names: Sequence[str], wanted: str | None) -> list[str]:
    """Both fine and fine_train stand for fine_train and fine_test."""

    def kind(name: str) -> list[str]:
        pieces = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)
        return [piece for piece in pieces if piece.lower() not in PART_WORDS]

    return [name for name in names if wanted and kind(name) == kind(wanted)]


def _chosen(names: Sequence[str], wanted: str, option: str) -> list[str]:
    if not (found := _same_kind(names, wanted)):
        check_choice(option, wanted, names)
    return found


def _by_part(name: str, keys: Sequence[str], option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key in keys:
        if (earlier := found.setdefault(part_named(key) or "train", key)) != key:
            raise ValueError(f"{name} has both {earlier} and {key}; keep one, or use {option}")
    return found


def _class_names(key: str, names: np.ndarray, data: Dataset) -> np.ndarray | None:
    """Text that the labels index, unless there is a name for each row."""
    classes, sizes = data.classes, {part: len(rows) for part, rows in data.rows.items()}
    if names.dtype.kind not in "US" or names.ndim != 1 or classes.dtype.kind not in "iu":
        return None
    counts = sizes.get(part_named(key) or "train"), sum(sizes.values())
    one_for_each_row = len(names) in counts and len(names) > classes.max() + 1
    if one_for_each_row or not 0 <= classes.min() <= classes.max() < len(names):
        return None
    return _text(names)


def _split_by(data: Dataset, key: str, values: np.ndarray) -> Dataset | None:
    rows = data.rows["train"]
    if values.shape != (len(rows),):
        return None
    if not (splits := splits_in(key, list(map(str, _text(values).tolist())))):
        return None
    parts = {part: rows.subset(np.flatnonzero(np.array(splits) == part)) for part in set(splits)}
    if "train" not in parts:
        return None
    return replace(data, rows=parts | {"train": parts["train"].with_own_spec()})


def _picking(names: Sequence[str]) -> list[str]:
    """Such as train_idx and test_mask."""
    return [name for name in names if part_named(name) and PICKS & set(words(name))]


def _split_by_picks(data: Dataset, picks: dict[str, np.ndarray]) -> Dataset:
    rows = data.rows["train"]
    try:
        chosen = {part: np.arange(len(rows))[pick.ravel()] for part, pick in picks.items()}
    except IndexError as error:
        raise ValueError(
            f"{data.name}: the splits' indices do not fit its rows ({error})"
        ) from error
    every = np.concatenate([np.unique(some) for some in chosen.values()])
    if len(np.unique(every)) < len(every):
        raise ValueError(f"{data.name}: the splits' indices put some row in two splits")
    train = rows.subset(chosen.pop("train", np.setdiff1d(rows.index, every))).with_own_spec()
    return replace(
        data, rows={"train": train} | {p: rows.subset(some) for p, some in chosen.items()}
    )


def _text(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def as_inputs(X: np.ndarray) -> np.ndarray:
    """Rows (N, D) or images (N, H, W, C), also from (N, H, W) and PyTorch's (N, C, H, W)."""
    if X.dtype.kind not in "biuf" or not 2 <= X.ndim <= 4:
        raise ValueError(
            f"an array of {X.dtype} with shape {X.shape} is not rows of numbers or images"
        )
    if X.ndim == 4 and X.shape[1] in (1, 3) and X.shape[3] > 4:
        return np.ascontiguousarray(np.moveaxis(X, 1, -1))
    return X[..., None] if X.ndim == 3 else X


def _labels(y: np.ndarray, key: str) -> np.ndarray:
    y = np.array(y)
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    if y.shape[1:] not in ((), (1,)) or not y.ndim:
        raise ValueError(f"{key} has shape {y.shape}; shoal takes one label for each row")
    if y.dtype.kind == "f":
        if len(bad := np.flatnonzero(~np.isfinite(y) | (y != np.rint(y)))):
            raise ValueError(f"{key} has {y.flat[bad[0]]} in row {bad[0]}, which is not a class")
        y = y.astype(np.int64)
    return _text(y).reshape(-1)
