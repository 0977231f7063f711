"""Any Hugging Face backbone, through `transformers` and PyTorch."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shoal.compute.devices import torch_device
from shoal.compute.threads import thread_count
from shoal.features import hub
from shoal.text import install_extra

FIRST_TOKEN = "first-token"


def folder_revision(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*config.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class Backbone:
    def __init__(self, name: str, revision: str | None) -> None:
        hub.client()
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
def load(name: str, revision: str | None) -> Any:
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise FileNotFoundError(f"the backbone's folder {name} does not exist")
    if Path(name).is_dir() and revision != folder_revision(Path(name)):
        raise ValueError(f"the backbone in {name} has changed since training; train again")
    try:
        return Backbone(name, None if Path(name).is_dir() else revision)
    except ImportError as error:
        raise ValueError(f"pretrained features need: {install_extra('pretrained')}") from error
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot load the backbone {name}: {str(error).splitlines()[0]}"
        ) from error
