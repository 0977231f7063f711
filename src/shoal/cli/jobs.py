"""What the commands that train models do, and what they say."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shoal.cli import photos
from shoal.cli.drawing import progress_bars, show
from shoal.cli.options import Common, Reading
from shoal.cli.running import as_asked, as_typed, finish
from shoal.cli.terminal import say
from shoal.compute.devices import check_device, check_room
from shoal.compute.limits import limit_threads
from shoal.data.dataset import Dataset
from shoal.data.load import load_with, read_with_origin
from shoal.data.readers.options import Options
from shoal.data.release_splits import ReleaseSplitter
from shoal.data.splits import Splitter
from shoal.data.survey import class_counts
from shoal.estimators import Pretrained, save_model
from shoal.progress import Tasks
from shoal.report import sections
from shoal.report.page import render
from shoal.report.tables import Table
from shoal.tuning import first_release
from shoal.tuning.log import LogRefusedError, written_by_first_release
from shoal.workflows import outputs, pages, reporting
from shoal.workflows import probe as probing
from shoal.workflows import train as training
from shoal.workflows.audit import page as audit_page
from shoal.workflows.audit.job import audit_data
from shoal.workflows.choosing import Interrupted
from shoal.workflows.counts import check_classes
from shoal.workflows.embedding import Embedded, are_real_photos
from shoal.workflows.folder import RunFolder
from shoal.workflows.next_steps import Command
from shoal.workflows.parts import Search
from shoal.workflows.probe_sources import sources
from shoal.workflows.problem import Problem
from shoal.workflows.provenance import provenance
from shoal.workflows.recipes import Recipe, ladder, ladder_on_embeddings
from shoal.workflows.results import Run
from shoal.workflows.tune import cluster, own_recipe, parse_grid, run_name


def train(
    reading: Reading, models: Sequence[str], effort: str, score: str | None, common: Common
) -> None:
    folder = RunFolder(common.out, common.overwrite, "train")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data, problem = _load_to_train(reading, common, tasks)
        _describe(data)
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
            data, problem = _load_to_tune(reading, common, tasks)
            _describe(data)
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


def probe(readings: Sequence[Reading], shots: str | None, draws: int, common: Common) -> None:
    names = [reading.data for reading in readings]
    protocol = probing.Protocol(
        probing.parse_shots(shots, names), draws, common.seed, common.device
    )
    _check_device(common)
    lines: list[probing.Probed] = []
    origins = []
    test_labels: dict[str, list[str]] = {}
    try:
        with limit_threads(common.threads), progress_bars() as tasks:
            options = as_asked(Options(), readings[0], tasks)
            for source in sources(names, options):
                data = source.load(options, probing.SplitterByPlace(common.seed))
                _describe(data)
                test_labels[data.name] = data.classes[data.y_test].astype(str).tolist()
                for remark in probing.remarks(data, protocol):
                    say(remark)
                for line in probing.probe(data, protocol, tasks):
                    lines.append(line)
                origins.append(provenance(data))
                del data  # before the next is read
    except BaseException:
        if lines:
            show(replace(probing.comparison(lines), title="The results so far"), stderr=True)
        raise
    for remark in probing.on_different_tests(test_labels):
        say(remark)
    if not common.json:
        return show(probing.comparison(lines))
    results = {
        "results": [line.as_json() for line in lines],
        "draws": draws,
        "seed": common.seed,
        "data": [origin["data"] for origin in origins],
        "versions": origins[0]["versions"],
    }
    sys.stdout.write(outputs.as_json(results))


def audit(reading: Reading, common: Common) -> None:
    folder = RunFolder(common.out, common.overwrite, "audit")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data, problem = _load_to_train(reading, common, tasks, splitter=None)
        _describe(data)
        embedded = photos.embedded(data, reading, problem.pretrained, tasks)
        folder.claim(f"{data.name}-audit")
        found = audit_data(data, reading.features, embedded, common.seed, tasks)
        table, results = folder.path / outputs.ROWS, found.as_json() | {"seed": common.seed}
        folder.save(audit_page.page(found, table), results, rows=found.as_csv())
    tables = [audit_page.suspects_table(found)] if len(found.suspects) else []
    finish(folder, results, tables, common)
    for line in (audit_page.verdict(found), *audit_page.warnings(found)):
        say(line)
    for advice in audit_page.advice(found, table):
        say(f"{advice.text} Run: {advice.command_line}" if advice.command else advice.text)


def course(source: str, common: Common) -> None:
    from shoal.course.walkthrough import Lesson, walk

    folder = RunFolder(common.out, common.overwrite, "course")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data = load_with(source, Options(tasks=tasks), Splitter(common.seed))
        _describe(data)
        lesson = Lesson(data, common.seed, tasks)
        folder.claim(f"{lesson.data.name}-course")
        parts = list(walk(lesson))
        run, verdict = lesson.run, lesson.findings.verdict
        page = render(f"CS231n Assignment 1 on {run.data.name}", verdict, parts)
        results = run.as_json() | {"checks": lesson.findings.checks}
        folder.save(page, results, partial(save_model, run.results[run.best].model))
    tables = [replace(t, title=t.title or part.title) for part in parts for t in part.tables]
    finish(folder, results, tables, common)
    say("The page describes each experiment, and says why it comes out as it does.")
    say(verdict)


def _load(
    reading: Reading,
    common: Common,
    tasks: Tasks,
    splitter: type[Splitter] | None = Splitter,
    needs_test: bool = True,
    default_size: int = Options.default_size,
) -> tuple[Dataset, Problem]:
    """Without a `splitter`, the data keeps only the splits that it came with."""
    _check_device(common)
    options = as_asked(Options(default_size=default_size), reading, tasks)
    if splitter is None:
        data = read_with_origin(reading.data, options)
    else:
        data = load_with(reading.data, options, splitter(common.seed), needs_test)
    problem = Problem.of(data, seed=common.seed)
    return data, replace(problem, device=common.device, pretrained=_backbone(reading, common))


def _check_device(common: Common) -> None:
    check_device(common.device)
    check_room("", 0, common.device)  # finds a missing card before any data is read


def _backbone(reading: Reading, common: Common) -> Pretrained:
    given = {"backbone": reading.backbone, "size": reading.size, "device": common.device}
    return Pretrained().set_params(**{name: value for name, value in given.items() if value})


def _load_to_train(
    reading: Reading, common: Common, tasks: Tasks, splitter: type[Splitter] | None = Splitter
) -> tuple[Dataset, Problem]:
    """On real photos a large --size is the backbone's, and the data's own pixels stay few."""
    if reading.size and reading.leaves_features_open:
        data, problem = _load(replace(reading, size=None), common, tasks, splitter, False)
        if are_real_photos(data):
            return data, replace(problem, pretrained=_backbone(reading, common))
    return _load(reading, common, tasks, splitter, needs_test=False)


def _load_to_tune(
    reading: Reading, common: Common, tasks: Tasks, splitter: type[Splitter] = Splitter
) -> tuple[Dataset, Problem]:
    """A grid may change the backbone's settings, so its models get the photos themselves."""
    size = Options.default_size
    if reading.features == "pretrained" and splitter is ReleaseSplitter:
        size = first_release.BACKBONE_SIZE
    elif reading.features == "pretrained":
        size = _backbone(reading, common).input_size()
    return _load(reading, common, tasks, splitter, default_size=size)


def _describe(data: Dataset) -> None:
    for line in (reporting.summary(data), *data.understood, *class_counts(data), *data.notes):
        say(line)


def _resumed_from_release(
    reading: Reading, recipe: Recipe, search: Search, common: Common, tasks: Tasks
) -> Run:
    """A log that release 0.1.0 wrote describes that release's splits."""
    data, _ = _load_to_tune(reading, common, tasks, ReleaseSplitter)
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
