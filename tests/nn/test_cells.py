"""Layers that are shared across cells, beside loops, PyTorch and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from shoal.compute.divide import thread_pool
from shoal.nn import cells, network
from shoal.nn.cells import Sharing
from shoal.nn.gradcheck import check_gradient
from shoal.nn.network import Network, initial_norms, initial_params

sides = st.integers(1, 5)


@given(sides, sides, st.integers(1, 3), st.integers(0, 99))
def test_a_shared_layer_is_one_affine_map_of_each_window(down, across, size, seed):
    rng, size = np.random.default_rng(seed), min(size, down, across)
    x, w, b = rng.normal(size=(2, down, across, 3)), rng.normal(size=(size**2 * 3, 4)), np.ones(4)
    rows = cells.cells_as_rows(x.reshape(2, -1), (down, across))
    expected = [
        image[i : i + size, j : j + size].ravel() @ w + b
        for i in range(down - size + 1)
        for j in range(across - size + 1)
        for image in x
    ]
    assert_allclose(cells.shared_affine_forward(rows, w, b, (down, across), size)[0], expected)


@pytest.mark.parametrize("grid", [(1, 1), (1, 4), (2, 2), (3, 5), (4, 4), (6, 7)])
def test_the_mean_over_regions_is_pytorchs_adaptive_pooling(torch, grid):
    x = np.random.default_rng(0).normal(size=(2, *grid, 3))
    images, regions = torch.tensor(x).permute(0, 3, 1, 2), [min(side, 2) for side in grid]
    expected = torch.nn.functional.adaptive_avg_pool2d(images, regions).permute(0, 2, 3, 1)
    means, _ = cells.region_mean_forward(cells.cells_as_rows(x.reshape(2, -1), grid), grid)
    assert_allclose(means, expected.reshape(2, -1))


def problem(rows, hidden, sharing, batch_norm=False):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, np.prod(sharing.grid) * 2)), rng.integers(3, size=rows)
    params = initial_params((X.shape[1], *hidden, 3), [0.3, 0.5], 1, float, sharing)
    return X, y, params | (initial_norms(hidden, 2, float) if batch_norm else {})


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize(
    ("hidden", "windows"), [((4,), (1,)), ((4, 3), (1, 3)), ((3, 4, 5), (2, 2)), ((4, 3), (3, 2))]
)
def test_every_gradient_matches_differences(monkeypatch, hidden, windows, batch_norm):
    monkeypatch.setattr(network, "PIECE_ROWS", 4)
    sharing = Sharing((4, 5), windows)
    X, y, params = problem(11, hidden, sharing, batch_norm)

    def loss(params):
        shares = np.array([0, 0.3])[:, None, None]
        net = Network(params, "gelu", "softmax", shares, shares, sharing=sharing)
        return net.loss(X, y, 7, reg=0.1)

    grads = loss(params)[1]
    assert set(grads) == {name for name in params if not name.startswith(("mean", "var"))}
    for name, grad in grads.items():
        assert check_gradient(lambda p, n=name: loss(params | {n: p})[0].sum(), params[name], grad)


def test_a_batch_in_pieces_on_threads_gives_what_it_gives_whole(monkeypatch):
    sharing = Sharing((3, 3), (1, 2))
    X, y, params = problem(23, (4, 3), sharing)
    net = Network(params, sharing=sharing)
    scores, (loss, grads) = net.scores(X), net.loss(X, y)
    monkeypatch.setattr(network, "PIECE_ROWS", 5)
    with thread_pool():
        loss_of_pieces, grads_of_pieces = net.loss(X, y)
    assert_allclose(net.scores(X), scores)
    assert_allclose(loss_of_pieces, loss)
    for name in grads:
        assert_allclose(grads_of_pieces[name], grads[name], atol=1e-12)


def test_the_running_mean_follows_all_the_pieces(monkeypatch):
    monkeypatch.setattr(network, "PIECE_ROWS", 5)
    sharing = Sharing((3, 3), (1,))
    X, y, params = problem(23, (4,), sharing, batch_norm=True)
    Network(params, sharing=sharing).loss(X, y)
    assert_allclose(params["mean1"], 0.1 * X.reshape(-1, 2).mean(axis=0) @ params["W1"])
