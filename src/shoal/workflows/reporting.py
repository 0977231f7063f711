"""A run or an evaluation, as tables and as a page."""

from dataclasses import replace
from pathlib import Path

from shoal.data.survey import class_counts
from shoal.inputs.photos import Photos
from shoal.nn.schedules import SCHEDULES
from shoal.report import advice, sections
from shoal.report.page import Section, render
from shoal.report.scores import interval_text
from shoal.report.tables import Table
from shoal.text import install_extra, settings_text
from shoal.workflows.evaluate import Evaluation
from shoal.workflows.results import Result, Run

POOR = 0.85  # validation accuracy on photos


def comparison(run: Run) -> Table:
    rows = [
        (
            result.recipe.model,
            result.features,
            f"{result.val_accuracy:.1%}",
            f"{result.test.accuracy:.1%}",
            interval_text(result.test.accuracy, len(result.test.truth)),
            f"{result.fit_seconds:.1f} s",
        )
        for result in run.results
    ]
    headers = ("model", "features", ">validation", ">test", ">95% interval", ">time")
    note = "The marked model did best on validation data, and is the one saved."
    return Table(headers, rows, note, run.best)


def hints(run: Run) -> list[str]:
    best, data = run.results[run.best], run.data
    photos = isinstance(data.rows["train"].source, Photos)
    if not photos or best.recipe.features == "pretrained" or best.val_accuracy >= POOR:
        return []
    return [
        "On photos, pretrained features usually do far better: "
        f"{install_extra('pretrained')}, then add --features pretrained."
    ]


def diagnosis(result: Result) -> list[str]:
    found = advice.on_grid(result.trials)
    if result.train_accuracy is None:
        return found
    schedule = SCHEDULES[result.model.classifier.schedule_in_use]
    stepped = result.model.classifier.optimizer != "lbfgs"
    low = stepped and advice.rate_looks_low(result.history["loss"], schedule)
    return advice.on_training(result.train_accuracy, result.val_accuracy, low) + found


def model_section(result: Result, curves: bool = True) -> Section:
    label = result.recipe.model
    pictures = sections.grid_pictures(result.trials, label)
    pictures += sections.curve_pictures(result.history, label) if curves and result.history else []
    pictures += sections.weight_pictures(result.model.predictor(), label)
    kinds = result.model.kinds
    described = f" Features: {', '.join(map(repr, kinds))}." if kinds else ""
    settings = settings_text({k: v for k, v in result.params.items() if k != "features"})
    text = [f"Settings: {settings or 'the defaults'}.{described}"]
    return Section(result.label, text, advice=diagnosis(result), pictures=pictures)


def run_page(run: Run) -> str:
    best, data = run.results[run.best], run.data
    trained = [result for result in run.results if result.history]
    charted = max(trained, key=lambda result: result.val_accuracy, default=None)
    tables = [comparison(run)]
    if len(run.results) == 1 and len(best.trials) > 1:
        tables.append(sections.trials_table(best.trials))
    title = f"The saved model, {best.label}, on test data"
    parts = [
        Section("Results", tables=tables, advice=[*data.notes, *hints(run)]),
        sections.mistakes_section(title, best.test, data.rows["test"]),
        *(model_section(result, curves=result is charted) for result in run.results),
    ]
    parts.append(Section("The data", [*data.understood, *class_counts(data)]))
    return render(f"shoal: {data.name}", f"{data!r}. Seed {run.seed}.", parts)


def evaluation_tables(found: Evaluation) -> list[Table]:
    tables = sections.summary_table, sections.class_table, sections.confusion_table
    mistakes = sections.mistakes_table(found.scores, found.rows)
    return [*(table(found.scores) for table in tables), mistakes]


def evaluation_page(found: Evaluation, model: Path) -> str:
    data, scores = found.data, found.scores
    section = sections.mistakes_section("Results", scores, found.rows)
    lead = f"The model {model}, on {len(scores.truth):,} rows."
    return render(
        f"shoal: {data.name}", lead, [replace(section, text=data.understood, advice=data.notes)]
    )
