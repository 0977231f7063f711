"""What the commands that read labelled data have in common."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from shoal.cli.drawing import show
from shoal.cli.options import Common, Reading
from shoal.cli.terminal import say
from shoal.data.readers.options import Options
from shoal.progress import Tasks
from shoal.report.tables import Table
from shoal.workflows import outputs
from shoal.workflows.folder import RunFolder
from shoal.workflows.next_steps import READING, Command


def as_asked(options: Options, reading: Reading, tasks: Tasks) -> Options:
    names = "size", "label", "group", "ignore", "skip_bad"
    return replace(options, tasks=tasks, **{name: getattr(reading, name) for name in names})


def as_typed(
    name: str, reading: Reading, common: Common, model: Path, own: dict[str, Any]
) -> Command:
    """The user's command, without --out, for the report's advice."""
    options = {option: getattr(reading, option) for option in READING}
    device = None if common.device == "cpu" else common.device
    shared = {"seed": common.seed, "device": device, "threads": common.threads}
    return Command(name, reading.data, options | own | shared, model)


def finish(folder: RunFolder, results: dict[str, Any], tables: list[Table], common: Common) -> None:
    if common.json:
        sys.stdout.write(outputs.as_json(results))
    else:
        for table in tables:
            show(table)
    say(f"Saved {', '.join(folder.saved)} in {folder.path}")
