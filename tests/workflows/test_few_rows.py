"""`shoal train` on too few rows, and on odd mixes of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from shoal import load_predictor


def around_centres(y, noise=0.1):
    rng = np.random.default_rng(0)
    return rng.standard_normal((y.max() + 1, 12))[y] + noise * rng.standard_normal((len(y), 12))


def train(shoal, *arguments):
    status, out, err = shoal("train", *arguments, "--effort", "quick", "--json", "--out", "run")
    assert status == 0, err
    run = json.loads(out)
    return run, run["results"][run["best"]], err


@pytest.mark.parametrize(("classes", "each"), [(3, 1), (30, 1), (5, 2)])
def test_a_photo_or_two_of_each_class_give_a_model_without_a_test(shoal, classes, each):
    pixels = np.random.default_rng(0).integers(0, 256, (classes, each, 20, 20, 3), np.uint8)
    for label, number in np.ndindex(classes, each):
        Path(f"photos/c{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[label, number]).save(f"photos/c{label}/{number}.png")
    run, saved, err = train(shoal, "photos")
    assert (len(run["results"]), saved["test_accuracy"], saved["val_score"]) == (1, None, None)
    assert "settings that usually do well" in err
    assert "no test score" in Path("run/report.html").read_text("utf-8")
    photos = sorted(Path("photos").glob("*/*"))
    assert load_predictor("run").predict(photos).tolist() == [p.parent.name for p in photos]


@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, 2, 3], ["a", "b"] * 2, [3, 7]])
def test_a_small_table_trains_on_all_its_rows(shoal, labels):
    X = pd.DataFrame(around_centres(np.unique_inverse(labels).inverse_indices)).add_prefix("x")
    X.assign(label=labels).to_csv("t.csv", index=False)
    status, out, err = shoal("train", "t.csv", "--out", "run")
    assert (status, "no test score" in out) == (0, True), err
    assert load_predictor("run").predict(X).tolist() == labels


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("label", [1.5, 2.25, 0.5, 9.1]),
        ("age", [34, 51, 29, 60, 18]),
        ("PatientID", ["p1", "p2", "p3"]),
        ("label", [f"r{i}" for i in range(30)]),
    ],
)
def test_ids_and_measurements_are_no_labels(shoal, name, labels):
    X = around_centres(np.arange(len(labels)))
    pd.DataFrame(X).add_prefix("x").assign(**{name: labels}).to_csv("t.csv", index=False)
    status, _, err = shoal("train", "t.csv", "--label", name)
    assert (status, "measurements or ids" in err) == (2, True)


def test_many_singletons_do_not_stop_large_classes_being_validated(shoal):
    y = np.r_[np.arange(100) % 2, np.arange(2, 12)]
    np.savez("a.npz", X=around_centres(y), y=y)
    run, saved, _ = train(shoal, "a.npz")
    assert (run["folds"], saved["test_accuracy"]) == (5, 1)
    assert len(load_predictor("run").classes) == 12


def test_copies_and_groups_count_as_one_example(shoal):
    y = np.arange(60) % 3
    np.savez("groups.npz", X=around_centres(y), y=y, site=y)
    assert train(shoal, "groups.npz", "--group", "site")[1]["test_rows"] == 0
    np.savez("copies.npz", X=np.tile(around_centres(np.arange(8)), (3, 1)), y=np.arange(24) % 8)
    assert train(shoal, "copies.npz", "--overwrite")[1]["test_rows"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_few_groups_of_uneven_size_are_split(shoal, seed):
    y, site = np.arange(100) % 2, np.repeat([0, 1, 2], [46, 46, 8])
    np.savez("a.npz", X=around_centres(y), y=y, site=site)
    run, saved, _ = train(shoal, "a.npz", "--group", "site", "--seed", seed)
    assert (run["folds"], saved["test_rows"], saved["test_accuracy"]) == (2, 8, 1)


@pytest.mark.parametrize("score", ["accuracy", "balanced", "log-loss"])
def test_a_fold_may_train_on_one_class(shoal, score):
    y = np.r_[np.zeros(30, int), 1]
    np.savez("a.npz", X=around_centres(y), y=y)
    assert train(shoal, "a.npz", "--score", score)[1]["test_accuracy"] == 1


def test_one_row_of_validation_chooses_nothing(shoal):
    y = np.arange(300) % 3
    X = around_centres(y, noise=2)
    parts = {"train": slice(200), "val": slice(200, 201), "test": slice(201, None)}
    np.savez(
        "a.npz", **{f"{n}_{p}": a[s] for p, s in parts.items() for n, a in (("x", X), ("y", y))}
    )
    run, saved, err = train(shoal, "a.npz")
    assert (saved["model"], saved["params"]["reg"], len(run["tied"])) == ("softmax", 1 / 200, 4)
    assert "usual setting" in err
