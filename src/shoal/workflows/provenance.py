"""Where a result came from."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from shoal import __version__
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows, fingerprint


def provenance(data: Dataset) -> dict[str, Any]:
    """What it takes to repeat a result: the data's fingerprint, and the versions."""
    contents: list[np.ndarray | Rows] = []
    for rows in data.rows.values():
        contents += [rows if rows.digests is None else rows.digests, rows.labels]
    versions = {"shoal": __version__, "python": platform.python_version()}
    return {
        "data": {
            "name": data.name,
            "rows": {part: len(rows) for part, rows in data.rows.items()},
            "shape": data.spec.shape,
            "classes": data.classes.tolist(),
            "understood": data.understood,
            "notes": data.notes,
            "fingerprint": fingerprint(contents),
        },
        "versions": versions | {name: version(name) for name in ("numpy", "numba", "scikit-learn")},
    }
