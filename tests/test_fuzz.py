"""Damaged files give a result or a clear error, in bounded time and memory."""

import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from helpers import archive_of, blobs, write_cifar, write_idx
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shoal import KNNClassifier, NetClassifier, Sweep, load_data, load_model, save_model

X, y = blobs(n=40)
SWEEP = Sweep(KNNClassifier(), {"n_neighbors": [1, 3]}, cv=2)
WORDS = [b"\xff\xff\xff\x7f", b"\0\0\0\0", b"null", b"-1", b"1e999", b'"', b"[", b"\n", b",", b"r"]
edits = st.lists(
    st.tuples(
        st.integers(0, 400) | st.integers(-400, 20_000),
        st.integers(0, 4) | st.just(10**6),
        st.binary(max_size=4) | st.sampled_from(WORDS),
    ),
    min_size=1,
    max_size=3,
)


def make(kind, folder):
    """The file to damage, and how to read it."""
    path = folder / f"file.{kind}"
    if kind == "model":
        save_model(NetClassifier(2, epochs=1).fit(X, y), path)
        return path, lambda: load_model(path).predict(X)
    if kind == "log":
        SWEEP.set_params(log=path).fit(X, y)
        return path, lambda: SWEEP.fit(X, y)
    if kind.startswith("idx"):
        path = min(write_idx(folder, np.ones((40, 2, 2)), y, zipped=kind == "idx.gz").iterdir())
    elif kind == "npz":
        np.savez_compressed(path, X=X[:, :1].round(), y=y)
    elif kind == "csv":
        path.write_text("a,b,label\n" + "".join(f"{i % 7}.5,{i % 5},{i % 2}\n" for i in range(40)))
    elif kind == "tar":
        path = archive_of(write_cifar(folder))
    else:
        path = write_cifar(folder, binary=kind.endswith(("bin", "txt"))) / kind
        return path, lambda: load_data(folder)
    return path, lambda: load_data(path)


CIFAR = ["tar", "data_batch_1", "batches.meta", "test_batch.bin", "batches.meta.txt"]


@pytest.fixture(params=["model", "log", "idx", "idx.gz", "npz", "csv", *CIFAR])
def target(request, tmp_path):
    path, read = make(request.param, tmp_path)
    read()
    return path, path.read_bytes(), read


@settings(
    max_examples=150, deadline=5000, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(edits=edits)
def test_a_damaged_file_gives_a_result_or_a_value_error(target, edits):
    path, content, read = target
    for start, length, replacement in edits:
        start %= len(content) + 1
        content = content[:start] + replacement + content[start + length :]
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with suppress(ValueError):
            read()
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
