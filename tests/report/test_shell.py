"""Real shells read the advice's commands back as their words."""

import base64
import json
import os
import shutil
import subprocess
import sys

import pytest

from shoal.report.page import Advice
from shoal.report.shell import unix_word, windows_word
from shoal.text import inert

PLAIN = [
    "my  photos",
    "it's",
    "a\\b",
    "hidden=8,16",
    "a&b;(c)|d",
    "@a",
    "#1",
    "--top",
    "1e-3",
    "猫",
]
ESCAPED = ["$HOME `x`", "猫's\n\\\x1b7", 'a "b" “c”']
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def line(quote, words):
    return inert(" ".join(map(quote, [sys.executable, "-c", ECHO, *words])))


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
def test_bash():
    words = [*PLAIN, *ESCAPED, "", "*"]
    assert json.loads(subprocess.check_output(["bash", "-c", line(unix_word, words)])) == words


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_powershell(monkeypatch):
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    words = [*PLAIN, *ESCAPED, ""]
    script = base64.b64encode(f"& {line(windows_word, words)}".encode("utf-16-le")).decode()
    printed = subprocess.check_output(["pwsh", "-NoProfile", "-EncodedCommand", script])
    assert json.loads(printed) == words


@pytest.mark.skipif(os.name != "nt", reason="needs cmd")
def test_cmd():
    words = [*PLAIN, "", "my photos\\"]
    assert json.loads(subprocess.check_output(line(windows_word, words), shell=True)) == words


@pytest.mark.parametrize(
    ("platform", "expected"),
    [("darwin", r"shoal train 'C:\my photos\'"), ("win32", r'shoal train "C:\my photos\\"')],
)
def test_advice_is_quoted_for_the_system_that_wrote_it(platform, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert Advice("", ["shoal", "train", "C:\\my photos\\"]).command_line == expected
