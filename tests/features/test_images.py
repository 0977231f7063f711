"""HOG, colours and patches, against plain loops."""

import colorsys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from shoal import HOG, ColorHistogram, KNNClassifier, Model, NetClassifier, Patches, limit_threads

KINDS = [HOG(3), HOG(2, orientations=4), ColorHistogram(cells=3), Patches(6, size=3, cells=2)]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=repr)


def images(shape, seed=0, count=5):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def share(position, length, cell, cells):
    centre = min(max((position + 0.5) * cells / length - 0.5, 0), cells - 1)
    return max(1 - abs(centre - cell), 0) * cells / length


def test_hog_equals_a_loop_over_pixels():
    X = images((9, 12, 3))
    image, signed = X[0] / X.std(), np.zeros((2, 2, 18))
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    for y, x in np.ndindex(9, 12):
        gradients = (
            padded[y + 1, x + 2] - padded[y + 1, x] + 1j * (padded[y + 2, x + 1] - padded[y, x + 1])
        )
        strongest = gradients[np.abs(gradients).argmax()]
        for i, j, b in np.ndindex(signed.shape):
            away = abs((np.angle(strongest, deg=True) - 20 * b + 180) % 360 - 180)
            signed[i, j, b] += (
                abs(strongest) * max(1 - away / 20, 0) * share(y, 9, i, 2) * share(x, 12, j, 2)
            )
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.pad(np.sum(unsigned**2, axis=-1), 1, "edge")
    around = np.array([[energy[i : i + 3, j : j + 3].mean() for j in (0, 1)] for i in (0, 1)])
    expected = np.dstack([signed, unsigned]) / np.sqrt(around + 1e-3)[..., None]
    assert_allclose(HOG(2).fit_transform(X)[0] ** 2, expected.ravel(), atol=1e-5)


def test_patch_features_equal_a_loop_over_patches():
    X = images((7, 9, 3))
    patches, expected = Patches(4, size=3, cells=2).fit(X), np.zeros((2, 2, 8))
    for y, x in np.ndindex(5, 7):
        patch = X[0, y : y + 3, x : x + 3].ravel() / X.std()
        response = (patch - patch.mean()) / np.sqrt(patch.var() + 0.0025) @ patches.filters_
        for i, j in np.ndindex(2, 2):
            weight = share(y, 5, i, 2) * share(x, 7, j, 2)
            expected[i, j] += weight * np.maximum(np.r_[response, -response] - 0.5, 0)
    assert_allclose(patches.transform(X)[0] ** 2, expected.ravel(), atol=1e-4)


@pytest.mark.parametrize("sixth", range(6))
def test_a_pure_hue_falls_into_its_bin_and_grey_into_none(sixth):
    X = np.full((2, 4, 4, 3), 0.5)
    X[0] = colorsys.hsv_to_rgb(sixth / 6, 1, 1)
    hues = ColorHistogram(6).fit_transform(X)[:, :6]
    assert np.argwhere(hues > 0.01).tolist() == [[0, sixth]]


@each_kind
@settings(max_examples=15)
@given(
    st.integers(4, 50), st.integers(4, 50), st.sampled_from([(), (1,), (3,)]), st.integers(0, 99)
)
def test_the_shortcut_for_mirror_images_equals_describing_them(kind, height, width, channels, seed):
    X = images((height, width, *channels), seed)
    fitted = clone(kind).fit(X)
    (step, _) = (
        Model(NetClassifier(1, epochs=1), features=kind, flip=True)
        .fit(X, range(5))
        .predictor_.steps
    )
    features, mirrored = np.split(step(X.reshape(5, -1)), 2)
    assert features.shape == (5, len(fitted.get_feature_names_out()))
    assert_allclose(mirrored, fitted.transform(X[:, :, ::-1]), atol=2e-3)


@each_kind
def test_white_may_be_one_or_255_and_blank_images_are_no_trouble(kind):
    X = images((8, 8))
    assert_allclose(clone(kind).fit_transform(X / 255), clone(kind).fit_transform(X), atol=5e-3)
    assert np.isfinite(clone(kind).fit_transform(0 * X)).all()


@each_kind
def test_features_work_in_a_pipeline_and_alike_on_one_thread(kind, digits):
    pipeline = make_pipeline(clone(kind), KNNClassifier()).fit(digits.X_train, digits.y_train)
    assert pipeline.score(digits.X_test, digits.y_test) > 0.6
    with limit_threads(1):
        alone = clone(kind).fit_transform(digits.X_train)
    assert_array_equal(alone, pipeline[0].transform(digits.X_train))


@each_kind
def test_flat_rows_are_refused(kind):
    with pytest.raises(ValueError, match=r"need images.*\(64,\)"):
        clone(kind).fit(np.zeros((3, 64)))
