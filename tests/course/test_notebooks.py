"""The names that the course's notebooks import, called in the ways that they call them."""

import colorsys
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, line
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal import course

rng = np.random.default_rng(0)
PHOTOS = rng.integers(0, 256, (60, 32, 32, 3), np.uint8)
LABELS = np.arange(60) % 10
FOLDER = "cs231n/datasets/cifar-10-batches-py"


@pytest.fixture(autouse=True)
def assignment_folder(tmp_path, monkeypatch):
    """A CIFAR-10 of 50 and 10 images, where the notebooks expect it."""
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)
    Path(FOLDER).mkdir(parents=True)
    records = np.column_stack([LABELS, PHOTOS.transpose(0, 3, 1, 2).reshape(60, -1)])
    names = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    for name, batch in zip(names, np.split(records.astype(np.uint8), 6), strict=True):
        Path(FOLDER, f"{name}.bin").write_bytes(batch.tobytes())
    Path(FOLDER, "batches.meta.txt").write_text("\n".join("abcdefghij"))


def test_the_raw_loader_gives_floats_that_can_be_changed_in_place():
    X, y, X_test, y_test = course.load_CIFAR10(FOLDER)
    assert_array_equal(np.concatenate([X, X_test]), PHOTOS.astype(np.float64), strict=True)
    assert_array_equal(np.concatenate([y, y_test]), LABELS)
    X -= X.mean(axis=0)
    assert_array_equal(course.load_CIFAR10(FOLDER)[0], PHOTOS[:50])


def test_the_prepared_loader_finds_the_courses_folder_and_puts_channels_first():
    data = course.get_CIFAR10_data(num_training=30, num_validation=5, num_test=4)
    planes = PHOTOS.transpose(0, 3, 1, 2)
    assert len(data) == 6
    for part, rows in (("train", slice(30)), ("val", slice(30, 35)), ("test", slice(50, 54))):
        assert_allclose(data[f"X_{part}"], planes[rows] - planes[:30].mean(axis=0), atol=1e-4)
        assert_array_equal(data[f"y_{part}"], LABELS[rows])
    assert_array_equal(course.get_CIFAR10_data(FOLDER, 50, 0, 1, False)["X_train"], planes[:50])
    assert course.get_CIFAR10_data(FOLDER, 50, 0)["X_val"].shape == (0, 3, 32, 32)


def test_counts_that_the_data_cannot_meet_are_refused():
    with pytest.raises(ValueError, match="num_training=48, but the data has 45 rows"):
        course.get_CIFAR10_data(num_training=48, num_validation=5)
    with pytest.raises(TypeError, match="give counts by name"):
        course.get_CIFAR10_data(48)


def test_every_classifier_takes_the_prepared_images_also_after_saving():
    data = course.get_CIFAR10_data()
    X, y = data["X_train"], data["y_train"]
    knn, softmax, net = course.KNearestNeighbor(), course.Softmax(), course.TwoLayerNet()
    knn.train(X, y)
    softmax.train(X, y, 1e-5, num_iters=20)
    course.Solver(net, data, "adam", num_epochs=3, verbose=False).train()
    assert_array_equal(knn.predict(X), y)
    for model in (knn, softmax, net):
        course.save_model(model, "model")
        assert_array_equal(course.load_model("model").predict(X), model.predict(X))


def test_the_numerical_gradient_moves_a_models_own_array_and_puts_it_back(capsys):
    (X, y), net = blobs(n=5), course.TwoLayerNet(6, 4, 3, weight_scale=0.3)
    net.reg = 0.7
    net.params["W1"] = np.asfortranarray(net.params["W1"])
    for name, grad in net.loss(X, y)[1].items():
        before = net.params[name].copy()
        found = course.eval_numerical_gradient(
            lambda _: net.loss(X, y)[0], net.params[name], verbose=False
        )
        assert_allclose(found, grad, atol=1e-8)
        assert_array_equal(net.params[name], before)
    assert not capsys.readouterr().out
    course.eval_numerical_gradient(np.sum, np.zeros(2))
    assert capsys.readouterr().out == "(0,) 1.0\n(1,) 1.0\n"


@pytest.mark.parametrize("layer", ["affine", "affine_relu", "relu", "leaky_relu", "sigmoid"])
def test_each_backward_pass_equals_the_numerical_gradient_of_its_array(layer):
    forward, backward = getattr(course, f"{layer}_forward"), getattr(course, f"{layer}_backward")
    shapes = [(4, 3, 2), (6, 5), (5,)] if "affine" in layer else [(4, 5)]
    inputs, dout = [np.random.randn(*shape) for shape in shapes], np.random.randn(4, 5)
    grads = backward(dout, forward(*inputs)[1])
    for value, grad in zip(inputs, grads if "affine" in layer else [grads], strict=True):
        found = course.eval_numerical_gradient_array(lambda _: forward(*inputs)[0], value, dout)
        assert_allclose(found, grad, atol=1e-8)


def test_a_function_that_returns_its_input_has_a_numerical_gradient():
    dout = line(1, 2, 2, 3)
    assert_allclose(course.eval_numerical_gradient_array(lambda x: x, np.ones((2, 3)), dout), dout)


@pytest.mark.parametrize("loss", [course.softmax_loss, course.svm_loss])
def test_the_losses_of_scores_equal_their_numerical_gradients(loss):
    scores, y = np.random.randn(6, 4), np.arange(6) % 4
    found = course.eval_numerical_gradient(lambda s: loss(s, y)[0], scores, verbose=False)
    assert_allclose(found, loss(scores, y)[1], atol=1e-8)


def test_integers_cannot_be_moved():
    with pytest.raises(ValueError, match="use an array of floats"):
        course.eval_numerical_gradient(np.sum, np.arange(3))


@pytest.mark.parametrize(("factor", "error"), [(1, 0), (3, 0.5), (0, 1)])
def test_the_sparse_check_prints_each_samples_relative_error(capsys, factor, error):
    (X, y), W = blobs(n=9), np.random.randn(6, 3)
    grad = factor * course.softmax_loss_naive(W, X, y, 0.5)[1]
    course.grad_check_sparse(lambda w: course.softmax_loss_naive(w, X, y, 0.5)[0], W, grad, 7)
    out = capsys.readouterr().out
    errors = re.findall(r"numerical: \S+ analytic: \S+, relative error: (\S+)", out)
    assert list(map(float, errors)) == pytest.approx([error] * 7, abs=1e-6)
    assert ("all zeros" in out) == (factor == 0)


@pytest.mark.parametrize(
    ("rule", "key", "rate", "state"),
    [
        ("sgd_momentum", "momentum", 1e-3, {"velocity": (0.6, 0.9)}),
        ("rmsprop", "rmsprop", 1e-2, {"cache": (0.6, 0.9)}),
        ("adam", "adam", 1e-2, {"m": (0.6, 0.9), "v": (0.7, 0.5)}),
    ],
)
def test_a_rule_leaves_its_state_in_the_callers_dict(course_values, rule, key, rate, state):
    config = {name: line(*ends, 4, 5) for name, ends in state.items()} | {"learning_rate": rate}
    if rule == "adam":
        config["t"] = 5
    w, returned = getattr(course, rule)(line(-0.4, 0.6, 4, 5), line(-0.6, 0.4, 4, 5), config=config)
    assert returned is config
    assert_allclose(w, course_values[f"{key}_next_w"], atol=1e-8, rtol=0)
    for name in state:
        assert_allclose(config[name], course_values[f"{key}_{name}"], atol=1e-8, rtol=0)


def test_an_empty_dict_receives_the_defaults_and_carries_the_state():
    config, w = {}, np.zeros(1)
    for _ in range(2):
        w, _ = course.sgd_momentum(w, np.ones(1), config)
    assert config == {"learning_rate": 0.01, "momentum": 0.9, "velocity": pytest.approx([-0.019])}
    assert course.sgd(w, np.ones(1))[0] == pytest.approx([-0.039])


@pytest.mark.parametrize("degrees", range(0, 360, 20))
def test_hog_sees_a_gradient_in_every_direction(degrees):
    down, across = np.mgrid[:32, :32]
    ramp = 128 + 2 * (np.sin(np.radians(degrees)) * down + np.cos(np.radians(degrees)) * across)
    cells = course.hog_feature(ramp).reshape(16, 9)
    assert cells.argmax(axis=1).tolist() == [degrees % 180 // 20] * 16


def test_hog_weighs_the_colours_as_pillow_does():
    grey = np.asarray(Image.fromarray(PHOTOS[0]).convert("F"))
    assert_allclose(course.hog_feature(PHOTOS[0]), course.hog_feature(grey), atol=1e-4)


def test_the_hue_histogram_agrees_with_the_standard_library():
    image = 255 * rng.random((8, 8, 3))
    bins = [int(7 * colorsys.rgb_to_hsv(*pixel)[0]) for pixel in image.reshape(-1, 3)]
    assert_allclose(course.color_histogram_hsv(image, nbin=7), np.bincount(bins, minlength=7) / 64)


@pytest.mark.parametrize("function", [course.hog_feature, course.color_histogram_hsv])
def test_an_image_with_its_channels_first_is_refused(function):
    with pytest.raises(ValueError, match=r"\(3, 32, 32\); give one image"):
        function(PHOTOS[0].transpose(2, 0, 1))


def test_features_are_joined_in_order_and_can_be_standardised_in_place(capsys):
    images = course.load_CIFAR10(FOLDER)[0]
    functions = [course.hog_feature, lambda image: course.color_histogram_hsv(image, nbin=25)]
    features = course.extract_features(images, functions)
    assert_array_equal(features[3], np.r_[functions[0](images[3]), functions[1](images[3])])
    features /= features.std(axis=0, keepdims=True)
    assert features.shape == (50, 144 + 25)
    course.extract_features(np.zeros((1000, 1, 1)), [np.ravel], verbose=True)
    assert capsys.readouterr().out == "features of 1000 / 1000 images\n"


def test_the_grid_stretches_each_image_and_leaves_the_rest_black():
    images = np.stack([line(-1, 1, 2, 3, 1), line(50, 0, 2, 3, 1), np.ones((2, 3, 1))])
    expected = np.zeros((6, 8, 1))
    expected[:2, :3], expected[:2, 5:] = line(0, 10, 2, 3, 1), line(10, 0, 2, 3, 1)
    assert_allclose(course.visualize_grid(images, ubound=10, padding=2), expected, atol=1e-12)
    assert course.visualize_grid(PHOTOS[:9]).shape == (98, 98, 3)
