"""The two-layer net, as the course trains it."""

from typing import Any

import numpy as np

from shoal.course.loops import two_layer_loss_stepwise
from shoal.course.nets import TwoLayerNet
from shoal.course.solver import Solver
from shoal.course.walkthrough.findings import Row, table
from shoal.course.walkthrough.lesson import BATCH, Lesson
from shoal.course.walkthrough.linear import gradient_row
from shoal.estimators import Model
from shoal.nn.gradcheck import check_gradient
from shoal.report import sections
from shoal.report.mistakes import mistakes_section
from shoal.report.page import Section
from shoal.report.tables import Table
from shoal.text import setting_text

PARAMETERS = {
    "W1": "First layer's weights",
    "b1": "First layer's biases",
    "W2": "Second layer's weights",
    "b2": "Second layer's biases",
}
SETTINGS = {
    "hidden": "Hidden units (hidden)",
    "learning_rate": "Learning rate (learning_rate)",
    "reg": "Regularisation (reg)",
}


def first_net(lesson: Lesson) -> Section:
    lesson.tasks("the first net")
    np.random.seed(lesson.seed)
    data, settings = lesson.centred, lesson.net(50, 1e-4)
    net = TwoLayerNet(
        data["X_train"].shape[1], 50, lesson.n_classes, settings.weight_scale or 0, 0.1
    )
    rows = _gradient_rows(lesson, net)
    net.reg = 0.0
    config = {"learning_rate": settings.learning_rate or 0}
    solver = Solver(
        net, data, "sgd", config, settings.lr_decay or 1, settings.epochs or 1, BATCH, verbose=False
    )
    solver.train()
    name = "Validation accuracy with 50 hidden units"
    rows.append(lesson.findings.accuracy(name, solver.best_val_acc, lesson.n_val, on_cifar=0.36))
    history = {
        "loss": np.array(solver.loss_history),
        "train_accuracy": np.array(solver.train_acc_history[-solver.num_epochs :]),
        "val_accuracy": np.array(solver.val_acc_history[-solver.num_epochs :]),
    }
    text = [
        "The net is an affine layer, a ReLU, a second affine layer and the softmax loss. Its "
        f"gradients are checked, and then it is trained once: {solver.num_epochs} epochs (passes "
        f"over the data) of SGD at a learning rate of {settings.learning_rate:.2g}.",
        "Each layer's gradient is proportional to the other layer's weights, and both start tiny. "
        "So the loss can lie flat at first, and falls once the weights have grown.",
    ]
    pictures = sections.curve_pictures(history, "The first net")
    return Section("The two-layer net", text, [table(rows)], pictures=pictures)


def _gradient_rows(lesson: Lesson, net: TwoLayerNet) -> list[Row]:
    X, y = lesson.centred["X_train"][:20].astype(np.float64), lesson.y[:20]
    checks = check_gradient(net, X, y, samples=8, h=1e-5 * min(lesson.shrink, 1) ** 0.5)
    rows = [gradient_row(lesson, PARAMETERS[name], check) for name, check in checks.items()]
    closed, stepwise = net.loss(X, y)[1], two_layer_loss_stepwise(net.params, X, y, net.reg)[1]
    gap = max(
        float(np.abs(closed[k] - stepwise[k]).max() / np.abs(closed[k]).max()) for k in closed
    )
    name = "Relative difference between the gradient's formula and the chain rule, node by node"
    return [*rows, lesson.findings.difference(name, gap, digits=9)]


def grid(lesson: Lesson) -> Section:
    axes: dict[str, list[Any]] = {
        "hidden": [50, 80, 100],
        "learning_rate": [rate * lesson.shrink for rate in (1e-4, 2e-4, 3e-4)],
        "reg": [reg / lesson.shrink for reg in (0, 0.2, 0.9)],
    }
    result = lesson.fit("net", Model(lesson.net(50, 1e-4)), axes)
    rows = lesson.accuracy_rows("The best of 27 nets", result, on_cifar=0.48)
    pictures = sections.grid_pictures(result.trials, "The 27 nets")
    pictures += sections.weight_pictures(result.model.predictor(), "The best net")
    confusions = mistakes_section(result.test, lesson.data.rows["test"]).confusions
    hidden, rate, reg = (setting_text(result.trials[0]["params"][name]) for name in axes)
    text = [
        "Three widths, three learning rates and three strengths of regularisation make 27 nets. "
        f"The best on the validation set has {hidden} hidden units, a rate of {rate} and reg "
        f"{reg}. The mistakes below are that net's, on the test set.",
        "With a fixed number of steps, the rate decides how far training gets. More units and "
        "less regularisation let a net fit more, which helps only until it starts to memorise.",
    ]
    tables = [table(rows), _one_setting_at_a_time(result.trials, axes)]
    return Section(
        "The two-layer net: tuning", text, tables, pictures=pictures, confusions=confusions
    )


def _one_setting_at_a_time(trials: sections.Trials, axes: dict[str, list[Any]]) -> Table:
    best, rows = trials[0]["params"], []
    for name, values in axes.items():
        found = [
            trial["val_accuracy"]
            for value in values
            for trial in trials
            if trial["params"] == best | {name: value}
        ]
        shown = ", ".join(sections.percent(accuracy) or "diverged" for accuracy in found)
        rows.append((SETTINGS[name], ", ".join(map(setting_text, values)), shown))
    title = "One setting varied, with the other two at their best"
    return Table(("Setting", ">Values", ">Validation accuracy with each"), rows, title=title)
