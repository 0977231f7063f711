"""Importing the student's package in the child process, and standing in for parts of it."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from shoal.course import layers as course_layers
from shoal.course.check.worker import bare_package
from shoal.nn import layers as nn_layers

# The starter code imports these and does not need them.
UNNEEDED: dict[str, dict[str, Any]] = {
    "past": {},
    "past.builtins": {"xrange": range, "basestring": str},
    "future": {},
    "future.builtins": {"range": range, "object": object},
    "future.standard_library": {"install_aliases": lambda: None},
    "imageio": {"imread": None},
}


def install(package: Path) -> None:
    """Make `package` importable as `cs231n`, whatever its folder is called."""
    for name, contents in UNNEEDED.items():
        module = ModuleType(name)
        vars(module).update(contents, __path__=[])
        _register(module)
    sys.path.append(str(package.parent))  # last, so that a student's random.py hides nothing
    _register(_lazy_package("cs231n", package))
    _register(_lazy_package("cs231n.classifiers", package / "classifiers"))


def _register(module: ModuleType) -> None:
    sys.modules[module.__name__] = module
    parent, _, child = module.__name__.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _lazy_package(name: str, folder: Path) -> ModuleType:
    """A package that runs its `__init__.py` only when asked for a name that may be in it.

    The course's `classifiers/__init__.py` imports several files, so one that is broken would
    take the others with it.
    """
    package, init = bare_package(name, folder), folder / "__init__.py"

    def look_up(attribute: str) -> Any:
        special = attribute.startswith("__") and attribute != "__all__"
        if special or (folder / f"{attribute}.py").exists() or not init.exists():
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        del vars(package)["__getattr__"]
        exec(compile(init.read_bytes(), str(init), "exec"), vars(package))
        return getattr(package, attribute)

    vars(package)["__getattr__"] = look_up
    return package


@contextmanager
def replacing(names: Collection[str], reached: set[str]) -> Iterator[None]:
    """Put the reference's layers in place of the student's; add those called to `reached`."""

    def stand_in(name: str) -> Callable[..., Any]:
        reference = getattr(course_layers, name, None) or getattr(nn_layers, name)

        def call(*arguments: Any, **named: Any) -> Any:
            reached.add(name)
            return reference(*arguments, *named.values())

        return call

    # `from .layers import *` leaves each module with a name of its own for the function.
    spaces = [vars(m) for name, m in list(sys.modules.items()) if name.startswith("cs231n.")]
    originals = [
        (space, key, value)
        for space in spaces
        for key, value in space.items()
        if callable(value) and (key in names or getattr(value, "__name__", None) in names)
    ]
    for space, key, value in originals:
        space[key] = stand_in(key if key in names else value.__name__)
    try:
        yield
    finally:
        for space, key, value in originals:
            space[key] = value
