import os
import sys

import numpy as np
import pytest
from helpers import blobs
from numpy.lib.format import write_array_header_1_0
from numpy.testing import assert_array_equal

from shoal import KNNClassifier, LinearClassifier, load_data

X, y = blobs(n=60, spread=9)


@pytest.mark.parametrize(
    "keys",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("X_Train", "Y_TRAIN", "X_TEST", "Y_test"),
        ("train_features", "train_labels", "test_features", "test_labels"),
    ],
)
def test_npz_keys_are_read_in_any_letter_case(tmp_path, keys):
    np.savez(
        tmp_path / "a.npz", **dict(zip(keys, (X[:40], 5 * y[:40], X[40:], 5 * y[40:]), strict=True))
    )
    data = load_data(tmp_path / "a.npz")
    assert_array_equal(data.X_test, X[40:])
    assert_array_equal(data.classes[data.y_test], 5 * y[40:])


@pytest.mark.parametrize("labels", [y[:, None], y.astype(float), np.eye(3)[y], y.astype("S")])
def test_labels_come_in_several_forms(tmp_path, labels):
    np.savez_compressed(tmp_path / "a.npz", X=X, y=labels)
    data = load_data(tmp_path / "a.npz")
    assert_array_equal(data.y_test, y[data.rows["test"].index])


def test_channels_first_images_are_turned_and_can_be_resized(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (60, 3, 8, 9), np.uint8)
    np.savez(tmp_path / "a.npz", x_train=images, y_train=y, x_test=images, y_test=y)
    assert_array_equal(load_data(tmp_path / "a.npz").X_train, images.transpose(0, 2, 3, 1))
    assert load_data(tmp_path / "a.npz", size=4).X_train.shape == (60, 4, 4, 3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_npy_pairs_are_memory_mapped_and_train_as_they_are(tmp_path, dtype):
    for name, array in {
        "X_train": X.astype(dtype),
        "y_train": y,
        "X_test": X.astype(dtype),
        "y_test": y,
    }.items():
        np.save(tmp_path / name, array)
    data = load_data(tmp_path / "X_train.npy")
    assert isinstance(data.X_train, np.memmap)
    for classifier in (KNNClassifier(metric="cosine"), LinearClassifier()):
        assert classifier.fit(data.X_train, data.y_train).score(data.X_test, data.y_test) == 1


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X, "y": y.astype(object)}, "y in .* Python objects"),
        ({"arr_0": X, "arr_1": y}, "holds arr_0, arr_1; shoal takes X and y"),
        ({"X": X, "y": y[1:]}, "60 rows and 59 labels"),
        ({"X": X, "y": y + 0.5}, "0.5 in row 0"),
        ({"X": np.where(np.arange(60)[:, None] == 41, np.nan, X), "y": y}, "row 41 contains NaN"),
    ],
)
def test_bad_arrays_are_refused_by_name(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        load_data(tmp_path / "a.npz")


def test_a_header_that_claims_an_absurd_size_is_refused_with_the_limit(tmp_path):
    np.save(tmp_path / "y.npy", y)
    with (tmp_path / "X.npy").open("wb") as file:
        write_array_header_1_0(
            file, {"shape": (10**9, 10**4), "fortran_order": False, "descr": "<f4"}
        )
    with pytest.raises(ValueError, match="the limit is 32 GB"):
        load_data(tmp_path)


def test_what_the_user_names_is_used_or_refused(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=y, fine=2 * y)
    assert load_data(tmp_path / "a.npz", label="fine").classes.tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="did you mean 'fine'"):
        load_data(tmp_path / "a.npz", label="Fine")
    for name, array in {"X": X, "X_dino": X[:, :2], "y": y}.items():
        np.save(tmp_path / name, array)
    with pytest.raises(ValueError, match=r"X_dino\.npy is not named"):
        load_data(tmp_path / "X_dino.npy")


def test_the_labels_name_holds_for_every_split(tmp_path):
    arrays = {"x": X, "y": y // 2, "fine": y}
    parts = {"train": slice(45), "test": slice(45, None)}
    np.savez(
        tmp_path / "a.npz",
        **{f"{k}_{p}": a[r] for k, a in arrays.items() for p, r in parts.items()},
    )
    for label in ("fine", "fine_train"):
        assert_array_equal(load_data(tmp_path / "a.npz", label=label).y_test, y[45:])


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ([f"{i}.jpg" for i in range(60)], [0, 1, 2]),
        (["ant", "bee", "cat", "unused"], ["ant", "bee", "cat"]),
        (["crane", "cat", "crane"], ["crane (0)", "cat", "crane (2)"]),
    ],
)
def test_names_are_of_classes_unless_there_is_one_for_each_row(tmp_path, names, classes):
    np.savez(tmp_path / "a.npz", X=X, y=y, names=names)
    assert load_data(tmp_path / "a.npz").classes.tolist() == classes


def test_bfloat16_embeddings_are_read_exactly(tmp_path, torch):
    from safetensors.torch import save_file

    tensors = {"embeddings": torch.tensor(X).bfloat16(), "labels": torch.tensor(y)}
    save_file(tensors, tmp_path / "a.safetensors"), torch.save(tensors, tmp_path / "a.pt")
    for name in ("a.safetensors", "a.pt"):
        data = load_data(tmp_path / name)
        assert_array_equal(data.X_test, tensors["embeddings"].float()[data.rows["test"].index])


def test_a_torch_file_of_anything_but_weights_is_refused_unrun(tmp_path, torch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"X": Trap()}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match="more than tensors"):
        load_data(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "package"), [("a.h5", "h5py"), ("a.pt", "torch")])
def test_a_format_that_needs_a_package_names_it(tmp_path, monkeypatch, name, package):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ValueError, match=f"pip install {package}"):
        load_data(tmp_path / name)


def test_indices_and_masks_give_the_splits_and_shards_are_joined(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=y, train_idx=np.arange(40), test_mask=np.arange(60) >= 45)
    data = load_data(tmp_path / "a.npz")
    assert (data.X_train.tolist(), data.X_test.tolist()) == (X[:40].tolist(), X[45:].tolist())
    for name, rows in {
        "train_0": slice(20),
        "train_1": slice(20, 45),
        "test_0": slice(45, 60),
    }.items():
        np.savez(tmp_path / name, X=X[rows], y=y[rows])
    assert_array_equal(load_data(tmp_path).X_train, X[:45])


@pytest.mark.parametrize("names", [("a/train", "b/train"), ("train_resnet50", "train_resnet101")])
def test_the_embeddings_of_two_models_are_not_joined(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, X=X, y=y)
    with pytest.raises(ValueError, match="--ignore"):
        load_data(tmp_path)
