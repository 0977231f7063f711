"""The files of release 0.2.0 keep opening, whole. The fixtures are never written again."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose

from shoal import load_model

RELEASE = Path(__file__).with_name("fixtures") / "release-0.2.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
MODELS = released.models() | released.models_since_0_2()
INPUTS = {name: X for name, (_, X, _) in MODELS.items()} | {
    "command-photos": released.PHOTOS,
    "command-embeddings": released.EMBEDDINGS,
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_model_predicts_as_it_did(name):
    model, X = load_model(RELEASE / f"{name}.safetensors"), INPUTS[name][:6]
    expected = dict(EXPECTED[name])
    assert model.predict(X).tolist() == expected.pop("predict")
    ((method, scores),) = expected.items()
    assert_allclose(getattr(model, method)(X), scores, atol=1e-3)


def test_a_model_still_knows_unlike_inputs(shoal):
    np.save("rows.npy", np.vstack([released.EMBEDDINGS[:2], -released.EMBEDDINGS[:2]]))
    _, out, _ = shoal(
        "predict", RELEASE / "command-embeddings.safetensors", "rows.npy", "--reject-unknown"
    )
    assert [row["label"] for row in csv.DictReader(out.split())] == ["red", "green", "", ""]


def test_a_model_still_knows_its_photos_after_a_small_change(shoal):
    released.write_folder(Path("photos"), released.PHOTOS + 1)
    _, out, _ = shoal("evaluate", RELEASE / "command-photos.safetensors", "photos", "--json")
    assert json.loads(out)["rows"] == 12


@pytest.mark.parametrize("name", released.sweeps())
def test_a_log_gives_its_scores_without_training(name, tmp_path):
    log = shutil.copytree(RELEASE, tmp_path / "copy") / name
    sweep, data = released.sweeps()[name]
    scores = sweep.set_params(log=log).fit(*data).cv_results_["mean_test_score"]
    assert_allclose(scores, EXPECTED[name])
    assert log.read_bytes() == (RELEASE / name).read_bytes()
