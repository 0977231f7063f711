"""`shoal audit`, and training on its rows.csv once a spreadsheet has edited that."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, labels_by_source, write_idx, write_photos

from shoal import load_data
from shoal.data.load import read_data
from shoal.data.readers.options import Options

ROWS = Path("out/rows.csv")
QUICK = "--model", "softmax", "--effort", "quick"


def lines(path=ROWS):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(rows, path=ROWS, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def labels(data):
    return {part: data.classes[rows.labels].tolist() for part, rows in data.rows.items()}


@pytest.fixture
def audited(shoal):
    def run(*arguments):
        status, out, err = shoal("audit", *arguments, "--out", "out", "--json")
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def table(shoal):
    X, y = blobs(60, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    frame["kind"] = np.array(["=1+1", "007", "né, <b>"])[y]
    frame["id"] = [f"{i // 2:03}" for i in range(60)]
    frame["patient"] = np.arange(60) // 2
    frame["split"] = np.where(np.arange(60) % 5 == 1, "test", "train")
    frame.to_csv("t.csv", index=False)
    return frame


def test_photos_are_audited_corrected_and_trained_on_from_anywhere(shoal, audited, monkeypatch):
    root = write_photos(Path("photos"), ["=red", "green", "blue"], count=12)
    (root / "green/3.png").rename(root / "blue/stray.png")
    shutil.copy(root / "=red/1.png", root / "=red/again.png")
    before = {path: path.read_bytes() for path in root.rglob("*.png")}
    found = audited("photos", "--features", "pixels")
    assert [(s["input"], s["predicted"]) for s in found["suspects"]] == [
        ("blue/stray.png", "green")
    ]
    assert found["copies"] == [["=red/1.png", "=red/again.png"]]
    assert {path: path.read_bytes() for path in root.rglob("*.*")} == before
    assert "blue/stray.png" in Path("out/report.html").read_text("utf-8")

    rows = lines()
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    rows = [row | {"label": row["predicted"]} for row in rows if not row["copy_of"]]
    Path("elsewhere").mkdir()
    save(rows[::-1], Path("elsewhere/fixed.csv"))
    (root / "=red/again.png").unlink()
    monkeypatch.chdir("elsewhere")
    found = labels_by_source(load_data("fixed.csv"))
    assert (len(found), found["blue/stray.png"], found["=red/1.png"]) == (36, "green", "=red")
    status, _, err = shoal("train", "fixed.csv", *QUICK, "--out", "model")
    assert (status, "Labels that it changes: 1." in err) == (0, True)
    status, out, _ = shoal("evaluate", "model", "fixed.csv", "--json")
    assert (status, json.loads(out)["accuracy"]) == (0, 1)


def test_a_table_keeps_its_order_splits_groups_and_features(table, audited):
    audited("t.csv", "--label", "kind", "--group", "patient", "--ignore", "c")
    rows = lines()
    assert [row["split"] for row in rows] == list(table["split"])
    assert [row["input"] for row in rows] == list(table["id"])
    for row in rows:  # as a spreadsheet would
        row["input"] = row["input"].lstrip("0")
        row["label"] = row["label"].lstrip("0'")
    rows[2]["label"], table.loc[2, "kind"] = "7", "007"
    rows[3]["split"] = table.loc[3, "split"] = "test"
    save(sorted(rows[1:], key=lambda row: row["doubt"]), delimiter=";")
    data, kept = load_data(ROWS), table[1:]
    for part, some in kept.groupby("split"):
        assert labels(data)[part] == list(some["kind"])
        np.testing.assert_allclose(data.rows[part].inputs(), some[["a", "b"]])
    assert list(data.rows["train"].groups) == [str(p) for p in kept.patient[kept.split == "train"]]


@pytest.mark.parametrize("kind", ["npz", "idx"])
def test_arrays_round_trip_through_two_audits(kind, shoal, audited):
    X, y = np.random.default_rng(0).integers(0, 255, (40, 6, 6), np.uint8), np.arange(40) % 2
    if kind == "npz":
        np.savez(source := "a.npz", x_train=X[:30], y_train=y[:30], x_test=X[30:], y_test=y[30:])
    else:
        write_idx(write_idx(source := Path("idx"), X[:30], y[:30]), X[30:], y[30:], "t10k")
    audited(source, "--size", 4)
    rows = lines()
    rows[5]["label"], rows[31]["split"] = "2", "train"
    save(rows[2:])
    assert shoal("audit", "out", "--out", "second")[0] == 0
    save(lines(second := Path("second/rows.csv"))[1:], second)
    data, train = load_data(second), [*range(3, 30), 31]
    y[5] = 2
    assert labels(data) == {"train": list(y[train]), "test": list(y[[30, *range(32, 40)]])}
    assert np.array_equal(data.X_train.reshape(-1, 6, 6), X[train])


@pytest.mark.parametrize("kind", ["label table", "parquet"])
def test_photos_with_labels_in_a_table_round_trip(kind, shoal, audited):
    files = sorted(write_photos(Path("all"), count=4).rglob("*.png"))
    frame = pd.DataFrame({"label": [file.parent.name for file in files]})
    if kind == "parquet":
        frame["image"] = [{"bytes": file.read_bytes(), "path": None} for file in files]
        frame.to_parquet(source := "photos.parquet")
    else:
        (source := Path("flat")).mkdir()
        frame["file"] = [f.rename(source / f"p{i}.png").name for i, f in enumerate(files)]
        frame.to_csv(source / "labels.csv", index=False)
    audited(source)
    rows = lines()
    rows[1]["label"] = "red"
    data, whole = read_data(save(rows[1:]), Options()), read_data(source, Options())
    assert labels(data)["train"] == ["red", *frame["label"][2:]]
    assert np.array_equal(data.X_train, whole.X_train[1:])


def test_an_edited_table_is_never_replaced(shoal, table, audited):
    again = "t.csv", "--label", "kind", "--overwrite"
    audited(*again)
    audited(*again)
    edited = save(lines()[1:]).read_bytes()
    status, _, err = shoal("audit", *again, "--out", "out")
    assert (status, "rows.csv has been edited" in err) == (2, True)
    assert shoal("train", ROWS, *QUICK, "--out", "out", "--overwrite")[0] == 0
    assert ROWS.read_bytes() == edited
    ROWS.unlink()
    assert "model.safetensors would be lost" in shoal("audit", *again, "--out", "out")[2]


def test_a_table_among_the_photos_counts_only_in_their_own_folder(shoal, audited):
    root = write_photos(Path("photos"), count=4)
    audited("photos")
    rows = lines()
    rows[0]["label"] = "red"
    (root / "runs").mkdir()
    save(rows[:-1], root / "runs/rows.csv")
    assert len(labels(read_data(root, Options()))["train"]) == 12
    columns = "input", "label", "predicted", "doubt"
    save([{name: row[name] for name in columns} for row in rows[:-1]], root / "fixed.csv")
    found = labels(read_data(root, Options()))["train"]
    assert (len(found), found[0]) == (11, "red")
    assert len(labels(read_data(root, Options(ignore=("fixed.csv",))))["train"]) == 12


def test_the_data_is_found_after_moving_with_the_table_but_not_after_changing(table, audited):
    audited("t.csv", "--label", "kind")
    Path("new/runs").mkdir(parents=True)
    shutil.move("t.csv", "new")
    shutil.move("out", "new/runs")
    pd.read_csv("new/runs/out/rows.csv").to_excel("new/runs/out/rows.xlsx", index=False)
    assert len(load_data("new/runs/out/rows.xlsx").y_test) == 12
    table.iloc[[3, 1, 2, 0, *range(4, 60)]].to_csv("new/t.csv", index=False)  # the same labels
    with pytest.raises(ValueError, match="has changed since"):
        load_data("new/runs/out/rows.csv")
    Path("new/t.csv").unlink()
    with pytest.raises(FileNotFoundError, match="write where it is now"):
        load_data("new/runs/out/rows.csv")


def test_faults_in_the_table_are_named(table, audited):
    audited("t.csv", "--label", "kind")
    rows = lines()
    faults = {
        "line 2 has no label": {"label": ""},
        "line 2 names '99', which is missing": {"position": "99"},
        "line 3 repeats line 2": {"position": "1"},
        "line 2 has the split 'maybe'": {"split": "maybe"},
        "more than one source": {"source": "other.csv"},
    }
    for message, cells in faults.items():
        with pytest.raises(ValueError, match=message):
            load_data(save([rows[0] | cells, *rows[1:]]))
    assert len(load_data(save([rows[0] | {"label": ""}, *rows[1:]]), skip_bad=True).y_train) == 47
    with pytest.raises(ValueError, match=r"predicted .* is the audit's"):
        load_data(save(rows), label="predicted")
    with pytest.raises(ValueError, match="an audit's table; name the data"):
        load_data(save([row | {"source": "rows.csv"} for row in rows]))
    typo = load_data(save([rows[0] | {"label": "cta"}, *rows[1:]]))
    assert "rows.csv has new classes; check their spelling: cta." in typo.notes


@pytest.mark.parametrize("source", ["t.csv", "a.npz"])
def test_a_sort_of_only_some_columns_is_refused(audited, table, source):
    X, y = blobs(60, 3)
    np.savez("a.npz", x_train=X[:40], y_train=y[:40], x_test=X[40:], y_test=y[40:])
    audited(source, *(["--label", "kind"] if source == "t.csv" else []))
    rows = lines()
    assert load_data(ROWS).rows["test"].name(0) == next(
        r["input"] for r in rows if r["split"] == "test"
    )
    torn = [
        row | {"position": other["position"]} for row, other in zip(rows[::-1], rows, strict=True)
    ]
    with pytest.raises(ValueError, match="sort all the columns together"):
        load_data(save(torn))


def test_deleting_the_rows_marked_as_leaks_ends_the_leaks_and_keeps_the_test_rows(audited, shoal):
    X, y = blobs(60, 3)
    np.savez("a.npz", x_train=X[:42], y_train=y[:42], x_test=X[40:], y_test=y[40:])
    assert audited("a.npz")["counts"]["leaks"] == 2
    kept = [row for row in lines() if "leak" not in row["finding"]]
    assert [row["split"] for row in kept] == ["train"] * 40 + ["test"] * 20
    status, out, _ = shoal("audit", str(save(kept, Path("mended.csv"))), "--json")
    assert (status, json.loads(out)["counts"]["leaks"]) == (0, 0)
