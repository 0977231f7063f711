"""Whether `train` looks at its images through a backbone, and what it says about that."""

from shoal.cli.options import Reading
from shoal.cli.terminal import say
from shoal.data.dataset import Dataset
from shoal.data.splits import Splitter
from shoal.data.survey import class_counts
from shoal.estimators import Pretrained
from shoal.features import default_backbone
from shoal.features.hub import OfflineError, is_switched_off
from shoal.progress import Tasks
from shoal.workflows.crops import with_crops_together
from shoal.workflows.embedding import Embedded, are_real_photos


def embedded(
    data: Dataset, reading: Reading, backbone: Pretrained, tasks: Tasks
) -> Embedded | None:
    """The embeddings, if they were asked for, or are the default and can be had."""
    asked = reading.features == "pretrained"
    if not asked and not (reading.leaves_features_open and are_real_photos(data)):
        return None
    if asked and not data.spec.is_image:
        raise ValueError(
            f"--features pretrained needs images, but each row has shape {data.spec.shape}"
        )
    if not asked:
        say(f"These are real photos, so the models see them through {backbone.backbone}.")
    announce_download(backbone)
    try:
        return Embedded.of(data, backbone, tasks)
    except OfflineError as error:
        if asked:
            raise
        say(f"Going on with other features, which do worse on photos: {error}.")
        return None


def split_by_embeddings(data: Dataset, embedded: Embedded | None, seed: int) -> Dataset:
    """The data with any crops and mirror images kept together, and a word on what that changed."""
    if not embedded:
        return data
    found = with_crops_together(data, embedded, Splitter(seed))
    said = (*data.understood, *class_counts(data), *data.notes)
    for line in (*found.understood, *class_counts(found), *found.notes):
        if line not in said:
            say(line)
    return found


def announce_download(backbone: Pretrained) -> None:
    if backbone.backbone != default_backbone.NAME:
        return
    size = default_backbone.bytes_to_download(backbone.size or default_backbone.SIZE)
    if size and not is_switched_off():
        say(f"Downloading {backbone.backbone} from Hugging Face, once: {size / 1e6:.0f} MB.")
