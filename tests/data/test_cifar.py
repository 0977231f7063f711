import os
import pickle
import tarfile

import numpy as np
import pytest
from helpers import CIFAR_NAMES, archive_of, write_cifar
from numpy.testing import assert_allclose, assert_array_equal

from shoal import load_data


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_each_edition_loads_from_its_folder_its_archive_and_their_parents(
    tmp_path, hundred, binary
):
    folder = write_cifar(tmp_path, hundred, binary)
    archive = archive_of(folder)
    for path in (folder, folder.parent, archive, archive.parent):
        data = load_data(path)
        assert data.classes.tolist() == CIFAR_NAMES
        assert data.y_train.tolist() == np.repeat(range(1 if hundred else 5), 2).tolist()
        assert (data.X_test.shape, data.X_test.dtype) == ((2, 32, 32, 3), np.uint8)
        assert np.argwhere(data.X_train[0]).tolist() == [[0, 1, 1]]
    assert list(archive.parent.iterdir()) == [archive]


def test_two_data_sets_in_one_folder_are_named(tmp_path):
    write_cifar(tmp_path), write_cifar(tmp_path, hundred=True)
    with pytest.raises(ValueError, match="cifar-10-bin and cifar-100-bin"):
        load_data(tmp_path)


def test_a_missing_batch_is_named(tmp_path):
    (write_cifar(tmp_path) / "data_batch_3.bin").unlink()
    with pytest.raises(ValueError, match=r"lacks data_batch_3\.bin"):
        load_data(tmp_path)


@pytest.mark.parametrize("name", ["data_batch_2.bin", "data_batch_2"])
def test_a_cut_off_batch_is_named(tmp_path, name):
    path = write_cifar(tmp_path, binary="." in name) / name
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ValueError, match=f"{name} in .* is not a valid"):
        load_data(tmp_path)


@pytest.mark.parametrize("keep", [0, 200, -5])
def test_a_cut_off_archive_is_refused(tmp_path, keep):
    archive = archive_of(write_cifar(tmp_path))
    archive.write_bytes(archive.read_bytes()[:keep])
    with pytest.raises(ValueError, match="cut short"):
        load_data(archive)


def test_an_archive_that_claims_an_absurd_size_is_refused_with_the_limit(tmp_path):
    member = tarfile.TarInfo("data_batch_1")
    member.size = 2**32
    (tmp_path / "cifar.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(ValueError, match="the limit for CIFAR is 256 MB"):
        load_data(tmp_path / "cifar.tar")


def test_a_pickle_that_calls_anything_else_is_refused_unrun(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (write_cifar(tmp_path, binary=False) / "test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="mkdir"):
        load_data(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_real_editions_agree_with_each_other_and_the_course(cifar, real_data, course_values):
    python = load_data(real_data("cifar-10-batches-py"))
    for name in ("X_train", "y_train", "X_test", "y_test"):
        assert np.array_equal(getattr(python, name), getattr(cifar, name))
    assert_array_equal(python.classes, cifar.classes)
    assert cifar.y_train[:5].tolist() == [6, 9, 9, 4, 1]
    assert cifar.y_test[:5].tolist() == [3, 8, 8, 0, 6]
    mean = cifar.X_train[:49_000].reshape(49_000, -1)[:, :10].mean(axis=0)
    assert_allclose(mean, course_values["mean_image_first10"], atol=1e-8, rtol=0)
