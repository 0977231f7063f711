"""Parts of a page that several reports share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal.data.rows import Rows
from shoal.features.base import ImageStep
from shoal.features.pca import FittedPCA
from shoal.features.scaling import Scaler
from shoal.predict.classifiers import FittedNet
from shoal.predict.predictor import Predictor
from shoal.predict.steps import find
from shoal.report import charts, pictures
from shoal.report.advice import magnitude
from shoal.report.cards import label_text
from shoal.report.page import Picture
from shoal.report.scores import SCORE_NAMES, Scores, as_shown, interval_text, score_text
from shoal.report.tables import Column, Table
from shoal.text import settings_text, shortened

MOST_TRIALS, MOST_CLASSES, MOST_CONFUSED, MOST_MISTAKES, MOST_TILES = 30, 100, 10, 15, 50

Trials = Sequence[Mapping[str, Any]]


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def trials_table(trials: Trials, score: str) -> Table:
    rows = [
        (
            trial["rank"],
            settings_text(trial["params"]),
            "failed" if trial["error"] else score_text(trial["val_score"], score),
            "" if trial["error"] else f"{trial['trained']:.0%}",
        )
        for trial in trials[:MOST_TRIALS]
    ]
    more = f"And {len(trials) - len(rows):,} more." if len(trials) > len(rows) else ""
    return Table((">rank", "settings", f">validation {SCORE_NAMES[score]}", ">trained"), rows, more)


def grid_pictures(trials: Trials, label: str, score: str = "accuracy") -> list[Picture]:
    """A heat map of the two settings with most values, or the score against k or a lone setting."""
    scored, measure = [trial for trial in trials if not trial["error"]], SCORE_NAMES[score]
    axes = {
        name: sorted({t["params"][name] for t in trials}, key=lambda v: (magnitude(v) or 0, str(v)))
        for name in trials[0]["params"]
    }
    names = sorted((n for n in axes if len(axes[n]) > 1), key=lambda n: -len(axes[n]))
    if not names:
        return []
    # Where several trials fall on one point, the first, which is the best, stands for them.
    if "n_neighbors" in names or len(names) == 1 or len(axes[names[0]]) > len(trials) / 2:
        name = "n_neighbors" if "n_neighbors" in names else names[0]
        best = {trial["params"][name]: trial["fold_scores"] for trial in reversed(scored)}
        values = [value for value in axes[name] if value in best]
        shown = [[as_shown(fold, score) for fold in best[value]] for value in values]
        figure = charts.accuracy_against(name, values, shown, score)
        reading = (
            "Each point is the best trial with that value; with folds, bars show their spread."
        )
        return [Picture(f"{label}: {measure} against {name}", figure, reading)]
    rows, columns = names[:2]
    table = np.full((len(axes[rows]), len(axes[columns])), np.nan)
    for trial in reversed(scored):
        cell = tuple(axes[name].index(trial["params"][name]) for name in (rows, columns))
        table[cell] = as_shown(trial["val_score"], score)
    figure = charts.grid_heat_map(table, (rows, axes[rows]), (columns, axes[columns]), score)
    reading = f"Each cell is the validation {measure} at one value of {rows} and one of {columns}"
    if others := " and ".join(names[2:]):
        reading += f". Of the values of {others} that were tried there, it shows the best"
    reading += ". Yellow is best."
    if any(trial["trained"] < 1 for trial in scored):
        reading += " Trials that were stopped early show their last score."
    return [Picture(f"{label}: validation {measure} over the grid", figure, reading)]


def curve_pictures(history: Mapping[str, np.ndarray], label: str) -> list[Picture]:
    loss = charts.loss_curves({label: history["loss"]})
    reading = (
        "The loss on each training batch, which is noisy because the batches differ. It should "
        "fall and then level off; a straight line suggests too low a learning rate."
    )
    found = [Picture(f"{label}: loss", loss, reading)]
    if len(history["val_accuracy"]):
        figure = charts.accuracy_curves(
            *(history[f"{p}_accuracy"].tolist() for p in ("train", "val"))
        )
        reading = (
            "Accuracy on training and on validation data, after each pass over the training data. "
            "A wide gap means overfitting; no gap suggests that a larger model would do better."
        )
        found.append(Picture(f"{label}: accuracy", figure, reading))
    return found


def weight_pictures(predictor: Predictor, label: str) -> list[Picture]:
    """A first layer that looks at pixels, carried back through the scaling and any PCA."""
    net, shape = predictor.classifier, predictor.spec.shape
    images, scaler = find(predictor.steps, ImageStep), find(predictor.steps, Scaler)
    on_pixels = len(shape) in (2, 3) and not (images and images.kinds)
    if not (on_pixels and scaler and isinstance(net, FittedNet)) or net.sharing:
        return []
    linear = "W2" not in net.params
    weights = net.params["W1"][:, : 20 if linear else MOST_TILES]
    pixels = pictures.thinned(np.arange(predictor.spec.width).reshape(1, *shape))[0]
    shown, shape = pixels.ravel(), pixels.shape
    if pca := find(predictor.steps, FittedPCA):
        # Shown at the data's own strength along each axis; whitened weights look like noise.
        weights = pca.components[:, shown].T @ ((scaler.scale / pca.gains)[:, None] * weights)
    else:
        weights = scaler.scale[shown, None] * weights[shown]
    if linear:
        figure = pictures.weight_tiles(weights, shape, predictor.classes[:20].tolist())
        reading = (
            "Each class's weights, drawn as an image with grey for zero. The more an image "
            "resembles a template, the higher that class scores."
        )
        return [Picture(f"{label}: class templates", figure, reading)]
    reading = (
        "Each tile is one hidden unit's weights, drawn as an image: the pattern that the unit "
        "responds to. A tile of pure noise is a unit that learnt little."
    )
    return [
        Picture(f"{label}: first layer", pictures.weight_tiles(weights, shape, columns=10), reading)
    ]


def summary_table(scores: Scores) -> Table:
    found = scores.as_json()
    rows = [
        ("accuracy", percent(scores.accuracy)),
        ("its 95% interval", interval_text(scores.accuracy, found["rows"])),
        ("always naming the largest class", percent(scores.majority_share)),
        ("balanced accuracy", percent(found["balanced_accuracy"])),
        ("top-5 accuracy", percent(found["top5_accuracy"])),
    ]
    return Table((f"on {found['rows']:,} rows", ">"), [row for row in rows if row[1]])


def threshold_tables(scores: Scores) -> list[Table]:
    """One, or none for an SVM."""
    rows = [
        (
            f"{threshold:g}",
            f"{count:,}",
            percent(coverage),
            percent(right),
            interval_text(right, count),
        )
        for threshold, count, coverage, right in scores.thresholds
        if right is not None
    ]
    headers = ">score at least", ">rows", ">coverage", ">precision", ">95% interval"
    note = (
        "If only predictions with such a score are kept, coverage is their share of all rows, "
        "and precision the share of them that is right."
    )
    return [Table(headers, rows, note)] if rows else []


def class_table(scores: Scores) -> Table:
    classes = scores.as_json()["per_class"]
    note = (
        "Recall: the share of a class that was found. Precision: of its predictions, those right."
    )
    if len(classes) > MOST_CLASSES:
        classes = sorted((c for c in classes if c["rows"]), key=lambda c: c["recall"])[
            :MOST_CLASSES
        ]
        note += f" These are the {len(classes)} classes with the lowest recall."
    rows = [
        (label_text(c["class"]), c["rows"], percent(c["recall"]), percent(c["precision"]))
        for c in classes
    ]
    return Table(("class", ">rows", ">recall", ">precision"), rows, note)


def confusion_table(scores: Scores) -> Table:
    shown, matrix = scores.confusion(MOST_CONFUSED)
    names = [shortened(str(name), 7) for name in scores.classes[shown]]
    rows = [(name, *counts) for name, counts in zip(scores.classes[shown], matrix, strict=True)]
    return Table(("true \\ predicted", *(Column(name, numeric=True) for name in names)), rows)


def mistakes_table(scores: Scores, scored: Rows) -> Table:
    rows = [
        (scored.name(i), *scores.classes[[scores.truth[i], scores.predicted[i]]])
        for i in scores.worst_mistakes(MOST_MISTAKES)
    ]
    return Table(("worst mistakes", "true", "predicted"), rows)
