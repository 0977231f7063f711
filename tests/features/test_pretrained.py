"""Pretrained features, on a tiny backbone with random weights that the test saves."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import write_photos
from numpy.testing import assert_allclose

from shoal import KNNClassifier, Model, Pretrained, load_model, save_model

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
    command = [sys.executable, "-m", "shoal", "predict", "run", "new.npy"]
    assert "has changed" in subprocess.run(command, capture_output=True, text=True).stderr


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
