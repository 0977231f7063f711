"""Real photos go through the default backbone."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, photo, write_photos
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

from shoal import KNNClassifier, Model, Pretrained, Sweep, load_data, load_model
from shoal.features import default_backbone, hub
from shoal.inputs import photos

LARGE = {"size": (70, 90)}


@pytest.fixture
def backbone(monkeypatch, tmp_path):
    """A stand-in that embeds an image as its smallest thumbnail, and counts the images."""
    seen = []

    def embed(images, size):
        seen.extend(image.shape for image in images)
        small = [Image.fromarray(image).convert("RGB").resize((8, 16)) for image in images]
        return np.float32(small).reshape(len(images), -1) - 100

    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(default_backbone, "embed", embed)
    monkeypatch.setattr(default_backbone, "bytes_to_download", lambda size: 0 if seen else 88e6)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return seen


def run(shoal, *options):
    status, out, err = shoal("train", "photos", "--json", "--out", "run", "--overwrite", *options)
    assert status == 0, err
    found = json.loads(out)
    return found, [(result["model"], result["features"]) for result in found["results"]], err


def test_real_photos_are_embedded_once_and_compared_with_pixels(shoal, backbone):
    write_photos(Path("photos"), **LARGE)
    found, ladder, err = run(shoal)
    models = ["knn", "softmax", "svm", "net"]
    assert ladder == [*((model, "pretrained") for model in models), ("net", "pixels")]
    assert backbone.count((224, 224, 3)) == 30
    assert ("once: 88 MB" in err, "embedding" in found["shared_seconds"]) == (True, True)
    assert "Downloading" not in run(shoal, "--model", "softmax")[2]
    assert backbone.count((224, 224, 3)) == 30


def test_the_saved_model_takes_photos_and_knows_its_own(shoal, backbone):
    write_photos(Path("photos"), **LARGE)
    found, _, _ = run(shoal, "--model", "softmax")
    model = load_model("run")
    assert model.features_[0].backbone_ == default_backbone.NAME
    assert model.predict([photo(COLOURS["red"], 99, (300, 200))]).tolist() == ["red"]
    scored = json.loads(shoal("evaluate", "run", "photos", "--json")[1])
    assert (scored["rows"], scored["accuracy"]) == (6, found["results"][0]["test_accuracy"])
    photo((200, 200, 30), size=(70, 90)).save("yellow.png")
    predicted = json.loads(shoal("predict", "run", "yellow.png", "photos/red", "--json")[1])
    assert predicted[0]["unknown"]
    assert sum(row["unknown"] for row in predicted[1:]) <= 2


@pytest.mark.parametrize(
    ("size", "options", "side"),
    [
        ((64, 64), (), None),
        ((70, 90), ("--size", 48), None),
        ((70, 90), ("--features", "pixels"), None),
        ((70, 90), ("--size", 112), 112),
        ((20, 20), ("--features", "pretrained"), 224),
    ],
)
def test_the_photos_size_and_the_options_decide(shoal, backbone, size, options, side):
    write_photos(Path("photos"), size=size)
    _, ladder, _ = run(shoal, "--model", "knn", *options)
    assert ladder[0] == ("knn", "pretrained" if side else "pixels")
    assert backbone.count((side, side, 3)) == (30 if side else 0)


def test_a_sweeps_winner_knows_unknown_photos_too(backbone, tmp_path):
    data = load_data(write_photos(tmp_path / "photos", count=20))
    sweep = Sweep(Model(KNNClassifier(), features=Pretrained()), {"n_neighbors": [1, 3]})
    winner = sweep.fit(data.X_train, data.y_train, data.X_test, data.y_test).best_estimator_
    assert winner.predictor().unknown([photo((200, 200, 30))]).tolist() == [True]


def test_the_report_names_the_backbone_and_the_size_that_it_saw(shoal, backbone):
    write_photos(Path("photos"), **LARGE)
    run(shoal, "--model", "knn", "--size", 112)
    page = Path("run/report.html").read_text("utf-8")
    assert f"{default_backbone.NAME}, at 112 x 112 pixels" in page
    assert ("32 x 32 x 3" in page, "nearest training photos" in page) == (False, True)


def test_only_a_few_large_photos_are_decoded_at_a_time(shoal, backbone, monkeypatch):
    counts, decode = [], photos.decode_together

    def counting(files, to):
        counts.append(len(files) if to.size == (224, 224) else 0)
        return decode(files, to)

    monkeypatch.setattr(photos, "decode_together", counting)
    write_photos(Path("photos"), count=20, **LARGE)
    run(shoal, "--model", "softmax")
    assert (sum(counts), max(counts)) == (60, 8)


def test_offline_it_says_so_and_goes_on_unless_the_backbone_was_asked_for(shoal, monkeypatch):
    def embed(images, size):
        raise hub.OfflineError("the backbone cannot be downloaded")

    monkeypatch.setenv("SHOAL_CACHE", "cache")
    monkeypatch.setattr(default_backbone, "embed", embed)
    write_photos(Path("photos"), **LARGE)
    _, ladder, err = run(shoal, "--effort", "quick")
    assert ("net", "patches") in ladder
    assert "Going on with other features" in err
    assert shoal("train", "photos", "--features", "pretrained")[0] == 2


def test_no_download_is_announced_where_downloads_are_forbidden(shoal, backbone, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    write_photos(Path("photos"), **LARGE)
    assert "Downloading" not in run(shoal, "--model", "knn")[2]


@pytest.mark.skipif("SHOAL_TEST_HUB" not in os.environ, reason="SHOAL_TEST_HUB allows downloads")
def test_the_real_backbone_gives_the_saved_model_what_it_gave_training(shoal, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", "cache")
    files = sorted(write_photos(Path("photos"), count=5, **LARGE).glob("*/*"))
    run(shoal, "--model", "knn", "--size", 70, "--features", "pretrained")
    model = load_model("run")
    for cached in Path("cache/embeddings").iterdir():
        cached.unlink()
    embeddings = model.features_[0].transform(files)
    assert_allclose(
        np.sort(model.classifier_.kneighbors(embeddings, 1)[0].ravel())[:12], 0, atol=1e-6
    )


def write_photos_with_mirrored_crops(root, monkeypatch):
    """With a stand-in backbone that, like a real one, hardly notices such a change."""

    def by_bands(images, size):
        rows = np.float32(images).mean(axis=2).reshape(len(images), 8, -1, 3).mean(axis=2)
        return np.tile(rows.reshape(len(images), -1) - 128, 16)

    monkeypatch.setattr(default_backbone, "embed", by_bands)
    rng = np.random.default_rng(0)
    for number in range(40):
        (folder := root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)).resize((100, 100))
        image.save(folder / f"{number}.png")
        ImageOps.mirror(image.crop((2, 2, 99, 99))).save(folder / f"{number}-again.png")


def test_a_photo_and_its_mirrored_crop_are_not_parted_by_the_test_split(
    shoal, backbone, monkeypatch
):
    write_photos_with_mirrored_crops(Path("photos"), monkeypatch)
    found, _, err = run(shoal, "--model", "knn")
    assert "crops or mirror images of another, and stay with it: 40." in err
    assert found["results"][0]["test_accuracy"] < 0.8  # the labels say nothing of the pictures
    status, out, _ = shoal("evaluate", "run", "photos", "--json")
    scored = json.loads(out)
    assert (status, scored["rows"]) == (0, found["results"][0]["test_rows"])
    missed = {mistake["input"].replace("-again", "") for mistake in scored["mistakes"]}
    assert len(missed) < len(scored["mistakes"])


def test_a_mirrored_crop_in_the_users_own_test_split_is_named(shoal, backbone, monkeypatch):
    write_photos_with_mirrored_crops(Path("photos/train"), monkeypatch)
    for name in ("a/0-again.png", "b/1-again.png"):
        Path("photos/test", name).parent.mkdir(parents=True)
        Path("photos/train", name).rename(Path("photos/test", name))
    found, _, err = run(shoal, "--model", "knn")
    assert "Duplicates in two splits (2)" in err
    assert found["results"][0]["test_rows"] == 2
