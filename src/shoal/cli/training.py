"""`shoal train` and `shoal tune`: what they do, and what they say."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shoal.cli import photos
from shoal.cli.drawing import progress_bars, show
from shoal.cli.loading import describe, load_to_train, load_to_tune
from shoal.cli.options import Common, Reading
from shoal.cli.running import as_typed, finish
from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.data.release_splits import ReleaseSplitter
from shoal.estimators import save_model
from shoal.progress import Tasks
from shoal.report import sections
from shoal.report.tables import Table
from shoal.tuning.log import LogRefusedError, written_by_first_release
from shoal.workflows import pages, reporting
from shoal.workflows import train as training
from shoal.workflows.choosing import Interrupted
from shoal.workflows.counts import check_classes
from shoal.workflows.embedding import Embedded
from shoal.workflows.folder import RunFolder
from shoal.workflows.next_steps import Command
from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import Recipe, ladder, ladder_on_embeddings
from shoal.workflows.results import Run
from shoal.workflows.tune import cluster, own_recipe, parse_grid, run_name


def train(
    reading: Reading, models: Sequence[str], effort: str, score: str | None, common: Common
) -> None:
    folder = RunFolder(common.out, common.overwrite, "train")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data, problem = load_to_train(reading, common, tasks)
        describe(data)
        check_classes(data)
        embedded = photos.embedded(data, reading, problem.pretrained, tasks)
        data = photos.split_by_embeddings(data, embedded, common.seed)
        search = Search.suiting(data, common.seed, score)
        problem = replace(problem, rows=len(data.rows["train"]))
        problem = replace(problem, effort=effort, folds=search.folds or 1, score=search.score)
        if embedded:
            recipes = ladder_on_embeddings(
                problem, embedded.step.width, models, not reading.features
            )
        else:
            recipes = ladder(problem, models, reading.features)
        for line in reporting.plan(data, search, recipes, models):
            say(line)
        folder.claim(data.name)
        run = training.train(data, recipes, search, tasks, embedded)
        own = {"model": models, "effort": None if effort == "standard" else effort, "score": score}
        results = _save_run(
            run, folder, as_typed("train", reading, common, folder.path, own), embedded
        )
    _finish_run(run, results, [], folder, common)


def tune(
    reading: Reading,
    model: str,
    axes: Sequence[str],
    search: Search,
    scheduler: str | None,
    common: Common,
) -> None:
    if search.contiguous and reading.group:
        raise ValueError("--contiguous folds cannot keep groups whole; drop it or --group")
    grid, features = parse_grid(axes), reading.features or "pixels"
    # Any images will do to find a mistake in the grid before the data is read.
    search.sweep(own_recipe(Problem(1, (32, 32, 3), 2), model, features, grid)).check_settings()
    folder = RunFolder(common.out, common.overwrite, "tune")
    try:
        with folder, cluster(scheduler), limit_threads(common.threads), progress_bars() as tasks:
            data, problem = load_to_tune(reading, common, tasks)
            describe(data)
            if "val" in data.rows and (search.folds or search.contiguous):
                say("The folds are cut from train, so val is not used.")
            recipe = own_recipe(problem, model, features, grid)
            scored = [] if search.score == "accuracy" else [search.score]
            name = run_name(data.name, reading, model, axes, search, *reading.ignore, *scored)
            folder.claim(name)
            embedded = None
            if features == "pretrained":  # fills the cache, where there is a bar to watch
                embedded = photos.embedded(data, reading, problem.pretrained, tasks)
                data = photos.split_by_embeddings(data, embedded, common.seed)
            if (log := folder.log()).exists():
                say(f"Resuming from {log}")
            try:
                logged = replace(search, log=log)
                try:
                    run = training.train(data, [recipe], logged, tasks)
                except LogRefusedError:
                    if not written_by_first_release(log):
                        raise
                    run = _resumed_from_release(reading, recipe, logged, common, tasks)
            except LogRefusedError:
                if not common.overwrite:
                    raise
                say("That log is of another sweep, so this one starts afresh.")
                log = folder.log(afresh=True)
                run = training.train(data, [recipe], replace(search, log=log), tasks)
            own = {"model": model, "grid": axes, **_search_options(search)}
            command = as_typed("tune", reading, common, folder.path, own)
            results = _save_run(run, folder, command, embedded)
    except Interrupted as stop:
        if stop.trials:
            table = sections.trials_table(stop.trials, search.score)
            show(replace(table, title="The best so far"), stderr=True)
        say("Interrupted. Run the same command again to resume.")
        raise
    table = sections.trials_table(run.results[0].trials, search.score)
    _finish_run(run, results, [table], folder, common)


def _resumed_from_release(
    reading: Reading, recipe: Recipe, search: Search, common: Common, tasks: Tasks
) -> Run:
    """A log that release 0.1.0 wrote describes that release's splits."""
    data, _ = load_to_tune(reading, common, tasks, ReleaseSplitter)
    if recipe.model in ("softmax", "svm"):  # that release's `tune` trained these by AdamW
        recipe.estimator.set_params(classifier__optimizer="adamw")
    run = training.train(data, [recipe], replace(search, splitter=ReleaseSplitter), tasks)
    say("That log is from shoal 0.1.0, so this run kept that release's splits.")
    return run


def _search_options(search: Search) -> dict[str, Any]:
    options = {name: getattr(search, name) for name in ("draws", "contiguous", "halving")}
    score = None if search.score == "accuracy" else search.score
    return options | {"cv": search.folds, "score": score}


def _save_run(
    run: Run, folder: RunFolder, command: Command, embedded: Embedded | None
) -> dict[str, Any]:
    results = run.as_json()
    page = pages.run_page(run, command, embedded)
    folder.save(page, results, partial(save_model, run.results[run.best].model))
    return results


def _finish_run(
    run: Run, results: dict[str, Any], tables: list[Table], folder: RunFolder, common: Common
) -> None:
    for result in run.results:
        for error in dict.fromkeys(trial["error"] for trial in result.trials if trial["error"]):
            say(f"Dropped a setting: {error}")
    finish(folder, results, [*tables, *reporting.run_tables(run)], common)
    for hint in reporting.hints(run):
        say(hint)
