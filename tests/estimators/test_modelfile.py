import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from helpers import blobs
from numpy.testing import assert_array_equal
from safetensors import safe_open
from sklearn.exceptions import NotFittedError

from shoal import PCA, KNNClassifier, LinearClassifier, Model, NetClassifier, load_model, save_model


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    save_model(LinearClassifier().fit(*blobs()), path)
    return path


@pytest.mark.parametrize(
    "model",
    [
        KNNClassifier(np.int64(3), metric="cosine", weights="exp"),
        LinearClassifier(),
        NetClassifier((16, 8), activation="sigmoid"),
        Model(NetClassifier(), pca=PCA(12, whiten=0.5)),
    ],
    ids=repr,
)
def test_a_loaded_model_gives_the_same_probabilities(model, digits, tmp_path):
    model.fit(digits.X_train, digits.y_train)
    save_model(model, tmp_path / "new" / "m.safetensors")
    loaded = load_model(tmp_path / "new" / "m.safetensors")
    assert_array_equal(loaded.predict_proba(digits.X_test), model.predict_proba(digits.X_test))


@pytest.mark.parametrize(
    "names",
    [
        np.array([-1, 7, 42], np.int8),
        np.array(["007", "7", "猫"]),
        np.array(["a", "b", "c"], object),
        np.array(["a\ud800", "", "b\n"]),
        np.array([b"caf\xe9", b"\xff\x00a", b"c"]),
        np.array([0, 2**63, 2**64 - 1], np.uint64),
        np.array([-1, 2, 300], np.float16),
        np.array([-1, 2, 300], np.longdouble),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[ns]"),
        np.array([1, 2, 3], "timedelta64[h]"),
    ],
)
def test_labels_keep_their_values_and_type(names, tmp_path):
    X, y = blobs(spread=9)
    save_model(KNNClassifier().fit(X, names[y]), tmp_path / "m")
    assert_array_equal(load_model(tmp_path / "m").predict(X), names[y], strict=True)


def test_a_loaded_model_refuses_columns_in_another_order(tmp_path):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    save_model(LinearClassifier().fit(frame, y), tmp_path / "m")
    assert load_model(tmp_path / "m").predict_proba(frame).shape == (120, 3)
    with pytest.raises(ValueError, match="same order"):
        load_model(tmp_path / "m").predict(frame[list("bacdef")])


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_cut_off_file_is_refused(saved, keep):
    saved.write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(ValueError, match="cut short"):
        load_model(saved)


def test_a_flipped_bit_is_refused(saved):
    content = bytearray(saved.read_bytes())
    content[-3] ^= 1
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load_model(saved)


def test_a_pickle_is_refused_without_being_run(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    saved.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="never opens pickles"):
        load_model(saved)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": "3"}, "version 3.*upgrade shoal"),
        ({"format": "pt"}, "not a shoal model"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(saved, change, message):
    with safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load(saved.read_bytes())
    saved.write_bytes(safetensors.numpy.save(tensors, metadata | change))
    with pytest.raises(ValueError, match=message):
        load_model(saved)


def test_a_failed_save_leaves_the_earlier_model_and_no_litter(saved, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save_model(KNNClassifier(), saved)

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save_model(KNNClassifier().fit(*blobs()), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["the disk fills", "it is killed"])
def test_the_earlier_model_survives_a_save_that_ends_half_way(saved, handler):
    before = saved.read_bytes()
    code = f"""
import resource, signal, sys, numpy, shoal
model = shoal.KNNClassifier().fit(numpy.ones((999, 999), "u1"), numpy.arange(999) % 2)
save = shoal.save_model
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
save(model, sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert (
        done.returncode == -signal.SIGXFSZ if handler == "SIG_DFL" else "too large" in done.stderr
    )
    assert saved.read_bytes() == before
