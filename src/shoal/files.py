"""Writing a file so that a crash or a full disk leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Write under a temporary name beside `path`, then rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    with errors_naming(path):
        try:
            with temporary.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def partial_files(folder: Path, name: str) -> list[Path]:
    """What killed calls of `write_atomically` left, for files that match the pattern `name`."""
    return list(folder.glob(f".{name}.{'[0-9a-f]' * 8}.partial"))


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """An OSError from the block names `path`, in place of a temporary file or of none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
