"""Loading a command's data as its options ask, and saying how it was understood."""

from dataclasses import replace

from shoal.cli.options import Common, Reading
from shoal.cli.running import as_asked
from shoal.cli.terminal import say
from shoal.compute.devices import check_device, check_room
from shoal.data.dataset import Dataset
from shoal.data.load import load_with, read_with_origin
from shoal.data.readers.options import Options
from shoal.data.release_splits import ReleaseSplitter
from shoal.data.splits import Splitter
from shoal.data.survey import class_counts
from shoal.estimators import Pretrained
from shoal.progress import Tasks
from shoal.tuning import first_release
from shoal.workflows import reporting
from shoal.workflows.embedding import are_real_photos
from shoal.workflows.problem import Problem


def load_to_train(
    reading: Reading, common: Common, tasks: Tasks, splitter: type[Splitter] | None = Splitter
) -> tuple[Dataset, Problem]:
    """On real photos a large --size is the backbone's, and the data's own pixels stay few."""
    if reading.size and reading.leaves_features_open:
        data, problem = _load(replace(reading, size=None), common, tasks, splitter, False)
        if are_real_photos(data):
            return data, replace(problem, pretrained=_backbone(reading, common))
    return _load(reading, common, tasks, splitter, needs_test=False)


def load_to_tune(
    reading: Reading, common: Common, tasks: Tasks, splitter: type[Splitter] = Splitter
) -> tuple[Dataset, Problem]:
    """A grid may change the backbone's settings, so its models get the photos themselves."""
    size = Options.default_size
    if reading.features == "pretrained" and splitter is ReleaseSplitter:
        size = first_release.BACKBONE_SIZE
    elif reading.features == "pretrained":
        size = _backbone(reading, common).input_size()
    return _load(reading, common, tasks, splitter, default_size=size)


def describe(data: Dataset) -> None:
    for line in (reporting.summary(data), *data.understood, *class_counts(data), *data.notes):
        say(line)


def require_device(common: Common) -> None:
    check_device(common.device)
    check_room("", 0, common.device)


def _load(
    reading: Reading,
    common: Common,
    tasks: Tasks,
    splitter: type[Splitter] | None = Splitter,
    needs_test: bool = True,
    default_size: int = Options.default_size,
) -> tuple[Dataset, Problem]:
    """Without a `splitter`, the data keeps only the splits that it came with."""
    require_device(common)
    options = as_asked(Options(default_size=default_size), reading, tasks)
    if splitter is None:
        data = read_with_origin(reading.data, options)
    else:
        data = load_with(reading.data, options, splitter(common.seed), needs_test)
    problem = Problem.of(data, seed=common.seed)
    return data, replace(problem, device=common.device, pretrained=_backbone(reading, common))


def _backbone(reading: Reading, common: Common) -> Pretrained:
    given = {"backbone": reading.backbone, "size": reading.size, "device": common.device}
    return Pretrained().set_params(**{name: value for name, value in given.items() if value})
