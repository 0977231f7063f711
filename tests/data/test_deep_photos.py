"""Photos with more than 8 bits, and the training photos' sole say in how all are decoded."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, labels_by_source, photo, write_photos
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal import HOG, KNNClassifier, Model, load_data, load_model

KINDS = {  # black, the span up to white, and the type
    "12 bits": (0, 4095, np.uint16),
    "narrow": (30_000, 400, np.uint16),
    "dim": (0, 200, np.uint16),
    "signed": (-1000, 3000, np.int32),
    "0 to 1": (0, 1, np.float32),
    "tiny floats": (0, 1e-3, np.float32),
    "counts as floats": (0, 60_000, np.float32),
    "kelvin": (280, 30, np.float32),
}


def save(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def write_deep(root, kind, side=16):
    black, span, dtype = KINDS[kind]
    rng, written = np.random.default_rng(0), {}
    for i in range(30):
        name = f"{('dark', 'light')[i % 2]}/{i}.tif"
        written[name] = (black + span * (rng.random((side, side)) + i % 2) / 2).astype(dtype)
        if span > 50_000:
            written[name] = np.rint(written[name])
        save(Path(root, name), written[name])
    return written


@pytest.mark.parametrize("kind", KINDS)
def test_deep_photos_keep_their_values_and_can_be_predicted(shoal, kind):
    written = write_deep("p", kind)
    data = load_data("p")
    assert_array_equal(data.X_train[..., 0], [written[name] for name in data.sources["train"]])
    assert shoal("train", "p", "--model", "knn", "--out", "run")[0] == 0
    files = "p/dark/0.tif", "p/light/1.tif"
    out = shoal("predict", "run", *files, "--json")[1]
    assert [row["label"] for row in json.loads(out)] == ["dark", "light"]
    found = json.loads(shoal("evaluate", "run", "p", "--json")[1])
    assert (found["rows"], found["accuracy"]) == (6, 1)
    own = KNNClassifier(1).fit(data.X_train, data.classes[data.y_train])
    assert own.predict(files).tolist() == ["dark", "light"]


def test_large_deep_photos_shrink_within_their_range(tmp_path):
    written = write_deep(tmp_path, "narrow", side=100)
    data = load_data(tmp_path)
    assert data.X_train.shape[1:] == (32, 32, 1)
    means = [written[name].mean() for name in data.sources["train"]]
    assert_allclose(data.X_train.mean(axis=(1, 2, 3), dtype=float), means, atol=1)


def test_an_8_bit_photo_is_brought_to_the_models_white_or_else_named(shoal):
    save("light.png", np.full((16, 16), 190, np.uint8))
    for kind in ("12 bits", "signed"):
        write_deep(kind, kind)
        shoal("train", kind, "--model", "knn", "--out", f"{kind} run")
    assert load_model("12 bits run").predict("light.png").tolist() == ["light"]
    with pytest.raises(ValueError, match=r"light\.png \(an 8-bit photo"):
        load_model("signed run").predict("light.png")


def test_a_deep_photo_on_another_scale_is_refused(tmp_path):
    write_deep(tmp_path / "floats", "0 to 1"), write_deep(tmp_path / "whole", "12 bits")
    for trained, given in (("floats", "whole"), ("whole", "floats")):
        data = load_data(tmp_path / trained)
        with pytest.raises(ValueError, match="scale them alike"):
            KNNClassifier().fit(data.X_train, data.y_train).predict(tmp_path / given / "dark/0.tif")


def test_photos_that_fill_16_bits_are_read_as_a_viewer_shows_them(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (10, 8, 8), np.uint8)
    for i, image in enumerate(values):
        save(tmp_path / f"{i % 2}/{i}.png", image.astype(np.uint16) * 257)
    data = load_data(tmp_path)
    assert_array_equal(data.X_test[..., 0], [values[int(n[2])] for n in data.sources["test"]])


ODD_ONES = {
    "colour": np.random.default_rng(1).integers(0, 256, (16, 16, 3), np.uint8),
    "larger": np.random.default_rng(1).integers(0, 256, (40, 50), np.uint8),
    "deep": np.random.default_rng(1).integers(0, 4096, (16, 16), np.uint16),
}


@pytest.mark.parametrize("odd", ODD_ONES)
@pytest.mark.parametrize("layout", ["{part}/{label}/{i}.png", "{label}/{i}.png"])
def test_no_test_photo_changes_the_training_rows(tmp_path, layout, odd):
    for i, image in enumerate(np.random.default_rng(0).integers(0, 256, (20, 16, 16), np.uint8)):
        save(tmp_path / layout.format(part="test" if i > 15 else "train", label=i % 2, i=i), image)
    before = load_data(tmp_path)
    odd_one = before.sources["test"][0]
    for turn in range(200):  # shoal's own split goes by content, so find some that it tests on
        save(tmp_path / odd_one, np.roll(ODD_ONES[odd], turn))
        if (after := load_data(tmp_path)).sources == before.sources:
            break
    assert_array_equal(after.X_train, before.X_train, strict=True)
    assert after.spec == before.spec
    knn = KNNClassifier(1).fit(after.X_test, range(4))
    assert knn.kneighbors(tmp_path / odd_one).distances == 0


def test_large_photos_are_decoded_when_wanted_and_give_the_same_model(shoal, monkeypatch):
    write_photos(Path("p"), size=(70, 70))
    photo(COLOURS["red"]).save("p/red/cut.jpg")
    Path("p/red/cut.jpg").write_bytes(Path("p/red/cut.jpg").read_bytes()[:-99])
    found = []
    for kept in (2**28, 0):
        monkeypatch.setattr("shoal.data.readers.photos.KEPT_BYTES", kept)
        data = load_data("p", size=70, skip_bad=True)
        assert (data.rows["train"].source.pixels is None) == (kept == 0)
        predictor = Model(KNNClassifier(), features=HOG()).train(data.rows["train"])
        options = "--size", 70, "--skip-bad", "--effort", "quick", "--json"
        results = json.loads(shoal("train", "p", *options)[1])["results"]
        trials = [result["trials"] for result in results]
        found.append((labels_by_source(data), predictor.scores(data.X_test).tolist(), trials))
    assert found[0] == found[1]
