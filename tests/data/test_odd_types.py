"""Sound files whose types, gaps or sheets are unusual."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import blobs
from numpy.testing import assert_array_equal

from shoal.data.load import read_data
from shoal.data.readers.options import Options

X, y = blobs(n=24, width=3, classes=2)
X, ROW = X.astype(np.float32), np.arange(24)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **options):
    return read_data(path, Options(**options))


def parquet(inputs, labels=y, **options):
    pq.write_table(pa.table({"a": inputs, "label": labels}), "odd.parquet", **options)
    return "odd.parquet"


@pytest.mark.parametrize(
    "column",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
        pa.array(X.tolist(), pa.list_(pa.float32(), 3)),
        pa.array(X.tolist(), pa.large_list(pa.float32())),
    ],
)
def test_every_kind_of_vector_column_is_read(column):
    assert_array_equal(read(parquet(column, row_group_size=7)).X_train, X, strict=True)


def test_missing_vectors_and_values_are_named_or_skipped():
    path = parquet([[1, 2], None, [None, 4], *([i, 0] for i in range(21))])
    with pytest.raises(ValueError, match=r"odd\.parquet, row 1 has no value"):
        read(path)
    assert read(path, skip_bad=True).X_train.tolist() == [[1, 2], *([i, 0] for i in range(21))]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pa.array([b"cat", b"dog"] * 12), ["cat", "dog"]),
        (np.float32([0.1, 1.0] * 12), ["0.1", "1.0"]),
    ],
)
def test_labels_of_bytes_and_of_float32_are_as_written(labels, classes):
    assert read(parquet(X[:, 0], labels)).classes.tolist() == classes


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[]] * 24, pa.list_(pa.float32())),
        pa.array([[1.0], [1.0, 2.0, 3.0]] * 12),
        pa.array(ROW, pa.timestamp("s"), mask=ROW == 3),
        pa.array([{"bytes": 1, "path": None}] * 24),
        pa.array([{"bytes": None, "path": 1}] * 24),
    ],
)
def test_a_column_that_holds_no_inputs_is_named(column):
    with pytest.raises(ValueError, match=r"odd\.parquet: column a is not"):
        read(parquet(column))


def test_a_parquet_files_own_checksums_are_compared(tmp_path):
    path = tmp_path / parquet(X[:, 0], compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(X[5, 0].tobytes(), bytes(4), 1))
    with pytest.raises(ValueError, match=r"odd\.parquet is cut short"):
        read(path)


def test_a_hidden_sheet_is_not_the_data():
    book = openpyxl.Workbook()
    for row in [("a", "label"), *zip(X[:, 0].tolist(), y.tolist(), strict=True)]:
        book.active.append(row)
    hidden = book.create_sheet()
    hidden.sheet_state, hidden["A1"], hidden["Z99"] = "hidden", 1, 2
    book.save("odd.xlsx")
    assert_array_equal(read("odd.xlsx").y_train, y)


def test_a_backup_sheet_is_not_taken_for_the_edited_one():
    book = openpyxl.Workbook()
    for row in [("a", "label"), *zip(X[:, 0].tolist(), y.tolist(), strict=True)]:
        book.active.append(row)
    book.copy_worksheet(book.active).title = "backup"
    book.active.delete_rows(2, 3)
    book.save("odd.xlsx")
    with pytest.raises(ValueError, match="sheets with the same columns: Sheet, backup"):
        read("odd.xlsx")


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"y": y + 1j}, "y in odd.npz holds values of type complex128"),
        ({"y": np.zeros((24, 2), "i4,i4")}, "y in odd.npz holds values of type void"),
        ({"y": y * 1e30}, r"y in odd has 1e\+30 in row 1"),
        ({"y": np.array([b"\xe9", b"a"] * 12)}, "y in odd.npz is not UTF-8 text"),
        ({"X": X[:, :0]}, r"X in odd is an array of float32 with shape \(24, 0\)"),
        ({"val_idx": ROW[:12], "test_idx": ROW[12:]}, "no row of odd is left to train on"),
        ({"is_val": ROW < 4, "is_test": ROW > 20}, "odd: the splits could be in is_val or is_test"),
    ],
)
def test_an_array_that_cannot_be_used_is_named(arrays, said):
    np.savez("odd.npz", **{"X": X, "y": y} | arrays)
    with pytest.raises(ValueError, match=said):
        read("odd.npz")


def test_two_columns_that_give_the_same_splits_are_both_no_features():
    columns = {"a": X[:, 0], "label": y, "is_train": ROW < 20, "is_test": ROW >= 20}
    pd.DataFrame(columns).to_csv("odd.csv", index=False)
    data = read("odd.csv")
    assert (data.X_train.shape, data.X_test.shape) == ((20, 1), (4, 1))


@pytest.mark.parametrize("second", [{"X": X[:, :2], "y": y}, {"X": X, "y": y.astype(str)}])
def test_shards_must_be_alike(tmp_path, second):
    np.savez("train_0.npz", X=X, y=y)
    np.savez("train_1.npz", **second)
    with pytest.raises(ValueError, match=r"unlike rows in .*train_0\.npz, .*train_1\.npz"):
        read(tmp_path)


@pytest.mark.parametrize("source", ["x" * 5000, "~nobody-at-all/data"], ids=["long", "home"])
def test_an_audits_source_that_is_no_path_is_missing(source):
    row = {"input": "a", "label": "b", "source": source, "reading": "skip_bad=no"}
    pd.DataFrame([row]).to_csv("rows.csv", index=False)
    with pytest.raises(FileNotFoundError, match=r"rows\.csv labels .{1,200}, which is not there"):
        read("rows.csv")


@pytest.mark.filterwarnings("ignore:Validating sparse tensor")  # PyTorch's own
def test_tensors_that_numpy_cannot_hold_are_named(torch):
    dense = torch.tensor(X)
    for inputs in dense.to_sparse(), dense.to(torch.float8_e4m3fn), list(dense.split(5)):
        torch.save({"X": inputs, "y": torch.tensor(y)}, "odd.pt")
        with pytest.raises(ValueError, match=r"X in odd\.pt is ragged, sparse, or of a type"):
            read("odd.pt")
