"""Lower bounds on a GPU, of which only each query's lowest few come back to be verified."""

from typing import Any

import numpy as np

from shoal.compute.arrays import to_numpy
from shoal.compute.devices import free_bytes, put
from shoal.neighbors.euclidean import EuclideanBound, gamma
from shoal.neighbors.manhattan import ManhattanBound

INT8_WIDTH = 2**14  # up to which a squared distance between pixels fits in an int32


class DeviceShortlist:
    """The rows' side of a bound, kept on `device`."""

    def __init__(self, rows: np.ndarray, metric: str, device: str, integers: bool) -> None:
        self.spare, self.batch = 32, min(free_bytes(device) // 32, 2**29) // len(rows)
        self.device, self.count, self.width = device, len(rows), rows.shape[1]
        self.bound: ManhattanBound | EuclideanBound | None = None
        if metric == "l1":
            self.bound = ManhattanBound(rows)
            self.rows, self.terms = (
                put(self.bound.codes[:], device),
                put(-self.bound.errors, device),
            )
        elif metric == "l2" and integers and self.width <= INT8_WIDTH and device != "mps":
            self.rows, self.terms = self._signed(rows)
        else:
            self.bound = EuclideanBound(rows, metric == "cosine")
            self.rows = put(self.bound.all_rows, device)
        self.unit = self.bound.unit if self.bound else 1.0

    def lowest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        import torch

        if self.bound is None:  # an int8 product makes the bound the exact distance
            signed, squares = self._signed(queries)
            bounds = torch._int_mm(signed, self.rows.T).mul_(-2).add_(self.terms)
            bounds = bounds[: len(queries), : self.count]
            offsets = to_numpy(squares)[: len(queries)]
        else:
            sketch, offsets = self.bound.of_queries(queries)
            bounds = self._bounds(put(sketch, self.device))
        values, rows = bounds.topk(count, largest=False, sorted=False)
        return to_numpy(rows), to_numpy(values.amax(1)).astype(np.float64) + offsets

    def _bounds(self, sketch: Any) -> Any:
        import torch

        if isinstance(self.bound, ManhattanBound):
            parts = [
                torch.cdist(sketch.float(), rows.float(), p=1) for rows in self.rows.split(4096)
            ]
            return torch.cat(parts, 1) * (1 - gamma(self.width + 8)) + self.terms
        allowed = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")  # the allowance is for true float32
        try:
            return sketch @ self.rows.T
        finally:
            torch.set_float32_matmul_precision(allowed)

    def _signed(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Pixels less 128, padded to the multiples that the product needs; their squared norms."""
        import torch

        signed = (put(rows, self.device) ^ 128).view(torch.int8)
        signed = torch.nn.functional.pad(signed, (0, -rows.shape[1] % 8, 0, -len(rows) % 32))
        squares = [part.int().square().sum(1, dtype=torch.int32) for part in signed.split(4096)]
        return signed, torch.cat(squares)
