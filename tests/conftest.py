import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from shoal import load_data
from shoal.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def course_values():
    """The check values that CS231n publishes with Assignment 1."""
    return json.loads(Path(__file__).with_name("course-values.json").read_text())


@pytest.fixture(scope="session")
def real_data():
    """Finds a data set in the folder that SHOAL_TEST_DATA names, or skips the test."""

    def find(name):
        folder = os.environ.get("SHOAL_TEST_DATA")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"needs {name} in the folder that SHOAL_TEST_DATA names")
        return Path(folder, name)

    return find


@pytest.fixture(scope="session")
def cifar(real_data):
    return load_data(real_data("cifar-10-batches-bin"))


@pytest.fixture(scope="session")
def digits():
    return load_data("digits")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def shoal(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder; returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def sixteen_cores(monkeypatch):
    """shoal starts threads as on a larger machine."""
    monkeypatch.setattr("shoal.compute.threads.allowed_threads", lambda: 16)
