import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from shoal import load_model

SLOW = ["tune", "--grid", "hidden=20,30,40,50,60,70", "--grid", "reg=0,1", "--grid", "epochs=150"]


def test_the_ranked_table_lists_every_setting_and_names_failures(shoal):
    grid = "--grid", "learning-rate=1e-2, 1e9", "--grid", "hidden=30,20x10"
    status, out, err = shoal("tune", *grid, "--out", "a")
    assert status == 0
    assert (out.count("failed"), out.count("100%")) == (2, 2)
    assert "hidden=20x10 learning_rate=0.01" in out
    assert "diverged" in err
    assert load_model("a/model.safetensors").classifier.learning_rate == 0.01


def test_draws_folds_and_a_pca_come_from_the_options(shoal):
    grid = "--grid", "n_neighbors=randint:1:9", "--grid", "n_components=10,20"
    _, out, _ = shoal("tune", "--model", "knn", *grid, "--draws", 5, "--cv", 3, "--json")
    (result,) = json.loads(out)["results"]
    assert [len(trial["fold_accuracies"]) for trial in result["trials"]] == [3] * 5
    assert result["params"]["n_components"] in (10, 20)


@pytest.mark.parametrize(
    ("axis", "cause"),
    [
        ("hiden=5", "did you mean 'hidden'"),
        ("reg", "no values"),
        ("pca=5", "pca=5"),
        ("reg=big", "reg='big'"),
        ("reg=loguniform:0:1", "not a distribution"),
        ("reg=uniform:0:1", "draws"),
    ],
)
def test_a_mistake_in_the_grid_is_refused_before_the_data_is_read(shoal, axis, cause):
    status, _, err = shoal("tune", "absent", "--grid", axis)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err


def test_a_finished_sweep_is_replaced_only_on_request(shoal):
    shoal("tune", "--grid", "hidden=8", "--out", "a")
    assert shoal("tune", "--grid", "hidden=9", "--out", "a")[0] == 2
    assert shoal("tune", "--grid", "hidden=9", "--out", "a", "--overwrite")[0] == 0
    Path("a/results.json").unlink()
    assert "other settings" in shoal("tune", "--grid", "hidden=7", "--out", "a")[2]
    assert shoal("tune", "--grid", "hidden=7", "--out", "a", "--overwrite")[0] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_after_a_signal_the_same_command_resumes_to_the_same_winner(shoal, name):
    command = [*SLOW, "--halving", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "shoal", *command],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while sum(len(log.read_bytes().splitlines()) for log in Path().glob("runs/*/*.jsonl")) < 8:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        err = process.stderr.read()
    (folder,) = Path("runs").iterdir()
    assert not (folder / "results.json").exists()
    if name == "SIGINT":
        assert process.returncode == 130
        assert "The best so far" in err
        assert "Traceback" not in err
    _, resumed, err = shoal(*command)
    assert "Resuming" in err
    whole = shoal(*command, "--out", "whole")[1]
    assert json.loads(resumed)["results"][0]["trials"] == json.loads(whole)["results"][0]["trials"]
    models = (load_model(Path(out, "model.safetensors")) for out in (folder, "whole"))
    assert_array_equal(*(model.classifier_.params_["W1"] for model in models))


def test_a_grid_may_name_a_setting_of_the_features(shoal):
    options = "--model", "knn", "--features", "hog", "--grid", "cells=1,3", "--json"
    trials = json.loads(shoal("tune", *options)[1])["results"][0]["trials"]
    assert [trial["params"] for trial in trials] == [{"cells": 3}, {"cells": 1}]
    assert trials[0]["val_accuracy"] > trials[1]["val_accuracy"]


def test_windows_can_be_compared_with_none_on_hog(shoal):
    grid = "--grid", "hidden=8x8", "--grid", "windows=1x2,none", "--grid", "epochs=2"
    status, out, err = shoal("tune", "--model", "net", "--features", "hog", *grid, "--json")
    assert status == 0, err
    assert [trial["error"] for trial in json.loads(out)["results"][0]["trials"]] == ["", ""]
