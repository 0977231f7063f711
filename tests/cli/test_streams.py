"""The program among pipes, closed streams and Windows' ways."""

import errno
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from shoal import LinearClassifier, save_model
from shoal.cli import main

PREDICT = "predict", "model.safetensors"
PROGRAM = sys.executable, "-m", "shoal", *PREDICT, "a.npy"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    X = np.eye(4)
    save_model(LinearClassifier().fit(X, [0, 1, 0, 1]), "model.safetensors")
    np.save("a.npy", X)
    np.save("b.npy", X)


def test_a_pipe_that_nobody_reads_ends_the_program_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        done = subprocess.run(PROGRAM, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_one_line():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run(PROGRAM, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n"), b"No space" in done.stderr) == (2, 1, True)


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
@pytest.mark.parametrize(("closing", "lines"), [(">&-", 0), ("2>&-", 5)])
def test_a_closed_stream_is_no_error(closing, lines):
    done = subprocess.run(["sh", "-c", f'"$@" {closing}', "sh", *PROGRAM], capture_output=True)
    assert (done.returncode, len(done.stdout.splitlines()), done.stderr) == (0, lines, b"")


@pytest.mark.parametrize(("filename", "status", "lines"), [(None, 1, 0), ("a?.csv", 2, 1)])
def test_windows_closed_pipe_is_told_from_a_bad_name(shoal, monkeypatch, filename, status, lines):
    def fail(*arguments, **options):
        raise OSError(errno.EINVAL, "Invalid argument", filename)

    monkeypatch.setattr("shoal.cli.app", fail)
    monkeypatch.setattr(sys, "platform", "win32")
    found, _, err = shoal("--version")
    assert (found, err.count("\n")) == (status, lines)


def test_patterns_are_expanded_on_windows(monkeypatch, capsys):
    monkeypatch.setattr("typer.core.os", SimpleNamespace(name="nt", environ=os.environ))
    monkeypatch.setattr(sys, "argv", ["shoal", *PREDICT, "*.npy"])
    assert (main(), len(capsys.readouterr().out.splitlines())) == (0, 9)
