"""What the commands that write a report do, and what they say."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shoal.cli.options import Common, Reading
from shoal.cli.terminal import progress_bars, say, show
from shoal.compute.devices import check_device, check_room
from shoal.compute.limits import limit_threads
from shoal.data.dataset import Dataset
from shoal.data.load import load_with
from shoal.data.readers.options import Options
from shoal.data.survey import class_counts
from shoal.estimators import Model, load_model
from shoal.features import Pretrained
from shoal.progress import Tasks
from shoal.report import sections
from shoal.report.page import render
from shoal.report.tables import Table
from shoal.tuning.log import LogRefusedError
from shoal.workflows import evaluate as evaluating
from shoal.workflows import outputs, reporting
from shoal.workflows import train as training
from shoal.workflows.predict import options_for
from shoal.workflows.recipes import Problem, ladder
from shoal.workflows.results import Run
from shoal.workflows.tune import cluster, own_recipe, parse_grid, run_name


def train(reading: Reading, models: Sequence[str], effort: str, common: Common) -> None:
    outputs.check_folder(common.out, common.overwrite)
    with limit_threads(common.threads), progress_bars() as tasks:
        data, problem = _load(reading, common, tasks)
        recipes = ladder(replace(problem, effort=effort), models, reading.features)
        folder = outputs.claim_folder(common.out, data.name, common.overwrite)
        run = training.train(data, recipes, training.Search(common.seed), tasks)
    _finish_run(run, [], folder, common)


def tune(
    reading: Reading,
    model: str,
    axes: Sequence[str],
    search: training.Search,
    scheduler: str | None,
    common: Common,
) -> None:
    if search.contiguous and reading.group:
        raise ValueError("--contiguous folds cannot keep groups whole; drop it or --group")
    grid, features = parse_grid(axes), reading.features or "pixels"
    # Any images will do to find a mistake in the grid before the data is read.
    search.sweep(own_recipe(Problem(1, (32, 32, 3), 2), model, features, grid)).trials()
    outputs.check_folder(common.out, common.overwrite, resumable=True)
    try:
        with cluster(scheduler), limit_threads(common.threads), progress_bars() as tasks:
            data, problem = _load(reading, common, tasks)
            recipe = own_recipe(problem, model, features, grid)
            name = run_name(data.name, reading, model, axes, search)
            folder = outputs.claim_folder(common.out, name, common.overwrite, resumable=True)
            if (log := folder / outputs.LOG).exists():
                say(f"Resuming from {log}")
            try:
                run = training.train(data, [recipe], replace(search, log=log), tasks)
            except LogRefusedError:
                if not common.overwrite:
                    raise
                say("That log is of another sweep, so this one starts afresh.")
                outputs.discard_log(folder)
                run = training.train(data, [recipe], replace(search, log=log), tasks)
    except training.Interrupted as stop:
        if stop.trials:
            show(replace(sections.trials_table(stop.trials), title="The best so far"), stderr=True)
        say("Interrupted. Run the same command again to resume.")
        raise
    _finish_run(run, [sections.trials_table(run.results[0].trials)], folder, common)


def evaluate(path: Path, source: str, label: str | None, skip_bad: bool, common: Common) -> None:
    outputs.check_folder(common.out, common.overwrite)
    model = load_model(outputs.model_file(path))
    with limit_threads(common.threads), progress_bars() as tasks:
        options = replace(options_for(model), label=label, skip_bad=skip_bad, tasks=tasks)
        found = evaluating.evaluate(model, source, options)
    for note in found.data.notes:
        say(note)
    page, tables = reporting.evaluation_page(found, path), reporting.evaluation_tables(found)
    folder = outputs.claim_folder(common.out, f"{found.data.name}-evaluate", common.overwrite)
    _finish(folder, None, page, found.as_json(), tables, common)


def course(source: str, common: Common) -> None:
    from shoal.course.walkthrough import Lesson, walk

    outputs.check_folder(common.out, common.overwrite)
    with limit_threads(common.threads), progress_bars() as tasks:
        lesson = Lesson(load_with(source, Options(tasks=tasks), common.seed), common.seed, tasks)
        folder = outputs.claim_folder(common.out, f"{lesson.data.name}-course", common.overwrite)
        parts = list(walk(lesson))
    run = lesson.run
    tables = [replace(t, title=t.title or part.title) for part in parts for t in part.tables]
    page = render(f"CS231n Assignment 1 on {run.data.name}", lesson.verdict, parts)
    results = run.as_json() | {"checks": lesson.checks}
    _finish(folder, run.results[run.best].model, page, results, tables, common)
    say(lesson.verdict)


def _load(reading: Reading, common: Common, tasks: Tasks) -> tuple[Dataset, Problem]:
    check_device(common.device)
    check_room("", 0, common.device)  # finds a missing card before any data is read
    pretrained = Pretrained()
    pretrained.set_params(
        backbone=reading.backbone or pretrained.backbone, size=reading.size or pretrained.size
    )
    options = Options(reading.size, label=reading.label, group=reading.group, tasks=tasks)
    if reading.features == "pretrained":
        options = replace(options, default_size=pretrained.size)
    data = load_with(reading.data, replace(options, skip_bad=reading.skip_bad), common.seed)
    for line in (repr(data), class_counts(data), *data.notes):
        say(line)
    problem = Problem.of(data, seed=common.seed)
    return data, replace(problem, device=common.device, pretrained=pretrained)


def _finish_run(run: Run, tables: list[Table], folder: Path, common: Common) -> None:
    for result in run.results:
        for error in dict.fromkeys(trial["error"] for trial in result.trials if trial["error"]):
            say(f"Dropped a setting: {error}")
    model, tables = run.results[run.best].model, [*tables, reporting.comparison(run)]
    _finish(folder, model, reporting.run_page(run), run.as_json(), tables, common)
    for hint in reporting.hints(run):
        say(hint)


def _finish(
    folder: Path,
    model: Model | None,
    page: str,
    results: dict[str, Any],
    tables: list[Table],
    common: Common,
) -> None:
    written = outputs.write_run(folder, model, page, results)
    if common.json:
        sys.stdout.write(outputs.as_json(results))
    else:
        for table in tables:
            show(table)
    say(f"Saved {', '.join(written)} in {folder}")
