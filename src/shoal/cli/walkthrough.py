"""`shoal course`: what it does, and what it says."""

from dataclasses import replace
from functools import partial

from shoal.cli.drawing import progress_bars
from shoal.cli.loading import describe
from shoal.cli.options import Common
from shoal.cli.running import finish
from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.course.walkthrough import Lesson, walk
from shoal.data.load import load_with
from shoal.data.readers.options import Options
from shoal.data.splits import Splitter
from shoal.estimators import save_model
from shoal.report.page import render
from shoal.workflows.folder import RunFolder


def course(source: str, common: Common) -> None:
    folder = RunFolder(common.out, common.overwrite, "course")
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        data = load_with(source, Options(tasks=tasks), Splitter(common.seed))
        describe(data)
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
