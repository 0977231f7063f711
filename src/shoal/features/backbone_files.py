"""A backbone's files, on the hub or in a folder: their revision, and the input they describe."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shoal.features import hub

USUAL_SIZE = 224  # for a model that names none
PROCESSORS = "preprocessor_config.json", "processor_config.json"


@dataclass(frozen=True, eq=False)
class Normalization:
    """A backbone takes (pixels · scale − mean) / std, for pixels from 0 to 255, at `size`."""

    size: int
    scale: float
    mean: np.ndarray  # for each channel, or one for all
    std: np.ndarray


def pinned(backbone: str) -> tuple[str, str]:
    """A user's name or folder, as an absolute path or a hub's name, and its present revision."""
    folder = Path(backbone).expanduser()
    if folder.is_dir():
        return str(folder.resolve()), folder_revision(folder)
    if folder.is_absolute() or backbone.startswith("."):
        raise FileNotFoundError(f"the backbone's folder {backbone} does not exist")
    return backbone, _latest_commit(backbone)


def folder_revision(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*config.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def moved_folder(name: str, revision: str, model_file: Path) -> str:
    """Where the backbone `name` is now, if it was a folder and moved with its model; else `name`.

    Each ending of its old path is tried below each folder that holds the model file.
    """
    if name.count("/") < 2 and not name.startswith("/") and "\\" not in name:
        return name  # on the hub
    if Path(name).is_dir():
        return name
    parts = name.replace("\\", "/").split("/")[1:]  # the path may be another system's
    for parent in model_file.resolve().parents:
        for start in reversed(range(len(parts))):
            folder = parent.joinpath(*parts[start:])
            if folder.is_dir() and folder_revision(folder) == revision:
                return str(folder)
    return name


def normalization(name: str, revision: str) -> Normalization:
    """From timm's config, or else from that of the model's image processor."""
    config = read_config(name, revision, "config.json")
    try:
        if timm := config.get("pretrained_cfg"):
            return Normalization(
                timm["input_size"][-1], 1 / 255, *_channels(timm["mean"], timm["std"])
            )
        processor = _processor(name, revision)
        size = _size(processor) or config.get("vision_config", config).get("image_size")
        rescales, normalises = (processor.get(key, True) for key in ("do_rescale", "do_normalize"))
        scale = processor.get("rescale_factor", 1 / 255) if rescales else 1
        mean, std = (processor["image_mean"], processor["image_std"]) if normalises else (0, 1)
        return Normalization(int(size or USUAL_SIZE), float(scale), *_channels(mean, std))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"cannot load the backbone {name}: its config does not say how to size and normalise "
            f"images ({type(error).__name__}: {error})"
        ) from error


def first_release_normalization(name: str, revision: str) -> Normalization:
    """As model files of format 1 assume it."""
    processor = read_config(name, revision, PROCESSORS[0])
    mean, std = processor.get("image_mean", 0), processor.get("image_std", 1)
    return Normalization(USUAL_SIZE, 1 / 255, *_channels(mean, std))


def read_config(name: str, revision: str, file: str) -> dict[str, Any]:
    path = Path(name, file) if Path(name).is_absolute() else hub.fetch(name, file, revision)
    try:
        config = json.loads(path.read_text("utf-8"))
    except FileNotFoundError as error:
        raise ValueError(f"cannot load the backbone {name}: it has no {file}") from error
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise ValueError(f"cannot load the backbone {name}: its {file} is not a JSON object")
    return config


@cache  # so that one process keeps to one revision
def _latest_commit(name: str) -> str:
    return hub.fetch(name, "config.json", None).parent.name  # a snapshot is named by its commit


def _processor(name: str, revision: str) -> dict[str, Any]:
    def is_here(file: str) -> bool:
        if Path(name).is_absolute():
            return Path(name, file).exists()
        return hub.cached_file(name, file, revision) is not None

    errors = []
    for file in sorted(PROCESSORS, key=is_here, reverse=True):
        try:
            config = read_config(name, revision, file)
        except ValueError as error:
            errors.append(error)
            continue
        if processor := config if file == PROCESSORS[0] else config.get("image_processor"):
            return processor
    raise errors[0] if errors else KeyError("image_processor")


def _size(processor: dict[str, Any]) -> int | None:
    """The side of what reaches the model: of the crop, if the processor takes one."""
    crop = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = crop or processor.get("size")
    return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size


def _channels(mean: Any, std: Any) -> tuple[np.ndarray, np.ndarray]:
    return np.array(mean, np.float32).reshape(-1, 1, 1), np.array(std, np.float32).reshape(-1, 1, 1)
