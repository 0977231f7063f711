"""The default backbone: its rate beside transformers, and a prediction in a new process."""

import csv
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from benchmarks import accuracy, commands, footprint
from benchmarks.contest import Contest, duration, timed
from benchmarks.machine import VNNI
from shoal import Pretrained
from shoal.features import hub
from shoal.features.default_backbone import MEAN, NAME, REVISION, SIZE, STD

PHOTOS, BATCH = 32, 16


def some_photos(folder: Path) -> list[Path]:
    files = sorted((folder / "trashnet").glob("*/*.jpg"))
    return files[:: len(files) // PHOTOS][:PHOTOS]


def peer_model() -> torch.nn.Module:
    from transformers import AutoModel

    hub.client()  # for its settings, such as no telemetry
    return AutoModel.from_pretrained(NAME, revision=REVISION)


def rate(folder: Path, scratch: Path) -> Contest:
    X = np.array([Image.open(file).resize((SIZE, SIZE)) for file in some_photos(folder)])
    pixels = torch.tensor((X / 255 - MEAN) / STD).float().permute(0, 3, 1, 2).contiguous()
    model = peer_model()
    empty_cache = mock.patch.dict(os.environ, SHOAL_CACHE=str(scratch))

    @empty_cache
    def ours() -> np.ndarray:
        return features.transform(X)

    @torch.inference_mode()
    def theirs() -> np.ndarray:
        return torch.cat([model(batch).pooler_output for batch in pixels.split(BATCH)]).numpy()

    def check(a: np.ndarray, b: np.ndarray) -> str:
        assert not (scratch / "embeddings").exists()
        cosines = torch.cosine_similarity(torch.tensor(a), torch.tensor(b))
        assert cosines.min() > 0.97
        return f"cosine {cosines.mean():.3f}; the peer in bfloat16 takes {duration(bfloat16)}"

    features = Pretrained().fit(X)
    with torch.autocast("cpu", torch.bfloat16):
        model(pixels[:1])
        bfloat16 = timed(theirs)[1]
    work = f"DINOv2-small embeddings of {PHOTOS} photos at {SIZE} pixels"
    return Contest(work, ours, {"transformers float32": theirs}, check)


def start_up(folder: Path, scratch: Path) -> Contest:
    """The model is `shoal train`'s. The photo is new to it, and so not in the cache."""
    for file in some_photos(folder):
        (scratch / "photos" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (scratch / "photos" / file.parent.name / file.name).write_bytes(file.read_bytes())
    options = "--features", "pretrained", "--model", "softmax", "--out", "run"
    commands.command(scratch, "train", "photos", *options)()
    Image.open(file).rotate(180).save(scratch / "new.jpg")

    def check(output: str, _: str) -> str:
        assert (scratch / "photos" / next(csv.DictReader(output.splitlines()))["label"]).is_dir()
        return "both in a new process"

    ours = commands.command(scratch, "predict", "run", "new.jpg")
    peers = {"`import sklearn.base`": lambda: footprint.run("import sklearn.base", scratch).output}
    return Contest("`shoal predict`, one photo, a pretrained model", ours, peers, check)


def whole_run(folder: Path, scratch: Path) -> Contest:
    """shoal decodes, builds its graph, embeds, tunes and reports. The peer only embeds."""
    files = sorted((folder / "trashnet").glob("*/*.jpg"))
    X = np.array([Image.open(file).resize((SIZE, SIZE)) for file in files], np.float32)
    pixels = torch.tensor((X / 255 - MEAN) / STD).float().permute(0, 3, 1, 2).contiguous()
    model = peer_model()
    model(pixels[:1])

    def ours() -> float:
        with mock.patch.dict(os.environ, SHOAL_CACHE=tempfile.mkdtemp(dir=scratch)):
            return accuracy.train(folder / "trashnet").best["test_accuracy"]

    @torch.inference_mode()
    def theirs() -> int:
        return sum(len(model(batch).pooler_output) for batch in pixels.split(BATCH))

    def check(test_accuracy: float, count: int) -> str:
        assert test_accuracy > 0.8
        assert count == len(files)
        return f"test {test_accuracy:.1%}"

    work = f"`shoal train` on {len(files)} photos, with nothing cached"
    return Contest(work, ours, {"transformers float32, embedding alone": theirs}, check)


LONG_CONTESTS = {"E2": (whole_run, 1)}  # these get no warm-up
CONTESTS = {"E1": (rate, 4 if VNNI else 2.5), "E3b": (start_up, 0.84)}
