import numpy as np

from shoal.features.augment import Jitter
from shoal.features.base import ImageStep


def test_each_image_is_a_shifted_and_perhaps_mirrored_copy_and_all_kinds_occur():
    image = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    shifted = [padded[y : y + 5, x : x + 6] for y, x in np.ndindex(3, 3)]
    expected = {view.tobytes() for one in shifted for view in (one, one[:, ::-1])}
    jitter = Jitter(ImageStep(image.shape, ()), None, flip=True, shift=1)
    drawn = jitter.draw(500, np.random.default_rng(0))
    rows = jitter(np.stack([0 * image, image]).reshape(2, -1), np.ones(500, int), *drawn)
    assert {row.tobytes() for row in rows} == expected
