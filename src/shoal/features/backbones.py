"""Any Hugging Face backbone, through `transformers` and PyTorch."""

import inspect
import os
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from shoal.compute.devices import autocast, torch_device
from shoal.compute.threads import thread_count
from shoal.features import hub
from shoal.features.backbone_files import (
    first_release_normalization,
    folder_revision,
    normalization,
    read_config,
)
from shoal.text import install_extra

# The methods. Only model files of format 1 have the second.
OWN_POOLING, FIRST_TOKEN = "own-pooling", "first-token"

# Without the last, a config could name a kernel on the hub, which is code.
ONLY_WEIGHTS = {"trust_remote_code": False, "use_safetensors": True, "attn_implementation": None}


class Backbone:
    def __init__(self, name: str, revision: str, method: str) -> None:
        self.name, self.first_release = name, method == FIRST_TOKEN
        read = first_release_normalization if self.first_release else normalization
        self.normalization = read(name, revision)
        self.model = _vision_model(name, revision)
        self.masks = not self.first_release and hasattr(self.model.config, "mask_ratio")
        if self.masks:  # ViT-MAE would hide most patches, at random
            self.model.config.mask_ratio = 0.0

    def __call__(self, images: np.ndarray, size: int, device: str) -> np.ndarray:
        """(N, H, W, C) from 0 to 255 -> (N, D)"""
        import torch

        device = "torch" if device == "cpu" else device
        model = self.model.to(place := torch_device(device))
        wanted = self.normalization
        pixels = np.moveaxis(images, -1, 1).astype(np.float32) * np.float32(wanted.scale)
        threads = torch.get_num_threads()
        torch.set_num_threads(thread_count())
        try:
            with torch.inference_mode(), autocast(device, enabled=False):
                x = torch.from_numpy((pixels - wanted.mean) / wanted.std)
                x = torch.nn.functional.interpolate(x, (size, size), mode="bicubic", antialias=True)
                x = x.to(place).expand(-1, 3, -1, -1)
                return self._pooled(model(pixel_values=x, **self._options(x))).cpu().numpy()
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"the backbone {self.name}, whose own size is {wanted.size}, cannot embed "
                f"images at size={size}: {hub.first_line(error)}"
            ) from error
        finally:
            torch.set_num_threads(threads)

    def _options(self, x: Any) -> dict[str, Any]:
        import torch

        config, size, options = self.model.config, x.shape[-1], dict[str, Any]()
        adapts = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        if adapts and not self.first_release and size != getattr(config, "image_size", size):
            options["interpolate_pos_encoding"] = True
        if self.masks:  # it sorts the patches by this noise
            order = torch.arange((size // config.patch_size) ** 2, device=x.device)
            options["noise"] = order.float().expand(len(x), -1)
        return options

    def _pooled(self, output: Any) -> Any:
        """What the model's own classifier would be given."""
        last, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        # ViT's pooler is a dense layer that its classifier skips, and that is often untrained.
        dense = hasattr(getattr(self.model, "pooler", None), "dense")
        if pooled is not None and not dense and not self.first_release:
            return pooled.flatten(1)
        if last.ndim == 4:
            return last.mean((2, 3))
        has_token = any(name.endswith("cls_token") for name, _ in self.model.named_parameters())
        return last[:, 0] if has_token or self.first_release else last.mean(1)


def installed() -> bool:
    return all(find_spec(package) for package in ("torch", "transformers"))


@lru_cache(maxsize=2)
def load(name: str, revision: str, method: str) -> Backbone:
    """`name` is the hub's, or an absolute path."""
    if not installed():
        older = " in a model of release 0.1.0" if method == FIRST_TOKEN else ""
        raise ValueError(f"the backbone {name}{older} needs: {install_extra('pretrained')}")
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise FileNotFoundError(
            f"the backbone's folder {name} does not exist; put it back, or beside the model"
        )
    if Path(name).is_absolute() and revision != folder_revision(Path(name)):
        raise ValueError(f"the backbone in {name} has changed since training; train again")
    return Backbone(name, revision, method)


def _vision_model(name: str, revision: str) -> Any:
    config = read_config(name, revision, "config.json")
    hub.client()
    # Else it asks a service to convert a model that has only pickled weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoModel
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    commit = None if Path(name).is_absolute() else revision
    try:
        if "checkpoint_path" in (config.get("model_args") or {}):  # which timm would unpickle
            raise ValueError("its config names other weights, and only safetensors are loaded")
        # If transformers reads the config itself, the config's kernel overrides our choice.
        parsed = AutoConfig.from_pretrained(name, revision=commit, trust_remote_code=False)
        model, info = AutoModel.from_pretrained(
            name,
            config=parsed,
            revision=commit,
            dtype="float32",
            output_loading_info=True,
            **ONLY_WEIGHTS,
        )
        if missing := sorted(key for key in info["missing_keys"] if "pooler" not in key):
            raise ValueError(f"its weights lack {missing[0]}")
    except (ImportError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        raise ValueError(f"cannot load the backbone {name}: {hub.first_line(error)}") from error
    return getattr(model, "vision_model", model).eval()
