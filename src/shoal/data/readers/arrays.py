"""Named arrays as a data set: which hold the inputs, the labels and the splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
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
    split_columns,
    words,
)
from shoal.data.readers.options import Options
from shoal.text import listing

_VECTORS = ("features", "feat", "feats", "embeddings", "embedding", "embs", "emb", "vectors")
INDEX_WORDS = {"idx", "index", "indices", "inds", "mask"}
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


def read_arrays(
    name: str,
    files: Sequence[tuple[Path, str | None]],
    options: Options,
    roles: Mapping[Path, str] | None = None,
) -> Dataset:
    """From each file, and the split that it holds if its arrays' names do not say.

    `roles` has "X" or "y" for files of one array that are known to be inputs or labels.
    """
    with ExitStack() as stack:
        pieces, known = defaultdict(list), defaultdict(list)
        for path, part in files:
            for key, read in stack.enter_context(open_arrays(path)).items():
                full_name = key if part is None or part_named(key) else f"{part}/{key}"
                pieces[full_name].append((path, read))
                if roles and path in roles:
                    known[roles[path]].append(full_name)
        arrays = {key: _from_shards(key, shards) for key, shards in pieces.items()}
        options.check_ignored(list(arrays))
        ignored = options.ignored_in(list(arrays))
        kept = {key: read for i, (key, read) in enumerate(arrays.items()) if i not in ignored}
        return _dataset(name, kept, list(arrays), known, options)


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

    def concatenated() -> np.ndarray:
        pieces = [np.atleast_1d(read()) for _, read in shards]
        if len({(piece.shape[1:], piece.dtype.kind in "biuf") for piece in pieces}) > 1:
            kinds = [f"{piece.dtype} {piece.shape}" for piece in pieces]
            raise ValueError(f"{key} has unlike rows in {listing(paths)}: {listing(kinds)}")
        return np.concatenate(pieces)

    return concatenated


def _dataset(
    name: str,
    arrays: Arrays,
    all_names: list[str],
    known: Mapping[str, list[str]],
    options: Options,
) -> Dataset:
    names = list(arrays)
    wanted = options.label or next(iter(same_kind(names, options.trained_label)), None)
    label_names = known.get("y") or (
        _chosen(names, wanted, "--label") if wanted else _with_role(names, "y")
    )
    input_names = known.get("X") or [n for n in inputs_among(names) if n not in label_names]
    inputs = _by_part(name, input_names, "--ignore")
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
    pairs = {}
    for part in parts:
        X, y = inputs[part], labels[part]
        pairs[part] = (
            as_inputs(arrays[X](), f"{X} in {name}"),
            _labels(arrays[y](), f"{y} in {name}"),
        )
    notes = [f"Skipped {key}, which has no labels." for p, key in inputs.items() if p not in labels]
    data = replace(from_labels(name, pairs), notes=tuple(notes), label=options.label)
    used = {*inputs.values(), *labels.values()}
    said = [f"Labels: {listing([labels[part] for part in parts])}."]

    for key in _with_role(names, "classes"):
        if key not in used and (classes := _class_names(key, arrays[key](), data)) is not None:
            data, said[0] = data.with_class_names(classes), f"{said[0][:-1]}, named by {key}."
            used.add(key)
    if options.group is not None:
        if not (groups := _by_part(name, same_kind(names, options.group), "--group")).get("train"):
            raise ValueError(f"{name} has no array {options.group}, only {listing(names, 10)}")
        data = data.with_groups(arrays[groups["train"]]().reshape(-1))
        used.update(groups.values())
    if len(parts) > 1:
        said.append(f"Splits: {listing([inputs[part] for part in parts])}.")
    else:
        data, keys = _split_by_array(data, {k: read for k, read in arrays.items() if k not in used})
        if keys:
            said.append(f"Splits: the array {keys[0]}.")
        elif len(indices := _by_part(name, _index_arrays(names), "--ignore")) > 1:
            data = _split_by_indices(data, {part: arrays[key]() for part, key in indices.items()})
            keys = list(indices.values())
            said.append(f"Splits: {listing(keys)}.")
        used.update(keys)
    if unused := [key for key in all_names if key not in used]:
        said.append(f"Arrays that are not used: {listing(unused, 10)}.")
    return data.saying(*said)


def _with_role(names: Sequence[str], role: str) -> list[str]:
    plain = [name for name in names if role_of(name) == role]
    return plain or [name for name in names if role_of(name, loosely=True) == role]


def same_kind(names: Sequence[str], wanted: str | None) -> list[str]:
    """Both fine and fine_train stand for fine_train and fine_test."""

    def kind(name: str) -> list[str]:
        pieces = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)
        return [piece for piece in pieces if piece.lower() not in PART_WORDS]

    return [name for name in names if wanted and kind(name) == kind(wanted)]


def _chosen(names: Sequence[str], wanted: str, option: str) -> list[str]:
    if not (found := same_kind(names, wanted)):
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
    if names.dtype.kind != "U" or names.ndim != 1 or classes.dtype.kind not in "iu":
        return None
    counts = sizes.get(part_named(key) or "train"), sum(sizes.values())
    one_for_each_row = len(names) in counts and len(names) > classes.max() + 1
    if one_for_each_row or not 0 <= classes.min() <= classes.max() < len(names):
        return None
    return names


def _split_by_array(data: Dataset, arrays: Arrays) -> tuple[Dataset, list[str]]:
    """Also the names of the arrays that give each row's split, if any do."""
    rows, names = data.rows["train"], list(filter(may_give_splits, arrays))
    columns = {
        i: list(map(str, values.tolist()))
        for i, key in enumerate(names)
        if (values := arrays[key]()).shape == (len(rows),)
    }
    found = split_columns(data.name, names, columns)
    if not found or "train" not in found.splits:
        return data, []
    splits = np.array(found.splits)
    parts = {part: np.flatnonzero(splits == part) for part in set(found.splits)}
    return data.split_into(rows, parts), [names[i] for i in found.columns]


def _index_arrays(names: Sequence[str]) -> list[str]:
    """Such as train_idx and test_mask."""
    return [name for name in names if part_named(name) and INDEX_WORDS & set(words(name))]


def _split_by_indices(data: Dataset, indices: dict[str, np.ndarray]) -> Dataset:
    rows = data.rows["train"]
    try:
        chosen = {part: np.arange(len(rows))[some.ravel()] for part, some in indices.items()}
    except IndexError as error:
        raise ValueError(
            f"{data.name}: the splits' indices do not fit its rows ({error})"
        ) from error
    every = np.concatenate([np.unique(some) for some in chosen.values()])
    if len(np.unique(every)) < len(every):
        raise ValueError(f"{data.name}: the splits' indices put some row in two splits")
    return data.split_into(rows, {"train": np.setdiff1d(rows.index, every)} | chosen)


def as_inputs(X: np.ndarray, name: object) -> np.ndarray:
    """Rows (N, D) or images (N, H, W, C), also from (N, H, W) and PyTorch's (N, C, H, W)."""
    if X.dtype.kind not in "biuf" or not 2 <= X.ndim <= 4 or 0 in X.shape[1:]:
        raise ValueError(
            f"{name} is an array of {X.dtype} with shape {X.shape}, not rows of numbers or images"
        )
    if X.ndim == 4 and X.shape[1] in (1, 3) and X.shape[3] > 4:
        return np.ascontiguousarray(np.moveaxis(X, 1, -1))
    return X[..., None] if X.ndim == 3 else X


def _labels(y: np.ndarray, key: str) -> np.ndarray:
    y = np.array(y)
    has_columns = y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf"
    if has_columns and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    if y.shape[1:] not in ((), (1,)) or not y.ndim:
        raise ValueError(f"{key} has shape {y.shape}; shoal takes one label for each row")
    if y.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = y.astype(np.int64)
            bad = np.flatnonzero(whole != y)
        if len(bad):
            raise ValueError(f"{key} has {y.flat[bad[0]]} in row {bad[0]}, which is not a class")
        y = whole
    return y.reshape(-1)
