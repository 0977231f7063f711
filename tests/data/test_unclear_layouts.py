"""Where two readings of a folder disagree, shoal refuses; what it passes over, it names."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import COLOURS, labels_by_source, photo, write_photos

from shoal import load_data

PETS = ["cat", "dog"] * 10


def put(pattern, count=20):
    names = [pattern.format(i=i, pet=PETS[i], part=1 + i // 10) for i in range(count)]
    for i, name in enumerate(names):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        photo(COLOURS["red"], i, (6, 6)).save(Path("d", name))
    return names


def table(name="labels.csv", /, **columns):
    pd.DataFrame(columns).to_csv(Path("d", name), index=False)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_two_columns_that_join_differently_are_refused_until_one_is_ignored():
    names = put("{i}.png")
    table(a=range(20), b=range(19, -1, -1), label=PETS)
    with pytest.raises(ValueError, match=r"a and b both name.*--ignore"):
        load_data("d")
    data = load_data("d", ignore="b")
    assert labels_by_source(data) == dict(zip(names, PETS, strict=True))
    assert "Labels: the column label of labels.csv (joined by the column a)." in data.understood
    assert "Columns that are not used: b." in data.understood


def test_an_unclear_label_column_is_refused_and_batch_folders_are_no_classes():
    names = put("part_{part}/im{i}.png")
    table(image_id=[f"im{i}" for i in range(20)], dx=PETS, age=range(20))
    with pytest.raises(ValueError, match=r"dx, age.*--label"):
        load_data("d")
    assert labels_by_source(load_data("d", label="dx")) == dict(zip(names, PETS, strict=True))


def test_a_table_that_swaps_two_folders_is_refused_and_either_can_be_chosen():
    names = put("{pet}/{i}.png")
    table(file=names, label=PETS[::-1])
    with pytest.raises(ValueError, match="--label label or --label folder"):
        load_data("d")
    assert labels_by_source(load_data("d", label="folder"))["cat/0.png"] == "cat"
    assert labels_by_source(load_data("d", label="label"))["cat/0.png"] == "dog"


def test_a_table_that_agrees_with_the_folders_or_is_about_other_things_does_no_harm():
    names = put("{pet}/{i}.png")
    table(file=names, code=[0, 1] * 10, width=range(20))
    table("classes.csv", id=[0, 1], name=PETS[:2])
    Path("d/README.txt").write_bytes(b"Photos such as 1.png\n\xe9")
    assert labels_by_source(load_data("d")) == dict(zip(names, PETS, strict=True))


def test_a_missing_photo_does_not_pass_its_label_to_a_namesake():
    names = put("a/{i}.png", 10) + put("b/{i}.png", 10)
    table(path=names, label=PETS[:10] + PETS[1:11])
    Path("d/a/3.png").unlink()
    with pytest.raises(ValueError, match=r"rows without a photo: a/3\.png"):
        load_data("d", label="label")


def test_a_photo_in_two_splits_or_two_classes_is_refused():
    names = put("images/{i}.png")
    table("train.csv", file=names[:15], label=PETS[:15])
    table("test.csv", file=names[14:], label=PETS[14:])
    with pytest.raises(ValueError, match=r"images/14\.png in train, but it is in test too"):
        load_data("d")
    Path("d/test.csv").unlink()
    table("train.csv", file=names, cat=[1] * 20, dog=[0] * 19 + [1])
    with pytest.raises(ValueError, match="line 21 has several classes"):
        load_data("d")


@pytest.mark.parametrize("test", ["test/{i}.png", "test/unknown/{i}.png"])
@pytest.mark.parametrize(
    "train", ["train/{pet}/{i}.png", "{pet}/{i}.png", "part_{part}/{pet}/{i}.png"]
)
def test_a_split_without_labels_is_skipped_with_a_note(train, test):
    names, _ = put(train), put(test, 5)
    data = load_data("d")
    assert labels_by_source(data) == dict(zip(names, PETS, strict=True))
    assert "Skipped the test split, which has no labels." in data.notes


def test_the_columns_of_a_test_table_are_not_taken_for_its_labels():
    names, tested = put("train/a{i}.png"), put("test/b{i}.png", 6)
    table("train.csv", image=names, sex=list("mf") * 10, target=PETS)
    table("test.csv", image=tested, sex=list("mf") * 3)
    assert labels_by_source(load_data("d")) == dict(zip(names, PETS, strict=True))


def test_a_class_may_be_a_train_or_a_test_tube_inside_splits():
    for split, first in (("train", 0), ("test", 20)):
        write_photos(Path("d", split), ["train", "test tube", "bus"], first=first)
    data = load_data("d")
    assert (data.classes.tolist(), len(data.y_test)) == (["bus", "test tube", "train"], 30)


def test_without_a_test_split_val_is_scored_and_the_command_says_so(shoal):
    put("train/{pet}/{i}.png"), write_photos(Path("d/valid"), PETS[:2], count=3, size=(6, 6))
    data = load_data("d")
    assert (len(data.y_train), len(data.y_test), data.X_val) == (20, 6, None)
    err = shoal("train", "d", "--model", "knn")[2]
    assert "Splits: the folders train, valid" in err
    assert "val is scored" in err


def test_an_archive_gets_the_advice_to_unpack_it():
    put("{pet}/{i}.png")
    for kind in ("zip", "gztar", "bztar"):
        with pytest.raises(ValueError, match="unpack"):
            load_data(shutil.make_archive("packed/photos", kind, "d"))


def test_masks_of_the_same_names_stop_the_run_until_they_are_ignored():
    names = put("images/a{i}.jpg")
    put("masks/a{i}.png"), table(id=[f"a{i}" for i in range(20)], label=PETS)
    with pytest.raises(ValueError, match=r"images/a0\.jpg or masks/a0\.png.*--ignore"):
        load_data("d")
    assert labels_by_source(load_data("d", ignore="masks")) == dict(zip(names, PETS, strict=True))


def test_identical_files_of_one_name_are_one_photo():
    names = put("a/im{i}.png")
    put("b/im{i}.png"), table(id=[f"im{i}" for i in range(20)], label=PETS)
    assert labels_by_source(load_data("d", label="label")) == dict(zip(names, PETS, strict=True))


def test_a_row_may_tell_namesakes_apart_by_their_folder():
    write_photos(Path("d"), PETS[:2])
    table(
        file=[f"{i // 2}.png" for i in range(20)], label=PETS, split=["train"] * 16 + ["test"] * 4
    )
    assert load_data("d").sources["test"] == ["cat/8.png", "cat/9.png", "dog/8.png", "dog/9.png"]


def test_numbers_that_a_list_gives_the_photos_are_not_taken_for_their_names():
    names = put("images/{i}.png")
    Path("d/images.txt").write_text("".join(f"{i} {n}\n" for i, n in enumerate(names[::-1])))
    Path("d/labels.txt").write_text("".join(f"{i} {pet}\n" for i, pet in enumerate(PETS)))
    with pytest.raises(ValueError, match=r"those that images\.txt gives them"):
        load_data("d")


def test_shoals_own_predictions_are_no_labels():
    names = put("images/a{i}.png")
    table(file=names, kind=PETS), table("out.csv", input=names, label=PETS[::-1], score=[1] * 20)
    assert labels_by_source(load_data("d")) == dict(zip(names, PETS, strict=True))


def test_folders_that_every_class_holds_are_named_and_can_be_the_classes():
    names = put("site{part}/{pet}/{i}.png")
    assert "--label subfolder" in load_data("d").notes[0]
    assert labels_by_source(load_data("d", label="subfolder")) == dict(
        zip(names, PETS, strict=True)
    )


@pytest.mark.parametrize("inner", ["trainset", "again/trainset"])
def test_glued_names_and_second_copies_of_splits_are_no_classes(inner):
    put("trainset/{pet}/{i}.png"), put(inner + "/{pet}/{i}.png"), put("testset/{pet}/{i}.jpg", 4)
    data = load_data("d")
    assert (data.classes.tolist(), len(data.y_test)) == (PETS[:2], 4)


def test_valid_may_be_a_class():
    write_photos(Path("d"), ["valid", "invalid", "expired"])
    assert len(load_data("d").classes) == 3


def test_a_missing_photo_does_not_let_row_numbers_win_the_join():
    put("{i}.png")
    pd.DataFrame({"id": range(19, 4, -1), "label": PETS[:15]}).to_csv("d/labels.csv")
    Path("d/17.png").unlink()
    with pytest.raises(ValueError, match="both name the photos"):
        load_data("d", skip_bad=True)
    assert labels_by_source(load_data("d", skip_bad=True, ignore=""))["19.png"] == "cat"


def test_a_lone_list_of_test_photos_is_the_test_split():
    names = put("{pet}/{i}.png")
    Path("d/test.txt").write_text("\n".join(names[:6]))
    assert sorted(load_data("d").sources["test"]) == sorted(names[:6])


def test_folders_that_only_mention_a_split_are_not_merged_into_it():
    names = put("train/{pet}/{i}.png") + put("test/{pet}/{i}.jpg", 4)
    put("train_masks/{pet}/{i}.png")
    assert sorted(labels_by_source(load_data("d"))) == sorted(names)
    write_photos(Path("e"), ["bullet_train", "test_tube", "cat"])
    Path("e/names.csv").write_text("a,b\nx,y\n")
    assert len(load_data("e").classes) == 3


def test_a_label_or_a_group_that_is_not_there_is_refused():
    names = put("{pet}/{i}.png")
    with pytest.raises(ValueError, match="--label names a column"):
        load_data("d", label="species")
    table(file=names, owner=["", *"abcdefghijklmnopqrs"])
    with pytest.raises(ValueError, match=r"without a group: cat/0\.png"):
        load_data("d", group="owner")
