"""Layers for a grid of cells, each with its derivative beside it.

Each of N inputs is a grid of Y x X cells, with D features in a cell. The cells are held as the rows
of one matrix (Y · X · N, D), so that the layers of `layers.py` treat every cell alike. Any array
may carry a leading axis of M models, which the shapes below leave out.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

from shoal.compute.arrays import Array, namespace
from shoal.compute.scaled_bytes import ScaledBytes
from shoal.nn.layers import affine_backward, affine_forward

Grid = tuple[int, int]  # (Y, X)


def shared_affine_forward(x: Array, w: Array, b: Array, grid: Grid, size: int) -> tuple[Array, Any]:
    """Cut out every window of size x size cells, and give them all to one affine layer.

    (Y · X · N, D), (size² · D, H), (H,) -> (Y' · X' · N, H), where Y' = Y − size + 1
    """
    if size == 1:
        windows = x
    else:
        parts = [_as_grid(x, grid)[place] for place in _places_in_window(grid, size)]
        windows = _as_rows(namespace(x).concat(parts, axis=-1))
    out, affine_cache = affine_forward(windows, w, b)
    return out, (x, grid, size, affine_cache)


def shared_affine_backward(
    dout: Array, cache: Any, need_dx: bool = True
) -> tuple[Array, Array, Array]:
    """dw and db are the affine layer's. A cell's dx is the sum over the windows that it is in."""
    x, grid, size, affine_cache = cache
    dwindows, dw, db = affine_backward(dout, affine_cache, need_dx)
    if size == 1 or not need_dx:
        return dwindows, dw, db
    dx, depth = namespace(x).zeros_like(_as_grid(x, grid)), x.shape[-1]
    dwindows = _as_grid(dwindows, after_windows(grid, size))
    for i, place in enumerate(_places_in_window(grid, size)):
        dx[place] += dwindows[..., i * depth : (i + 1) * depth]
    return _as_rows(dx), dw, db


def region_mean_forward(x: Array, grid: Grid) -> tuple[Array, Any]:
    """The mean cell of each of the R `regions`, side by side.  (Y · X · N, D) -> (N, R · D)"""
    xp, cells = namespace(x), _as_grid(x, grid)
    means = [xp.mean(cells[..., ys, xs, :, :], axis=(-4, -3)) for ys, xs in regions(grid)]
    return xp.concat(means, axis=-1), (cells, grid)


def region_mean_backward(dout: Array, cache: Any) -> Array:
    """Each cell of a region gets an equal share of its dout.  (N, R · D) -> (Y · X · N, D)"""
    cells, grid = cache
    dx, depth = namespace(cells).zeros_like(cells), cells.shape[-1]
    for i, (ys, xs) in enumerate(regions(grid)):
        count = (ys.stop - ys.start) * (xs.stop - xs.start)
        dx[..., ys, xs, :, :] += dout[..., None, None, :, i * depth : (i + 1) * depth] / count
    return _as_rows(dx)


def cells_as_rows(x: Array, grid: Grid) -> Array:
    """The inputs, as the layers above take them.  (N, Y · X · D) -> (Y · X · N, D)"""
    count = grid[0] * grid[1]
    if isinstance(x, ScaledBytes):
        return x.cells_as_rows(count)
    by_cell = namespace(x).permute_dims(x.reshape(len(x), count, -1), (1, 0, 2))
    return by_cell.reshape(count * len(x), -1)


def regions(grid: Grid) -> list[tuple[slice, slice]]:
    """The grid's quarters. Those along an odd side have its middle cell in common."""

    def along(side: int) -> list[slice]:
        return [slice(0, (side + 1) // 2), slice(side // 2, side)] if side > 1 else [slice(0, 1)]

    return list(product(along(grid[0]), along(grid[1])))


def after_windows(grid: Grid, size: int) -> Grid:
    return grid[0] - size + 1, grid[1] - size + 1


@dataclass(frozen=True)
class Sharing:
    """A network's first hidden layers are shared across a `grid`, with windows of these sizes."""

    grid: Grid
    windows: tuple[int, ...]

    @property
    def grids(self) -> list[Grid]:
        """That of the input, and that after each shared layer."""
        grids = [self.grid]
        for size in self.windows:
            grids.append(after_windows(grids[-1], size))
        return grids


def _places_in_window(grid: Grid, size: int) -> list[Any]:
    """For each place in a window, the index of the cells that all the windows have there."""
    down, across = after_windows(grid, size)
    return [
        (..., slice(y, y + down), slice(x, x + across), slice(None), slice(None))
        for y, x in product(range(size), repeat=2)
    ]


def _as_grid(x: Array, grid: Grid) -> Array:
    """(Y · X · N, D) -> (Y, X, N, D)"""
    return x.reshape(*x.shape[:-2], *grid, -1, x.shape[-1])


def _as_rows(x: Array) -> Array:
    """(Y, X, N, D) -> (Y · X · N, D)"""
    return x.reshape(*x.shape[:-4], -1, x.shape[-1])
