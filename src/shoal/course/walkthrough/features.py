"""Image features: from the starter code's HOG to shoal's, one change at a time."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter
from sklearn.base import clone

from shoal.compute.blocks import row_blocks
from shoal.compute.randomness import sample
from shoal.compute.threads import map_threads
from shoal.course.data import course_features
from shoal.course.walkthrough.findings import Accuracies, gain_text, table
from shoal.course.walkthrough.lesson import BATCH, Lesson, accuracies
from shoal.estimators import LinearClassifier, Model, NetClassifier
from shoal.report.confusions import MOST_IN_A_PANEL
from shoal.report.mistakes import prediction_cards
from shoal.report.page import Section
from shoal.workflows.train import TRAIN_ACCURACY_ROWS

ORIENTATIONS = 9  # in half a turn
STARTER = "A HOG like the starter code's, which drops half of the directions"
ALL_DIRECTIONS = "With the dropped directions counted too"
SHARED = "With shoal's HOG, which shares each edge between neighbouring directions and cells"
IN_COLOUR = "With edges taken from the strongest colour channel instead of grey"


def direction_histograms(grey: np.ndarray, cells: int, centred: bool) -> np.ndarray:
    """Each cell's summed gradient strength by direction.  (N, H, W) -> (N, cells, cells, 18)

    The first nine directions are those in which the image gets brighter to the right.
    A gradient compares a pixel with the next one or, if `centred`, its two neighbours.
    """
    n, height, width = grey.shape
    if centred:
        dy, dx = np.gradient(grey, axis=(1, 2))
    else:
        dy = np.diff(grey, axis=1, append=grey[:, -1:])
        dx = np.diff(grey, axis=2, append=grey[:, :, -1:])
    bins = 2 * ORIENTATIONS
    direction = np.floor((np.arctan2(dy, dx) / np.pi + 0.5) * ORIENTATIONS).astype(int) % bins
    down, across = (np.arange(side) * cells // side for side in (height, width))
    cell = np.arange(n)[:, None, None] * cells**2 + down[:, None] * cells + across
    slots = (cell * bins + direction).ravel()
    sums = np.bincount(slots, np.hypot(dy, dx).ravel(), minlength=n * cells**2 * bins)
    return sums.reshape(n, cells, cells, bins).astype(np.float32)


def hog_versions(grey: np.ndarray, cells: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each version makes one change to the one before."""

    def histograms(centred: bool) -> np.ndarray:
        parts = row_blocks(len(grey), 16 * grey[0].size)
        found = map_threads(lambda part: direction_histograms(grey[part], cells, centred), parts)
        return np.concatenate(found)

    rightward, leftward = np.split(histograms(centred=False), 2, axis=-1)
    yield STARTER, rightward
    yield ALL_DIRECTIONS, rightward + leftward
    signed = histograms(centred=True)
    rightward, leftward = np.split(signed, 2, axis=-1)
    yield "With each gradient taken across a pixel, not to one side", rightward + leftward
    both = np.concatenate([signed, rightward + leftward], axis=-1)
    yield "With extra bins that tell dark-to-light edges from light-to-dark ones", both
    energy = uniform_filter(np.sum(both**2, axis=-1), size=(1, 3, 3), mode="nearest")
    normalised = both / np.sqrt(energy + 1e-3 * (energy.mean() or 1))[..., None]
    yield "With each cell divided by the contrast around it", normalised
    yield "With the square root of every value", np.sqrt(normalised)


def features(lesson: Lesson) -> Section | None:
    if not lesson.is_image:
        return None
    net = lesson.adamw_net(512, epochs=5).set_params(scaling="standard")
    found = _simpler_versions(lesson, net)
    kinds = course_features(lesson.shape)
    svm = LinearClassifier("svm", epochs=net.epochs, batch_size=BATCH, scaling="standard")
    linear = lesson.fit("svm", Model(svm, features=kinds), features="hog")
    result = lesson.fit("net", Model(net, features=kinds), features="hog")
    found[IN_COLOUR if _in_colour(lesson) else SHARED] = accuracies(result)
    steps = lesson.findings.steps("Features", found, lesson.n_val)
    rows = lesson.accuracy_rows("SVM on shoal's features", linear)
    rows += lesson.accuracy_rows("Net on shoal's features", result, on_cifar=0.58)
    start, count = found[STARTER].val, lesson.n_val
    course = ""
    if lesson.is_cifar:
        course = f" The course reports 58 to 60% for the starter's; this net gets {start:.1%}."
    text = [
        "A histogram of oriented gradients (HOG) cuts an image into cells, and sums the strength "
        "of the edges in each by their direction. The same net, with 512 hidden units and AdamW, "
        "is trained on each version of it, joined to a summary of the image's colours (a hue "
        "histogram; for grey images, the brightness). Each row keeps the changes above it.",
        "The change in validation accuracy from the starter code's HOG to shoal's is "
        f"{gain_text(start, result.val_accuracy, count)}. Counting the dropped directions "
        f"alone gives {gain_text(start, found[ALL_DIRECTIONS].val, count)}.{course}",
        "Summing over a cell makes a feature blind to small shifts, which a net on pixels has to "
        "learn from examples. The later changes either keep information that the starter throws "
        "away, or steady the values against noise and lighting; the table shows which of them "
        "matter on this data.",
    ]
    worst = result.test.worst_mistakes(MOST_IN_A_PANEL)
    cards = prediction_cards(result.test, lesson.data.rows["test"], worst)
    if cards:
        text.append("The cards show the most confident mistakes on the last row's features.")
    tables = [steps, table(rows, "Two classifiers on the last row's features")]
    return Section("Image features", text, tables, cards=cards)


def _simpler_versions(lesson: Lesson, net: NetClassifier) -> dict[str, Accuracies]:
    lesson.tasks("versions of HOG")
    hog, colours = course_features(lesson.shape)
    parts, count = (lesson.X, lesson.split["X_val"]), len(lesson.X)
    colours.fit(lesson.X)
    summaries = np.vstack([colours.transform(X) for X in parts])
    channels = [X.reshape(*X.shape[:3], -1) for X in parts]
    grey = np.concatenate([X.mean(axis=3, dtype=np.float32) for X in channels])

    def trained_on(version: np.ndarray) -> Accuracies:
        X = np.hstack([version.reshape(len(summaries), -1), summaries])
        fitted = clone(net).fit(X[:count], lesson.y)
        some = sample(count, TRAIN_ACCURACY_ROWS, lesson.seed)
        train = fitted.score(X[some], lesson.y[some])
        return Accuracies(train, fitted.score(X[count:], lesson.split["y_val"]))

    found = {name: trained_on(version) for name, version in hog_versions(grey, hog.cells)}
    if _in_colour(lesson):
        found[SHARED] = trained_on(hog.fit(grey[:count]).transform(grey))
    return found


def _in_colour(lesson: Lesson) -> bool:
    return math.prod(lesson.shape[2:]) > 1
