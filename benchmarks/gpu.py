"""The contests on a CUDA card."""

import numpy as np
import torch

from benchmarks.contest import Contest
from benchmarks.speed import as_accurate, course_split, course_sweep, floats, torch_loop
from shoal import Dataset, KNNClassifier
from shoal.compute.devices import torch_device


def g1(data: Dataset, device: str = "cuda") -> Contest:
    arrays, tensors = course_split(data)
    moved = tuple(tensor.to(torch_device(device)) for tensor in tensors)
    sweep = course_sweep().set_params(estimator__device=device)
    return Contest(
        "T2, with shoal in float32 and its upload on the clock",
        lambda: sweep.fit(*arrays).best_score_,
        torch_loop(moved, sweep.grid, 5),
        as_accurate,
    )


def g2(data: Dataset, device: str = "cuda") -> Contest:
    knn = KNNClassifier(10, device=device).fit(data.X_train, data.y_train)
    knn.kneighbors(data.X_test[:1])  # puts the rows on the card
    rows, queries = (
        torch.from_numpy(floats(X)).to(torch_device(device)) for X in (data.X_train, data.X_test)
    )
    exact = KNNClassifier(10).fit(data.X_train, data.y_train).kneighbors(data.X_test).indices

    def check(ours: np.ndarray, theirs: np.ndarray) -> str:
        assert np.array_equal(ours, exact)
        return f"the peer orders {np.any(ours != theirs, axis=1).sum():,} rows otherwise"

    def peer() -> np.ndarray:
        return torch.cdist(queries, rows).topk(10, largest=False).indices.cpu().numpy()

    return Contest(
        "K1, with the rows on the card",
        lambda: knn.kneighbors(data.X_test).indices,
        {"cdist and topk": peer},
        check,
    )


CONTESTS = {"G1": (g1, 25), "G2": (g2, 3)}
