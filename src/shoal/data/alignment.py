"""How alike two pictures are once one is cropped, or mirrored, to fit the other.

The middle of the first is sampled on a grid. Gauss-Newton steps then stretch and move that grid
over the second, along each axis, until the samples agree best (Lucas and Kanade, 1981).
"""

import numpy as np

GRID = np.linspace(-0.75, 0.75, 16, dtype=np.float32)  # a picture spans −1 to 1
BLURS = (0.15, 0.15, 0.1, 0.1, 0.06, 0.06)  # of each step; a blurred picture shows the way further
MOST_STRETCH, MOST_SHIFT = 0.25, 0.2


def aligned_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine distance of the centred samples, at the best fit.  (N, H, W, C) twice -> (N,)"""
    a, b = (np.moveaxis(images, 3, 1).astype(np.float32, order="C") for images in (a, b))
    return np.minimum(_fitted(a, b), _fitted(a, b[..., ::-1].copy()))


def _fitted(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    count, _, height, width = a.shape
    warp = np.zeros((count, 4), np.float32)  # the stretch and shift down, and then across
    still = np.zeros((1, 2), np.float32)
    for blur in BLURS:
        wanted = _sampler(still, height, blur)[0] @ a @ _sampler(still, width, blur)[0].mT
        down, d_down = _sampler(warp[:, :2], height, blur)
        across, d_across = _sampler(warp[:, 2:], width, blur)
        lines = down @ b
        dy, dx = d_down @ b @ across.mT, lines @ d_across.mT
        found, length = _unit(lines @ across.mT)
        error = _unit(wanted)[0] - found
        slopes = [_centred(d) for d in (dy * GRID[:, None], dy, dx * GRID, dx)]
        jacobian = np.stack(slopes, axis=1) / length[:, None]
        hessian = jacobian @ jacobian.mT + np.float32(0.1) * np.eye(4, dtype=np.float32)
        warp += np.linalg.solve(hessian, jacobian @ error[..., None])[..., 0]
        limits = np.array([MOST_STRETCH, MOST_SHIFT] * 2, np.float32)
        np.clip(warp, -limits, limits, out=warp)
    return np.sum(error**2, axis=1) / 2


def _sampler(warp: np.ndarray, side: int, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's Gaussian weight at each point of the grid, and its slope.  (N, 1, G, side)"""
    pixels = (2 * np.arange(side, dtype=np.float32) + 1) / side - 1
    stretch, shift = 1 + warp[:, :1, None], warp[:, 1:, None]
    spread = max(blur, 1 / side) * stretch
    gaps = (pixels - (GRID[:, None] * stretch + shift)) / spread
    weights = np.exp(-np.minimum(gaps**2, 40) / 2)
    weights /= weights.sum(axis=2, keepdims=True)
    gaps -= np.sum(weights * gaps, axis=2, keepdims=True)
    return weights[:, None], (weights * gaps / spread)[:, None]


def _centred(samples: np.ndarray) -> np.ndarray:
    """Each channel less its mean.  (N, C, G, G) -> (N, C·G·G)"""
    return (samples - samples.mean(axis=(2, 3), keepdims=True)).reshape(len(samples), -1)


def _unit(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = _centred(samples)
    length = np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-6)
    return centred / length, length
