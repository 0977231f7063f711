import pytest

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
    assert lines[:2] == ["work ...", "work: 0%, about 2.8 h left"]
    assert lines[-1].endswith("min left")
    assert 10 < len(lines) < 50


def test_a_terminals_bar_shows_the_time_left(clock, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with drawing.progress_bars() as tasks:
        progress = tasks("{work}")
        clock[0] = 10
        progress(0.25)
    shown = capsys.readouterr().err
    assert "{work}" in shown
    assert "about 30 s left" in shown
