"""Printing what `shoal check` finds: a student's hints, or a teacher's table."""

import csv
import io
import json
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

from shoal.cli.drawing import progress_bars, show
from shoal.course.check.catalog import CHECKS
from shoal.course.check.folders import find_package
from shoal.course.check.judging import Result, Status, check_package
from shoal.report.tables import Table
from shoal.text import LINE, cell_text, inert, listing

STATUSES = get_args(Status)


@dataclass(frozen=True)
class Submission:
    path: str
    results: list[Result]

    @property
    def counts(self) -> list[int]:
        return [sum(result.status == status for result in self.results) for status in STATUSES]

    @property
    def faulty(self) -> list[Result]:
        return [result for result in self.results if result.status in ("wrong", "error")]


def print_verdicts(folders: Sequence[Path], as_json: bool, as_csv: bool) -> int:
    """Returns the exit status."""
    if as_json and as_csv:
        raise ValueError("give --json or --csv, not both")
    for folder in folders:
        if not folder.exists():
            raise ValueError(f"there is no folder {folder}")
    if len(folders) == 1:
        submissions = [Submission(str(folders[0]), check_package(find_package(folders[0])))]
    else:
        submissions = _check_all(folders)
    if as_json:
        sys.stdout.write(json.dumps({"submissions": list(map(asdict, submissions))}, indent=2))
        sys.stdout.write("\n")
    elif as_csv:
        _print_csv(submissions)
    elif len(submissions) == 1:
        _print_hints(submissions[0])
    else:
        _print_table(submissions)
    return int(any(submission.faulty for submission in submissions))


def _check_all(folders: Sequence[Path]) -> list[Submission]:
    """A folder without a package gets a row too, so that it neither stops the rest nor is lost."""
    submissions = []
    with progress_bars() as start:
        progress = start(f"Checking {len(folders)} folders")
        for folder in folders:
            try:
                results = check_package(find_package(folder))
            except (ValueError, OSError) as error:
                results = [Result("cs231n", "error", str(error))]
            submissions.append(Submission(str(folder), results))
            progress(len(submissions) / len(folders))
    return submissions


def _print_hints(submission: Submission) -> None:
    width = max(map(len, STATUSES)) + 2
    indent = " " * (width + 2)
    lines = []
    for result in submission.results:
        lines.append(f"{result.status:{width}}{result.name}")
        hint = inert(result.hint)
        lines += textwrap.wrap(hint, LINE, initial_indent=indent, subsequent_indent=indent)
    totals = zip(STATUSES, submission.counts, strict=True)
    lines += ["", ", ".join(f"{status}: {count}" for status, count in totals)]
    sys.stdout.write("\n".join(lines) + "\n")


def _print_table(submissions: Sequence[Submission]) -> None:
    def faults(submission: Submission) -> str:
        if submission.results[0].name == "cs231n":
            return submission.results[0].hint
        return listing([result.name for result in submission.faulty])

    headers = ["Folder", *(f">{status.capitalize()}" for status in STATUSES), "Wrong or in error"]
    rows = [[each.path, *map(str, each.counts), faults(each)] for each in submissions]
    show(Table(headers, rows, note="For the hints, check one folder, or add --csv."))


def _print_csv(submissions: Sequence[Submission]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # a file must be able to hold any name
    names = [check.name for check in CHECKS]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", *STATUSES, *names, "hints"])
    for submission in submissions:
        status = {result.name: result.status for result in submission.results}
        hints = " | ".join(f"{r.name}: {r.hint}" for r in submission.results if r.hint)
        row = [submission.path, *submission.counts, *(status.get(n, "") for n in names), hints]
        writer.writerow(map(cell_text, row))
