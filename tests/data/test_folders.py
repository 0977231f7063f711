import shutil

import numpy as np
import pytest
from helpers import COLOURS, labels_by_source, photo, write_photos
from numpy.testing import assert_array_equal

from shoal import load_data
from shoal.inputs import photos

RED, GREEN, BLUE = COLOURS.values()


def colour_of(data, part, name):
    X, y = getattr(data, f"X_{part}"), getattr(data, f"y_{part}")
    return int(X[data.classes[y] == name].mean(axis=(0, 1, 2)).argmax())


def test_splits_in_any_case_are_matched_by_class_name(tmp_path):
    write_photos(tmp_path / "Train"), write_photos(tmp_path / "VALID", first=20)
    shutil.rmtree(write_photos(tmp_path / "test", first=40) / "blue")
    data = load_data(tmp_path)
    assert [len(rows) for rows in data.rows.values()] == [30, 30, 20]
    assert [colour_of(data, part, "green") for part in data.rows] == [1, 1, 1]
    write_photos(tmp_path / "test", ["purple"])
    with pytest.raises(ValueError, match="test has classes that train lacks: purple"):
        load_data(tmp_path)


def test_litter_is_ignored_and_other_files_are_counted_under_a_hidden_root(tmp_path):
    root = write_photos(tmp_path / ".cache" / "photos")
    write_photos(root / "__MACOSX"), write_photos(root / "red", [".ipynb_checkpoints"])
    for name in (".DS_Store", "red/._a.jpg", "red/Thumbs.db", "red/notes.txt", "README.md"):
        (root / name).write_text("x")
    data = load_data(root)
    assert (len(labels_by_source(data)), data.classes.tolist()) == (30, ["blue", "green", "red"])
    assert "Skipped 2 files" in data.notes[0]


def test_any_spelling_size_and_class_name_loads(tmp_path, monkeypatch):
    for name in ("10", "2", "1", "猫"):
        (tmp_path / name / "deeper").mkdir(parents=True)
        for i, file in enumerate(("a.JPG", "b.jpeg", "c.Png", "d.webp", "deeper/e.bmp")):
            photo(RED, i + ord(name[-1]) * 9, (20 + i, 90)).save(tmp_path / name / file)
        photo(RED, ord(name[-1])).convert("L").save(tmp_path / name / "f.jpg", "PNG")
    monkeypatch.chdir(tmp_path)
    data = load_data(".")
    assert data.classes.tolist() == ["1", "2", "10", "猫"]
    assert (len(labels_by_source(data)), data.X_train.shape[1:]) == (24, (32, 32, 3))
    assert all(name.startswith(f"{label}/") for name, label in labels_by_source(data).items())
    assert load_data(tmp_path, size=12).X_test.shape[1:] == (12, 12, 3)


def test_small_grey_photos_keep_their_size_and_one_channel(tmp_path):
    for path in write_photos(tmp_path).glob("*/*"):
        photo(RED, hash(path) % 2**32, (9, 7)).convert("L").save(path)
    assert load_data(tmp_path).X_train.shape[1:] == (9, 7, 1)


def test_a_class_may_be_called_train_and_a_wrapping_folder_is_seen_through(tmp_path):
    write_photos(tmp_path / "unzipped", ["train", "test", "car"])
    assert load_data(tmp_path).classes.tolist() == ["car", "test", "train"]


@pytest.mark.parametrize("folders", [["train", "test"], ["."]])
def test_photos_without_classes_are_refused(tmp_path, folders):
    for folder in folders:
        (tmp_path / folder).mkdir(exist_ok=True)
        photo(RED).save(tmp_path / folder / "cat.0.png")
    with pytest.raises(ValueError, match="photos but no labels"):
        load_data(tmp_path)


def test_an_unknown_layout_says_what_was_found_and_what_is_taken(tmp_path):
    (tmp_path / "data.h5").touch()
    with pytest.raises(ValueError, match=r"holds data\.h5.*shoal takes"):
        load_data(tmp_path)


def test_all_bad_photos_are_named_at_once_and_can_be_skipped(tmp_path):
    photo(RED, size=(99, 99)).save(cut := write_photos(tmp_path) / "blue/cut.jpg")
    cut.write_bytes(cut.read_bytes()[:900])
    (tmp_path / "red/empty.jpg").touch()
    with pytest.raises(ValueError, match=r"blue/cut\.jpg .*red/empty\.jpg .*--skip-bad"):
        load_data(tmp_path)
    data = load_data(tmp_path, skip_bad=True)
    assert len(labels_by_source(data)) == 30
    assert [colour_of(data, "train", name) for name in COLOURS] == [0, 1, 2]


def test_copies_are_reported_and_kept_on_one_side(tmp_path):
    for path in list(write_photos(tmp_path / "train").glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    shutil.copy(tmp_path / "train/red/3.png", tmp_path / "train/blue/x.png")
    data = load_data(tmp_path / "train")
    assert not {image.tobytes() for image in data.X_train} & {
        image.tobytes() for image in data.X_test
    }
    assert "under two labels (2): blue/x.png = red/3" in data.notes[0]
    write_photos(tmp_path / "test", count=2, first=9)
    assert "in two splits (3): train/blue/9" in load_data(tmp_path).notes[0]


def test_processes_decode_as_threads_do(tmp_path, monkeypatch):
    expected = load_data(write_photos(tmp_path)).X_train
    monkeypatch.setattr(photos, "PROCESSES_FROM", 1)
    assert_array_equal(load_data(tmp_path).X_train, expected)


@pytest.fixture
def kaggle(tmp_path):
    for folder in ("train", "test"):
        (tmp_path / folder).mkdir()
        for i in range(1, 13):
            photo((RED, GREEN)[i % 2], i).save(tmp_path / folder / f"{i}.png")
    rows = [
        f"{i},{('red', 'green')[i % 2]}\n" for i in np.random.default_rng(0).permutation(12) + 1
    ]
    (tmp_path / "trainLabels.csv").write_text("id,label\n" + "".join(rows))
    (tmp_path / "sampleSubmission.csv").write_text("id,label\n1,red\n")
    return tmp_path


def test_a_shuffled_label_table_is_joined_by_id(kaggle):
    data = load_data(kaggle)
    assert labels_by_source(data) == {
        f"train/{i}.png": ("red", "green")[i % 2] for i in range(1, 13)
    }
    assert [colour_of(data, "train", name) for name in ("red", "green")] == [0, 1]


def test_orphans_of_both_kinds_are_named(kaggle):
    (kaggle / "train/2.png").rename(kaggle / "train/20.png")
    with pytest.raises(ValueError, match=r"without a photo: 2; .*without a label: train/20\.png"):
        load_data(kaggle)
    assert len(labels_by_source(load_data(kaggle, skip_bad=True))) == 11


def test_a_table_may_give_file_names_other_headings_and_groups(tmp_path):
    for i in range(20):
        photo(RED, i).save(tmp_path / f"img{i}.png")
    rows = "".join(f"{i % 2};img{i}.png;p{i // 4}\n" for i in range(20))
    (tmp_path / "sheet.csv").write_text("Breed;Picture;Owner\n" + rows)
    data = load_data(tmp_path, label="breed", group="owner")
    assert labels_by_source(data)["img7.png"] == "1"
    assert len({int(name[3:-4]) // 4 for name in data.sources["test"]}) == len(data.y_test) / 4


def test_a_table_that_disagrees_with_the_folders_must_be_chosen(tmp_path):
    write_photos(tmp_path, ["part1", "part2"])
    rows = [f"part{p}/{i}.png,{'ab'[i % 2]}\n" for p in (1, 2) for i in range(10)]
    (tmp_path / "labels.csv").write_text("file,label\n" + "".join(rows))
    with pytest.raises(ValueError, match="label the photos differently"):
        load_data(tmp_path)
    assert labels_by_source(load_data(tmp_path, label="label"))["part2/3.png"] == "b"


def test_one_table_may_label_both_splits(kaggle):
    (kaggle / "trainLabels.csv").unlink()
    rows = [f"{part}/{i}.png,{i % 2}\n" for part in ("train", "test") for i in range(1, 13)]
    (kaggle / "labels.csv").write_text("file,label\n" + "".join(rows))
    assert load_data(kaggle).sources["test"] == [f"test/{i}.png" for i in range(1, 13)]


def test_splits_under_other_names_never_become_classes(tmp_path):
    write_photos(tmp_path / "seg_train/seg_train")
    write_photos(tmp_path / "seg_test/seg_test", count=2, first=20)
    data = load_data(tmp_path)
    assert (data.classes.tolist(), len(data.y_test)) == (["blue", "green", "red"], 6)
    write_photos(tmp_path / "b/train"), write_photos(tmp_path / "b/holdout")
    with pytest.raises(ValueError, match="look like splits"):
        load_data(tmp_path / "b")


def test_a_folder_of_ones_own_beats_a_name(tmp_path, monkeypatch):
    (write_photos(tmp_path / "digits") / "metadata.jsonl").touch()
    monkeypatch.chdir(tmp_path)
    assert load_data("digits").classes.tolist() == ["blue", "green", "red"]
