"""`shoal evaluate`. It trains and draws nothing, so it needs no scikit-learn or Matplotlib."""

from pathlib import Path

from shoal.cli.drawing import progress_bars
from shoal.cli.options import Common, Reading
from shoal.cli.running import as_asked, as_typed, finish
from shoal.cli.terminal import say
from shoal.compute.limits import limit_threads
from shoal.predict.file import load_predictor
from shoal.workflows.evaluate import evaluate
from shoal.workflows.evaluation_report import evaluation_page, evaluation_tables
from shoal.workflows.folder import RunFolder
from shoal.workflows.predict import options_for


def evaluate_model(path: Path, reading: Reading, common: Common) -> None:
    folder = RunFolder(common.out, common.overwrite, "evaluate")
    predictor = load_predictor(path)
    with folder, limit_threads(common.threads), progress_bars() as tasks:
        options = as_asked(options_for(predictor), reading, tasks)
        found = evaluate(predictor, reading.data, options)
        folder.claim(f"{found.data.name}-evaluate")
        results = found.as_json()
        page = evaluation_page(found, as_typed("evaluate", reading, common, path, {}))
        folder.save(page, results)
    for line in (*found.data.understood, *found.data.notes):
        say(line)
    finish(folder, results, evaluation_tables(found), common)
