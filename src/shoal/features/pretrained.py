"""Embeddings from a frozen Hugging Face model, cached by content. See `docs/backbones.md`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from shoal.compute.blocks import blocks
from shoal.data.rows import Rows, fingerprint
from shoal.features import backbone_files, backbones, default_backbone
from shoal.features.base import Descriptor
from shoal.features.embedding_cache import EmbeddingCache

if TYPE_CHECKING:
    import onnx

DEFAULT_BACKBONE = default_backbone.NAME
METHODS = default_backbone.METHOD, backbones.OWN_POOLING, backbones.FIRST_TOKEN
BATCH = 16  # images that are embedded, and then cached, together


@dataclass(frozen=True)
class FittedPretrained(Descriptor):
    """What `Pretrained` computes."""

    backbone: str
    revision: str  # a commit, or the digest of a folder
    size: int
    length: int  # of an embedding
    black: float = 0  # the values that the backbone sees as such
    white: float = 255
    method: str = backbones.FIRST_TOKEN  # how it is run and pooled
    device: str = "cpu"
    writes_cache: bool = False  # it always reads it

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"the backbone's method {self.method!r} is unknown; upgrade shoal")

    @property
    def width(self) -> int:
        return self.length

    @property
    def runs_alone(self) -> bool:
        if self.method != default_backbone.METHOD:
            return True
        return self.device != "cpu" and backbones.installed()

    @property
    def fewest_images(self) -> int:
        return BATCH // 2

    def caching(self) -> Self:
        return replace(self, writes_cache=True)

    def found_from(self, model_file: Path) -> Self:
        """With its folder found again, if that has moved with the model."""
        folder = backbone_files.moved_folder(self.backbone, self.revision, model_file)
        return replace(self, backbone=folder)

    def describe(self, images: np.ndarray) -> np.ndarray:
        if (self.black, self.white) != (0, 255):
            images = (images - np.float32(self.black)) * (255 / (self.white - self.black))
        cache = EmbeddingCache(self.identity)
        keys = [fingerprint([image]) for image in images]
        found = cache.read(keys)
        missing = [i for i, key in enumerate(keys) if key not in found]
        for block in blocks(len(missing), BATCH):
            vectors = self._embed(images[missing[block]])
            new = {keys[i]: vector for i, vector in zip(missing[block], vectors, strict=True)}
            if self.writes_cache:
                cache.write(new)
            found |= new
        return np.array([found[key] for key in keys])

    @property
    def identity(self) -> str:
        """All that an embedding depends on, apart from its image."""
        products = "float32" if self.runs_alone else "int8"
        return f"{self.revision} {self.size} {self.method} {products}"

    def onnx_model(self) -> onnx.ModelProto:
        """Standard operators from "images", uint8 (N, size, size, 3), to "embeddings" (N, 384).

        Its caller stretches `black` to `white` over a byte, and resizes (Pillow's bicubic).
        """
        if self.method != default_backbone.METHOD:
            raise ValueError(
                f"only the default backbone can be exported, but this model runs {self.backbone} "
                f"through transformers; train again with the default, {DEFAULT_BACKBONE}"
            )
        import onnx

        return onnx.load_from_string(default_backbone.graph(self.size))

    def _embed(self, images: np.ndarray) -> np.ndarray:
        if not self.runs_alone:
            return default_backbone.embed(images, self.size)
        return backbones.load(self.backbone, self.revision, self.method)(
            images, self.size, self.device
        )


def learn_pretrained(
    images: Rows, backbone: str, size: int | None, device: str, method: str | None = None
) -> FittedPretrained:
    """Fix the revision. Deep images are stretched so that their own range spans black to white."""
    spec = images.spec
    first = images[:1].reshape(1, *spec.image_shape)
    black, white = 0.0, 255.0
    if spec.white in (1, 255):
        white = spec.white
    elif spec.dtype != "uint8" and spec.levels and spec.levels.low < spec.levels.high:
        black, white = spec.levels.low, spec.levels.high
    name, revision, usual_method = resolve(backbone)
    method = method or usual_method
    size = size or _own_size(name, revision, method)
    fitted = FittedPretrained(name, revision, size, 0, black, white, method, device)
    return replace(fitted, length=fitted.describe(first).shape[1])


def resolve(backbone: str | os.PathLike[str]) -> tuple[str, str, str]:
    """The name, the revision and the method that a model gets if it is fitted now."""
    name = os.fspath(backbone)
    if name == DEFAULT_BACKBONE and not Path(name).is_dir():
        return name, default_backbone.REVISION, default_backbone.METHOD
    return *backbone_files.pinned(name), backbones.OWN_POOLING


def own_size(backbone: str) -> int:
    """The side of the images for which it was made. The default's is known without the hub."""
    return _own_size(*resolve(backbone))


def _own_size(name: str, revision: str, method: str) -> int:
    if method == default_backbone.METHOD:
        return default_backbone.SIZE
    return backbone_files.normalization(name, revision).size
