import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, write_idx

from shoal import KNNClassifier, load_model, save_model


def test_the_digits_give_a_table_a_model_and_results(shoal, digits):
    status, out, _ = shoal("train")
    results = json.loads(Path("runs/digits/results.json").read_text())
    assert status == 0
    ladder = [(model, "pixels") for model in ("knn", "softmax", "svm", "net")]
    ladder += [("net", "hog"), ("net", "patches")]
    assert [(result["model"], result["features"]) for result in results["results"]] == ladder
    for result in results["results"]:
        assert result["test_accuracy"] > 0.94
        assert f"{result['test_accuracy']:.1%}" in out
    best = results["results"][results["best"]]
    assert np.argmax([result["val_accuracy"] for result in results["results"]]) in results["tied"]
    model = load_model("runs/digits/model.safetensors")
    assert model.score(digits.X_test, digits.y_test) == best["test_accuracy"]


def test_json_is_alone_on_standard_output(shoal):
    _, out, _ = shoal(
        "train", "--model", "svm", "--seed", 3, "--threads", 1, "--json", "--out", "a"
    )
    assert out == Path("a/results.json").read_text()
    assert json.loads(out)["seed"] == 3


def test_test_labels_change_no_choice(shoal, digits, tmp_path):
    runs = []
    for name, labels in (("right", digits.y_test), ("wrong", digits.y_test[::-1])):
        write_idx(tmp_path / name, digits.X_train[..., 0], digits.y_train)
        write_idx(tmp_path / name, digits.X_test[..., 0], labels, "t10k")
        runs.append(json.loads(shoal("train", name, "--json")[1]))
    right, wrong = ([(r["params"], r["val_accuracy"]) for r in run["results"]] for run in runs)
    assert (right, runs[0]["best"]) == (wrong, runs[1]["best"])
    assert runs[0]["data"]["fingerprint"] != runs[1]["data"]["fingerprint"]


def test_an_earlier_run_is_never_overwritten_unasked(shoal):
    shoal("train", "--model", "knn")
    model = Path("runs/digits/model.safetensors")
    before = model.read_bytes()
    assert shoal("train", "--model", "svm")[0] == 0
    status, _, err = shoal("train", "--model", "svm", "--out", "runs/digits")
    assert (status, "--overwrite" in err, model.read_bytes()) == (2, True, before)
    assert shoal("train", "--model", "svm", "--out", "runs/digits", "--overwrite")[0] == 0
    assert model.read_bytes() != before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cifar-10"], "did you mean cifar10"),
        (["[red]\x1b[2J"], "[red]\\x1b[2J does not exist"),
        (["--model", "forest"], "forest"),
        (["--threads", "0"], "--threads"),
        (["--colour"], "--colour"),
    ],
)
def test_a_mistake_is_one_line_and_status_two(shoal, arguments, cause):
    status, out, err = shoal("train", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not Path("runs").exists()


def test_one_class_is_refused(shoal, digits, tmp_path):
    status, _, err = shoal("train", write_idx(tmp_path / "d", digits.X_test[..., 0], np.zeros(359)))
    assert status == 2
    assert "one class" in err


def test_output_under_cp1252_and_nowhere_to_cache_do_not_crash(digits, tmp_path):
    folder = write_idx(tmp_path / "数字", digits.X_test[..., 0], digits.y_test)
    # With only this locator, Numba finds no place for its cache, as in a read-only install.
    env = {"PYTHONIOENCODING": "cp1252", "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    command = [sys.executable, "-m", "shoal", "train", folder, "--model", "svm"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"svm" in done.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, shoal.cli; shoal.cli.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_progress_on_vectors_does_not_call_them_pixels(shoal):
    X, y = blobs()
    np.savez("vectors.npz", X=X, y=y)
    _, out, err = shoal("train", "vectors.npz", "--model", "softmax")
    assert "softmax on columns" in err
    assert "pixels" not in out + err


def test_evaluate_lists_the_worst_mistakes_only_if_there_are_some(shoal):
    X, y = blobs()
    save_model(KNNClassifier(1).fit(X, y), "model")
    np.savez("right.npz", X=X, y=y)
    np.savez("wrong.npz", X=X, y=np.roll(y, 1))
    status, out, _ = shoal("evaluate", "model", "right.npz")
    assert (status, "worst mistakes" in out) == (0, False)
    assert "worst mistakes" in shoal("evaluate", "model", "wrong.npz")[1]


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("--effort", "huge", "'--effort': 'huge' is not one of 'quick'"),
        ("--seed", "x", "'--seed': 'x' should be a valid integer"),
        ("--threads", "0", "'--threads': '0' should be greater than or equal to 1"),
    ],
)
def test_a_wrong_value_is_named_beside_its_option(shoal, option, value, said):
    status, _, err = shoal("train", option, value)
    assert (status, err.count("\n"), said in err) == (2, 1, True)
