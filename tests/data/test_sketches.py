"""`evaluate` knows a training photo that was resized or saved again, and takes no other for one."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shoal.data import seen
from shoal.data.rows import Rows
from shoal.data.sketches import copy_pairs, sketches_of
from shoal.features import default_backbone
from shoal.predict.file import load_predictor


def scenes(count, seed=0, side=96):
    coarse = np.random.default_rng(seed).integers(20, 200, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(each).resize((side, side), Image.BICUBIC) for each in coarse]


def frames(scene, count, seed):
    noise = np.random.default_rng(seed).normal(0, 6, (count, *np.shape(scene)))
    return [Image.fromarray(each) for each in (scene + noise).clip(0, 255).astype(np.uint8)]


def write(root, photos, ending=".png", classes=2):
    for i, photo in enumerate(photos):
        (folder := Path(root, f"class {i % classes}")).mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"{i}{ending}")


def train(shoal, photos, *options, classes=2):
    """On exactly these photos."""
    write("photos/train", photos, classes=classes)
    write("photos/test", scenes(classes, seed=9), classes=classes)
    status, _, err = shoal("train", "photos", "--model", "knn", "--out", "run", *options)
    assert status == 0, err


def evaluated(shoal, photos, classes=2):
    write("later", photos, ".jpg", classes)
    status, out, err = shoal("evaluate", "run", "later", "--json")
    assert status == 0, err
    return json.loads(out)["rows"], " ".join(err.split())


def sketched(images):
    return sketches_of(Rows.of(np.array(images), np.zeros(len(images), int), np.arange(1)))


@pytest.fixture
def backbone(monkeypatch, tmp_path):
    def embed(images, size):
        small = [Image.fromarray(image).resize((8, 16)) for image in images]
        return np.float32(small).reshape(len(images), -1) - 100

    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(default_backbone, "embed", embed)
    monkeypatch.setattr(default_backbone, "bytes_to_download", lambda size: 0)


PIXELS, EMBEDDINGS = ("--features", "pixels"), ("--features", "pretrained")


@pytest.mark.parametrize("options", [PIXELS, EMBEDDINGS, (*EMBEDDINGS, "--size", "28")])
def test_resized_copies_of_training_photos_are_left_out_and_counted(shoal, backbone, options):
    photos = scenes(30)
    train(shoal, photos, *options)
    rows, err = evaluated(shoal, [photo.resize((70, 70)) for photo in photos] + scenes(8, seed=1))
    assert rows == 8
    assert "Training saw 30 of" in err
    assert "such as resized ones: 30." in err


def test_a_folder_of_nothing_but_copies_is_scored_with_a_warning(shoal):
    train(shoal, scenes(30), *PIXELS)
    rows, err = evaluated(shoal, scenes(30))
    assert (rows, "trained on all of these rows" in err) == (30, True)


def test_later_frames_from_a_fixed_camera_are_all_scored(shoal):
    (scene,) = scenes(1)
    train(shoal, frames(scene, 40, seed=0), *PIXELS)
    rows, err = evaluated(shoal, frames(scene, 20, seed=1))
    assert (rows, "copies" in err) == (20, False)


def test_classes_that_each_look_like_one_picture_are_scored_with_a_warning(shoal):
    def in_turn(count, seed):
        each = [frames(scene, count, seed) for scene in scenes(5)]
        return [frame for one_of_each in zip(*each, strict=True) for frame in one_of_each]

    train(shoal, in_turn(6, seed=0), *PIXELS, classes=5)
    rows, err = evaluated(shoal, in_turn(2, seed=1) + scenes(1, seed=2), classes=5)
    assert (rows, "10 rows look like copies" in err) == (11, True)


def test_a_model_keeps_48_bytes_for_each_of_a_bounded_number_of_photos(shoal, monkeypatch):
    monkeypatch.setattr(seen, "MOST_SKETCHES", 25)
    train(shoal, scenes(30), *PIXELS)
    assert load_predictor("run").seen.sketches.nbytes == 25 * 48


def test_blanks_and_the_same_pattern_in_another_colour_are_no_copies():
    known = np.array(scenes(30, side=32)) // 2
    known[0] = 0
    new = np.stack([known[0] + 50, known[1] + np.uint8([120, 0, 0]), known[2] + 20])
    assert copy_pairs(sketched(new), sketched(known)).tolist() == [[2, 2]]


def test_the_formula_of_a_sketch_stays():
    image = np.arange(16 * 16 * 3).reshape(1, 16, 16, 3) ** 2 % 251
    assert sketched(image.astype(np.uint8))[0, ::8].tolist() == [174, 144, 84, 107, 142, 148]
