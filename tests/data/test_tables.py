import csv
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from helpers import COLOURS, blobs, labels_by_source, photo, write_photos
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from shoal import KNNClassifier, load_data, save_model
from shoal.data.readers import delimited
from shoal.data.readers.table import open_table, text_columns

X, y = blobs(n=60)
FRAME = pd.DataFrame(X.round(4), columns=list("abcdef")).assign(label=y)
SHUFFLED = np.random.default_rng(0).permutation(900)[:60]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEAD, *LINES = CLEAN.splitlines(keepends=True)
SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Export; 2 January, 2027\n\nBy me,,,,,,\n" + CLEAN,
    "empty rows": HEAD + "\n,,,,,,\n".join(LINES) + "\n\n",
    "capitals": CLEAN.replace("label", "Label"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "some trailing separators": CLEAN.replace("1\n", "1,,\n"),
    "no last line break": CLEAN.rstrip(),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "signs": FRAME.to_csv(index=False, float_format="%+.4f").replace("-", "\N{MINUS SIGN}"),
    "full-width digits": CLEAN.replace("7", "\N{FULLWIDTH DIGIT SEVEN}"),
    "exponents": FRAME.to_csv(index=False, float_format="%.7E"),
    "no leading zeros": CLEAN.replace(",0.", ",."),
    "unnamed index": FRAME.to_csv(),
    "id": FRAME.assign(ID=[f"r{i * 7}" for i in range(60)]).to_csv(index=False),
    "PatientID": FRAME.assign(PatientID=SHUFFLED).to_csv(index=False),
    "patientid": FRAME.assign(patientid=SHUFFLED).to_csv(index=False),
    "No.": FRAME.assign(**{"No.": SHUFFLED}).to_csv(index=False),
    "rising with gaps": FRAME.assign(visit=np.sort(SHUFFLED)).to_csv(index=False),
    "the label in words": FRAME.assign(kind=np.array(list("xyz"))[y]).to_csv(index=False),
    "a coarser label": FRAME.assign(category=y // 2).to_csv(index=False),
    "row numbers": FRAME.assign(Nr=range(1, 61)).to_csv(index=False),
    "labels with a point": FRAME.astype(float).to_csv(index=False),
    "label first": FRAME[["label", *"abcdef"]].to_csv(index=False),
}
IMAGE = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
REFUSED = {
    "line 4: 6 cells": HEAD + "".join(LINES[:2]) + "1,2,3,4,5,6\n" + "".join(LINES),
    "line 62: 8 cells": CLEAN + "1,2,3,4,5,6,7,8\n",
    "line 62: column b has 'n/a'": CLEAN + "1,n/a,3,4,5,6,0\n",
    "line 62: column c has no value": CLEAN + "1,2,,4,5,6,0\n",
    "line 62: column a has 'NaN'": CLEAN + "NaN,2,3,4,5,6,0\n",
    "line 62: column d has '1e999'": CLEAN + "1,2,3,1e999,5,6,0\n",
    "line 2: column a has no value": "a,label\n,x\n",
    "line 64: column a has 'x'": CLEAN + '1,2,3,4,5,6,"two\nlines"\nx,2,3,4,5,6,0\n',
    "line 62 has no label": CLEAN + "1,2,3,4,5,6,\n",
    "line 62 is a row of totals": CLEAN + "1,2,3,4,5,6,Total\n",
    "not clear what marks decimals": CLEAN + '"1,234",2,3,4,5,6,0\n',
    "1.234 on line 2": "a;b;label\n1.234;5;x\n12;7;y\n",
    "no header row": "".join(LINES),
    "no label column": CLEAN.replace("label", "kind"),
    "two columns named a": CLEAN.replace("a,b", "a,a"),
    "look like measurements": CLEAN.replace("f,label", "label,f"),
    "has '1111.{70,75}x', which": CLEAN + f"{'1' * 5000}x,2,3,4,5,6,0\n",
    "split seems to give the splits": FRAME.assign(split=y).to_csv(index=False),
    "line 3: column a has '0x10'": "a,label\n1,p\n0x10,q\n",
    "is empty": "",
    "has no rows": HEAD,
}


@pytest.fixture(
    autouse=True, params=[200, delimited.BLOCK_CHARACTERS], ids=["many blocks", "one block"]
)
def block_size(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", request.param)
    monkeypatch.setattr(delimited, "COLUMN_CHARACTERS", 0)


def load(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, "utf-8", newline="")
    return load_data(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("form", SAME)
def test_each_way_of_saving_gives_the_clean_result(tmp_path, form):
    data = load(tmp_path, SAME[form])
    assert (data.spec.columns, data.classes.tolist()) == (tuple("abcdef"), [0, 1, 2])
    assert_array_equal(data.X_test, X.round(4)[data.rows["test"].index])
    assert_array_equal(data.y_train, load(tmp_path, CLEAN).y_train)


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, REFUSED[cause])


@given(st.lists(st.tuples(*[st.text('aé1 ,;"\n', max_size=3)] * 2), max_size=30))
def test_cells_come_back_as_a_csv_writer_wrote_them(tmp_path_factory, rows):
    rows = [("x", "y", "z")] * 40 + [("row", *row) for row in rows]
    path = tmp_path_factory.mktemp("sheet") / "t.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("a", "b", "c"), *rows])
    _, columns = text_columns(open_table(path), range(3))
    assert list(zip(*columns.values(), strict=True)) == [tuple(map(str.strip, row)) for row in rows]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(CLEAN.replace("a,b", "é,b"), encoding)
    with pytest.raises(ValueError, match="save it as CSV UTF-8"):
        load_data(tmp_path / "t.csv")


def test_labels_stay_as_written(tmp_path):
    text = FRAME.assign(label=np.array(["NA", "007", "7"])[y]).to_csv(index=False)
    assert load(tmp_path, text).classes.tolist() == ["007", "7", "NA"]


def test_named_label_and_group_columns_are_no_features_and_groups_stay_whole(tmp_path):
    frame = FRAME.rename(columns={"label": "kind"}).assign(patient=np.arange(60) // 6)
    data = load(tmp_path, frame.to_csv(index=False), label="kind", group="patient")
    assert data.spec.columns == tuple("abcdef")
    assert np.unique(data.rows["test"].index // 6, return_counts=True)[1].tolist() == [6, 6]


def test_a_test_tables_columns_are_matched_by_name(tmp_path):
    FRAME[:40].to_csv(tmp_path / "train.csv", index=False)
    FRAME[40:].iloc[:, ::-1].to_csv(tmp_path / "test.csv", index=False)
    assert_array_equal(load_data(tmp_path).X_test, X[40:].round(4))
    FRAME[40:].drop(columns="label").to_csv(tmp_path / "test.csv", index=False)
    assert "test.csv, which has no labels" in load_data(tmp_path).notes[0]


def test_parquet_takes_columns_of_numbers_and_of_vectors(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"embedding": list(X.round(4)), "label": y}).to_parquet(tmp_path / "b.parquet")
    for name in "ab":
        assert_array_equal(
            load_data(tmp_path / f"{name}.parquet").X_test, load(tmp_path, CLEAN).X_test
        )
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="cut short"):
        load_data(tmp_path / "a.parquet")


def test_hugging_face_parquet_gives_images_and_class_names(tmp_path):
    (tmp_path / "plain_text").mkdir()
    about = json.dumps({"info": {"features": {"label": {"names": list(COLOURS)}}}})
    for part, first in (("train", 0), ("test", 50)):
        images = []
        for i in range(9):
            photo(list(COLOURS.values())[i % 3], first + i).save(out := io.BytesIO(), "PNG")
            images.append({"bytes": out.getvalue(), "path": None})
        table = pyarrow.table(
            {"img": images, "label": np.arange(9) % 3}, metadata={"huggingface": about}
        )
        pyarrow.parquet.write_table(table, tmp_path / f"plain_text/{part}-00000-of-00001.parquet")
    data = load_data(tmp_path)
    assert len(labels_by_source(data)) == 18
    assert data.classes[data.y_test].tolist() == [
        list(COLOURS)[i] for i in data.X_test[:, 0, 0].argmax(1)
    ]


def test_another_column_of_labels_is_no_feature(tmp_path):
    data = load(tmp_path, FRAME.assign(fine=2 * y).to_csv(index=False), label="fine")
    assert (data.spec.columns, data.classes.tolist()) == (tuple("abcdef"), [0, 2, 4])


def test_splits_must_write_their_labels_alike(tmp_path):
    FRAME[:40].to_csv(tmp_path / "train.csv", index=False)
    FRAME[40:].astype(float).to_csv(tmp_path / "test.csv", index=False)
    assert load_data(tmp_path).classes.tolist() == [0, 1, 2]
    FRAME[40:].assign(label="x").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(ValueError, match="test has classes that train lacks: x"):
        load_data(tmp_path)


@pytest.mark.parametrize(("labels", "cause"), [([*y[1:], np.nan], "row 59"), ([[1]] * 60, "lists")])
def test_parquet_labels_must_be_one_for_each_row(tmp_path, labels, cause):
    pyarrow.parquet.write_table(
        pyarrow.table({"a": X[:, 0], "label": labels}), tmp_path / "a.parquet"
    )
    with pytest.raises(ValueError, match=cause):
        load_data(tmp_path / "a.parquet")


@pytest.mark.parametrize("names", [["1.0", "1.5", "2.0"], ["1,000", "2,000", "3,000"]])
def test_labels_that_look_like_numbers_stay_as_written_through_evaluate(shoal, names):
    frame = FRAME.assign(label=np.array(names)[y])
    frame.to_csv("a.csv", index=False)
    assert load_data("a.csv").classes.tolist() == names
    frame[y == 0].assign(a=frame.a + 1e-3).to_csv("b.csv", index=False)
    shoal("train", "a.csv", "--model", "knn", "--out", "run")
    found = json.loads(shoal("evaluate", "run", "b.csv", "--json")[1])
    assert (found["rows"], found["accuracy"]) == (20, 1)


def test_a_model_of_float_labels_is_evaluated_on_a_file_of_whole_ones(shoal):
    save_model(KNNClassifier().fit(X, y.astype(float)), "model")
    np.savez("a.npz", X=X, y=y)
    assert json.loads(shoal("evaluate", "model", "a.npz", "--json")[1])["accuracy"] == 1


def test_features_may_be_called_class_or_lipid_and_may_be_true_or_false(tmp_path):
    rng = np.random.default_rng(0)
    more = {"class": rng.integers(1, 4, 60), "lipid": rng.random(60), "adult": rng.random(60) < 0.5}
    frame = FRAME.rename(columns={"label": "survived"}).assign(**more)
    data = load(tmp_path, frame.to_csv(index=False), label="survived")
    assert data.spec.columns == (*"abcdef", *more)
    assert_array_equal(data.X_test[:, -1], more["adult"][data.rows["test"].index])


def test_ignored_columns_are_left_out_and_named_and_a_misspelt_one_is_refused(shoal):
    FRAME.assign(note=[f"text {i}" for i in range(60)]).to_csv("a.csv", index=False)
    assert "--ignore" in shoal("train", "a.csv")[2]
    assert "did you mean 'note'" in shoal("train", "a.csv", "--ignore", "notes")[2]
    options = "--ignore", "note", "--ignore", "B", "--model", "knn", "--out", "run"
    err = shoal("train", "a.csv", *options)[2]
    assert "Labels: the column label of a.csv" in err
    assert "not features: b (as asked), note (as asked)" in err
    assert "Rows per class in test: 0 (4), 1 (4), 2 (4)" in err
    assert "not features: b (not needed)" in shoal("evaluate", "run", "a.csv")[2]
    assert "not features: b (not needed)" in shoal("predict", "run", "a.csv")[2]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_rows_with_an_empty_cell_are_dropped_on_request(tmp_path, suffix):
    frame, path = FRAME.astype(float), tmp_path / f"a.{suffix}"
    frame.iloc[3, 1] = frame.iloc[9, -1] = np.nan
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    with pytest.raises(ValueError, match="--skip-bad"):
        load_data(path)
    data = load_data(path, skip_bad=True)
    assert sorted([*data.X_train[:, 0], *data.X_test[:, 0]]) == sorted(frame.a.drop([3, 9]))
    assert "Skipped 2 rows" in data.notes[0]


@pytest.mark.parametrize(
    "column",
    [
        {"split": np.where(SHUFFLED < 300, "Test", "train")},
        {"Usage": np.where(SHUFFLED < 300, "PublicTest", "Training")},
        {"is_valid": SHUFFLED < 300},
        {"is_train": (SHUFFLED >= 300).astype(int)},
    ],
)
def test_a_column_that_gives_the_split_is_the_split_and_no_feature(tmp_path, column):
    data = load(tmp_path, FRAME.assign(**column).to_csv(index=False))
    assert_array_equal(data.X_test, X.round(4)[SHUFFLED < 300])
    assert_array_equal(data.X_train, X.round(4)[SHUFFLED >= 300])
    assert f"Splits: the column {min(column)}." in data.understood


def test_a_named_label_may_be_missing_from_the_test_table(tmp_path):
    FRAME[:40].rename(columns={"label": "kind"}).to_csv(tmp_path / "train.csv", index=False)
    FRAME[40:].drop(columns="label").to_csv(tmp_path / "test.csv", index=False)
    assert len(labels_by_source(load_data(tmp_path, label="kind"))) == 40


def test_a_table_may_be_very_wide(tmp_path):
    wide = np.random.default_rng(0).standard_normal((12, 9000))
    frame = pd.DataFrame(wide).add_prefix("f").assign(label=y[:12])
    data = load(tmp_path, frame.to_csv(index=False))
    assert_array_equal(data.X_test, wide[data.rows["test"].index])


def test_one_long_label_costs_little_memory(tmp_path):
    text = (
        "a,label\n" + "".join(f"{i}.5,{'xy'[i % 2]}\n" for i in range(20_000)) + "1," + "z" * 5000
    )
    load(tmp_path, CLEAN)
    tracemalloc.start()
    data = load(tmp_path, text)
    labels = data.classes[data.y_train]
    KNNClassifier().fit(data.X_train, labels.tolist()).predict(data.X_train)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "z" * 5000 in labels
    assert peak < 100e6


def write_hugging_face(path, columns, **classes):
    about = {name: {"_type": "ClassLabel", "names": names} for name, names in classes.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": about}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)


def test_minus_one_means_unlabelled_only_in_a_column_of_classes(tmp_path):
    write_hugging_face(tmp_path / "a.parquet", {"a": X[:, 0], "label": np.sort(y) - 1})
    assert load_data(tmp_path / "a.parquet").classes.tolist() == [-1, 0, 1]
    for part, labels in (("train", y - 1), ("test", 0 * y - 1)):
        path = tmp_path / f"set/default/{part}/0000.parquet"
        write_hugging_face(path, {"a": X[:, 0], "label": labels}, label=["no", "yes"])
    data = load_data(tmp_path / "set")
    assert (data.classes.tolist(), len(data.y_train) + len(data.y_test)) == (["no", "yes"], 40)


def test_a_second_column_of_classes_is_no_feature_and_two_classes_of_one_name_stay_two(tmp_path):
    columns = {"a": X[:, 0], "label": y, "place": SHUFFLED % 2}
    write_hugging_face(
        tmp_path / "a.parquet", columns, label=["crane", "crane", "cat"], place=["a", "b"]
    )
    data = load_data(tmp_path / "a.parquet")
    assert (data.spec.columns, data.classes.tolist()) == (("a",), ["cat", "crane (0)", "crane (1)"])


def test_an_image_with_a_path_and_no_bytes_is_read_or_named(tmp_path):
    names = [str(p.relative_to(tmp_path)) for p in sorted(write_photos(tmp_path / "p").glob("*/*"))]
    images = pyarrow.array([{"bytes": None, "path": name} for name in names], IMAGE)
    write_hugging_face(
        tmp_path / "data/train.parquet", {"image": images, "label": [0] * 10 + [1] * 20}
    )
    data = load_data(tmp_path)
    assert_array_equal(data.X_train.mean(axis=(1, 2)).argmax(axis=1) != 2, data.y_train)
    (tmp_path / names[0]).unlink()
    with pytest.raises(ValueError, match=r"blue.0\.png \(No such file"):
        load_data(tmp_path)


def test_the_order_of_the_columns_changes_no_split(tmp_path):
    turned = load(tmp_path, FRAME.iloc[:, ::-1].to_csv(index=False))
    assert_array_equal(turned.X_test[:, ::-1], load(tmp_path, CLEAN).X_test)


def test_a_label_may_end_in_a_nul(tmp_path):
    assert load(tmp_path, CLEAN.replace("2\n", "1\0\n")).classes.tolist() == ["0", "1", "1\0"]


def test_semicolons_inside_cells_and_a_plot_beside_the_table_do_no_harm(tmp_path):
    FRAME.assign(tags="indoor;night").to_csv(tmp_path / "train.csv", index=False)
    photo((9, 9, 9)).save(tmp_path / "plot.png")
    assert load_data(tmp_path, ignore="tags").spec.columns == tuple("abcdef")


def test_a_counter_beside_vectors_is_no_feature(tmp_path):
    pd.DataFrame({"row_number": range(60), "vector": list(X), "label": y}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert load_data(tmp_path / "a.parquet").X_train.shape[1] == 6
