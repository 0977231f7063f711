import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from helpers import COLOURS, blobs, labels_by_source, photo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from shoal import load_data
from shoal.data.readers import cells
from shoal.data.readers.sheets import open_sheet

X, y = blobs(n=60)
FRAME = pd.DataFrame(X.round(4), columns=list("abcdef")).assign(label=y)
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
    "row numbers": FRAME.assign(Nr=range(1, 61)).to_csv(index=False),
    "labels with a point": FRAME.astype(float).to_csv(index=False),
    "label first": FRAME[["label", *"abcdef"]].to_csv(index=False),
}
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
    "is empty": "",
    "has no rows": HEAD,
}


@pytest.fixture(autouse=True, params=[20, cells.BLOCK_CELLS], ids=["many blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_CELLS", request.param)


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
    with open_sheet(path) as sheet:
        found = [cell for block in sheet.blocks for cell in block.take(range(3)).to_pylist()]
    assert found == [cell.strip() for row in rows for cell in row]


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
