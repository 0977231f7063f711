"""The commands and their options. Each imports only the code that it runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shoal import __version__
from shoal.cli.options import (
    Backbone,
    Common,
    Data,
    Device,
    Features,
    Group,
    Ignore,
    Json,
    Label,
    ModelFile,
    ModelName,
    Out,
    Overwrite,
    Reading,
    Score,
    Seed,
    Size,
    SkipBad,
    Threads,
)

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
    features: Features = None,
    effort: Annotated[
        Literal["quick", "standard", "thorough"], Option(help="How large the recipes are.")
    ] = "standard",
    score: Score = None,
    backbone: Backbone = None,
    size: Size = None,
    label: Label = None,
    group: Group = None,
    ignore: Ignore = None,
    skip_bad: SkipBad = False,
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Tune and train each kind of model, compare them, and save the best."""
    from shoal.cli import training

    reading = Reading(data, features, backbone, size, label, group, skip_bad, tuple(ignore or ()))
    training.train(
        reading, model or [], effort, score, Common(out, overwrite, seed, threads, json, device)
    )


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
    features: Features = None,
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
    score: Score = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")
    ] = None,
    backbone: Backbone = None,
    size: Size = None,
    label: Label = None,
    group: Group = None,
    ignore: Ignore = None,
    skip_bad: SkipBad = False,
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Search a grid of your own. If it is interrupted, the same command resumes."""
    from shoal.cli import training
    from shoal.workflows.parts import Search

    reading = Reading(data, features, backbone, size, label, group, skip_bad, tuple(ignore or ()))
    search = Search(seed, cv, contiguous, draws, halving, score=score or "accuracy")
    training.tune(
        reading, model, grid, search, scheduler, Common(out, overwrite, seed, threads, json, device)
    )


@app.command()
def probe(
    files: Annotated[
        list[str], Argument(metavar="FILE", help="Files or folders of labelled embeddings.")
    ],
    shots: Annotated[
        str | None,
        Option(metavar="N,...", help="Also learn from only so many rows of each class: 1,5,10."),
    ] = None,
    draws: Annotated[int, Option(min=1, metavar="N", help="Draw those rows N times.")] = 5,
    label: Label = None,
    group: Group = None,
    ignore: Ignore = None,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Compare embeddings by kNN and a tuned linear probe, in one table."""
    from shoal.cli import probing

    ignored = tuple(ignore or ())
    readings = [Reading(file, None, None, None, label, group, False, ignored) for file in files]
    probing.probe(readings, shots, draws, Common(None, False, seed, threads, json, device))


@app.command()
def audit(
    data: Data,
    features: Features = None,
    backbone: Backbone = None,
    size: Size = None,
    label: Label = None,
    group: Group = None,
    ignore: Ignore = None,
    skip_bad: SkipBad = False,
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "cpu",
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Find likely wrong labels, copies, leaks and outliers. Your files stay as they are."""
    from shoal.cli import auditing

    reading = Reading(data, features, backbone, size, label, group, skip_bad, tuple(ignore or ()))
    auditing.audit(reading, Common(out, overwrite, seed, threads, json, device))


@app.command()
def evaluate(
    model: ModelFile,
    data: Data,
    label: Label = None,
    ignore: Ignore = None,
    skip_bad: SkipBad = False,
    out: Out = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Score a model on labelled data, and write a report of its mistakes."""
    from shoal.cli.evaluating import evaluate_model

    reading = Reading(data, None, None, None, label, None, skip_bad, tuple(ignore or ()))
    evaluate_model(model, reading, Common(out, overwrite, 0, threads, json))


@app.command()
def predict(
    model: ModelFile,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Photos, folders, tables or arrays.")
    ],
    top: Annotated[int, Option(min=1, metavar="N", help="Give the N best labels of each.")] = 1,
    reject_unknown: Annotated[
        bool, Option("--reject-unknown", help="Give no label to inputs unlike the training data.")
    ] = False,
    min_score: Annotated[
        float | None, Option(metavar="S", help="Give no label if the best score is below S.")
    ] = None,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Copy the photos into a folder for each label.")
    ] = None,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Print input,label,score as CSV. The status is 1 if some photo could not be read."""
    from shoal.cli.predictions import print_predictions
    from shoal.workflows.predict import Request

    request = Request(top, reject_unknown, min_score, sort_into)
    raise typer.Exit(print_predictions(model, inputs, request, threads, json))


@app.command()
def export(
    model: ModelFile,
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Write the model as one ONNX file, which runs without shoal."""
    from shoal.cli.exporting import export_model

    export_model(model, out, overwrite, threads, json)


@app.command()
def course(
    data: Data = "digits",
    out: Out = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Run CS231n Assignment 1 from start to end, with its checks and figures."""
    from shoal.cli import walkthrough

    walkthrough.course(data, Common(out, overwrite, seed, threads, json))


@app.command()
def check(
    folders: Annotated[
        list[Path],
        Argument(metavar="FOLDER", help="A cs231n package, or a folder that holds one."),
    ],
    csv: Annotated[bool, Option("--csv", help="Print a CSV row for each folder.")] = False,
    json: Json = False,
) -> None:
    """Tell a CS231n student which functions are wrong, and why.

    This runs the code in each folder, and is no sandbox. The status is 1 if some function is wrong
    or in error.
    """
    from shoal.cli.verdicts import print_verdicts

    raise typer.Exit(print_verdicts(folders, json, csv))
