import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from shoal import load_data
from shoal.data.readers import array_files

RNG = np.random.default_rng(0)
y = np.arange(300) % 3
X = (RNG.normal(size=(300, 50)) + y[:, None]).astype(np.float16)
ARRAYS = {"x_train": X[:200], "y_train": y[:200], "x_test": X[200:], "y_test": y[200:]}


def save_tensors(path, arrays):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, path)


SAVERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "a.pt": save_tensors,
}


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(array_files, "MAPPED_FROM", 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("name", SAVERS)
def test_a_mapped_file_gives_what_a_loaded_one_gives(shoal, monkeypatch, name, dtype):
    SAVERS[name](name, {k: a.astype(dtype) if k[0] == "x" else a for k, a in ARRAYS.items()})
    _, loaded, _ = shoal("probe", name, "--json")
    monkeypatch.setattr(array_files, "MAPPED_FROM", 1)
    assert shoal("probe", name, "--json")[1] == loaded
    data = load_data(name)
    assert_array_equal(data.X_test, X[200:])
    if (maps := Path("/proc/self/maps")).exists():
        assert str(Path(name).resolve()) in maps.read_text()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_other_orders_and_text_are_read_right(all_are_large, tmp_path, save):
    names = np.array(["a", "bb", "c"])[y]
    save(tmp_path / "a.npz", x_train=np.asfortranarray(X), y_train=names, x_test=X, y_test=names)
    data = load_data(tmp_path / "a.npz")
    assert_array_equal(data.X_train, X)
    assert_array_equal(data.classes[data.y_train], names)


def test_damage_to_a_mapped_member_is_noticed(all_are_large, tmp_path):
    np.savez(path := tmp_path / "a.npz", **ARRAYS)
    content = bytearray(path.read_bytes())
    content[10_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="cut short or damaged"):
        load_data(path)


@pytest.mark.parametrize(
    "command", ["probe", "train --effort quick --model knn --model softmax --model net"]
)
def test_the_commands_never_copy_a_mapped_file(shoal, monkeypatch, command):
    for module in ("estimators.linear_problem", "neighbors.coded", "neighbors.euclidean"):
        monkeypatch.setattr(f"shoal.{module}.KEPT_BYTES", 0)
    rng, peaks = np.random.default_rng(0), []
    for rows in (12_000, 12_000, 60_000):
        Path(folder := f"data{len(peaks)}").mkdir()
        for part, count in {"train": rows, "val": 30, "test": 30}.items():
            labels = np.arange(count) % 2
            values = rng.random((count, 256), np.float32) + 0.1 * labels[:, None]
            np.save(f"{folder}/x_{part}", values.astype(np.float16))
            np.save(f"{folder}/y_{part}", labels)
        if peaks:  # the first run only imports and compiles
            tracemalloc.start()
        status, out, err = shoal(*command.split(), folder, "--json", "--threads", 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert status == 0, err
        assert len(json.loads(out)["results"]) >= 2
    assert peaks[2] - peaks[1] < 48_000 * 256  # half of what the file grew by


def test_a_large_file_is_checked_with_progress_and_a_bad_row_keeps_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.data.survey.MANY_VALUES", 2000)
    np.savez(path := tmp_path / "a.npz", X=X, y=y)
    shares = []
    load_data(path, tasks=lambda name: shares.append)
    assert (shares == sorted(shares), len(shares) > 5, shares[-1]) == (True, True, 1)
    np.savez(path, X=np.where(np.arange(300)[:, None] == 217, np.nan, X), y=y)
    with pytest.raises(ValueError, match="row 217 contains NaN"):
        load_data(path)
