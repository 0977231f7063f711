"""`shoal check` on the folders that students hand in, and on code that misbehaves."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from students import first_line, judge, not_right, write_package

from shoal.course.check.folders import find_package
from shoal.course.check.limits import OUT_OF_MEMORY_STATUS

NO_MEAN = ("return loss / n, p / n", "return loss / n, p")


def test_code_that_hangs_crashes_or_quits_costs_one_function_each(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.course.check.judging.CALL_SECONDS", 1.5)
    trouble = {
        "affine_backward(dout, cache)": ("while True: pass", "after 1.5 s (layers.py, line 9,"),
        "softmax_loss(x, y)": ("np.ones(2**28); __import__('time').sleep(1)", "1 GiB"),
        "svm_loss(x, y)": ("input('go on?')", "input()"),
        "sgd(w, dw, config=None)": ("__import__('sys').exit(0)", "exit()"),
        "rmsprop(w, dw, config=None)": ("__import__('os')._exit(0)", "was ended"),
        "adam(w, dw, config=None)": ("__import__('os').abort()", "crashed"),
        "predict(self, X)": ("return self.predict(X)", "RecursionError"),
        "svm_loss_naive(W, X, y, reg)": ("return 1.5", "2 values (loss, dW), not 1"),
        "predict_labels(self, dists, k=1)": ("dists[99]", "IndexError"),
    }
    edits = [first_line(function, line) for function, (line, _) in trouble.items()]
    results = judge(tmp_path, edits=edits)
    results["predict"] = results.pop("LinearClassifier.predict")
    hints = {function.partition("(")[0]: hint for function, (_, hint) in trouble.items()}
    assert not_right(results) == dict.fromkeys(hints, "error")
    for name, hint in hints.items():
        assert hint in results[name].hint
    assert "affine_backward (error)" in results["TwoLayerNet.loss"].hint


def test_memory_is_limited_where_the_system_sets_no_limit():
    program = (
        "import runpy, sys, time, numpy\n"
        "runpy.run_path(sys.argv[1])['watch_memory'](10**7)\n"
        "small = numpy.empty(10**5); time.sleep(0.1); print('on', flush=True)\n"
        "large = numpy.empty(10**7); time.sleep(20)"
    )
    limits = sys.modules["shoal.course.check.limits"].__file__
    done = subprocess.run([sys.executable, "-c", program, limits], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("on\n", OUT_OF_MEMORY_STATUS)


def test_a_file_that_cannot_be_imported_costs_its_own_functions(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.course.check.judging.IMPORT_SECONDS", 2.0)
    edits = [
        ("class KNearestNeighbor(object):", "class KNearestNeighbor(object)"),
        ("def sgd(w, dw, config=None):", "while True: pass\ndef sgd(w, dw, config=None):"),
    ]
    results = judge(tmp_path, edits=edits)
    knn = [name for name in results if "distances" in name or name == "predict_labels"]
    rules = ["sgd", "sgd_momentum", "rmsprop", "adam"]
    assert not_right(results) == dict.fromkeys(knn + rules, "error")
    assert "SyntaxError" in results["predict_labels"].hint
    assert "k_nearest_neighbor.py, line 5" in results["predict_labels"].hint
    assert "(optim.py, line 3" in results["adam"].hint


def test_the_folder_is_left_as_it_was_and_the_child_starts_light(shoal):
    line = "open('notes.txt', 'w'); assert 'sklearn' not in __import__('sys').modules"
    write_package(Path("ada/assignment1/cs231n"), edits=[first_line("softmax_loss(x, y)", line)])
    Path("ada/assignment1/random.py").write_text("raise SystemExit")
    before = sorted(Path().rglob("*"))
    status, out, err = shoal("check", "ada")
    assert (status, err) == (0, "")
    assert out.endswith("right: 26, wrong: 0, not written: 0, error: 0\n")
    assert sorted(Path().rglob("*")) == before


def test_the_command_itself_imports_no_slow_library(tmp_path):
    write_package(tmp_path / "cs231n")
    command = [sys.executable, "-X", "importtime", "-m", "shoal", "check", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"sklearn", "scipy", "matplotlib", "numba"}


def test_json_is_alone_on_standard_output_and_a_wrong_function_gives_status_1(shoal):
    write_package(Path("renamed"), "unusual", [("/ y.size", "")])
    Path("renamed/optim.py").unlink()
    status, out, _ = shoal("check", "renamed", "--json")
    (submission,) = json.loads(out)["submissions"]
    results = {result.pop("name"): result for result in submission["results"]}
    assert (status, submission["path"]) == (1, "renamed")
    assert results["relu_forward"] == {"status": "right", "hint": ""}
    assert results["sgd"] == {"status": "not written", "hint": "There is no optim.py."}
    assert results["softmax_loss"]["status"] == "wrong"
    assert not {"adam", "svm_loss", "svm_loss_naive"} & set(results)


def test_what_is_only_not_written_gives_status_0(shoal):
    assert shoal("check", write_package(Path("cs231n"), "starter"))[0] == 0


def test_a_teacher_gets_one_table_in_which_students_text_stays_text(shoal):
    shout = first_line("svm_loss(x, y)", r"raise ValueError('\x1b[2J\r\n=1+1,\ud800')")
    folders = ["=cmd()", "[red]zoë", "empty"]
    write_package(Path(folders[0], "cs231n"), edits=[NO_MEAN, shout])
    write_package(Path(folders[1], "cs231n"), "starter")
    Path(folders[2]).mkdir()

    status, out, _ = shoal("check", *folders, "--csv")
    first, second, empty = csv.DictReader(io.StringIO(out))
    assert (status, len(out.splitlines())) == (1, 4)
    assert (first["path"], first["right"], first["wrong"]) == ("'=cmd()", "24", "1")
    assert (first["softmax_loss"], first["svm_loss"]) == ("wrong", "error")
    assert r"\x1b[2J" in first["hints"]
    assert (second["path"], second["svm_loss_naive"]) == ("[red]zoë", "")
    assert (empty["error"], "no cs231n package" in empty["hints"]) == ("1", True)

    table = shoal("check", *folders)[1]
    rows = [line.split() for line in table.splitlines()]
    assert ["=cmd()", "24", "1", "0", "1", "svm_loss,", "softmax_loss"] in rows
    assert ["[red]zoë", "1", "0", "23", "0"] in rows
    assert "\x1b" not in out + table + shoal("check", folders[0])[1]


@pytest.mark.parametrize("given", ["a", "a/b", "a/b/assignment1", "a/b/assignment1/cs231n"])
def test_the_package_is_found_from_any_folder_above_it(given, tmp_path):
    package = write_package(tmp_path / "a/b/assignment1/cs231n")
    for other in ("a/b/assignment2/cs231n", "a/__MACOSX/cs231n", "a/b/assignment1/old"):
        write_package(tmp_path / other)
    assert find_package(tmp_path / given) == package


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "there is no folder missing"),
        (["class/ada", "missing"], "there is no folder missing"),
        (["empty"], "holds no cs231n package"),
        (["work.zip"], "unpack it first"),
        (["class/ada/cs231n/layers.py"], "give the whole cs231n folder"),
        (["class"], "several packages"),
        (["class/ada", "--json", "--csv"], "not both"),
    ],
)
def test_a_mistake_in_the_command_is_one_line_and_status_2(arguments, message, shoal):
    write_package(Path("class/ada/cs231n"))
    write_package(Path("class/bo/cs231n"))
    Path("empty").mkdir()
    Path("work.zip").touch()
    status, out, err = shoal("check", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
