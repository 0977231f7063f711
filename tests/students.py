"""Students' packages for `shoal check`, written out from the files in `course/students`."""

import re
from pathlib import Path

from shoal.course.check.judging import check_package


def write_package(folder, style="plain", edits=()):
    """Each edit is the text to replace, which must occur once, and its replacement."""
    text = (Path(__file__).parent / "course/students" / f"{style}.txt").read_text("utf-8")
    for old, new in edits:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    _, *parts = re.split(r"(?m)^=== (.*)\n", text)
    for name, source in zip(parts[::2], parts[1::2], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source, "utf-8")
    return folder


def judge(folder, style="plain", edits=()):
    results = check_package(write_package(folder / "cs231n", style, edits))
    return {result.name: result for result in results}


def not_right(results):
    return {name: result.status for name, result in results.items() if result.status != "right"}


def first_line(function, line):
    """The edit that starts a function of the plain package, given by its def, with `line`."""
    indent = " " * (8 if "self" in function else 4)
    return f"def {function}:\n", f"def {function}:\n{indent}{line}\n"
