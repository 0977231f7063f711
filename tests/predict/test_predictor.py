"""Predicting from a file: what it takes, and what it does not need."""

import io
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, blobs, photo, write_photos
from numpy.testing import assert_array_equal

from shoal import (
    HOG,
    PCA,
    KNNClassifier,
    LinearClassifier,
    Model,
    NetClassifier,
    Patches,
    load_model,
    load_predictor,
    save_model,
)

X = np.array([photo(colour, i, (8, 8)) for i in range(10) for colour in COLOURS.values()])
y = list(COLOURS) * 10
NET = NetClassifier(8, epochs=40)
HEAVY = {"sklearn", "scipy", "matplotlib", "numba", "pandas", "torch", "joblib", "pyarrow"}
WAYS = {
    "command": "from shoal.cli import main; main(['predict', 'model', 'a.png'])",
    "library": "import shoal; print(shoal.load_predictor('model').predict('a.png'))",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("model", "allowed"),
    [
        (NET, set()),
        (Model(NET, pca=PCA(4), flip=True), set()),
        # These have compiled loops. Numba itself looks for SciPy's BLAS.
        (Model(NET, features=[HOG(2), Patches(4, size=3)]), {"numba", "scipy"}),
        (KNNClassifier(), {"numba", "scipy"}),
    ],
    ids=["net", "pca", "features", "knn"],
)
def test_loading_and_predicting_import_no_scikit_learn(model, allowed, way, tmp_path):
    save_model(model.fit(X, y), tmp_path / "model")
    photo(COLOURS["green"], size=(8, 8)).save(tmp_path / "a.png")
    code = f"{WAYS[way]}; import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    *_, answer, modules = done.stdout.splitlines()
    assert model.predict(tmp_path / "a.png")[0] in answer
    assert HEAVY & set(modules.split()) <= allowed


def test_evaluating_a_net_imports_nothing_that_trains_or_draws(tmp_path):
    save_model(NET.fit(X, y), tmp_path / "model")
    np.savez(tmp_path / "a.npz", X=X, y=y)
    code = "from shoal.cli import main; main(['evaluate', 'model', 'a.npz', '--out', 'run'])"
    code += "; import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (tmp_path / "run/report.html").exists()
    assert HEAVY & set(done.stdout.splitlines()[-1].split()) <= {"joblib"}  # counts the cores


def test_a_runs_folder_loads_and_takes_a_photos_bytes(shoal):
    shoal("train", write_photos(Path("photos")), "--model", "softmax", "--out", "run")
    photo(COLOURS["blue"], size=(50, 70)).save(file := io.BytesIO(), "JPEG")
    content = file.getvalue()
    for loaded in (load_model("run"), load_predictor("run")):
        assert loaded.predict(content) == loaded.predict(io.BytesIO(content)) == ["blue"]
        assert loaded.predict([content, bytearray(content), "photos/red/1.png"])[1:].tolist() == [
            "blue",
            "red",
        ]
        with pytest.raises(ValueError, match=r"cannot read photo 1 \(not an image"):
            loaded.predict([content, b"<html>"])
    with pytest.raises(FileNotFoundError, match=r"photos.model\.safetensors"):
        load_model("photos")


def test_a_predictor_scores_as_its_model_does_and_cannot_be_changed(tmp_path):
    X, y = blobs()
    save_model(svm := LinearClassifier("svm").fit(X, y), tmp_path / "m")
    predictor = load_predictor(tmp_path / "m")
    assert_array_equal(predictor.scores(X), svm.decision_function(X))
    with pytest.raises(ValueError, match="margins"):
        predictor.predict_proba(X)
    with pytest.raises(FrozenInstanceError):
        predictor.classes = None


def test_a_refitted_model_forgets_which_rows_the_command_showed_it(shoal):
    X, y = blobs(n=200, width=50)
    np.savez("a.npz", X=X, kind=y)
    shoal("train", "a.npz", "--label", "kind", "--model", "knn", "--out", "run")
    assert (load_predictor("run").label, len(load_predictor("run").seen.digests)) == ("kind", 160)
    save_model(load_model("run").fit(X, y), "again")
    assert (load_predictor("again").label, load_predictor("again").seen) == (None, None)


def test_a_models_fitted_steps_work_one_after_another():
    model = Model(NET, features=[HOG(2), Patches(4, size=3)], pca=PCA(5)).fit(X, y)
    features = np.hstack([kind.transform(X) for kind in model.features_])
    by_hand = model.classifier_.predict_proba(model.pca_.transform(features))
    assert_array_equal(by_hand, model.predict_proba(X))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "X is empty"),
        (iter([]), "X is empty"),
        (np.zeros((1, 20, 30, 3), np.uint8), "paths and Pillow images are"),
    ],
)
def test_no_photos_or_arrays_of_another_size_are_refused_with_the_way_out(given, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier().fit(X, y).predictor().predict(given)
