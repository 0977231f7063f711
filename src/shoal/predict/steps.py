"""A fitted step, and the one way in which rows go through a list of them."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from shoal.compute.blocks import blocks, row_blocks
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import map_threads
from shoal.data.rows import Rows

BATCH_VALUES = 2**25  # that a step which runs alone takes at a time


class Step(Protocol):
    """A frozen function of rows: image features, a PCA, scaling, a net, or neighbours' votes."""

    @property
    def width(self) -> int:
        """The number of values in each row of its result."""

    @property
    def runs_alone(self) -> bool:
        """Whether it wants large batches, one at a time: it has threads or a device of its own."""

    def __call__(self, x: np.ndarray, /) -> np.ndarray:
        """(n, D) -> (n, width) or, with rows for the mirror images after them, (2n, width)"""


def transform(steps: Sequence[Step], rows: Rows) -> Rows:
    """Take `rows` through `steps`. Neighbouring steps share a pass, in blocks on all threads."""
    for alone, together in groupby(steps, lambda step: step.runs_alone):
        rows = rows.described_by(_one_pass(list(together), rows, alone))
    return rows


def _one_pass(steps: list[Step], rows: Rows, alone: bool) -> np.ndarray:
    def through(part: slice) -> np.ndarray:
        """(views, n, width)"""
        x = rows[part]
        count = len(x)
        if rows.mirrored:
            x = np.vstack([x, rows.source[rows.views[1][part]]])
        for step in steps:
            x = step(x)
        return x.reshape(-1, count, x.shape[1])

    widest = max(rows.shape[1], *(step.width for step in steps))
    parts = blocks(len(rows), BATCH_VALUES // widest) if alone else row_blocks(len(rows), widest)
    if len(parts) == 1:
        with single_threaded_blas():
            only = through(parts[0])
        return np.ascontiguousarray(only.reshape(-1, only.shape[2]))
    example = through(slice(0, 1))  # shows the type, and whether there are mirror images
    out = np.empty((len(example), len(rows), example.shape[2]), example.dtype)

    def fill(part: slice) -> None:
        out[:, part] = through(part)

    map_threads(fill, parts, 1 if alone else None)
    return out.reshape(-1, out.shape[2])


def find[Kind](steps: Sequence[Step], kind: type[Kind]) -> Kind | None:
    return next((step for step in steps if isinstance(step, kind)), None)


def on_device(step: Any, device: str) -> Any:
    """The step, to run on `device` if it can."""
    names = {field.name for field in fields(step)}
    if "kinds" in names:
        return replace(step, kinds=tuple(on_device(kind, device) for kind in step.kinds))
    return replace(step, device=device) if "device" in names else step
