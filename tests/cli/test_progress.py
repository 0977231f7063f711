import numpy as np
import pytest

from shoal import LinearClassifier, Sweep
from shoal.cli import drawing


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(drawing, "monotonic", lambda: now[0])
    return now


def test_a_log_gets_a_few_plain_lines_with_the_time_left(clock, capsys):
    with drawing.progress_bars() as tasks:
        progress = tasks("work")
        for clock[0] in range(10_001):
            progress(clock[0] / 10_000)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["work ...", "work: 1%, about 2.8 h left"]
    assert lines[-1].endswith("min left")
    assert 10 < len(lines) < 50


@pytest.mark.parametrize("start", [15, 90])
@pytest.mark.parametrize("steps", [10, 1000])
def test_a_slow_start_never_gives_an_estimate_far_too_long(clock, start, steps):
    time_left, work, shown = drawing.TimeLeft(), 100, 0
    for step in range(1, steps):
        clock[0] = start + work * step / steps
        if text := time_left.at(step / steps):
            _, number, unit, _ = text.split()
            estimate = float(number) * {"s": 1, "min": 60, "h": 3600}[unit]
            assert estimate <= 2.5 * (start + work - clock[0]) + 1
            shown += 1
    assert shown


def test_a_terminals_bar_shows_the_time_left(clock, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with drawing.progress_bars() as tasks:
        progress = tasks("{work}")
        clock[0] = 5
        progress(0.125)
        clock[0] = 10
        progress(0.25)
    shown = capsys.readouterr().err
    assert "{work}" in shown
    assert "about 30 s left" in shown


@pytest.mark.parametrize("loss", ["softmax", "svm"])
def test_progress_moves_within_one_solve(loss, digits):
    shares = []
    sweep = Sweep(LinearClassifier(loss), {"reg": [1e-3]})
    sweep.fit(digits.X_train, digits.y_train, digits.X_test, digits.y_test, progress=shares.append)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert np.diff(shares).max() < 0.5
    assert len(set(shares)) > 10
