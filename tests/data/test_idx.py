import struct

import numpy as np
import pytest
from helpers import write_idx
from numpy.testing import assert_array_equal

from shoal import load_data

X = np.random.default_rng(0).integers(0, 256, (20, 3, 5), np.uint8)
y = np.arange(20) % 2 + 1


@pytest.mark.parametrize("separator", "-.")
@pytest.mark.parametrize("zipped", [False, True])
def test_each_spelling_loads_from_the_folder_or_one_of_its_files(tmp_path, separator, zipped):
    for part, rows in (("train", slice(15)), ("t10k", slice(15, 20))):
        write_idx(tmp_path, X[rows], y[rows], part, separator, zipped)
    for path in (tmp_path, next(tmp_path.iterdir())):
        data = load_data(path)
        assert_array_equal(data.X_train, X[:15, :, :, None], strict=True)
        assert_array_equal(data.classes[data.y_test], y[15:])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "299 bytes.*promises 300"),
        (lambda content: content + b"x", "promises 300"),
        (lambda content: content[:6], "cut short"),
        (lambda content: b"<html>Not found</html>", "not an IDX file"),
        (lambda content: content[:4] + struct.pack(">3I", 2**31, 2**31, 28), "the limit is 32 GB"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, damage, message):
    path = write_idx(tmp_path, X, y) / "train-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_data(tmp_path)


def test_labels_that_are_too_few_or_absent_are_named(tmp_path):
    with pytest.raises(ValueError, match="20 rows and 19 labels"):
        load_data(write_idx(tmp_path, X, y[1:]))
    (tmp_path / "train-labels-idx1-ubyte").unlink()
    with pytest.raises(ValueError, match="no IDX file of train labels"):
        load_data(tmp_path)


def test_emnist_comes_upright(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (20, 5, 5))
    for file in list(write_idx(tmp_path, upright.transpose(0, 2, 1), np.arange(20) % 2).iterdir()):
        file.rename(file.with_name(f"emnist-digits-{file.name}"))
    data = load_data(tmp_path)
    assert np.array_equal(data.X_test[..., 0], upright[data.rows["test"].index])
