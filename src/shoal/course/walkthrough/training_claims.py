"""The course's last two claims, about overfitting and what a run's curves say."""

from typing import Any

import numpy as np

from shoal.course.walkthrough.findings import Accuracies, Row, points, table
from shoal.course.walkthrough.lesson import Lesson, accuracies, loss_by_epoch
from shoal.estimators import Model
from shoal.report.charts import curves
from shoal.report.page import Picture, Section
from shoal.report.tables import Table
from shoal.workflows.results import Result

HIDDEN, FEW_HIDDEN, TINY_HIDDEN, EPOCHS, MORE_DATA = 128, 8, 2, 25, 5
DECAYS = 1, 3, 10, 30
RATES = 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2
LEAST_FALL = 0.1  # of the first loss; a curve that falls less is flat, and no line
STRAIGHT = 0.4  # the least share of its fall that a straight curve makes in its second half


def _small_net(lesson: Lesson, rows: int | None, **changes: Any) -> Result:
    net = lesson.adamw_net(HIDDEN, EPOCHS).set_params(epochs=EPOCHS, batch_size=50, reg=0.0)
    return lesson.experiment(Model(net.set_params(**changes), pca=lesson.pca()), rows=rows)


def _gap_table(runs: dict[str, Accuracies]) -> Table:
    headers = "Net", ">Training accuracy", ">Validation accuracy", ">Gap between them"
    return Table(headers, [(name, *run.cells(), points(run.gap)) for name, run in runs.items()])


def the_gap(lesson: Lesson) -> Section:
    lesson.tasks("overfitting")
    few = max(min(len(lesson.X) // MORE_DATA, 2000), 20)
    many = min(MORE_DATA * few, len(lesson.X))
    base = accuracies(_small_net(lesson, few))
    more = accuracies(_small_net(lesson, many))
    narrow = accuracies(_small_net(lesson, few, hidden=FEW_HIDDEN))
    decayed = {decay: accuracies(_small_net(lesson, few, reg=decay)) for decay in DECAYS}
    runs = {
        f"The baseline: {few:,} {lesson.examples}, {HIDDEN} hidden units, no weight decay": base,
        f"With {many:,} {lesson.examples}": more,
        f"With {FEW_HIDDEN} hidden units": narrow,
    } | {f"With a weight decay of {decay}": run for decay, run in decayed.items()}
    allowance = lesson.noise(base.val)

    def gap_row(change: str, before: Accuracies, after: Accuracies, rises: bool) -> Row:
        name = f"Training less validation accuracy, with {change}"
        return lesson.findings.change(name, before.gap, after.gap, rises, allowance)

    rows = [
        gap_row(f"{many:,} {lesson.examples} instead of {few:,}", base, more, rises=False),
        gap_row(f"{HIDDEN} hidden units instead of {FEW_HIDDEN}", narrow, base, rises=True),
    ]
    decay = max(DECAYS, key=lambda decay: decayed[decay].val)
    change, kept = f"a weight decay of {decay} instead of none", decayed[decay].val
    rows += [
        gap_row(change, base, decayed[decay], rises=False),
        lesson.findings.check(
            f"Validation accuracy, with {change}",
            [base.val, kept],
            f"{base.val:.1%} → {kept:.1%}",
            f"loses at most {points(allowance)}",
            kept >= base.val - allowance,
        ),
    ]
    text = [
        f"A small net is trained for {EPOCHS} epochs with AdamW, after PCA. Each row of the first "
        "table changes one thing in that baseline. A model that has learnt nothing has no gap "
        "either, so regularisation is judged by the weight decay with the best validation "
        "accuracy, which must not fall by more than the noise.",
        "The gap is what a net has memorised about its training examples that holds for no "
        "others. More examples are harder to memorise and weight decay limits the weights that "
        "could do it, while more hidden units make room for it. These are tendencies: a change "
        "that costs more validation than training accuracy widens the gap instead.",
    ]
    title = "Claim 5: more data and regularisation reduce overfitting, and more units increase it"
    return Section(title, text, [_gap_table(runs), table(rows, "What each change does to the gap")])


def shape_of(loss: np.ndarray) -> str:
    """Whether a smooth curve of losses is "flat", "straight" or "bent"."""
    first, middle, last = loss[0], loss[len(loss) // 2], loss[-1]
    if first - last < LEAST_FALL * first:
        return "flat"
    return "straight" if middle - last >= STRAIGHT * (first - last) else "bent"


def straight_loss(lesson: Lesson) -> Section:
    lesson.tasks("learning rates")
    count, losses = min(len(lesson.X), 2000), {}
    for rate in RATES:
        result = _small_net(lesson, count, learning_rate=rate, lr_decay=1.0)
        losses[rate] = loss_by_epoch(result, EPOCHS)
    shapes = {rate: shape_of(loss) for rate, loss in losses.items()}
    runs = [
        (f"{r:g}", f"{loss[0]:.3f}", f"{loss[-1]:.3f}", shapes[r]) for r, loss in losses.items()
    ]
    headers = (
        ">Learning rate",
        ">Loss in the first epoch",
        ">Loss in the last",
        "Shape of the curve",
    )
    best = min(RATES, key=lambda rate: losses[rate][-1])
    shown = {f"rate {best:g}, which ends lowest": losses[best]}
    if straight := [rate for rate in RATES if shapes[rate] == "straight"]:
        low = max(straight)
        ends = [float(losses[rate][-1]) for rate in (low, best)]
        name = f"Last loss at the highest rate with a straight curve, {low:g}, and at {best:g}"
        found = f"{ends[0]:.3f} → {ends[1]:.3f}"
        row = lesson.findings.check(name, ends, found, "lower at a higher rate", best > low)
        shown = {f"rate {low:g}, a straight curve": losses[low]} | shown
    else:
        row = lesson.findings.check("Rates with a straight curve", 0, "none", "at least one", False)
    text = [
        f"The baseline net of claim 5 is trained on {count:,} {lesson.examples} at "
        f"{len(RATES)} constant learning rates. A curve counts as flat if the loss falls by less "
        f"than {LEAST_FALL:.0%}, and as straight if {STRAIGHT:.0%} or more of its fall comes in "
        "the second half; a perfect line has 50% there.",
        "Small steps hardly change the gradient, so each lowers the loss by about as much as the "
        "last, which draws a line. The curve bends only when the easy gains run out, so a line "
        "means that training stopped with such gains still to be had.",
    ]
    figure = curves(1 + np.arange(EPOCHS), shown, "epoch", "loss")
    reading = "The mean training loss in each epoch, for the same net and the same batches."
    return Section(
        "Claim 6: a loss that falls in a straight line suggests too low a learning rate",
        text,
        [Table(headers, runs), table([row], "Whether a higher rate does better")],
        pictures=[Picture("Loss at a low and a high rate", figure, reading)],
    )


def no_gap(lesson: Lesson) -> Section:
    lesson.tasks("a model that is too small")
    epochs = max(50_000 // len(lesson.X), 3)
    tiny, wide = (
        accuracies(_small_net(lesson, None, hidden=hidden, epochs=epochs))
        for hidden in (TINY_HIDDEN, HIDDEN)
    )
    allowance = lesson.noise(tiny.val)
    gap = f"Training less validation accuracy, with {TINY_HIDDEN} hidden units"
    expected = f"at most the noise, {points(allowance)}"
    gain = f"Validation accuracy, with {HIDDEN} hidden units instead of {TINY_HIDDEN}"
    rows = [
        lesson.findings.check(gap, tiny.gap, points(tiny.gap), expected, tiny.gap <= allowance),
        lesson.findings.change(gain, tiny.val, wide.val, rises=True, allowance=allowance),
    ]
    text = [
        f"The same net is trained on all {len(lesson.X):,} {lesson.examples} for {epochs} epochs, "
        "at two widths.",
        "A net with too few units cannot memorise its training examples, so it does no better on "
        "them than on new ones. If the task needs more than those units can express, a wider net "
        "does better on both.",
    ]
    runs = {f"With {TINY_HIDDEN} hidden units": tiny, f"With {HIDDEN} hidden units": wide}
    title = "Claim 6, continued: no gap between the accuracies suggests too small a model"
    return Section(title, text, [_gap_table(runs), table(rows, "Whether a wider net does better")])
