"""Embeddings from a frozen Hugging Face model, cached by content."""

import hashlib
import json
import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shoal.checks import check_count
from shoal.compute.blocks import blocks
from shoal.compute.devices import check_device, torch_device
from shoal.compute.threads import thread_count
from shoal.data.dataset import fingerprint
from shoal.data.readers.downloads import cache_folder
from shoal.features.base import ImageFeatures
from shoal.progress import Progress, silent
from shoal.text import install_extra

DEFAULT_BACKBONE = "facebook/dinov2-small"
BATCH = 16


class Pretrained(ImageFeatures):
    """The embedding of each `uint8` image, at `size` x `size`, by a `backbone`: a name or a folder.

    Only safetensors weights and the code that ships with `transformers` are ever loaded. The
    revision is fixed at `fit`, and later use insists on the same one.
    """

    stored = ("backbone_", "revision_", "width_")

    def __init__(
        self, backbone: str = DEFAULT_BACKBONE, *, size: int = 224, device: str = "cpu"
    ) -> None:
        self.backbone = backbone
        self.size = size
        self.device = device

    @property
    def width(self) -> int:
        return self.width_

    def check_settings(self) -> None:
        check_count("size", self.size, least=16)
        check_device(self.device)

    def learn(self, images: np.ndarray) -> None:
        folder = Path(self.backbone).expanduser()
        self.backbone_ = str(folder.resolve()) if folder.is_dir() else str(self.backbone)
        self.revision_ = (
            _folder_revision(folder) if folder.is_dir() else _load(self.backbone_, None).revision
        )
        self.width_ = self.describe(images[:1]).shape[1]

    def fill(self, images: np.ndarray, out: np.ndarray, progress: Progress = silent) -> None:
        """One batch at a time, since PyTorch has threads of its own."""
        for block in blocks(len(images), 4 * BATCH):
            out[block] = self.describe(images[block])
            if len(out) > len(images):
                out[len(images) :][block] = self.mirror(images[block], out[block])
            progress(block.stop / len(images))

    def describe(self, images: np.ndarray) -> np.ndarray:
        if images.dtype != np.uint8:
            raise ValueError(f"pretrained features need uint8 images, 0 to 255, not {images.dtype}")
        keys = [fingerprint([image]) for image in images]
        with closing(self._cache()) as cache:
            query = "select vector from embeddings where image = ?"
            found = {key: row[0] for key in keys if (row := cache.execute(query, [key]).fetchone())}
            missing = [i for i, key in enumerate(keys) if key not in found]
            for block in blocks(len(missing), BATCH):
                vectors = _load(self.backbone_, self.revision_)(
                    images[missing[block]], self.size, self.device
                )
                new = {keys[i]: v.tobytes() for i, v in zip(missing[block], vectors, strict=True)}
                with cache:
                    cache.executemany(
                        "insert or replace into embeddings values (?, ?)", new.items()
                    )
                found |= new
        return np.array([np.frombuffer(found[key], np.float32) for key in keys])

    def _cache(self) -> sqlite3.Connection:
        name = hashlib.sha256(f"{self.backbone_} {self.revision_} {self.size}".encode()).hexdigest()
        path = cache_folder() / "embeddings" / f"{name[:24]}.sqlite"
        create = "create table if not exists embeddings (image text primary key, vector blob)"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (cache := sqlite3.connect(path, timeout=60)).execute(create)
        except (OSError, sqlite3.Error):  # a read-only home only costs time
            (cache := sqlite3.connect(":memory:")).execute(create)
        return cache


def _folder_revision(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*config.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class _Backbone:
    def __init__(self, name: str, revision: str | None) -> None:
        from transformers import AutoModel
        from transformers.utils import cached_file, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        safe = {"trust_remote_code": False, "use_safetensors": True, "dtype": "float32"}
        config = Path(cached_file(name, "preprocessor_config.json", revision=revision) or "")
        self.revision = config.parent.name  # the hub's cache names a snapshot by its commit
        revision = None if Path(name).is_dir() else self.revision
        model, info = AutoModel.from_pretrained(
            name, revision=revision, output_loading_info=True, **safe
        )
        if missing := [key for key in info["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {missing[0]}")
        self.model = getattr(model, "vision_model", model).eval()
        processor = json.loads(config.read_text("utf-8"))
        self.mean, self.std = (
            np.array(processor.get(key, default), np.float32).reshape(-1, 1, 1)
            for key, default in (("image_mean", 0), ("image_std", 1))
        )

    def __call__(self, images: np.ndarray, size: int, device: str) -> np.ndarray:
        """A transformer's first token, or the mean of a convolutional net's last map."""
        import torch

        model = self.model.to(place := torch_device("torch" if device == "cpu" else device))
        threads = torch.get_num_threads()
        torch.set_num_threads(thread_count())
        try:
            with torch.inference_mode():
                x = torch.from_numpy(
                    (np.moveaxis(images, -1, 1) / np.float32(255) - self.mean) / self.std
                )
                x = torch.nn.functional.interpolate(x, (size, size), mode="bicubic", antialias=True)
                last = model(pixel_values=x.to(place).expand(-1, 3, -1, -1)).last_hidden_state
                return (last[:, 0] if last.ndim == 3 else last.mean((2, 3))).cpu().numpy()
        finally:
            torch.set_num_threads(threads)


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None) -> Any:
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise FileNotFoundError(f"the backbone's folder {name} does not exist")
    if Path(name).is_dir() and revision != _folder_revision(Path(name)):
        raise ValueError(f"the backbone in {name} has changed since training; train again")
    try:
        return _Backbone(name, None if Path(name).is_dir() else revision)
    except ImportError as error:
        raise ValueError(f"pretrained features need: {install_extra('pretrained')}") from error
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot load the backbone {name}: {str(error).splitlines()[0]}"
        ) from error
