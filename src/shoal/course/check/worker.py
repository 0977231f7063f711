"""The child process's program. It is run by its path."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType


def bare_package(name: str, folder: Path) -> ModuleType:
    """Make the modules in `folder` importable without running its `__init__.py`."""
    spec = spec_from_file_location(
        name, folder / "__init__.py", submodule_search_locations=[str(folder)]
    )
    assert spec is not None
    sys.modules[name] = module_from_spec(spec)
    return sys.modules[name]


if __name__ == "__main__":
    # The child starts again after each crash, so it imports only the modules that it uses.
    bare_package("shoal", Path(__file__).parents[2])
    bare_package("shoal.course", Path(__file__).parents[1])
    from shoal.course.check.serving import serve

    serve(package=Path(sys.argv[1]), log=Path(sys.argv[2]))
