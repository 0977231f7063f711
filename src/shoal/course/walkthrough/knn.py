"""The data, and k-nearest neighbours."""

from functools import partial

import numpy as np

from shoal import report
from shoal.course.knn import KNearestNeighbor
from shoal.course.walkthrough.lesson import Lesson, findings, timed
from shoal.estimators import KNNClassifier, Model
from shoal.report import sections
from shoal.report.page import Picture, Section
from shoal.workflows.recipes import Recipe
from shoal.workflows.train import Search, train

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


def the_data(lesson: Lesson) -> Section | None:
    if not lesson.is_image:
        return None
    samples = report.class_samples(lesson.X, lesson.y, lesson.data.classes.tolist())
    span = float(lesson.X.min()), float(lesson.X.max())
    mean = report.image_tiles([lesson.X.mean(axis=0)], columns=4, span=span)
    reading = "It is subtracted from every image before the linear models and the nets see it."
    pictures = [
        Picture("Samples", samples, "Three training images of each class, as the models get them."),
        Picture("The mean image", mean, reading),
    ]
    return Section("The data", [f"{lesson.data!r}."], pictures=pictures)


def distances(lesson: Lesson) -> Section:
    lesson.tasks("distances")
    knn, queries = KNearestNeighbor(), lesson.split["X_test"][:QUERIES]
    knn.train(lesson.X[:ROWS], lesson.y[:ROWS])
    few, rows = queries[:LOOP_QUERIES], []
    forms = {
        "two loops": knn.compute_distances_two_loops,
        "one loop": knn.compute_distances_one_loop,
        "no loops": knn.compute_distances_no_loops,
    }
    found = {name: timed(partial(form, few)) for name, form in forms.items()}
    slowest = found["two loops"][0]
    for name, (matrix, seconds) in found.items():
        rows.append(lesson.check(f"{name}: time", seconds, f"{seconds:.3f} s"))
        if matrix is not slowest:
            gap = float(np.linalg.norm(matrix - slowest) / np.linalg.norm(slowest))
            label = f"{name}: relative difference from two loops"
            rows.append(lesson.check(label, gap, f"{gap:.1e}", "near 0", gap < 1e-6))
    for k, expected in TEST_COUNTS.items():
        right = int(np.sum(knn.predict(queries, k) == lesson.split["y_test"][:QUERIES]))
        published = (str(expected), right == expected) if lesson.is_cifar else ()
        rows.append(
            lesson.check(f"k = {k}: right of {len(queries)}", right, str(right), *published)
        )
    reading = "Brighter is farther. A bright row or column is an image unlike most of the others."
    picture = Picture("Distances", report.distance_matrix(slowest), reading)
    text = (
        f"The same distances in three ways, from {len(few)} queries to {len(knn.y_train):,} rows."
    )
    return Section("kNN: distances", [text], [findings(rows)], pictures=[picture])


def cross_validation(lesson: Lesson) -> Section:
    first = lesson.data.rows["train"].subset(slice(ROWS))
    data = lesson.data.with_rows(train=first, test=lesson.data.rows["test"].subset(slice(QUERIES)))
    grid = {"n_neighbors": [k for k in FOLD_COUNTS if k < len(first) * 0.8 - 1]}
    recipe, search = Recipe("knn", "pixels", Model(KNNClassifier()), grid), Search(contiguous=True)
    (result,) = train(data, [recipe], search, lesson.tasks).results
    lesson.results.append(result)
    sizes, rows = [len(fold) for fold in np.array_split(first.labels, 5)], []
    for trial in sorted(result.trials, key=lambda trial: trial["params"]["n_neighbors"]):
        k = trial["params"]["n_neighbors"]
        counts = np.rint(np.multiply(trial["fold_accuracies"], sizes)).astype(int).tolist()
        shown, expected = (" ".join(map(str, row)) for row in (counts, FOLD_COUNTS[k]))
        published = (expected, shown == expected) if lesson.is_cifar else ()
        rows.append(lesson.check(f"k = {k}", counts, shown, *published))
    best = f"test accuracy, k = {result.params['n_neighbors']}"
    rows.append(lesson.accuracy(best, result.test.accuracy, about=0.28))
    text = f"Right answers in each of five contiguous folds of about {sizes[0]:,} rows."
    pictures = sections.grid_pictures(result.trials, "kNN")
    return Section("kNN: choosing k", [text], [findings(rows)], pictures=pictures)
