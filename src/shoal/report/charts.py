"""Curves and matrices."""

from __future__ import annotations  # or `inspect.signature` needs the names that load late

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.compute.blocks import ceil_divide
from shoal.report.canvas import chart, plain
from shoal.report.scores import SCORE_NAMES, score_text
from shoal.text import setting_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 300  # of a curve; longer ones are averaged
MOST_LABELS = 12


def curves(x: ArrayLike, lines: Mapping[str, ArrayLike], xlabel: str, ylabel: str) -> Figure:
    """Named lines over one x, which counts something."""
    figure, axes = chart(xlabel, ylabel)
    for name, y in lines.items():
        axes.plot(x, y, label=plain(name, 30))
    axes.locator_params("x", nbins=10, integer=True)
    axes.legend(frameon=False)
    return figure


def slope_curves(x: ArrayLike, slopes: Mapping[str, ArrayLike]) -> Figure:
    """Three activations' slopes. The second is wide and underneath, so that none hides another."""
    figure, axes = chart("input", "slope")
    styles = ("-", 1.5, "C0"), ("-", 5, "#ffbb78"), ("--", 1.5, "k")
    for (name, slope), (dashes, width, colour) in zip(slopes.items(), styles, strict=True):
        axes.plot(x, slope, dashes, lw=width, color=colour, zorder=-width, label=plain(name, 30))
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.5)
    axes.set_yticks([0, 0.01, 0.1, 1], ["0", "0.01", "0.1", "1"])
    axes.set_ylim(-0.002, 1.5)
    axes.legend(frameon=False, loc="upper left")
    return figure


def loss_curves(losses: Mapping[str, ArrayLike]) -> Figure:
    """The loss at each step, for one or more named runs."""
    figure, axes = chart("step", "loss")
    for name, values in losses.items():
        loss = np.asarray(values, float)
        starts = np.arange(0, len(loss), ceil_divide(len(loss), MOST_POINTS))
        means = np.add.reduceat(loss, starts) / np.diff([*starts, len(loss)])
        axes.plot(starts + 1, means, linewidth=1.2, label=plain(name, 30))
    if len(losses) > 1:
        axes.legend(frameon=False)
    return figure


def accuracy_curves(train: Sequence[float], val: Sequence[float], first_epoch: int = 1) -> Figure:
    """Training and validation accuracy after each epoch."""
    epochs = first_epoch + np.arange(len(train))
    figure = curves(epochs, {"training": train, "validation": val}, "epoch", "accuracy")
    for line in figure.axes[0].lines:
        line.set_marker("o" if len(epochs) < 30 else "")
    _percent(figure.axes[0])
    return figure


def accuracy_against(
    name: str, values: Sequence[Any], accuracies: ArrayLike, score: str = "accuracy"
) -> Figure:
    """Accuracy or another `score` for each value of a setting, and its spread over any folds."""
    figure, axes = chart(name, f"validation {SCORE_NAMES[score]}")
    folds, x = np.reshape(accuracies, (len(values), -1)), np.arange(len(values))
    spread = folds.std(axis=1) if folds.shape[1] > 1 else None
    if spread is not None:
        axes.plot(x, folds, ".", color="0.7")
    axes.errorbar(x, folds.mean(axis=1), spread, marker="o", capsize=3)
    _label(axes.xaxis, values)
    if score != "log-loss":
        _percent(axes)
    return figure


def grid_heat_map(
    accuracies: ArrayLike,
    rows: tuple[str, Sequence[Any]],
    columns: tuple[str, Sequence[Any]],
    score: str = "accuracy",
) -> Figure:
    """Accuracy or another `score` over two settings, each as (name, values). NaN leaves a gap."""
    table = np.asarray(accuracies, float)
    figure, axes = chart(columns[0], rows[0], left=1.0)
    goodness = -table if score == "log-loss" else table
    image = axes.imshow(goodness, cmap="viridis", aspect="auto", interpolation="none")
    _label(axes.xaxis, columns[1])
    _label(axes.yaxis, rows[1])
    for row, column in np.argwhere(np.isfinite(table)) if max(table.shape) <= 8 else ():
        value = goodness[row, column]
        dark = np.less(image.norm(value), 0.6).item()
        _cell(axes, row, column, score_text(value, score), dark)
    return figure


def confusion_matrix(counts: ArrayLike, classes: Sequence[Any]) -> Figure:
    """counts[i, j] rows of class i were taken for class j."""
    table, labels = np.asarray(counts), [plain(name) for name in classes]
    margin = 0.5 + 0.07 * max(map(len, labels))
    figure, axes = chart("predicted", "true", 4.8, margin, margin)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(labels)), labels, rotation=90 * (margin > 0.75), fontsize=9)
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    for row, column in np.argwhere(table) if len(table) <= MOST_LABELS else ():
        _cell(axes, row, column, str(table[row, column]), dark=shares[row, column] > 0.35)
    return figure


def distance_matrix(distances: ArrayLike) -> Figure:
    """One row for each query and one column for each training row; brighter is farther."""
    figure, axes = chart("training row", "query", height=2.6)
    axes.imshow(distances, cmap="gray", aspect="auto", interpolation="nearest")
    return figure


def explained_variance(ratios: ArrayLike) -> Figure:
    """The share of the variance that the first axes of a PCA keep."""
    figure, axes = chart("axes", "variance kept")
    kept = np.cumsum(ratios)
    axes.plot(1 + np.arange(len(kept)), kept)
    axes.set_ylim(0, 1.02)
    _percent(axes)
    return figure


def _percent(axes: Axes) -> None:
    axes.locator_params("y", nbins=6, steps=[1, 2, 5, 10])
    low, high = axes.get_ylim()
    axes.yaxis.set_major_formatter("{x:.1%}" if high - low < 0.04 else "{x:.0%}")


def _label(axis: Any, values: Sequence[Any]) -> None:
    texts = [plain(setting_text(value), 10) for value in values]
    fitting = min(MOST_LABELS, 48 // (1 + max(map(len, texts))))
    every = ceil_divide(len(texts), fitting)
    axis.set_ticks(range(0, len(texts), every), texts[::every])


def _cell(axes: Axes, row: int, column: int, text: str, dark: bool) -> None:
    axes.text(column, row, text, ha="center", va="center", fontsize=9, color="w" if dark else "k")
