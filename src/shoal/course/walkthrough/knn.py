"""The data, and k-nearest neighbours."""

from functools import partial

import numpy as np

from shoal import report
from shoal.course.knn import KNearestNeighbor
from shoal.course.walkthrough.findings import Row, table
from shoal.course.walkthrough.lesson import Lesson, timed
from shoal.estimators import KNNClassifier, Model
from shoal.report.page import Picture, Section
from shoal.workflows.parts import Search
from shoal.workflows.recipes import Recipe
from shoal.workflows.train import train

ROWS, QUERIES, LOOP_QUERIES = 5000, 500, 50

# What the course publishes for CIFAR-10: right answers of 500, and of 1,000 in each fold.
TEST_COUNTS = {1: 137, 5: 139, 10: 141}
FOLD_COUNTS = {
    1: [263, 257, 264, 278, 266],
    3: [239, 249, 240, 266, 254],
    5: [248, 266, 280, 292, 280],
    8: [262, 282, 273, 290, 273],
    10: [265, 296, 276, 284, 280],
    12: [260, 295, 279, 283, 280],
    15: [252, 289, 278, 282, 274],
    20: [270, 279, 279, 282, 285],
    50: [271, 288, 278, 269, 266],
    100: [256, 270, 263, 256, 263],
}


def the_data(lesson: Lesson) -> Section:
    text = [
        f"{lesson.data!r}. Models learn from the training {lesson.examples}, every setting is "
        "chosen on validation data, and the test set is only ever scored.",
        "An accuracy depends on which examples happen to be scored. The sampling noise, wherever "
        "this page gives it, is half the width of that accuracy's 95% interval: a smaller "
        "difference may be chance. A result that falls short of the course's is marked as missed, "
        "however close it comes.",
    ]
    if not lesson.is_image:
        return Section("The data", text)
    samples = report.class_samples(lesson.X, lesson.y, lesson.data.classes.tolist())
    which = "each class" if lesson.n_classes <= 10 else "each of the first ten classes"
    span = float(lesson.X.min()), float(lesson.X.max())
    mean = report.image_tiles([lesson.X.mean(axis=0)], columns=4, span=span)
    reading = (
        "The average of all training images, pixel by pixel. The linear classifiers and the nets "
        "get each image less this one, so that their inputs are centred on zero."
    )
    pictures = [
        Picture("Samples", samples, f"Three training images of {which}, at the size used here."),
        Picture("The mean image", mean, reading),
    ]
    return Section("The data", text, pictures=pictures)


def distances(lesson: Lesson) -> Section:
    lesson.tasks("kNN: distances")
    findings, knn = lesson.findings, KNearestNeighbor()
    # In float64 beforehand, so that the conversion is not timed.
    knn.train(lesson.X[:ROWS].astype(np.float64), lesson.y[:ROWS])
    queries = lesson.split["X_test"][:LOOP_QUERIES].astype(np.float64)
    forms = {
        "two loops": knn.compute_distances_two_loops,
        "one loop": knn.compute_distances_one_loop,
        "no loops": knn.compute_distances_no_loops,
    }
    rows, matrices, seconds = [], {}, {}
    for name, form in forms.items():
        matrices[name], seconds[name] = timed(partial(form, queries))
        rows.append(findings.duration(f"Time with {name}", seconds[name]))
    plain = matrices.pop("two loops")
    for name, matrix in matrices.items():
        gap = float(np.linalg.norm(matrix - plain) / np.linalg.norm(plain))
        label = f"Relative difference between the distances with {name} and with two"
        rows.append(findings.difference(label, gap, digits=6))
    text = [
        "k-nearest neighbours (kNN) gives an example the commonest label among the k training "
        f"{lesson.examples} closest to it. Here the distances from {len(queries)} test "
        f"{lesson.examples} to {len(knn.y_train):,} training {lesson.examples} are computed in "
        "three ways. Each is run once to warm up before it is timed.",
        f"One loop runs at {seconds['two loops'] / seconds['one loop']:.1f} times the speed of "
        f"two, and no loops at {seconds['two loops'] / seconds['no loops']:.0f} times. One loop "
        "saves Python's cost for each pair but still writes every difference to memory, whereas "
        "‖x − y‖² = ‖x‖² + ‖y‖² − 2 x·y leaves a single matrix product.",
    ]
    reading = (
        "Each line across is one test example (a query), each line down is one training example, "
        "and brighter means farther apart. A bright line is an example far from most others."
    )
    picture = Picture("Distances", report.distance_matrix(plain), reading)
    tables = [table(rows + _right_answers(lesson))]
    return Section("kNN: distances", text, tables, pictures=[picture])


def _right_answers(lesson: Lesson) -> list[Row]:
    knn, rows = KNearestNeighbor(), []
    knn.train(lesson.X[:ROWS], lesson.y[:ROWS])
    X, y = lesson.split["X_test"][:QUERIES], lesson.split["y_test"][:QUERIES]
    for k, expected in TEST_COUNTS.items():
        right = int(np.sum(knn.predict(X, k) == y))
        name = f"Right answers on {len(X)} test {lesson.examples}, with k = {k}"
        rows.append(lesson.findings.published(name, right, str(right), str(expected)))
    return rows


def cross_validation(lesson: Lesson) -> Section:
    first = lesson.data.rows["train"].subset(slice(ROWS))
    test = lesson.data.rows["test"].subset(slice(QUERIES))
    ks = [k for k in FOLD_COUNTS if k < len(first) * 0.8 - 1]
    recipe = Recipe("knn", "pixels", Model(KNNClassifier()), {"n_neighbors": ks})
    data = lesson.data.with_rows(train=first, test=test)
    (result,) = train(data, [recipe], Search(contiguous=True), lesson.tasks).results
    lesson.results.append(result)
    folds = {trial["params"]["n_neighbors"]: trial["fold_accuracies"] for trial in result.trials}
    sizes, rows = [len(fold) for fold in np.array_split(first.labels, 5)], []
    for k in ks:
        counts = np.rint(np.multiply(folds[k], sizes)).astype(int).tolist()
        shown, expected = (" ".join(map(str, row)) for row in (counts, FOLD_COUNTS[k]))
        name = f"Right answers in each fold, with k = {k}"
        rows.append(lesson.findings.published(name, counts, shown, expected))
    best = result.params["n_neighbors"]
    name = f"Test accuracy with the best k, {best}"
    rows.append(lesson.findings.accuracy(name, result.test.accuracy, len(test), on_cifar=0.28))
    text = [
        f"{len(first):,} training {lesson.examples} are cut into five folds of about "
        f"{sizes[0]:,}, and each fold is classified by its neighbours in the other four. Only k "
        f"varies, and k = {best} is best on average.",
        "A small k follows every odd or mislabelled neighbour. A large k outvotes those, but lets "
        "distant examples of other classes vote too.",
    ]
    figure = report.accuracy_against("k, the number of neighbours", ks, [folds[k] for k in ks])
    reading = (
        "Grey dots are the five folds, the line is their mean, and the bars reach one standard "
        "deviation each way. Values of k whose bars overlap are hard to tell apart."
    )
    picture = Picture("Accuracy against k", figure, reading)
    return Section("kNN: choosing k", text, [table(rows)], pictures=[picture])
