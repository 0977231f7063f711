"""The exported file, run by ONNX Runtime, beside the model that it was made from."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import COLOURS, blobs, photo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal import (
    HOG,
    PCA,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
    Pretrained,
    save_model,
)
from shoal.compute.runtime import session
from shoal.data.rows import Rows
from shoal.inputs.spec import InputSpec
from shoal.nn.layers import ACTIVATIONS
from shoal.predict.export import images, nets
from shoal.predict.export.file import export
from shoal.predict.export.model import decoding_model
from shoal.predict.unknown import with_unknown_test

SHIPPING = Path(__file__).parents[2] / "docs" / "shipping.md"
X, y = blobs(n=200, width=64, classes=4, spread=0.3)
TRAIN, LABELS, NEW = X[:150], y[:150], X[150:].astype(np.float32)


def pictures(count, height, width, seed=0):
    blotches = np.random.default_rng(seed).integers(0, 256, (count, 9, 8, 3), np.uint8)
    return np.array([Image.fromarray(each).resize((width, height)) for each in blotches])


@pytest.fixture
def exported(tmp_path):
    """Exports a predictor, and gives a function from inputs to the file's two outputs."""

    def write(predictor):
        export(predictor, path := tmp_path / "model.onnx")
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert [opset.domain for opset in model.opset_import] == [""]
        running = session(path.read_bytes())
        return lambda x: running.run(["probabilities", "unknown"], {"input": x})

    return write


def resizing_errors(image, wanted, wanted_mode):
    expected = image.resize(wanted[::-1], Image.Resampling.BICUBIC, reducing_gap=3)
    expected = np.atleast_3d(expected.convert(wanted_mode))
    model = decoding_model(InputSpec(expected.shape, "uint8", white=255))
    (rows,) = session(model.SerializeToString()).run(None, {"input": np.atleast_3d(image)[None]})
    return np.abs(rows[0] - expected.ravel())


@given(
    st.tuples(st.integers(1, 200), st.integers(1, 200)),
    st.tuples(st.integers(2, 30), st.integers(2, 30)),
    st.sampled_from(["RGB", "L"]),
    st.sampled_from(["RGB", "L"]),
)
def test_resizing_and_grey_are_pillows_to_within_rounding(size, wanted, mode, wanted_mode):
    noise = np.random.default_rng(0).integers(56, 200, (*size, 3), np.uint8)
    assert resizing_errors(Image.fromarray(noise).convert(mode), wanted, wanted_mode).max() <= 2


@pytest.mark.parametrize("size", [(32, 32), (384, 512), (512, 384), (701, 1003)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_photo_of_ordinary_size_is_resized_to_exactly_pillows_pixels(size, mode):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert not resizing_errors(Image.fromarray(noise), (224, 224), mode).any()


@pytest.mark.parametrize("norm", [None, "batch", "layer"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_kind_of_net_gives_its_probabilities(exported, activation, norm):
    predictor = LinearClassifier().fit(TRAIN, LABELS).predictor()
    rng, params = np.random.default_rng(0), {}
    shapes = {"W1": (64, 9), "b1": 9, "W2": (9, 4), "b2": 4}
    shapes |= {"gamma1": 9, "beta1": 9} if norm else {}
    for name, shape in shapes.items():
        params[name] = 0.5 * rng.standard_normal(shape, np.float32)
    if norm == "batch":
        params |= {"mean1": rng.random(9, np.float32), "var1": 9 * rng.random(9, np.float32)}
    net = replace(predictor.classifier, params=params, activation=activation, temperature=2.5)
    predictor = replace(predictor, classifier=net)
    probabilities, unknown = exported(predictor)(NEW)
    assert_allclose(probabilities, predictor.predict_proba(NEW), atol=1e-5)
    assert unknown.tolist() == [False] * len(NEW)


def test_an_svm_after_pca_gives_its_margins(exported):
    model = Model(LinearClassifier("svm"), pca=PCA(5, whiten=0.5)).fit(TRAIN, LABELS)
    assert_allclose(exported(model.predictor())(NEW)[0], model.decision_function(NEW), atol=1e-4)


@pytest.mark.parametrize("metric", ["l2", "l1", "cosine"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "exp"])
def test_knn_gives_its_votes(exported, metric, weights):
    knn = KNNClassifier(7, metric=metric, weights=weights, temperature=0.5, class_weight={0: 3})
    queries = np.vstack([NEW, TRAIN[:3], np.zeros((1, 64))], dtype=np.float32)
    knn.fit(TRAIN.astype(np.float32), LABELS)
    assert_allclose(exported(knn.predictor())(queries)[0], knn.predict_proba(queries), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "white", "settings"),
    [
        ((10, 12, 3), 255, {"pca": PCA(6), "flip": True}),
        ((10, 12), 1, {}),
        ((44, 12, 3), 255, {"features": Patches(4, size=3), "flip": True}),
        ((10, 12, 1), 255, {"features": [Patches(4, size=3), Patches(2, size=5)]}),
    ],
    ids=["pca", "grey floats", "patches", "grey patches"],
)
def test_photos_of_any_size_get_the_models_probabilities(exported, shape, white, settings):
    train = pictures(30, *shape[:2])[..., : 3 if shape[2:] == (3,) else 1].reshape(-1, *shape)
    train = train if white == 255 else train / 255
    model = Model(NetClassifier(8, epochs=20), **settings).fit(train, np.arange(30) % 3)
    run = exported(model.predictor())
    for size in (shape[:2], (50, 37)):
        new = pictures(5, *size, seed=1)
        expected = model.predict_proba(list(map(Image.fromarray, new)))
        assert_allclose(run(new)[0], expected, atol=2e-3)


def test_images_that_bytes_cannot_hold_come_as_flat_rows(exported):
    deep = pictures(30, 8, 8).astype(np.uint16) * 16
    model = Model(LinearClassifier(), features=Patches(4, size=3)).fit(deep, np.arange(30) % 3)
    found = exported(model.predictor())(deep.reshape(30, -1).astype(np.float32))[0]
    assert_allclose(found, model.predict_proba(deep), atol=1e-3)


def test_the_test_for_unknown_inputs_is_in_the_file(exported):
    predictor = LinearClassifier().fit(TRAIN, LABELS).predictor()
    predictor = with_unknown_test(predictor, Rows.of(TRAIN, LABELS, np.arange(4)))
    queries = blobs(n=400, width=64, seed=5)[0].astype(np.float32)
    assert 0 < predictor.unknown(queries).mean() < 1
    assert_array_equal(exported(predictor)(queries)[1], predictor.unknown(queries))


@pytest.mark.skipif("SHOAL_TEST_HUB" not in os.environ, reason="SHOAL_TEST_HUB allows downloads")
def test_the_default_backbone_is_in_the_file(exported):
    train = np.array([photo(colour, i) for i in range(8) for colour in COLOURS.values()])
    model = Model(NetClassifier(8, epochs=20), features=Pretrained(size=56), flip=True)
    predictor = model.fit(train, list(COLOURS) * 8).predictor()
    new = np.vstack([train[:3], pictures(3, 20, 20)])
    probabilities, unknown = exported(predictor)(new)
    assert_allclose(probabilities, model.predict_proba(new), atol=1e-3)
    assert unknown.tolist() == predictor.unknown(new).tolist() == [False] * 3 + [True] * 3


def test_the_command_names_the_classes_and_replaces_a_file_only_on_request(shoal):
    frame = pd.DataFrame(TRAIN[:, :2], columns=["a", "b"])
    save_model(LinearClassifier().fit(frame, np.array(["猫", "b", "c", "d"])[LABELS]), "model")
    Path("out.onnx").write_text("mine")
    for name, message in (("out.onnx", "--overwrite"), ("model", "such as model.onnx")):
        status, _, err = shoal("export", "model", name)
        assert (status, message in err, Path("out.onnx").read_text()) == (2, True, "mine")
    found = json.loads(shoal("export", "model", "out.onnx", "--overwrite", "--json")[1])
    assert (found["input"], found["bytes"]) == ("float32 (N, 2)", Path("out.onnx").stat().st_size)
    metadata = {each.key: each.value for each in onnx.load("out.onnx").metadata_props}
    assert json.loads(metadata["classes"]) == ["b", "c", "d", "猫"]
    assert json.loads(metadata["columns"]) == ["a", "b"]


def refusal(model, folder):
    with pytest.raises(ValueError, match=r"not written|train again") as caught:
        export(model.predictor(), folder / "model.onnx")
    assert not list(folder.iterdir())
    return str(caught.value)


def test_what_cannot_be_exported_is_named_with_the_way_out(tmp_path, monkeypatch):
    hog = Model(LinearClassifier(), features=HOG(2)).fit(pictures(6, 8, 8), [0, 1] * 3)
    assert "HOG features cannot be exported; train again with --features" in refusal(hog, tmp_path)
    monkeypatch.setattr("shoal.predict.export.size.MOST_KNN_VALUES", 1000)
    assert "--model softmax" in refusal(KNNClassifier().fit(TRAIN, LABELS), tmp_path)


def test_a_net_beyond_two_gigabytes_is_refused_before_it_is_copied(tmp_path, monkeypatch):
    model = NetClassifier(8, epochs=1).fit(TRAIN, LABELS)
    predictor = model.predictor()
    params = predictor.classifier.params | {"W2": np.broadcast_to(np.float32(0), (30_000, 20_000))}
    model.set_fitted(replace(predictor, classifier=replace(predictor.classifier, params=params)))
    monkeypatch.delattr("shoal.predict.export.file.onnx_model")
    assert "takes 2.4 GB as float32, but an ONNX file holds 2 GB" in refusal(model, tmp_path)


def test_a_file_that_disagrees_with_the_model_is_not_written(tmp_path, monkeypatch):
    beyond_float32 = LinearClassifier().fit(TRAIN + 1e9, LABELS)
    assert "subtract their mean" in refusal(beyond_float32, tmp_path)
    net = NetClassifier(8, epochs=20).fit(pictures(30, 8, 8), np.arange(30) % 3)
    relu, gelu = (ACTIVATIONS[name][0] for name in ("relu", "gelu"))
    monkeypatch.setitem(nets.ACTIVATIONS, relu, nets.ACTIVATIONS[gelu])
    assert "disagrees with the model" in refusal(net, tmp_path)
    monkeypatch.setattr(images, "REDUCING_GAP", 1)
    assert "levels from Pillow's" in refusal(net, tmp_path)


def test_the_lines_in_the_docs_label_raw_photos_as_predict_does(shoal):
    """Each class is light on one side, so a photo that is left on its side gets another label."""
    lying = Image.Exif()
    lying[0x0112] = 6
    for turns, side in enumerate(("top", "left", "bottom", "right")):
        Path("photos", side).mkdir(parents=True)
        for i, noise in enumerate(pictures(8, 30, 40, seed=turns) // 3):
            noise[:15] += 150
            stored = Image.fromarray(np.rot90(noise, turns + i % 2))
            suffix = ("jpg", "JPG", "jpeg", "png")[i // 2]
            stored.save(f"photos/{side}/{i}.{suffix}", exif=lying if i % 2 else b"")
    Path("photos", "notes.txt").write_text("no photo")
    shoal("train", "photos", "--model", "softmax", "--features", "pixels", "--out", "run")
    assert shoal("export", "run", "model.onnx")[0] == 0
    (code,) = re.findall(r"(?ms)^```python\n(.*?)^```", SHIPPING.read_text("utf-8"))
    code = f"import sys; sys.modules['shoal'] = None\n{code}"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    expected = json.loads(shoal("predict", "run", "photos", "--json")[1])
    assert [line.split()[:2] for line in lines] == [[r["input"], r["label"]] for r in expected]
    assert [r["label"] for r in expected] == [Path(r["input"]).parent.name for r in expected]


@pytest.mark.parametrize("features", [None, Patches(8, size=3, cells=5)])
def test_shared_layers_give_their_probabilities(exported, features):
    X = pictures(40, 11, 14)
    net = NetClassifier((6, 5, 4), windows=(1, 3), batch_norm=True, epochs=5)
    model = Model(net, features=features, flip=True).fit(X, np.arange(40) % 3)
    assert_allclose(exported(model.predictor())(X)[0], model.predict_proba(X), atol=1e-4)
