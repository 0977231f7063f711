"""An audit finds what was planted, and little where nothing was."""

import numpy as np
import pytest
from helpers import blobs
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from shoal import Dataset, audit, limit_threads
from shoal.data.alignment import aligned_distances
from shoal.data.rows import Rows
from shoal.data.vector_copies import copies_by_vectors
from shoal.neighbors.votes import Neighbors


def scene(seed, side=96):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side, 3)), (7, 7, 0))
    return Image.fromarray(np.uint8(255 * (field - field.min()) / np.ptp(field)))


def small(images):
    return np.stack([np.asarray(image.resize((32, 32))) for image in images])


@pytest.mark.parametrize(("width", "classes", "spread"), [(6, 3, 4), (64, 25, 1)])
def test_planted_labels_are_the_suspects_and_get_their_true_classes(width, classes, spread):
    X, y = blobs(750, width, classes, spread=spread)
    given, wrong = y.copy(), np.arange(0, 750, 17)
    given[wrong] = (y[wrong] + np.random.default_rng(0).integers(1, classes, len(wrong))) % classes
    found = audit(X, given)
    assert sorted(found.suspects) == list(wrong)
    assert np.array_equal(found.predicted, y)


def test_classes_that_overlap_or_are_rare_are_not_taken_for_wrong_labels():
    X, y = blobs(1500, spread=0.7)
    kept = (y > 0) | (np.arange(1500) < 90)
    found = audit(X[kept], y[kept])
    assert np.mean(found.predicted != found.label) > 0.1
    assert len(found.suspects) <= 5


def test_mistakes_between_one_pair_of_classes_are_counted_as_such():
    X, y = blobs(1600, 64, 8, spread=0.6)
    wrong = (y == 0) & (np.random.default_rng(1).random(1600) < 0.25)
    found = audit(X, np.where(wrong, 1, y))
    assert average_precision_score(wrong, found.doubt) > 0.9
    assert len(found.suspects) == pytest.approx(wrong.sum(), rel=0.2)


def test_a_tables_columns_count_alike_and_its_classes_need_not_be_linear():
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    X += 0.15 * np.sign(X)
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    y[:12] ^= 1
    assert sorted(audit(X * [1, 1e6], y).suspects) == list(range(12))


@pytest.mark.parametrize("noise", [0, 0.01])
def test_copies_do_not_vouch_for_each_other(noise):
    X, y = blobs(240, 300, spread=0.4)
    X[1:8] = X[0] + noise * np.random.default_rng(0).normal(size=(7, 300))
    y[:8] = 1
    found = audit(X, y)
    assert [group.tolist() for group in found.copies] == [list(range(8))]
    assert sorted(found.suspects) == list(range(8))


def test_leaks_conflicts_and_outliers_are_found_across_splits():
    X, y = blobs(200, 64, spread=1)
    X[160], y[160] = X[3], y[3]
    X[20] = X[10]
    X[170] = np.random.default_rng(5).normal(size=64)
    parts = {"train": (X[:150], y[:150]), "test": (X[150:], y[150:])}
    found = audit(Dataset.of("blobs", np.arange(3), parts))
    assert found.leaks.tolist() == [160]
    assert [group.tolist() for group in found.conflicts] == [[10, 20]]
    assert found.outliers.tolist() == [170]
    assert found.suspects.tolist() == [20]
    assert found.columns()["copy_of"][160] == "train row 3"
    expected = np.sort(cdist(X, X, "cosine"), axis=1)[:, 1:21]
    np.testing.assert_allclose(found.neighbors.distances, expected, atol=1e-5)


def test_blank_images_are_found_whatever_their_colour():
    X = small(map(scene, range(30)))
    X[4], X[9] = 0, np.random.default_rng(0).integers(0, 3, (32, 32, 3)) + np.array([200, 30, 90])
    assert audit(X, np.arange(30) % 2).blanks.tolist() == [4, 9]


def test_a_class_too_small_to_learn_is_named_and_not_accused():
    X, y = blobs(90)
    labels = np.array(["cat", "dog", "fox"])[y]
    labels[0] = "cta"
    found = audit(X, labels)
    assert (found.small_classes, len(found.suspects)) == (["cta"], 0)
    assert found.predicted[0] == "cat"


def test_nothing_is_doubted_in_one_class_and_nothing_stands_out_among_equal_rows():
    assert not audit(blobs(30)[0], np.zeros(30, int)).doubt.any()
    found = audit(np.ones((40, 3)), np.arange(40) % 2)
    assert (len(found.suspects), len(found.outliers), found.copies) == (0, 0, [])


def test_doubts_do_not_depend_on_the_number_of_threads(sixteen_cores):
    X, y = blobs(300, spread=1)
    with limit_threads(1):
        alone = audit(X, y).doubt
    assert np.array_equal(audit(X, y).doubt, alone)


def test_a_softmax_that_learns_from_a_sample_still_judges_every_row(monkeypatch):
    monkeypatch.setattr("shoal.workflows.audit.held_out.MOST_ROWS", 10)
    X, y = blobs(600, spread=6)
    y[590:] = (y[590:] + 1) % 3
    assert sorted(audit(X, y).suspects) == list(range(590, 600))


def test_crops_and_mirror_images_can_be_aligned_and_other_pictures_cannot():
    scenes = list(map(scene, range(8)))
    boxes = (5, 5, 91, 91), (0, 0, 86, 96), (8, 0, 96, 90)
    changed = [[image.crop(box) for image in scenes] for box in boxes]
    for images in (*changed, map(ImageOps.mirror, changed[2])):
        assert aligned_distances(small(scenes), small(images)).max() < 0.005
    assert aligned_distances(small(scenes), small(scenes[::-1])).min() > 0.1


def test_close_embeddings_are_copies_only_if_the_pixels_agree_and_the_camera_is_not_fixed():
    neighbors = Neighbors(np.tile([0.1, 0.5, 0.5, 0.5], (2, 1)), np.array([[1, 2, 2, 2]] * 2))
    neighbors.distances[1, 0] = 0.5

    def pairs(pixels):
        return copies_by_vectors(neighbors, Rows.of(pixels, np.zeros(3, int), np.arange(1)))

    assert pairs(small([scene(0), ImageOps.mirror(scene(0)), scene(1)])).tolist() == [[0, 1]]
    assert not len(pairs(small([scene(0), scene(2), scene(1)])))
    frames = small([scene(0)] * 3)
    frames[1, 10:12, 10:12] = frames[2, 20:22, 20:22] = 0
    assert not len(pairs(frames))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((4, 2)),), "a label for each"),
        ((np.ones((4, 2)), [0, 1, np.nan, 1]), "no label in row 2"),
        ((np.full((4, 2), np.nan), [0, 1, 0, 1]), "row 0 contains NaN"),
        ((np.eye(2), [0, 1]), "needs 3 or more"),
        (("digits", [0, 1]), "labels of its own"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        audit(*arguments)
