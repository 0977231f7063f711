"""Pretrained features, on a tiny backbone with random weights that the test saves."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_photos
from numpy.testing import assert_allclose

from shoal import KNNClassifier, LinearClassifier, Model, Pretrained, Sweep, load_model, save_model
from shoal.features import backbones
from shoal.features.pretrained import FittedPretrained

transformers = pytest.importorskip("transformers", reason="needs the [pretrained] extra")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X = np.random.default_rng(0).integers(0, 256, (5, 28, 28, 3), np.uint8)


@pytest.fixture
def backbone(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28
    )
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path / "backbone")
    scaling = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return folder


def test_embeddings_are_the_backbones_own_and_are_computed_once(backbone, torch, tmp_path):
    pixels = torch.tensor((X / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.3, 0.4]).float().permute(0, 3, 1, 2)
    expected = (
        transformers.AutoModel.from_pretrained(backbone)(pixels).pooler_output.detach().numpy()
    )
    features = Pretrained(str(backbone), size=28)
    assert_allclose(features.fit_transform(X), expected, atol=1e-4)
    save_model(Model(KNNClassifier(1), features=features).fit(X, range(5)), tmp_path / "model")
    np.save(tmp_path / "x.npy", X[::-1])
    shutil.rmtree(backbone)  # so that, in a new process, only the cache can answer
    command = [sys.executable, "-m", "shoal", "predict", "model", "x.npy", "--json"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert [row["label"] for row in json.loads(out)] == [4, 3, 2, 1, 0]


def test_the_model_file_names_the_backbone_and_refuses_a_changed_one(backbone, shoal, tmp_path):
    options = "--features", "pretrained", "--backbone", backbone, "--size", 28, "--out", "run"
    status, out, _ = shoal("train", write_photos(tmp_path / "photos"), *options, "--json")
    assert status == 0
    assert [result["features"] for result in json.loads(out)["results"]] == ["pretrained"] * 4
    model = load_model("run/model.safetensors")
    assert model.features_[0].backbone_ == str(backbone)
    assert model.predict([tmp_path / "photos/red/1.png"]).tolist() == ["red"]
    (backbone / "preprocessor_config.json").write_text("{}")
    np.save("new.npy", X)
    backbones.load.cache_clear()
    assert "has changed" in shoal("predict", "run", "new.npy")[2]


@pytest.mark.parametrize("white", [1, 4095])
def test_deep_images_are_embedded_as_their_8_bit_versions_are(backbone, white):
    features = Pretrained(str(backbone), size=28)
    assert_allclose(features.fit_transform(X / 255 * white), features.fit_transform(X), atol=1e-4)


def test_a_backbones_own_code_is_never_run(backbone, tmp_path):
    custom = {"model_type": "custom", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (backbone / "config.json").write_text(json.dumps(custom))
    (backbone / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="cannot load the backbone"):
        Pretrained(str(backbone)).fit(X)
    assert not (tmp_path / "ran").exists()


def test_a_config_cannot_choose_the_attention_kernel(backbone):
    config = json.loads((backbone / "config.json").read_text())
    config |= {"attn_implementation": "no_such_kernel", "_attn_implementation": "no_such_kernel"}
    (backbone / "config.json").write_text(json.dumps(config))
    assert Pretrained(backbone).fit_transform(X).shape == (5, 16)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", None, "it has no config.json"),
        ("config.json", "[", "config.json is not a JSON object"),
        ("preprocessor_config.json", None, "it has no preprocessor_config.json"),
        ("preprocessor_config.json", '{"size": 28}', "normalise.*image_mean"),
        ("model.safetensors", None, "model.safetensors"),
        ("model.safetensors", "cut", "header"),
    ],
)
def test_a_broken_folder_is_refused_with_the_cause(backbone, file, content, cause):
    (backbone / file).unlink()
    if content:
        (backbone / file).write_text(content)
    with pytest.raises(ValueError, match=f"cannot load the backbone.*{cause}"):
        Pretrained(backbone).fit(X)


def cached(tmp_path):
    total = 0
    for file in tmp_path.glob("cache/embeddings/*"):
        with closing(sqlite3.connect(file)) as table:
            total += table.execute("select count(*) from embeddings").fetchone()[0]
    return total


def test_only_fitting_adds_to_the_cache(backbone, shoal, tmp_path):
    features = Pretrained(backbone).fit(X)
    features.transform(X)
    assert not (tmp_path / "cache").exists()
    model = Model(KNNClassifier(1), features=features).fit(X, range(5))
    assert cached(tmp_path) == 5
    save_model(model, "model")
    np.savez("new.npz", X=255 - X, y=np.arange(5))
    model.predict(255 - X)
    model.features_[0].transform(255 - X)
    assert shoal("predict", "model", "new.npz")[0] == shoal("evaluate", "model", "new.npz")[0] == 0
    assert cached(tmp_path) == 5
    features.fit_transform(255 - X)
    assert cached(tmp_path) == 10


def test_shifted_images_are_never_cached(backbone, tmp_path):
    model = Model(LinearClassifier(epochs=3), features=Pretrained(backbone), shift=4, crop=0.2)
    model.fit(X, [0, 1, 0, 1, 0])
    assert cached(tmp_path) <= len(X)


def test_a_cache_that_cannot_be_used_only_costs_time(backbone, tmp_path, monkeypatch):
    expected = Pretrained(backbone).fit_transform(X)
    next(tmp_path.glob("cache/embeddings/*")).write_text("no database" * 99)
    assert_allclose(Pretrained(backbone).fit_transform(X), expected, atol=1e-6)
    monkeypatch.setenv("SHOAL_CACHE", str(backbone / "config.json" / "cache"))
    assert_allclose(Pretrained(backbone).fit_transform(X), expected, atol=1e-6)


@pytest.mark.parametrize("place", ["old/backbone", "old/run/backbone", "old/nets/tiny"])
def test_a_backbones_folder_may_move_with_its_model(backbone, tmp_path, place):
    folder = shutil.copytree(backbone, tmp_path / place)
    model = Model(KNNClassifier(1), features=Pretrained(folder)).fit(X, range(5))
    save_model(model, tmp_path / "old/run/model.safetensors")
    (tmp_path / "old").rename(tmp_path / "new")
    shutil.rmtree(tmp_path / "cache")
    moved = load_model(tmp_path / "new/run")
    assert moved.features_[0].backbone_ == str(tmp_path / place.replace("old", "new"))
    assert moved.predict(X).tolist() == [0, 1, 2, 3, 4]


def test_a_folder_of_the_same_name_is_not_taken_for_the_backbone(backbone, tmp_path):
    model = Model(KNNClassifier(1), features=Pretrained(backbone)).fit(X, range(5))
    save_model(model, tmp_path / "run/model.safetensors")
    backbone.rename(tmp_path / "run/backbone")
    (tmp_path / "run/backbone/preprocessor_config.json").write_text("{}")
    backbones.load.cache_clear()
    with pytest.raises(FileNotFoundError, match="put it back, or beside the model"):
        load_model(tmp_path / "run").predict(255 - X)


def test_a_sweep_does_not_resume_with_another_revision(backbone, tmp_path):
    model = Model(KNNClassifier(1), features=Pretrained(backbone))
    images, labels = np.concatenate([X, 255 - X]), [0, 1] * 5
    sweep = Sweep(model, {"metric": ["l1", "l2"]}, cv=2, log=tmp_path / "log")
    sweep.fit(images, labels).fit(images, labels)
    (backbone / "preprocessor_config.json").write_text('{"do_normalize": false}')
    with pytest.raises(ValueError, match="other backbones"):
        sweep.fit(images, labels)


def test_each_method_has_its_own_cache_and_an_unknown_one_is_refused():
    fitted = FittedPretrained("a/b", "1" * 40, 224, 384)
    methods = "first-token", "own-pooling", "onnx-int8"
    assert len({replace(fitted, method=method).identity for method in methods}) == 3
    with pytest.raises(ValueError, match="upgrade shoal"):
        replace(fitted, method="later")
    with pytest.raises(ValueError, match="only the default backbone can be exported"):
        fitted.onnx_model()
