"""Imports run one way: each package may use only those before it."""

import ast
from pathlib import Path

import pytest

import shoal

ORDER = [
    *("base", "compute", "neighbors", "inputs", "data", "nn", "features", "predict"),
    *("estimators", "tuning", "report", "workflows", "course", "cli"),
]
ROOT = Path(shoal.__file__).parent
MODULES = [path for path in ROOT.rglob("*.py") if path.parent != ROOT or path.stem[:2] != "__"]


def level(package):
    return ORDER.index(package if (ROOT / package).is_dir() else "base")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "use absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_module_imports_nothing_from_below(path):
    used = [name.split(".")[1] for name in imports(path) if name.startswith("shoal.")]
    assert not set(used) & set(shoal.__all__), "import from the home package"
    assert not [name for name in used if level(name) > level(path.relative_to(ROOT).parts[0])]
