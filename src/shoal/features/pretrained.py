"""Embeddings from a frozen Hugging Face model, cached by content."""

import hashlib
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shoal.compute.blocks import blocks
from shoal.compute.devices import torch_device
from shoal.compute.threads import thread_count
from shoal.data.readers.downloads import cache_folder
from shoal.data.rows import Rows, fingerprint
from shoal.features.base import Descriptor
from shoal.text import install_extra

DEFAULT_BACKBONE = "facebook/dinov2-small"
BATCH = 16


@dataclass(frozen=True)
class FittedPretrained(Descriptor):
    """What `Pretrained` computes."""

    backbone: str
    revision: str  # a commit, or the digest of a folder
    size: int
    length: int  # of an embedding
    black: float = 0  # the values that the backbone sees as such
    white: float = 255
    device: str = "cpu"

    @property
    def width(self) -> int:
        return self.length

    @property
    def runs_alone(self) -> bool:
        return True

    def describe(self, images: np.ndarray) -> np.ndarray:
        if (self.black, self.white) != (0, 255):
            images = (images - np.float32(self.black)) * (255 / (self.white - self.black))
        keys = [fingerprint([image]) for image in images]
        with closing(self._cache()) as cache:
            query = "select vector from embeddings where image = ?"
            found = {key: row[0] for key in keys if (row := cache.execute(query, [key]).fetchone())}
            missing = [i for i, key in enumerate(keys) if key not in found]
            for block in blocks(len(missing), BATCH):
                vectors = _load(self.backbone, self.revision)(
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
        name = hashlib.sha256(f"{self.backbone} {self.revision} {self.size}".encode()).hexdigest()
        path = cache_folder() / "embeddings" / f"{name[:24]}.sqlite"
        create = "create table if not exists embeddings (image text primary key, vector blob)"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (cache := sqlite3.connect(path, timeout=60)).execute(create)
        except (OSError, sqlite3.Error):  # a read-only home only costs time
            (cache := sqlite3.connect(":memory:")).execute(create)
        return cache


def learn_pretrained(images: Rows, backbone: str, size: int, device: str) -> FittedPretrained:
    """Fix the revision. Deep images are stretched so that their own range spans black to white."""
    spec, folder = images.spec, Path(backbone).expanduser()
    black, white = 0.0, 255.0
    if spec.white in (1, 255):
        white = spec.white
    elif spec.dtype != "uint8" and spec.levels and spec.levels.low < spec.levels.high:
        black, white = spec.levels.low, spec.levels.high
    if folder.is_dir():
        name, revision = str(folder.resolve()), _folder_revision(folder)
    else:
        name, revision = str(backbone), _load(str(backbone), None).revision
    fitted = FittedPretrained(name, revision, size, 0, black, white, device)
    first = images[:1].reshape(1, *spec.image_shape)
    return replace(fitted, length=fitted.describe(first).shape[1])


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
                    (np.moveaxis(images, -1, 1).astype(np.float32) / 255 - self.mean) / self.std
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
