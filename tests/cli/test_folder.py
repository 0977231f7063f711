import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from shoal import KNNClassifier, load_data, save_model
from shoal.workflows.folder import RunFolder

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"
FILES = {"model.safetensors", "report.html", "results.json"}
TRAIN = "train", "a.npz", "--model", "knn", "--effort", "quick"
TUNE = "tune", "a.npz", "--grid", "hidden=4", "--grid", "epochs=2"
OTHER_TUNE = "tune", "a.npz", "--grid", "hidden=5", "--grid", "epochs=2"
DIVERGING = "tune", "a.npz", "--grid", "learning_rate=1e30"
EVALUATE = "evaluate", "knn.safetensors", "a.npz"
COMMANDS = [TRAIN, TUNE, EVALUATE, ("course",)]
OVERWRITE = "--out", "run", "--overwrite"


@pytest.fixture(autouse=True)
def inputs(shoal):
    X, y = np.random.default_rng(0).standard_normal((60, 4)), np.arange(60) % 2
    np.savez("a.npz", X=X, y=y)
    save_model(KNNClassifier().fit(X, y), "knn.safetensors")


def contents(folder="run"):
    """Everything under the folder, hidden files and empty folders included."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }


def save(folder, tag):
    """A run whose report and results both show `tag`."""
    results = {"versions": {"shoal": "0.1.0"}, "data": {"fingerprint": tag}}
    model = KNNClassifier(1).fit([[0], [1]], [tag, "other"])
    page = f"{tag}<footer>Written by shoal 0.1.0.</footer>"
    folder.save(page, results, lambda path: save_model(model, path))


def overwrite():
    with RunFolder(Path("run"), True, "train") as folder:
        folder.claim("unused")
        save(folder, "second")


def stop_at_rename(monkeypatch, number, stop):
    """Call `stop` in place of one rename, counted from 0."""
    replace, calls = os.replace, count()

    def replace_or_stop(source, target):
        if next(calls) == number:
            stop(source)
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_stop)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_folder_in_use_is_refused_even_with_overwrite(shoal, command):
    with RunFolder(Path("run"), False, "train") as folder:
        folder.claim("unused")
        status, _, err = shoal(*command, *OVERWRITE)
        assert (status, err.count("\n")) == (2, 1)
        assert "another run is writing to run" in err
        save(folder, "first")
    assert contents().keys() == FILES


def test_a_run_that_finishes_while_another_reads_its_data_is_not_replaced(shoal):
    with RunFolder(Path("run"), False, "train") as late:
        assert shoal(*TRAIN, "--out", "run")[0] == 0
        before = contents()
        with pytest.raises(FileExistsError, match="earlier run"):
            late.claim("unused")
    assert contents() == before


def test_a_sweep_resumes_in_a_default_folder_only_once_its_writer_has_gone():
    with RunFolder(None, False, "tune") as first, RunFolder(None, True, "tune") as second:
        first.claim("a")
        shutil.copy(RELEASE / "command.jsonl", first.log())
        second.claim("a")
        assert (first.path, second.path) == (Path("runs/a"), Path("runs/a-2"))
    with RunFolder(None, False, "tune") as third:
        third.claim("a")
        assert third.log().read_bytes() == (RELEASE / "command.jsonl").read_bytes()
    assert list(Path("runs").iterdir()) == [Path("runs/a")]


@pytest.mark.parametrize("out", [(), ("--out", "runs/a")])
def test_a_killed_run_blocks_nothing(shoal, out):
    script = (
        "from shoal.workflows.folder import RunFolder\n"
        "with RunFolder(None, False, 'train') as folder:\n"
        "    folder.claim('a'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        assert shoal(*TRAIN, "--out", "runs/a")[0] == 2
        process.kill()
    Path("runs/a/.trials.jsonl.0123abcd.partial").touch()
    assert shoal(*TRAIN, *out)[0] == 0
    assert contents("runs/a").keys() == FILES


@pytest.mark.parametrize("kind", [PermissionError, KeyboardInterrupt])
def test_whichever_rename_fails_the_earlier_run_stays_whole(shoal, monkeypatch, kind):
    def fail(source):
        raise kind(errno.EACCES, "Permission denied", str(source))

    shoal(*TUNE, "--out", "run")
    before, messages = contents(), []
    for number in count():
        with monkeypatch.context() as patch:
            stop_at_rename(patch, number, fail)
            try:
                overwrite()
                break
            except kind as error:
                messages.append(str(error))
        assert contents() == before
    assert len(messages) > len(before)
    assert contents().keys() == FILES
    if kind is PermissionError:
        assert {Path(message.split("'")[1]).name for message in messages} <= {
            Path(name).name for name in before
        }
        assert not any(".shoal" in message for message in messages)


def test_a_kill_between_renames_leaves_no_mixed_run_and_is_undone(shoal, monkeypatch):
    shoal(*TUNE, "--out", "first")
    before = contents("first")
    for number in count():
        shutil.copytree("first", "run")
        with monkeypatch.context() as patch:
            # A copy of the folder at that moment is what a kill would leave.
            stop_at_rename(patch, number, lambda _: shutil.copytree("run", "killed"))
            overwrite()
        if not Path("killed").exists():
            break
        if Path("killed/results.json").exists():
            assert contents("killed").items() >= before.items()
        assert "earlier run" in shoal(*TRAIN, "--out", "killed")[2]
        assert contents("killed") == before
        shutil.rmtree("run")
        shutil.rmtree("killed")
    assert number > len(before)


@pytest.fixture
def full_disk():
    """Once called, no file can grow beyond the given number of bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    yield lambda size=limits[0]: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_names_the_file_and_changes_nothing(shoal, full_disk):
    shoal(*TRAIN, "--out", "run")
    before = contents()
    full_disk(len(before["report.html"]) // 2)
    status, _, err = shoal(*TRAIN, *OVERWRITE)
    fresh_status = shoal(*TRAIN, "--out", "new/run")[0]
    full_disk()
    assert (status, fresh_status) == (2, 2)
    assert err.endswith("'run/report.html'\n")
    assert contents() == before
    assert not Path("new").exists()


def test_a_failed_save_model_names_the_models_file():
    Path("taken").mkdir()
    with pytest.raises(OSError, match=r": 'taken'$"):
        save_model(KNNClassifier(1).fit([[0], [1]], [0, 1]), "taken")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("results.json", b'{"results": [], "versions": {"torch": "2"}}'),
        ("results.json", b"[1]"),
        ("results.json", b"\xff"),
        ("report.html", b"<p>My notes on shoal</p>"),
        ("model.safetensors", safetensors.numpy.save({"weight": np.zeros(2)})),
        ("model.safetensors", b""),
        ("trials.jsonl", b'{"trial": 1}\n'),
        ("trials.jsonl.states", b"mine"),
        ("trials.jsonl.states/0.safetensors", safetensors.numpy.save({"weight": np.zeros(2)})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_users_file_with_a_runs_name_is_refused_and_named(shoal, command, name, content):
    path = Path("run", name)
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    before = contents()
    status, _, err = shoal(*command, *OVERWRITE)
    assert (status, contents()) == (2, before)
    assert f"{path} is not a file that shoal wrote" in err


def test_a_users_file_that_appears_during_the_run_is_kept():
    with RunFolder(Path("run"), True, "train") as folder:
        folder.claim("unused")
        Path("run/report.html").write_text("mine")
        with pytest.raises(FileExistsError, match=r"report\.html"):
            save(folder, "first")
    assert contents() == {"report.html": b"mine"}


def test_replacing_a_sweep_removes_its_log_and_keeps_a_users_files(shoal):
    shoal(*TUNE, "--out", "run")
    mine = {"notes.txt": b"a", "trials.jsonl.states/best.safetensors": b"b"}
    for name, content in mine.items():
        Path("run", name).write_bytes(content)
    assert shoal(*OTHER_TUNE, *OVERWRITE)[0] == 0
    assert shoal(*TRAIN, *OVERWRITE)[0] == 0
    assert contents().items() >= mine.items()
    assert contents().keys() == {*FILES, *mine, "trials.jsonl.states"}


def test_a_folder_of_the_first_release_is_recognised(shoal):
    shutil.copytree(RELEASE / "command.jsonl.states", "run/trials.jsonl.states")
    shutil.copy(RELEASE / "command.jsonl", "run/trials.jsonl")
    shutil.copy(RELEASE / "command-table.safetensors", "run/model.safetensors")
    Path("run/report.html").write_text("<footer>Written by shoal 0.1.0.</footer>\n</body>\n</html>")
    results = {"data": {"fingerprint": "0"}, "versions": {"shoal": "0.1.0"}}
    Path("run/results.json").write_text(json.dumps(results))
    assert shoal(*TRAIN, *OVERWRITE)[0] == 0
    assert contents().keys() == FILES


def test_an_evaluation_replaces_an_evaluation_but_never_a_models_run(shoal):
    shoal(*TRAIN, "--out", "run")
    before = contents()
    status, _, err = shoal("evaluate", "run", "a.npz", *OVERWRITE)
    assert (status, contents()) == (2, before)
    assert "model.safetensors" in err
    for _ in range(2):
        assert shoal("evaluate", "run", "a.npz", "--out", "run/evaluation", "--overwrite")[0] == 0
    assert contents("run/evaluation").keys() == {"report.html", "results.json"}


@pytest.mark.parametrize("finished", [True, False])
def test_a_failed_sweep_leaves_the_earlier_one_as_it_was(shoal, finished):
    shoal(*TUNE, "--out", "run")
    if not finished:
        for name in FILES:
            Path("run", name).unlink()
    before = contents()
    assert shoal(*DIVERGING, *OVERWRITE)[0] == 2
    assert contents() == before


def test_a_failed_sweep_leaves_no_new_folder(shoal):
    assert shoal(*DIVERGING)[0] == 2
    assert not Path("runs").exists()


def test_an_interrupted_overwrite_keeps_the_earlier_sweep_and_resumes(shoal, monkeypatch):
    replace = os.replace

    def interrupt_saving(source, target):
        if Path(target).name == "model.safetensors":
            raise KeyboardInterrupt
        replace(source, target)

    shoal(*TUNE, "--out", "run")
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupt_saving)
        assert shoal(*OTHER_TUNE, *OVERWRITE)[0] == 130
    assert contents().items() >= before.items()
    log = Path("run/trials.jsonl.new").read_bytes()
    status, _, err = shoal(*OTHER_TUNE, *OVERWRITE)
    assert (status, "Resuming" in err) == (0, True)
    assert contents().keys() == before.keys()
    assert contents()["trials.jsonl"] == log


@pytest.mark.parametrize("out", ["a.npz", "a.npz/run"])
def test_a_file_as_the_folder_is_refused_before_the_data_is_read(shoal, out):
    status, _, err = shoal("train", "absent", "--out", out, "--overwrite")
    assert (status, "a.npz is not a folder" in err) == (2, True)


@pytest.mark.parametrize("out", ["locked", "locked/run"])
def test_a_read_only_folder_is_refused_before_the_data_is_read(shoal, out):
    Path("locked").mkdir(0o555)
    if os.access("locked", os.W_OK):
        pytest.skip("this user can write anywhere")
    status, _, err = shoal("train", "absent", "--out", out)
    assert (status, f"cannot write to {Path(out)}" in err) == (2, True)


def test_a_folder_in_use_does_not_hide_the_data_set_of_its_name(digits):
    with RunFolder(Path("digits"), True, "tune") as folder:
        folder.claim("unused")
        shutil.copy(RELEASE / "command.jsonl", folder.log(afresh=True))
        save(folder, "first")
        assert len(load_data("digits").y_train) == len(digits.y_train)
