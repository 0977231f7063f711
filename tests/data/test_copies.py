"""Scores that hold: copies stay together, splits stay put, and training rows are never scored."""

import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from shoal import KNNClassifier, Sweep, load_data
from shoal.data.digests import value_digests
from shoal.data.near_copies import near_pairs, thumbnails


def scenes(count, side=32, seed=0):
    """Smooth random pictures, each unlike any other."""
    coarse = np.random.default_rng(seed).integers(20, 200, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(each).resize((side, side), Image.BICUBIC) for each in coarse]


def loaded(path, X, y, **options):
    np.savez(path / "a.npz", X=X, y=y, **options)
    return load_data(path / "a.npz", group="patient" if options else None)


def held_out(data):
    return data.rows["test"].index


def test_photos_that_were_saved_again_resized_or_brightened_stay_together(tmp_path):
    for i, scene in enumerate(scenes(40, 96)):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        scene.save(folder / f"{i}-first.png")
        scene.save(folder / f"{i}-again.jpg", quality=70)
        scene.resize((80, 70)).save(folder / f"{i}-small.jpg")
        ImageEnhance.Brightness(scene).enhance(1.2).save(folder / f"{i}-bright.png")
    sources = load_data(tmp_path).sources
    train, test = ({name.split("-")[0] for name in sources[part]} for part in ("train", "test"))
    assert (len(train), len(test)) == (32, 8)


@pytest.mark.parametrize("count", [300, 5000], ids=["all pairs", "leaves"])
def test_planted_near_copies_are_found_and_nothing_else(count):
    X = np.array(scenes(count, 20))
    noise = np.random.default_rng(0).normal(9, 3, X[:100].shape)
    X = np.concatenate([X, (X[:100] + noise).clip(0, 255).astype(np.uint8), 0 * X[:5]])
    pairs = {tuple(sorted(pair)) for pair in near_pairs(thumbnails(X)).tolist()}
    assert pairs == {(i, count + i) for i in range(100)}


def test_frames_from_a_fixed_camera_are_no_copies(tmp_path):
    frames = np.array(scenes(1)) + np.random.default_rng(0).normal(0, 4, (200, 32, 32, 3))
    data = loaded(tmp_path, frames.clip(0, 255).astype(np.uint8), np.arange(200) % 2)
    assert len(set(data.rows["train"].copies)) == 160


def test_classes_that_each_look_like_one_picture_can_still_be_split(tmp_path):
    y = np.arange(48) % 6
    X = np.array(scenes(6))[y] + np.random.default_rng(0).normal(0, 3, (48, 32, 32, 3))
    data = loaded(tmp_path, X.clip(0, 255).astype(np.uint8), y)
    assert set(data.y_test) == set(range(6))
    assert "scores may be too high" in data.notes[-1]


def test_near_copies_across_the_users_splits_are_named_and_left_there(tmp_path):
    for i, scene in enumerate(scenes(30)):
        (folder := tmp_path / ("train" if i < 24 else "test") / "ab"[i % 2]).mkdir(
            parents=True, exist_ok=True
        )
        scene.save(folder / f"{i}.png")
    scenes(1)[0].save(tmp_path / "test/a/again.jpg")
    data = load_data(tmp_path)
    assert data.notes == ("Duplicates in two splits (1): train/a/0.png = test/a/again.jpg.",)
    assert len(data.y_test) == 7


@pytest.mark.parametrize("width", [3, 30, 100])
def test_equal_rows_stay_on_one_side_of_every_split_and_fold(shoal, width):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.standard_normal((300, width)), (3, 1)), np.tile(rng.integers(2, size=300), 3)
    assert Sweep(KNNClassifier(1), {}, cv=4).fit(X, y).best_score_ < 0.65
    np.savez("a.npz", X=X, y=y)
    for more in ((), ("--cv", 3)):
        out = shoal("tune", "a.npz", "--model", "knn", "--grid", "n_neighbors=1", *more, "--json")[
            1
        ]
        (result,) = json.loads(out)["results"]
        assert max(result["val_accuracy"], result["test_accuracy"]) < 0.7


def test_rows_of_few_distinct_values_are_split_as_any_others(tmp_path):
    X = np.random.default_rng(0).integers(2, size=(1000, 3))
    data = loaded(tmp_path, X, X[:, 0])
    assert len(np.unique(data.X_test, axis=0)) == len(np.unique(data.X_train, axis=0)) == 8


def test_every_class_keeps_a_group_to_train_on(tmp_path):
    X, patient = np.random.default_rng(0).random((100, 5)), np.arange(100) // 10
    y = np.where(np.arange(100) % 10 == 9, 2 + patient // 2, patient % 2)
    np.savez(tmp_path / "a.npz", X=X, y=y, patient=patient)
    for seed in range(20):
        assert set(load_data(tmp_path / "a.npz", group="patient", seed=seed).y_train) == set(y)


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from(["distinct", "few values", "groups"]))
def test_adding_rows_moves_few_of_the_others(tmp_path_factory, seed, kind):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("rows")
    X = rng.integers(3, size=(1040, 3)) if kind == "few values" else rng.random((1040, 8))
    y = np.arange(1040) // 2 % 3

    def test_rows(count):
        groups = {"patient": np.arange(count) // 2} if kind == "groups" else {}
        return set(held_out(loaded(path, X[:count], y[:count], **groups)))

    assert len(test_rows(1000) - test_rows(1040)) <= 20


def test_resized_photos_have_one_test_set_at_any_size_and_under_any_names(tmp_path):
    for i, scene in enumerate(scenes(40, 80)):
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        scene.save(tmp_path / "ab"[i % 2] / f"{i}.png")
    first = set(load_data(tmp_path).sources["test"])
    for path in list(tmp_path.glob("*/*")):
        path.rename(path.with_stem(str(99 - int(path.stem))))
    renamed = load_data(tmp_path, size=20).sources["test"]
    assert {f"{name[0]}/{99 - int(Path(name).stem)}.png" for name in renamed} == first


def plain_digest(row):
    """The formula that model files rely on, in Python's integers."""

    def mixed(x):
        x = (x + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    bits = struct.unpack(f"{len(row)}I", struct.pack(f"{len(row)}f", *row))
    return mixed(sum((b ^ b >> 16) * (mixed(j) | 1) for j, b in enumerate(bits, 1)))


def test_digests_go_by_values_and_never_change():
    X = np.array([[0, 1, 255], [1, 0, 255], [0, 1, 254]])
    expected = [plain_digest(row) for row in X.tolist()]
    assert len(set(expected)) == 3
    for same in (X.astype("u1"), X.astype("f4"), X + 1e-12 * X, np.where(X, X, -0.0)):
        assert value_digests(same).tolist() == expected
    assert len(set(value_digests(1e13 + np.arange(100.0)[:, None]))) == 100


def evaluated(shoal, name):
    _, out, err = shoal("evaluate", "run", name, "--json")
    return json.loads(out)["rows"], err


def test_evaluate_leaves_out_the_training_rows_of_any_type_and_share(shoal):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((600, 5)).astype("f4"), rng.integers(2, size=600)
    np.savez("a.npz", x_train=X[:400], y_train=y[:400], x_test=X[400:], y_test=y[400:])
    shoal("train", "a.npz", "--model", "knn", "--out", "run")
    np.savez("double.npz", X=X[397:].astype("f8"), y=y[397:])
    pd.DataFrame(X).add_prefix("f").assign(label=y)[::-1].to_csv("all.csv", index=False)
    for name, seen in (("double.npz", 3), ("all.csv", 400)):
        rows, err = evaluated(shoal, name)
        assert (rows, f"Training saw {seen} of" in err) == (200, True)


def test_rows_of_few_values_are_left_out_of_the_same_file_and_not_of_a_new_one(shoal):
    for name, seed in (("a.npz", 0), ("new.npz", 1)):
        X = np.random.default_rng(seed).integers(2, size=(1000, 5))
        np.savez(name, X=X, y=X[:, 0])
    shoal("train", "a.npz", "--model", "softmax", "--out", "run")
    assert (evaluated(shoal, "a.npz")[0], evaluated(shoal, "new.npz")[0]) == (200, 1000)


def test_wide_rows_of_few_values_are_no_copies(tmp_path):
    codes = np.random.default_rng(0).integers(20, size=(3000, 3))
    data = loaded(tmp_path, np.eye(20)[codes].reshape(3000, 60), codes[:, 0] % 2)
    assert len(set(data.rows["train"].copies)) == len(data.y_train)


def test_sorting_moves_no_group(tmp_path):
    rng, patient = np.random.default_rng(0), np.arange(1000) // 5
    X, y, held = rng.random((1000, 4)), (rng.random(1000) < 0.03).astype(int), []
    for order in (np.arange(1000), np.argsort(-y)):
        held.append(
            set(
                patient[order][
                    held_out(loaded(tmp_path, X[order], y[order], patient=patient[order]))
                ]
            )
        )
    assert held[0] == held[1]
