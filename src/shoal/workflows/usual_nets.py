"""The nets that `shoal train` starts from, as tuned on validation rows of some 50,000 images."""

from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Net:
    hidden: tuple[int, ...]
    epochs: int
    rate: float
    batch: int = 256
    reg: float = 0.3
    dropout: float = 0.2
    smoothing: float = 0.1
    activation: str = "relu"
    batch_norm: bool = False
    axes: int = 0  # of a PCA in front
    shifts: bool = False
    crop: float = 0.0
    mixup: float = 0.0
    windows: tuple[int, ...] = ()
    gentler: tuple[float, float] | None = None  # the rate and reg for a small set's small batches

    def in_batches_of(self, batch: int) -> Self:
        if self.gentler and batch <= self.batch // 2:
            return replace(self, batch=batch, rate=self.gentler[0], reg=self.gentler[1])
        return replace(self, batch=batch)


_DEEP: dict[str, Any] = {"dropout": 0, "activation": "gelu", "batch_norm": True, "shifts": True}
_PATCHES: dict[str, Any] = {"reg": 0.1, "dropout": 0.1, "activation": "gelu"}
_SHARED: dict[str, Any] = _PATCHES | {
    "dropout": 0,
    "batch_norm": True,
    "windows": (1, 3),
    "gentler": (1e-2, 0.3),
}
NETS = {
    "pixels": {
        "quick": Net((256,), 2, 1e-2, reg=0.05, dropout=0, smoothing=0, axes=88),
        "standard": Net((512, 256), 9, 1.5e-2, 512, 0.1, axes=192, gentler=(7e-3, 0.1), **_DEEP),
        "thorough": Net((1024, 256), 36, 1.5e-2, 512, 0.15, axes=256, gentler=(5e-3, 0.3), **_DEEP),
    },
    "hog": {
        "quick": Net((256,), 3, 3e-3, reg=0.05, dropout=0),
        "standard": Net((512,), 8, 3e-3, reg=0.1),
        "thorough": Net((512,), 12, 3e-3, reg=0.1),
    },
    "patches": {
        "quick": Net((256,), 3, 2e-3, **_PATCHES),
        "standard": Net((256,), 8, 2e-3, **_PATCHES),
        "thorough": Net((256,), 11, 2e-3, **_PATCHES),
    },
    "patch cells": {
        "quick": Net((32, 64), 2, 3e-2, **_SHARED),
        "standard": Net((96, 192), 5, 3e-2, **_SHARED),
        "thorough": Net((96, 192), 10, 3e-2, **_SHARED),
    },
    "vectors": {
        "quick": Net((256,), 3, 3e-3, dropout=0),
        "standard": Net((256,), 10, 3e-3),
        "thorough": Net((1024, 256), 20, 2e-3, activation="gelu"),
    },
}
# What "thorough" means for pixels on a GPU. Without a fast bfloat16 it gets a tenth of the epochs.
GPU_NET = replace(
    Net((8192, 2048, 2048), 400, 2e-3, batch=2048, reg=0.1, axes=768, **_DEEP),
    dropout=0.1,
    crop=0.3,
    mixup=0.4,
)
