import numpy as np
import pytest
from helpers import blobs, line
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoal import course
from shoal.course import check_gradient


def test_affine_flattens_its_input_and_gives_the_courses_values(course_values):
    x, w, b = line(-0.1, 0.5, 2, 4, 5, 6), line(-0.2, 0.3, 120, 3), line(-0.3, 0.1, 3)
    for name in ("affine", "affine_relu"):
        forward, backward = getattr(course, f"{name}_forward"), getattr(course, f"{name}_backward")
        out, cache = forward(x, w, b)
        assert_allclose(out, course_values["affine_out"], atol=1e-8, rtol=0)
        dx = backward(np.ones((2, 3)), cache)[0]
        assert check_gradient(lambda x, forward=forward: forward(x, w, b)[0].sum(), x, dx)


def test_dropouts_p_is_the_share_kept():
    x, settings = np.ones((200, 200)), {"mode": "train", "p": 0.8, "seed": 1}
    out, cache = course.dropout_forward(x, settings)
    assert np.mean(out > 0) == pytest.approx(0.8, abs=0.01)
    assert_allclose(course.dropout_backward(x, cache), course.dropout_forward(x, settings)[0])
    assert course.dropout_forward(x, {"mode": "test", "p": 0.8})[0] is x


@given(st.integers(0, 999), st.sampled_from(["softmax", "svm"]), st.sampled_from([0, 0.3]))
def test_naive_and_vectorised_losses_agree_with_each_other_and_differences(seed, name, reg):
    (X, y), W = blobs(n=7, seed=seed), np.random.default_rng(seed).standard_normal((6, 3))
    naive, fast = (getattr(course, f"{name}_loss_{form}") for form in ("naive", "vectorized"))
    assert fast(W, X, y, reg)[0] == pytest.approx(naive(W, X, y, reg)[0])
    assert fast(W, X, y, reg)[0] - fast(W, X, y, 0)[0] == pytest.approx(reg * np.sum(W * W))
    assert_allclose(fast(W, X, y, reg)[1], naive(W, X, y, reg)[1], atol=1e-12)
    assert check_gradient(lambda W: fast(W, X, y, reg)[0], W, fast(W, X, y, reg)[1])


def test_a_label_beyond_the_classes_is_refused():
    with pytest.raises(ValueError, match="use 0 to 2"):
        course.softmax_loss(np.zeros((2, 3)), [0, 3])


def test_the_three_distance_forms_agree_with_scipy_on_bytes():
    X = np.random.default_rng(0).integers(0, 256, (40, 3, 3), np.uint8)
    knn = course.KNearestNeighbor()
    knn.train(X[:30], np.arange(30) % 4)
    for form in ("two_loops", "one_loop", "no_loops"):
        found = getattr(knn, f"compute_distances_{form}")(X[25:])
        assert_allclose(found, cdist(X[25:].reshape(15, 9), X[:30].reshape(30, 9)))
    for loops in (1, 2):
        assert_array_equal(knn.predict(X[25:], 4, loops), knn.predict(X[25:], 4))
    assert knn.predict_labels(np.r_[9, 9, 2, 1, [9] * 26][None], k=2).tolist() == [2]


def test_one_step_of_adam_gives_the_courses_values(course_values):
    config = {"learning_rate": 1e-2, "m": line(0.6, 0.9, 4, 5), "v": line(0.7, 0.5, 4, 5), "t": 5}
    w, config = course.adam(line(-0.4, 0.6, 4, 5), line(-0.6, 0.4, 4, 5), config)
    for found, key in ((w, "next_w"), (config["m"], "m"), (config["v"], "v")):
        assert_allclose(found, course_values[f"adam_{key}"], atol=1e-8, rtol=0)


def test_pca_returns_the_axes_of_the_svd():
    X = blobs()[0]
    Z, W, mean = course.pca(X)
    assert_allclose(Z, (X - mean) @ W, atol=1e-12)
    assert_allclose(np.abs(W.T), np.abs(np.linalg.svd(X - X.mean(axis=0))[2][:2]), atol=1e-12)


def test_features_are_standardised_by_the_training_images(digits):
    train, test = course.hog_and_color_features(digits.X_train, digits.X_train[:5])
    assert_allclose(train.mean(axis=0), 0, atol=1e-4)
    assert_allclose(test, train[:5], atol=1e-4)
