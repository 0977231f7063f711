"""Damaged files give a result, or an error of shoal's own that names them, in bounded memory."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from damage import SAMPLES, damaged, damaged_inside, is_clear

ROUNDS = 24


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_result_or_a_clear_error(name, tmp_path):
    (folder := tmp_path / "sample").mkdir()
    path, read = SAMPLES[name](folder / name)
    read()
    content, is_zip, rng = path.read_bytes(), zipfile.is_zipfile(path), np.random.default_rng(0)
    unclear, refused = [], 0
    tracemalloc.start()
    try:
        for i in range(ROUNDS):
            path.write_bytes((damaged_inside if is_zip and i % 2 else damaged)(content, rng))
            try:
                read()
            except (ValueError, OSError) as error:
                refused += 1
                if not is_clear(error, path.name, path.stem, folder.name):
                    unclear.append(error)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not unclear
    assert refused
    assert peak < 2**27
