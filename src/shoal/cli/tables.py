"""The tables that the commands print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from shoal.cli.terminal import inert
from shoal.workflows.train import Run

MOST_TRIALS = 30


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", caption: str = ""
) -> Table:
    """A header that starts with ">" is over numbers, which go to the right."""
    columns = [
        Column(name.lstrip(">"), justify="right" if name[:1] == ">" else "left", overflow="fold")
        for name in headers
    ]
    result = Table(*columns, box=box.SIMPLE_HEAD, title=title, caption=caption)
    result.title_justify = result.caption_justify = "left"
    for row in rows:
        result.add_row(*(Text(inert(cell)) for cell in row))
    return result


def describe(settings: Mapping[str, Any]) -> str:
    """Settings as `--grid` takes them."""

    def text(value: Any) -> str:
        if isinstance(value, tuple | list):
            return "x".join(map(text, value))
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return " ".join(f"{name}={text(value)}" for name, value in settings.items())


def results_table(run: Run) -> Table:
    rows = [
        (
            "*" if i == run.best else "",
            result.recipe.model,
            result.recipe.features,
            f"{result.val_accuracy:.1%}",
            f"{result.test_accuracy:.1%}",
            f"{result.fit_seconds:.1f} s",
            describe(result.trials[0]["params"]),
        )
        for i, result in enumerate(run.results)
    ]
    headers = ("", "model", "features", ">validation", ">test", ">time", "chosen settings")
    return table(headers, rows, caption="  * the best on validation data")


def trials_table(trials: Sequence[Mapping[str, Any]], title: str) -> Table:
    rows = [
        (
            trial["rank"],
            describe(trial["params"]),
            "failed" if trial["error"] else f"{trial['val_accuracy']:.1%}",
            "" if trial["error"] else f"{trial['trained']:.0%}",
        )
        for trial in trials[:MOST_TRIALS]
    ]
    more = f"  and {len(trials) - len(rows):,} more" if len(trials) > len(rows) else ""
    return table((">rank", "settings", ">validation", ">trained"), rows, f"  {title}", more)
