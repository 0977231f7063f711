"""Lower bounds on a GPU, of which only each query's lowest few come back to be verified."""

import numpy as np

from shoal.compute.arrays import Array, to_numpy
from shoal.compute.devices import autocast, free_bytes, is_ampere_or_later, put
from shoal.neighbors.euclidean import EuclideanBound, gamma
from shoal.neighbors.manhattan import ManhattanBound

INT8_WIDTH = 2**14  # up to which a squared distance between pixels fits in an int32
PIECE_ROWS = 4096  # that are held in a wider type at a time


def searches_on(device: str, metric: str) -> bool:
    """On MPS, an L1 `cdist` would hold queries x rows x width values, so the host does it."""
    return device != "cpu" and (device, metric) != ("mps", "l1")


class DeviceShortlist:
    """The rows' side of a bound, kept on `device`."""

    def __init__(self, rows: np.ndarray, metric: str, device: str, integers: bool) -> None:
        self.spare, self.batch = 32, min(free_bytes(device) // 32, 2**29) // len(rows)
        self.device, self.count, self.width = device, len(rows), rows.shape[1]
        self.bound: ManhattanBound | EuclideanBound | None = None
        has_int8 = device == "torch" or is_ampere_or_later(device)
        if metric == "l1":
            self.bound = ManhattanBound(rows)
            self.rows = put(self.bound.codes[:], device)
            self.terms = put(-self.bound.errors, device)
        elif metric == "l2" and integers and has_int8 and self.width <= INT8_WIDTH:
            self.rows, self.terms = self._signed(rows)
            self.spare = 4  # these bounds are exact, so only ties can leave a doubt
        else:
            self.bound = EuclideanBound(rows, metric == "cosine")
            self.rows = put(self.bound.all_rows, device)
        self.unit = self.bound.unit if self.bound else 1.0

    def lowest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        import torch

        if self.bound is None:  # an int8 product makes the bound the exact distance
            signed, squares = self._signed(queries)
            products = torch._int_mm(signed, self.rows.T)
            bounds = torch.add(self.terms, products, alpha=-2, out=products)
            bounds = bounds[: len(queries), : self.count]
            offsets = to_numpy(squares)[: len(queries)]
        else:
            sketch, offsets = self.bound.of_queries(queries)
            with autocast(self.device, enabled=False):
                bounds = self._bounds(put(sketch, self.device))
        values, rows = bounds.topk(count, largest=False, sorted=False)
        return to_numpy(rows), to_numpy(values.amax(1)).astype(np.float64) + offsets

    def _bounds(self, sketch: Array) -> Array:
        import torch

        pieces = self.rows.split(PIECE_ROWS)
        if isinstance(self.bound, ManhattanBound):
            distances = [torch.cdist(sketch.float(), rows.float(), p=1) for rows in pieces]
            return torch.cat(distances, 1) * (1 - gamma(self.width + 8)) + self.terms
        if self.device == "mps" or _float32_is_full():
            return sketch @ self.rows.T
        # The bound allows only for float32's rounding, and the caller's setting is theirs to keep.
        return torch.cat([(sketch.double() @ rows.double().T).float() for rows in pieces], 1)

    def _signed(self, rows: np.ndarray) -> tuple[Array, Array]:
        """Pixels less 128, padded to the multiples that the product needs; their squared norms."""
        import torch

        signed = (put(rows, self.device) ^ 128).view(torch.int8)
        signed = torch.nn.functional.pad(signed, (0, -rows.shape[1] % 8, 0, -len(rows) % 32))
        pieces = signed.split(PIECE_ROWS)
        return signed, torch.cat([part.int().square().sum(1, dtype=torch.int32) for part in pieces])


def _float32_is_full() -> bool:
    """Whether PyTorch may not take float32 products in TF32 or bfloat16."""
    import torch

    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # a backend's `fp32_precision` was lowered
        return False
