"""Files that a release wrote keep opening, whole. The fixtures are never written again."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import released
from helpers import blobs
from numpy.testing import assert_allclose

from shoal import LinearClassifier, Model, NetClassifier, Pretrained, Sweep, load_model, save_model

FIXTURES = Path(__file__).with_name("fixtures")
RELEASE = FIXTURES / "release-0.1.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
INPUTS = {name: X for name, (_, X, _) in released.models().items()} | {
    "command-table": released.FRAME,
    "command-photos": released.IMAGES,
    "course": released.VECTORS,
}


def assert_predicts_as_recorded(model, name, X):
    for method, expected in EXPECTED[name].items():
        found = getattr(model, method)(X[:6])
        if method == "predict":
            assert found.tolist() == expected
        else:
            assert_allclose(found, expected, atol=1e-3)


def settings_of(value):
    if isinstance(value, list | tuple):
        return [settings_of(item) for item in value]
    if hasattr(value, "get_params"):
        return type(value), {k: settings_of(v) for k, v in value.get_params(deep=False).items()}
    return value


@pytest.mark.parametrize("name", INPUTS)
def test_a_released_model_predicts_as_it_did_and_after_being_saved_again(name, tmp_path):
    model = load_model(RELEASE / f"{name}.safetensors")
    assert_predicts_as_recorded(model, name, INPUTS[name])
    save_model(model, tmp_path / "again")
    assert_predicts_as_recorded(load_model(tmp_path / "again"), name, INPUTS[name])


@pytest.mark.parametrize("name", released.models())
def test_a_released_model_keeps_its_settings(name):
    original = released.models()[name][0]
    model = load_model(RELEASE / f"{name}.safetensors")
    loaded = model if hasattr(original, "classifier") else model.classifier
    assert settings_of(loaded) == settings_of(original)


def test_a_released_net_keeps_its_history_and_a_pca_its_variances():
    model = load_model(RELEASE / "pca.safetensors")
    assert [len(curve) for curve in model.classifier_.history_.values()] == [20, 20, 20]
    variances = np.linalg.eigvalsh(np.cov(released.IMAGES[6:40].reshape(34, -1).T))[::-1]
    assert_allclose(model.pca_.explained_variance_, variances[:4], rtol=1e-4)
    assert_allclose(model.pca_.explained_variance_ratio_, variances[:4] / variances.sum(), 1e-4)


def test_a_released_model_names_its_backbone():
    (features,) = load_model(RELEASE / "pretrained.safetensors").features_
    assert (features.backbone_, len(features.revision_)) == ("facebook/dinov2-small", 40)


@pytest.mark.skipif("SHOAL_TEST_HUB" not in os.environ, reason="SHOAL_TEST_HUB allows downloads")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_released_model_on_pretrained_features_predicts_as_it_did(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path))
    model = load_model(RELEASE / "pretrained.safetensors")
    assert_predicts_as_recorded(model, "pretrained", released.IMAGES)


@pytest.mark.skipif("SHOAL_TEST_HUB" not in os.environ, reason="SHOAL_TEST_HUB allows downloads")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_released_log_on_pretrained_features_gives_the_winner_that_it_gave(
    tmp_path, monkeypatch, torch
):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path))
    log = shutil.copytree(RELEASE, tmp_path / "copy") / "pretrained.jsonl"
    y = np.arange(12) % 2
    X = np.uint8(
        np.random.default_rng(0).integers(0, 200, (12, 6, 6, 3)) + 50 * y.reshape(-1, 1, 1, 1)
    )
    model = Model(LinearClassifier(epochs=20), features=Pretrained(size=28))
    sweep = Sweep(model, {"reg": [0, 1]}, log=log).fit(X[:8], y[:8], X[8:], y[8:])
    assert_allclose(sweep.predict_proba(X[:2]).min(axis=1), [1.32802e-4, 5.89315e-5], rtol=1e-3)
    assert log.read_bytes() == (RELEASE / "pretrained.jsonl").read_bytes()


@pytest.mark.parametrize(("name", "data"), [("table", "table.csv"), ("photos", "photos")])
def test_a_released_run_still_knows_its_labels_and_the_rows_that_it_saw(shoal, name, data):
    released.write_table(Path("table.csv"))
    released.write_folder(Path("photos"))
    _, out, _ = shoal("evaluate", RELEASE / f"command-{name}.safetensors", data, "--json")
    assert json.loads(out)["rows"] == 12


@pytest.mark.parametrize("name", released.sweeps())
def test_a_released_log_resumes_and_repeats_nothing(name, tmp_path):
    log = shutil.copytree(RELEASE, tmp_path / "copy") / name
    sweep, data = released.sweeps()[name]
    scores = sweep.set_params(log=log).fit(*data).cv_results_["mean_test_score"]
    assert_allclose(scores, EXPECTED[name], atol=0.02)
    assert log.read_bytes().startswith((RELEASE / name).read_bytes())
    records = [record for line in log.read_text().splitlines()[1:] for record in json.loads(line)]
    assert len({(r["trial"], r["fold"], r["rung"]) for r in records}) == len(records)


def test_a_released_log_of_the_command_gives_its_trials_without_training(shoal):
    released.write_table(Path("table.csv"))
    shutil.copytree(RELEASE / "command.jsonl.states", "run/trials.jsonl.states")
    shutil.copy(RELEASE / "command.jsonl", "run/trials.jsonl")
    status, out, err = shoal(*released.TUNE, "--out", "run", "--json")
    assert status == 0, err
    trials = zip(json.loads(out)["results"][0]["trials"], EXPECTED["command.jsonl"], strict=True)
    assert all(found.items() >= expected.items() for found, expected in trials)
    assert Path("run/trials.jsonl").read_bytes() == (RELEASE / "command.jsonl").read_bytes()


def test_the_first_fixtures_give_their_scores_without_training(tmp_path):
    expected, X, y = (
        json.loads((FIXTURES / "expected.json").read_text()),
        released.IMAGES,
        released.LABELS,
    )
    model = load_model(FIXTURES / "model-v1.safetensors")
    assert model.classes_.tolist() == ["blue", "green", "red"]
    assert_allclose(model.decision_function(X[:3]), expected["model"], atol=1e-3)
    log = shutil.copytree(FIXTURES, tmp_path / "copy") / "sweep-v1.jsonl"
    grid = {"hidden": [2, 4], "learning_rate": [0.001, 0.01]}
    sweep = Sweep(NetClassifier(epochs=45), grid, halving=True, log=log)
    sweep.fit(X[:39], y[:39], X[39:], y[39:])
    assert_allclose(sweep.predict_proba(X[:3]), expected["sweep"], atol=1e-4)
    assert log.read_bytes() == (FIXTURES / "sweep-v1.jsonl").read_bytes()


def test_a_first_release_log_goes_on_with_that_releases_default_penalty(tmp_path):
    log, (X, y) = tmp_path / "log.jsonl", blobs(200, 100, spread=0.2)

    def sweep(reg, log):
        grid = {"scaling": ["global", "standard"]}
        found = Sweep(LinearClassifier(reg=reg), grid, log=log)
        return found.fit(X[:100], y[:100], X[100:], y[100:]).best_estimator_.coef_

    today = sweep(None, log)
    header = json.loads(log.read_text().splitlines()[0])
    del header["shoal_version"]
    log.write_text(json.dumps(header) + "\n")
    resumed = sweep(None, log)
    assert_allclose(resumed, sweep(1 / 100, None))
    assert not np.allclose(resumed, today, rtol=0.1)
