"""Where a result came from."""

import platform
from importlib.metadata import version
from typing import Any

from shoal import __version__
from shoal.data.dataset import Dataset, fingerprint


def provenance(data: Dataset) -> dict[str, Any]:
    """What it takes to repeat a result: the data's fingerprint, and the versions."""
    versions = {"shoal": __version__, "python": platform.python_version()}
    return {
        "data": {
            "name": data.name,
            "rows": {part: len(y) for part, (_, y) in data.parts.items()},
            "shape": data.X_train.shape[1:],
            "classes": data.classes.tolist(),
            "fingerprint": fingerprint(array for pair in data.parts.values() for array in pair),
        },
        "versions": versions | {name: version(name) for name in ("numpy", "numba", "scikit-learn")},
    }
