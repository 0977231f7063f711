"""What people use today, each written the fast way. Peers get float32 input, ready to use.

Each imports its own library, so that a script that is timed whole pays for no other.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain, count, islice, pairwise
from typing import Any

import numpy as np

Tensor = Any


def faiss_search(rows: np.ndarray, queries: np.ndarray, k: int, metric: str = "l2") -> np.ndarray:
    import faiss

    if metric == "cosine":
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    kind = {"l2": faiss.METRIC_L2, "l1": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
    return faiss.knn(queries, rows, k, metric=kind[metric])[1]


def blas_on_one_thread() -> AbstractContextManager[Any]:
    """NumPy's and SciPy's, whose threads fight in scikit-learn's L-BFGS.

    Its L2 search sets this limit itself, unless faiss is loaded.
    """
    return _blas_on_own_threads().limit(limits=1)


@cache
def _blas_on_own_threads() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(threading_layer="pthreads")


def numpy_search(rows: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    half_norms, found = np.einsum("ij,ij->i", rows, rows) / 2, []
    for start in range(0, len(queries), 1000):
        scores = queries[start : start + 1000] @ rows.T
        np.subtract(half_norms, scores, out=scores)
        best = np.argpartition(scores, k, axis=1)[:, :k]
        found.append(np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(1), 1))
    return np.vstack(found)


def torch_run(
    data: tuple[Tensor, ...],
    hidden: tuple[int, ...],
    learning_rate: float,
    reg: float,
    epochs: int,
    bfloat16: bool,
) -> float:
    """The course's training in PyTorch, with fused SGD; returns the best validation accuracy."""
    import torch

    X, y, X_val, y_val = data
    torch.manual_seed(0)
    linears = [torch.nn.Linear(a, b) for a, b in pairwise((X.shape[1], *hidden, 10))]
    for linear in linears:
        torch.nn.init.normal_(linear.weight, std=1e-3)
        torch.nn.init.zeros_(linear.bias)
    net = torch.nn.Sequential(*[m for layer in linears for m in (layer, torch.nn.ReLU(True))][:-1])
    net.to(X.device)
    groups = [
        {"params": [linear.weight for linear in linears], "weight_decay": reg},
        {"params": [linear.bias for linear in linears]},
    ]
    optimizer = torch.optim.SGD(groups, learning_rate, fused=True)
    decay, best = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95), 0.0
    for _ in range(epochs):
        for rows in torch.randperm(len(X), device=X.device).split(200):
            torch_step(net, optimizer, X.index_select(0, rows), y[rows], bfloat16)
        decay.step()
        best = max(best, torch_accuracy(net, X_val, y_val, bfloat16))
    return best


def torch_fit(
    X: Tensor,
    y: Tensor,
    hidden: tuple[int, ...],
    rate: float,
    batch: int,
    steps: int,
    bfloat16: bool,
) -> Any:
    """shoal's default training, with autograd and fused AdamW; returns the net."""
    import torch

    torch.manual_seed(0)
    linears = [torch.nn.Linear(a, b) for a, b in pairwise((X.shape[1], *hidden, int(y.max()) + 1))]
    net = torch.nn.Sequential(*[m for layer in linears for m in (layer, torch.nn.ReLU(True))][:-1])
    optimizer = torch.optim.AdamW(net.parameters(), rate, weight_decay=0.05, fused=True)
    epochs = (torch.randperm(len(X))[: len(X) // batch * batch].split(batch) for _ in count())
    for step, rows in enumerate(islice(chain.from_iterable(epochs), steps)):
        done = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = rate * min(done / 0.05, (1 - done) / 0.95)
        torch_step(net, optimizer, X.index_select(0, rows), y[rows], bfloat16)
    return net


def torch_step(net: Any, optimizer: Any, X: Tensor, y: Tensor, bfloat16: bool) -> None:
    import torch

    optimizer.zero_grad()
    with autocast(X, bfloat16):
        loss = torch.nn.functional.cross_entropy(net(X), y)
    loss.backward()
    optimizer.step()


def torch_accuracy(net: Any, X: Tensor, y: Tensor, bfloat16: bool) -> float:
    import torch

    with torch.no_grad(), autocast(X, bfloat16):
        return (net(X).argmax(1) == y).float().mean().item()


def autocast(X: Tensor, bfloat16: bool) -> AbstractContextManager:
    import torch

    return torch.autocast(X.device.type, torch.bfloat16) if bfloat16 else nullcontext()
