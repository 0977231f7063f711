"""The arguments and options that several commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

ModelName = Literal["knn", "softmax", "svm", "net"]

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A path, or digits, cifar10, cifar100, mnist or fashion-mnist."),
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where the files go.  [default: a new folder in runs/]")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run in --out.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds splits and training.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Use at most N threads.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON, and nothing else.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder of a run.")]
Features = Annotated[
    Literal["pixels", "hog", "patches", "pretrained"] | None,
    Option(help="What the models look at."),
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For pretrained features: a Hugging Face model, or its folder.  "
        "[default: facebook/dinov2-small]",
    ),
]
Size = Annotated[
    int | None,
    Option(
        min=1,
        metavar="N",
        help="Resize images to N x N.  [default for photos: 32; pretrained: 224]",
    ),
]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the labels.")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows that agree in it stay on one side of a split.")
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Leave out a column, folder or file; may be repeated."),
]
Score = Annotated[
    Literal["accuracy", "balanced", "log-loss"] | None,
    Option(help="What tuning goes by. With balanced, the classes are weighed too."),
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out photos and rows that are unusable.")]


@dataclass(frozen=True)
class Common:
    out: Path | None
    overwrite: bool
    seed: int
    threads: int | None
    json: bool
    device: str = "cpu"


@dataclass(frozen=True)
class Reading:
    """What to read, and for which features."""

    data: str
    features: str | None
    backbone: str | None
    size: int | None
    label: str | None
    group: str | None
    skip_bad: bool
    ignore: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.backbone and self.features != "pretrained":
            raise ValueError("--backbone goes with --features pretrained")

    @property
    def leaves_features_open(self) -> bool:
        """A small --size asks for models on that many pixels."""
        return self.features is None and (self.size is None or self.size > 64)
