"""The commands."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from shoal import __version__
from shoal.cli.options import Data, Json, ModelName, Out, Overwrite, Seed, Threads

if TYPE_CHECKING:
    from pathlib import Path

    from shoal.workflows.train import Run

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def shoal(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Exact, fast shallow classifiers for images and embeddings. Try: shoal train"""
    if version:
        typer.echo(f"shoal {__version__}")
        raise typer.Exit


@app.command()
def train(
    data: Data = "digits",
    model: Annotated[
        list[ModelName] | None,
        Option(metavar="KIND", help="Only knn, softmax, svm or net; may be repeated."),
    ] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Tune and train each kind of model, compare them, and save the best."""
    from shoal.cli.terminal import progress_bars, say
    from shoal.data import load_data
    from shoal.threads import limit_threads
    from shoal.workflows import train as job
    from shoal.workflows.outputs import claim_folder
    from shoal.workflows.recipes import MODELS, recipe

    with limit_threads(threads), progress_bars() as tasks:
        dataset = load_data(data, seed=seed, tasks=tasks)
        folder = claim_folder(out, dataset.name, overwrite)
        say(repr(dataset))
        shape, width = dataset.X_train.shape, dataset.X_train[0].size
        recipes = [recipe(name, shape, width, seed) for name in dict.fromkeys(model or MODELS)]
        run = job.train(dataset, recipes, job.Search(seed), tasks)
    _finish(run, folder, json)


@app.command()
def tune(
    grid: Annotated[
        list[str],
        Option(
            metavar="NAME=VALUES",
            help="One setting's values: reg=0,0.1 or hidden=100,256x64 or "
            "learning_rate=loguniform:1e-4:1e-2. Repeat it for each setting.",
        ),
    ],
    data: Data = "digits",
    model: Annotated[ModelName, Option(help="The kind of model.")] = "net",
    draws: Annotated[
        int | None, Option(min=1, metavar="N", help="Try N random settings of the grid.")
    ] = None,
    cv: Annotated[
        int | None, Option(min=2, metavar="N", help="Score on N folds, not one validation set.")
    ] = None,
    contiguous: Annotated[
        bool, Option("--contiguous", help="Use the course's folds: in order, and not stratified.")
    ] = False,
    halving: Annotated[bool, Option("--halving", help="Stop the losers early.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")
    ] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Search a grid of your own. If it is interrupted, the same command resumes."""
    from dataclasses import replace

    from shoal.cli.tables import trials_table
    from shoal.cli.terminal import progress_bars, say, show
    from shoal.data import load_data
    from shoal.threads import limit_threads
    from shoal.workflows import train as job
    from shoal.workflows.outputs import LOG, claim_folder
    from shoal.workflows.tune import cluster, own_recipe, parse_grid, run_name

    recipe = own_recipe(model, parse_grid(grid), seed)
    search = job.Search(seed, cv, contiguous, draws, halving)
    job.sweep_of(recipe, search).trials()  # refuses a mistake before any data is read
    try:
        with cluster(scheduler), limit_threads(threads), progress_bars() as tasks:
            dataset = load_data(data, seed=seed, tasks=tasks)
            name = run_name(dataset.name, data, model, grid, search)
            folder = claim_folder(out, name, overwrite, resumable=True)
            say(repr(dataset))
            if (folder / LOG).exists():
                say(f"Resuming from {folder / LOG}")
            run = job.train(dataset, [recipe], replace(search, log=folder / LOG), tasks)
    except job.Interrupted as stop:
        if stop.trials:
            show(trials_table(stop.trials, "The best so far"), stderr=True)
        say("Interrupted. Run the same command again to resume.")
        raise
    if not json:
        show(trials_table(run.results[0].trials, "Settings, the best first"))
    _finish(run, folder, json)


def _finish(run: "Run", folder: "Path", json: bool) -> None:
    from shoal.cli.tables import results_table
    from shoal.cli.terminal import say, show
    from shoal.workflows.outputs import MODEL, RESULTS, as_json
    from shoal.workflows.train import save_run

    results = save_run(run, folder)
    for result in run.results:
        for error in dict.fromkeys(trial["error"] for trial in result.trials if trial["error"]):
            say(f"Dropped a setting: {error}")
    if json:
        typer.echo(as_json(results), nl=False)
    else:
        show(results_table(run))
    say(f"Saved {MODEL} and {RESULTS} in {folder}")
