import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(os.name == "nt" or not shutil.which("make"), reason="needs make")
def test_an_old_python_is_refused_before_a_venv_is_made(tmp_path):
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 6)")
    done = subprocess.run(
        ["make", "demo", f"PYTHON='{sys.executable}'"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "PIP_NO_INDEX": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "needs Python 3.14" in done.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()
