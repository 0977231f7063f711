"""Files of format version 1 keep opening. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from shoal import NetClassifier, Sweep, load_model
from shoal.tuning import workers

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = FIXTURES / "expected.json"

# Plain arithmetic, so that no library's random numbers can change the data.
y = np.arange(60) % 3
IMAGES = (
    np.arange(60 * 108).reshape(60, 6, 6, 3) ** 2 % 97 + 50 * np.eye(3)[y, None, None]
).astype("u1")


def sweep(log):
    grid = {"hidden": [2, 4], "learning_rate": [0.001, 0.01]}
    return Sweep(NetClassifier(epochs=45), grid, halving=True, log=log).fit(
        IMAGES[:39], y[:39], IMAGES[39:], y[39:]
    )


def test_a_version_1_model_predicts_as_it_did():
    model = load_model(FIXTURES / "model-v1.safetensors")
    assert model.classes_.tolist() == ["blue", "green", "red"]
    assert_allclose(
        model.decision_function(IMAGES[:3]), json.loads(EXPECTED.read_text())["model"], atol=1e-3
    )


def test_a_version_1_log_gives_its_winner_without_training(tmp_path, monkeypatch):
    monkeypatch.delattr(workers, "work")
    resumed = sweep(shutil.copytree(FIXTURES, tmp_path / "copy") / "sweep-v1.jsonl")
    assert_allclose(
        resumed.predict_proba(IMAGES[:3]), json.loads(EXPECTED.read_text())["sweep"], atol=1e-4
    )
