"""The examples in the docs run, and the reference names everything."""

import inspect
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer
from helpers import write_photos

import shoal as package
from shoal import course, report
from shoal.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    blocks = re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text("utf-8"))
    return [(kind, code) for kind, code in blocks if kind == "python" or code.startswith("shoal")]


@pytest.mark.filterwarnings("ignore")  # Dask's own
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order(page, shoal):
    write_photos(Path("photos"))
    names = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                status, _, err = shoal(*shlex.split(line, comments=True)[1:])
                assert status == 0, err


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_and_option_is_documented():
    commands = typer.main.get_command(app).commands.values()
    options = [name for c in commands for p in c.params for name in p.opts if name[:2] == "--"]
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [
        n for n in (*package.__all__, *report.__all__, *options) if f"`{n}" not in reference
    ] == []
    guide = (ROOT / "docs/course.md").read_text("utf-8")
    assert [n for n in course.__all__ if re.sub("(for|back)ward$", "", n) not in guide] == []


@pytest.mark.filterwarnings("ignore")  # Jupyter's own
def test_the_notebook_runs_and_shows_its_figures(tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient", reason="needs the [dev] extra")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    notebook = pytest.importorskip("nbformat").read(ROOT / "examples/course.ipynb", 4)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum(any("image" in kind for kind in output.get("data", {})) for output in outputs) == 6


@pytest.mark.parametrize("module", [package, course, report], ids=lambda module: module.__name__)
def test_every_public_function_and_method_shows_its_signature(module):
    functions = []
    for value in (getattr(module, name) for name in module.__all__):
        members = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        functions += [value] if inspect.isfunction(value) else [member for _, member in members]
    assert [inspect.signature(function) for function in functions]
