"""The image features as scikit-learn transformers. The maths is in `features/`."""

import os
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from shoal.checks import check_count, check_seed
from shoal.compute.devices import check_device
from shoal.compute.randomness import seed_from
from shoal.data.rows import Rows
from shoal.estimators.transformer import Transformer
from shoal.features.base import Descriptor, ImageStep, contrast
from shoal.features.color import FittedColors
from shoal.features.hog import FittedHOG
from shoal.features.patches import learn_patches
from shoal.features.pretrained import DEFAULT_BACKBONE, learn_pretrained, own_size
from shoal.predict.steps import transform

MOST_FILTERS = 2**13


class ImageFeatures(Transformer):
    """Turns grey or colour images into float32 rows."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        images = self._start_fit(X)
        return self.set_fitted(
            images.spec, ImageStep(images.spec.image_shape, (self.learn(images),))
        )

    @abstractmethod
    def learn(self, images: Rows) -> Descriptor: ...

    @property
    def _descriptor(self) -> Any:
        return self._step.kinds[0]

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class HOG(ImageFeatures):
    """Gradient directions in each of `cells` x `cells` parts of the image.

    Each pixel votes with the gradient of its strongest channel, shared between neighbouring
    directions and cells. A cell has `orientations` bins that ignore the gradient's sign and twice
    as many that heed it, divided by the energy of the 3 x 3 cells around it, under a square root.
    """

    def __init__(self, cells: int = 4, *, orientations: int = 9) -> None:
        self.cells = cells
        self.orientations = orientations

    def check_settings(self) -> None:
        check_count("cells", self.cells)
        check_count("orientations", self.orientations)

    def learn(self, images: Rows) -> Descriptor:
        return FittedHOG(self.cells, self.orientations, contrast(images))


class ColorHistogram(ImageFeatures):
    """A histogram of hues in `bins` bins, then the mean colour of `cells` x `cells` parts.

    Each pixel votes with its colourfulness, so grey ones have no say. A grey image has only the
    cells' mean brightness.
    """

    def __init__(self, bins: int = 12, *, cells: int = 4) -> None:
        self.bins = bins
        self.cells = cells

    def check_settings(self) -> None:
        check_count("bins", self.bins)
        check_count("cells", self.cells)

    def learn(self, images: Rows) -> Descriptor:
        grey = images.spec.image_shape[2] == 1
        return FittedColors(self.bins, self.cells, grey, contrast(images))


class Patches(ImageFeatures):
    """How strongly each of `n_filters` small patterns occurs in `cells` x `cells` image parts.

    Patches of `size` x `size` pixels are normalised in contrast and whitened, and spherical k-means
    finds the patterns. Responses of either sign beyond a threshold are averaged over each cell,
    under a square root. Filters come in mirrored pairs, so a mirror image costs nothing more.
    """

    def __init__(
        self,
        n_filters: int = 256,
        *,
        size: int = 6,
        cells: int = 3,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.n_filters = n_filters
        self.size = size
        self.cells = cells
        self.device = device
        self.random_state = random_state

    def check_settings(self) -> None:
        for name in ("n_filters", "size", "cells"):
            check_count(name, getattr(self, name))
        check_device(self.device)
        check_seed(self.random_state)
        if self.n_filters > MOST_FILTERS:
            raise ValueError(f"n_filters={self.n_filters}, but the limit is {MOST_FILTERS:,}")
        if self.n_filters % 2:
            raise ValueError(
                f"n_filters={self.n_filters}; they come in pairs, so use an even number"
            )

    def learn(self, images: Rows) -> Descriptor:
        seed = seed_from(self.random_state)
        return learn_patches(images, self.n_filters, self.size, self.cells, self.device, seed)

    @property
    def filters_(self) -> np.ndarray:
        return self._descriptor.filters


class Pretrained(ImageFeatures):
    """The embedding of each image, at `size` x `size`, by a `backbone`: a name or a folder.

    `size=None` is the backbone's own. The default backbone needs no PyTorch. Of others, only
    safetensors weights and the code that ships with `transformers` are ever loaded. The revision
    is fixed at `fit`, and later use insists on the same one.
    """

    def __init__(
        self, backbone: str = DEFAULT_BACKBONE, *, size: int | None = None, device: str = "cpu"
    ) -> None:
        self.backbone = backbone
        self.size = size
        self.device = device

    def check_settings(self) -> None:
        if not isinstance(self.backbone, str | os.PathLike):
            raise ValueError(f"backbone={self.backbone!r}; give a model's name or its folder")
        if self.size is not None:
            check_count("size", self.size, least=16)
        check_device(self.device)

    def input_size(self) -> int:
        """The side of the images that the backbone will see."""
        return self.size or own_size(self.backbone)

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """Unlike `transform`, this adds the embeddings to the cache."""
        self.fit(X)
        return transform([self._step.caching()], Rows.accepted(X, self.spec_)).source

    def learn(self, images: Rows) -> Descriptor:
        return learn_pretrained(images, self.backbone, self.size, self.device)

    @property
    def backbone_(self) -> str:
        return self._descriptor.backbone

    @property
    def revision_(self) -> str:
        return self._descriptor.revision
