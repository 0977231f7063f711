"""From a folder or a table to a model, and on to `evaluate` and `predict`."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COLOURS, blobs, photo, write_photos

from shoal import KNNClassifier, LinearClassifier, load_model, save_model

AWKWARD = ["[red]猫", "$x$", "=1+1"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def trained(shoal):
    write_photos(Path("photos"), size=(70, 90))
    options = "--model", "softmax", "--features", "pixels", "--out", "run", "--json"
    return json.loads(shoal("train", "photos", *options)[1])


def test_a_model_predicts_the_same_in_a_new_process_after_its_folder_is_gone(shoal):
    write_photos(Path("photos"), AWKWARD, size=(70, 90))
    _, _, err = shoal("train", "photos", "--model", "net", "--features", "patches", "--out", "run")
    assert all(name in err for name in AWKWARD)
    before = shoal("predict", "run/model.safetensors", shutil.copytree("photos", "new"))[1]
    shutil.rmtree("photos")
    command = [sys.executable, "-m", "shoal", "predict", "run/model.safetensors", "new"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.run(command, env=env, capture_output=True, encoding="utf-8").stdout == before
    found = {(Path(row["input"]).parent.name, row["label"]) for row in rows_of(before)}
    assert found == {("[red]猫", "[red]猫"), ("$x$", "$x$"), ("=1+1", "'=1+1")}


def test_bad_photos_are_named_and_the_rest_are_predicted(shoal, trained):
    Path("photos/red/empty.jpg").touch()
    status, out, err = shoal("predict", "run", "photos/red", "photos/blue/1.png")
    assert [row["label"] for row in rows_of(out)] == ["red"] * 10 + ["blue"]
    assert (status, "empty.jpg (an empty file)" in err) == (1, True)
    assert shoal("predict", "run", "photos", "absent.png")[:2] == (2, "")


def test_top_gives_the_models_probabilities_in_order(shoal, trained):
    (item,) = json.loads(shoal("predict", "run", "photos/red/1.png", "--top", 5, "--json")[1])
    expected = np.sort(load_model("run/model.safetensors").predict_proba(["photos/red/1.png"])[0])
    assert [entry["score"] for entry in item["top"]] == pytest.approx(expected[::-1])
    assert (item["label"], item["score_kind"]) == ("red", "probability")
    assert len(rows_of(shoal("predict", "run", "photos/red/1.png", "--top", 2)[1])) == 2


def test_evaluating_the_training_folder_scores_only_what_was_held_out(shoal, trained):
    _, out, err = shoal("evaluate", "run", "photos", "--json")
    assert (json.loads(out)["rows"], "held-out" in err) == (6, True)
    assert json.loads(out)["accuracy"] == trained["results"][0]["test_accuracy"]
    photo(COLOURS["red"], seed=99).save("photos/red/0 new.png")
    assert json.loads(shoal("evaluate", "run", "photos", "--json")[1])["rows"] == 7


def test_evaluate_uses_the_label_that_training_used(shoal):
    X, y = blobs(spread=9)
    np.savez("a.npz", X=X, y=y[::-1], fine=y)
    shoal("train", "a.npz", "--label", "fine", "--model", "knn", "--out", "run")
    assert json.loads(shoal("evaluate", "run", "a.npz", "--json")[1])["accuracy"] == 1
    assert "cannot take photos" in shoal("evaluate", "run", write_photos(Path("photos")))[2]


def test_images_on_another_scale_are_refused(shoal, trained):
    np.save("a.npy", np.asarray(photo(COLOURS["red"], size=(32, 32)))[None] / 255)
    assert "scale them alike" in shoal("predict", "run", "a.npy")[2]


def test_evaluate_matches_classes_by_name_and_names_the_mistakes(shoal, trained):
    shutil.rmtree(write_photos(Path("new"), first=50) / "blue")
    Path("new/green/50.png").rename("new/red/odd.png")
    found = json.loads(shoal("evaluate", "run", "new", "--json", "--out", "scores")[1])
    assert (found["accuracy"], found["top5_accuracy"]) == (0.95, None)
    assert found["balanced_accuracy"] == pytest.approx((1 + 10 / 11) / 2)
    assert found["mistakes"] == [{"input": "red/odd.png", "label": "red", "predicted": "green"}]
    assert "red/odd.png" in Path("scores/report.html").read_text("utf-8")
    assert "red/odd.png" in shoal("evaluate", "run", "new")[1]
    write_photos(Path("new"), ["purple"])
    Path("new/red").rename("new/RED")
    said = "the model lacks: RED (did you mean red?), purple; its own are blue, green, red"
    assert said in shoal("evaluate", "run", "new")[2]


def test_tables_are_read_by_column_name_and_margins_are_called_margins(shoal):
    X, y = blobs(spread=9)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array([-1, 0, 1])[y])
    frame.to_csv("t.csv", index=False)
    frame.iloc[:, ::-1].assign(label="", id=range(500, 620)).to_csv("new.csv", index=False, sep=";")
    np.save("new.npy", X)
    shoal("train", "t.csv", "--model", "svm", "--out", "run")
    _, out, err = shoal("predict", "run", "new.csv", "new.npy")
    assert [int(row["label"]) for row in rows_of(out)] == 2 * frame["label"].tolist()
    assert [rows_of(out)[i]["input"] for i in (0, 121)] == ["500", "new.npy:1"]
    assert "not probabilities" in err
    frame.drop(columns="c").to_csv("new.csv")
    assert "lacks columns that training had: c" in shoal("predict", "run", "new.csv")[2]


def test_a_poor_score_on_photos_points_to_pretrained_features(shoal):
    write_photos(Path("photos"), count=30)
    for i, path in enumerate(sorted(Path("photos").glob("*/*"))):
        path.rename(Path("photos", list(COLOURS)[(i + i // 30) % 3], f"x{i}.png"))
    assert "--features pretrained" in shoal("train", "photos", "--model", "svm")[2]


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["csv", "json"])
def test_many_batches_keep_each_row_with_its_name(shoal, monkeypatch, form):
    monkeypatch.setattr("shoal.workflows.predict.BATCH_ROWS", 25)
    monkeypatch.setattr("shoal.predict.predictor.BATCH_SCORES", 30)
    X, y = blobs(n=90)
    save_model(net := LinearClassifier().fit(X, y), "m.safetensors")
    np.save("x.npy", X)
    out = shoal("predict", "m.safetensors", "x.npy", *form)[1]
    rows = json.loads(out) if form else rows_of(out)
    assert [row["input"] for row in rows] == [f"x.npy:{i}" for i in range(90)]
    assert [int(row["label"]) for row in rows] == net.predict(X).tolist()
    assert [float(r["score"]) for r in rows] == pytest.approx(net.predict_proba(X).max(1), 1e-5)


def test_an_array_of_one_colour_image_of_another_size_is_one_input(shoal):
    X = np.array([photo(colour, size=(8, 8)) for colour in COLOURS.values()])
    save_model(KNNClassifier(1).fit(X, list(COLOURS)), "model")
    np.save("one.npy", photo(COLOURS["green"], size=(30, 40)))
    assert [row["label"] for row in rows_of(shoal("predict", "model", "one.npy")[1])] == ["green"]
