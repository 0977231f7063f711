import re
from html import unescape

import numpy as np
import pytest

from shoal import KNNClassifier, save_model
from shoal.cli.drawing import show
from shoal.report.page import Section, render
from shoal.report.tables import Column, Table

# Each name, and how it must be shown. They are short, so that no header abridges them.
NAMES = {
    "\x1b[2Ja": r"\x1b[2Ja",
    "\x9b2J": r"\x9b2J",
    "a\r\nb": r"a\r\nb",
    "a\u202eb": r"a\u202eb",
    "[b]x": "[b]x",
    "[/x]": "[/x]",
    ":cat:": ":cat:",
    "<i>&lt;": "<i>&lt;",
    ">50K": ">50K",
    ">": ">",
}


def test_class_names_head_the_confusion_table_as_text(shoal):
    X, y = np.eye(len(NAMES)), np.array(list(NAMES))
    np.savez("a.npz", X=X, y=y)
    save_model(KNNClassifier(1).fit(X, y), "knn.safetensors")
    status, out, _ = shoal("evaluate", "knn.safetensors", "a.npz")
    (header,) = [line for line in out.split("\n") if "true \\ predicted" in line]
    assert status == 0
    assert sorted(header.split()[3:]) == sorted(NAMES.values())
    assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize(("name", "shown"), NAMES.items())
def test_every_part_of_a_table_shows_a_name_as_text(name, shown, capsys):
    table = Table([Column(name)], [[name], ["a much longer cell"]], note=name, title=name)
    show(table)
    lines = [line.rstrip() for line in capsys.readouterr().out.split("\n")]
    assert (lines.count(shown), lines.count(f" {shown}")) == (2, 2)  # and so to the left

    page = render("", "", [Section("", tables=[table])])
    for tag in ("h3", "th", "td", 'p class="note"'):
        assert unescape(re.search(f"<{tag}>([^<]*)</", page)[1]) == shown
