"""The default backbone: offline, and with its real weights where SHOAL_TEST_HUB allows them."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

from shoal import LinearClassifier, Model, Pretrained, load_model, save_model
from shoal.compute.runtime import session
from shoal.features import default_backbone, hub

needs_hub = pytest.mark.skipif(
    "SHOAL_TEST_HUB" not in os.environ, reason="SHOAL_TEST_HUB allows downloads"
)
SIZE = 112
PHOTOS = np.array(
    [photo[100:324:2, x : x + 224 : 2] for photo in load_sample_images().images for x in (99, 333)]
)

FIT = """
import numpy as np
from shoal.data.rows import Rows
from shoal.features.default_backbone import bytes_to_download
from shoal.features.hub import OfflineError
from shoal.features.pretrained import DEFAULT_BACKBONE, learn_pretrained

print(bytes_to_download())
try:
    rows = Rows.of(np.zeros((1, 8, 8), np.uint8), np.zeros(1, int), np.zeros(1))
    learn_pretrained(rows, DEFAULT_BACKBONE, None, "cpu")
except OfflineError as error:
    print(error)
"""
PREDICT = """
import sys
from shoal.cli import main

assert main(["predict", "model", "photo.png", "--json"]) == 0
heavy = {"onnx", "huggingface_hub", "numba", "sklearn", "torch"} & set(sys.modules)
assert not heavy, heavy
"""


def run(code, folder, **variables):
    """In a new process, where the hub's cache is empty."""
    empty = {"HF_HOME": str(folder / "hub"), "HF_HUB_CACHE": str(folder / "hub")}
    environment = os.environ | empty | variables
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def features(shared_cache, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(shared_cache))
    default_backbone.graph(SIZE)
    return Pretrained(size=SIZE)


def cosines(a, b):
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def test_offline_it_says_what_is_missing(tmp_path):
    size, error = run(FIT, tmp_path, HF_HUB_OFFLINE="1", SHOAL_CACHE=str(tmp_path)).splitlines()
    assert round(int(size) / 1e6) == 88
    assert "facebook/dinov2-small" in error
    assert "HF_HUB_OFFLINE is set" in error


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_the_session_starts_leaves_the_child_free_to_embed():
    default_backbone._starting.acquire()
    threading.Timer(0.1, default_backbone._starting.release).start()
    if not (child := os.fork()):
        os._exit(default_backbone._starting.locked())
    assert os.waitpid(child, 0)[1] == 0


def test_damaged_weights_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path))
    (tmp_path / "weights").write_bytes(b"cut short")
    monkeypatch.setattr(hub, "fetch", lambda *_: tmp_path / "weights")
    with pytest.raises(ValueError, match=r"damaged; delete .*weights"):
        default_backbone.graph(SIZE)


@needs_hub
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_is_close_to_transformers_which_a_device_uses(features, torch):
    transformers = pytest.importorskip("transformers", reason="needs the [pretrained] extra")
    name, revision = default_backbone.NAME, default_backbone.REVISION
    processor = json.loads(hub.fetch(name, "preprocessor_config.json", revision).read_text())
    pixels = (PHOTOS / 255 - processor["image_mean"]) / processor["image_std"]
    oracle = transformers.AutoModel.from_pretrained(name, revision=revision).requires_grad_(False)
    expected = oracle(torch.tensor(pixels).float().permute(0, 3, 1, 2)).pooler_output.numpy()
    assert cosines(features.fit_transform(PHOTOS), expected).min() > 0.97
    assert_allclose(features.set_params(device="torch").fit_transform(PHOTOS), expected, atol=1e-3)
    assert Pretrained().input_size() == processor["crop_size"]["height"]


@needs_hub
def test_its_onnx_model_gives_its_embeddings_in_any_batch(features):
    expected = features.fit(PHOTOS).transform(PHOTOS)
    model = features._descriptor.onnx_model().SerializeToString()
    assert len(model) < 25e6
    assert_array_equal(session(model).run(["embeddings"], {"images": PHOTOS})[0], expected)


@needs_hub
def test_grey_deep_and_oblong_images_are_embedded_as_their_plain_versions_are(features):
    grey = PHOTOS[:2, :, :, 0].copy()
    grey[:, 0, :2] = 0, 255
    expected = features.fit_transform(np.stack([grey] * 3, axis=-1))
    for images in (grey, grey / 255, grey.astype(np.uint16) * 16):
        assert_array_equal(features.fit_transform(images), expected)
    assert cosines(features.fit_transform(grey.repeat(3, axis=2)), expected).min() > 0.95


@needs_hub
def test_a_prediction_needs_only_the_stored_graph_and_writes_nothing(
    features, shared_cache, tmp_path
):
    model = Model(LinearClassifier(epochs=50), features=features).fit(PHOTOS, range(4))
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model").features_[0]._descriptor.method == "onnx-int8"
    Image.fromarray(PHOTOS[2] // 2 * 2).save(tmp_path / "photo.png")
    before = {file: file.stat().st_mtime_ns for file in shared_cache.rglob("*")}
    assert json.loads(run(PREDICT, tmp_path, HF_HUB_OFFLINE="1"))[0]["label"] == 2
    assert {file: file.stat().st_mtime_ns for file in shared_cache.rglob("*")} == before
    assert default_backbone.bytes_to_download(SIZE) == 0


@needs_hub
def test_a_damaged_graph_is_built_again_even_if_it_cannot_be_stored(
    features, shared_cache, monkeypatch
):
    whole, file = default_backbone.graph(SIZE), next(shared_cache.glob("backbones/*"))
    file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert default_backbone.graph(SIZE) == whole
    assert file.read_bytes().endswith(whole)
    monkeypatch.setenv("SHOAL_CACHE", str(file / "cache"))
    assert default_backbone.graph(SIZE) == whole
