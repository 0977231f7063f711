"""`shoal predict`: inputs that get no label, and photos sorted by their labels."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, blobs, photo, write_photos

from shoal import KNNClassifier, LinearClassifier, save_model
from shoal.data.rows import Rows
from shoal.predict.file import write_model
from shoal.predict.unknown import with_unknown_test
from shoal.workflows.sorting import folder_names


def labels_in(text):
    return [row["label"] for row in csv.DictReader(io.StringIO(text))]


def files_in(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def save_colour_model(labels=tuple(COLOURS)):
    X = np.array([photo(colour, size=(8, 8)) for colour in COLOURS.values()])
    save_model(KNNClassifier(3, weights="distance").fit(X, list(labels)), "model")


def test_unknown_inputs_are_marked_and_on_request_get_no_label(shoal):
    X, y = blobs(n=300, width=64, spread=1.0)
    predictor = LinearClassifier().fit(X, y).predictor()
    write_model(with_unknown_test(predictor, Rows.of(X, y, np.arange(3))), {}, "model")
    np.save("x.npy", [X[1], -X[:3].sum(axis=0)])
    found = json.loads(shoal("predict", "model", "x.npy", "--json")[1])
    assert [(r["unknown"], r["label"] is None) for r in found] == [(False, False), (True, False)]
    assert "training data: 1." in shoal("predict", "model", "x.npy")[2]
    found = json.loads(shoal("predict", "model", "x.npy", "--json", "--reject-unknown")[1])
    assert [row["label"] for row in found] == [1, None]
    out = shoal("predict", "model", "x.npy", "--reject-unknown", "--top", 2)[1]
    assert (out.splitlines()[0], labels_in(out)[::2]) == ("input,label,score", ["1", ""])


def test_top_lists_no_class_without_a_vote_and_min_score_goes_by_the_best(shoal):
    save_model(KNNClassifier(2).fit([[0], [1], [10], [50]], list("aabc")), "model")
    np.save("x.npy", [[0.0], [9.0]])
    assert labels_in(shoal("predict", "model", "x.npy", "--top", 3)[1]) == ["a", "a", "b"]
    found = json.loads(shoal("predict", "model", "x.npy", "--top", 3, "--json")[1])
    assert [(len(row["top"]), row["unknown"]) for row in found] == [(1, False), (2, False)]
    assert labels_in(shoal("predict", "model", "x.npy", "--min-score", 0.5)[1]) == ["a", "a"]
    assert labels_in(shoal("predict", "model", "x.npy", "--min-score", 0.6)[1]) == ["a", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("photos --reject-unknown", "no test for unknown inputs"),
        ("photos --min-score 80", "use 0 to 1"),
        ("photos --min-score nan", "use a number"),
        ("photos --sort-into photos", "is an input"),
        ("photos --sort-into model", "is a file"),
        ("x.npy --sort-into sorted", "the row x.npy:0 is not one"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_before_any_output(shoal, arguments, message):
    save_colour_model()
    write_photos(Path("photos"), count=1)
    np.save("x.npy", photo(COLOURS["red"], size=(8, 8)))
    before = files_in(".")
    status, out, err = shoal("predict", "model", *arguments.split())
    assert (status, out, message in err, files_in(".")) == (2, "", True, before)


def test_a_model_of_a_table_is_not_advised_to_use_a_backbone(shoal):
    X, y = blobs()
    save_model(KNNClassifier().fit(X, y), "model")
    np.save("x.npy", X)
    status, _, err = shoal("predict", "model", "x.npy", "--reject-unknown")
    assert (status, "use --min-score" in err, "pretrained" in err) == (2, True, False)


def test_sorting_keeps_every_photo_replaces_nothing_and_can_be_repeated(shoal):
    save_colour_model()
    for seed, folder in enumerate(("in/a", "in/b")):
        Path(folder).mkdir(parents=True)
        photo(COLOURS["red"], seed).save(f"{folder}/1.png")
    shutil.copytree("in/b", "in/c")
    photo((110, 110, 110)).save("in/grey.png")
    given = files_in("in")
    Path("in/sorted/red").mkdir(parents=True)
    Path("in/sorted/red/1.png").write_bytes(b"mine")
    expected = {
        "red/1.png": b"mine",
        "red/1 (2).png": given["a/1.png"],
        "red/1 (3).png": given["b/1.png"],
        "red/1 (4).png": given["c/1.png"],
        "_rejected/grey.png": given["grey.png"],
    }
    for copied in (4, 0):
        options = "--sort-into", "in/sorted", "--min-score", 0.5
        status, out, err = shoal("predict", "model", "in", *options)
        assert (status, labels_in(out)) == (0, ["", "red", "red", "red"])
        assert f": {copied}. There already: {4 - copied}." in err
        assert files_in("in") == given | {f"sorted/{k}": v for k, v in expected.items()}


def test_any_label_is_a_folder_inside_the_target(shoal):
    save_colour_model(["../x", "CON", ""])
    shoal("predict", "model", write_photos(Path("photos"), count=1), "--sort-into", "out/sorted")
    assert set(files_in("out")) == {f"sorted/{name}/0.png" for name in ("_._x", "_CON", "_")}


def test_labels_never_share_a_folder_on_any_system():
    labels = [
        "a/b",
        "a_b",
        "Cat",
        "cat",
        "_rejected",
        "..",
        "nul.txt",
        "x\n",
        "end.",
        "猫" * 100,
        7,
    ]
    assert folder_names(labels) == [
        *("a_b (2)", "a_b", "Cat", "cat (2)", "_rejected (2)", "__", "_nul.txt", "x_n", "end_"),
        *("猫" * 66, "7"),
    ]


def test_a_copy_that_fails_leaves_no_part_of_a_photo(shoal, monkeypatch):
    def disk_full(source, target):
        target.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    save_colour_model()
    monkeypatch.setattr(shutil, "copy2", disk_full)
    status, _, err = shoal("predict", "model", write_photos(Path("in")), "--sort-into", "out")
    assert (status, "No space" in err, files_in("out")) == (2, True, {})
