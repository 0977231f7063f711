"""The arguments and options that several commands share."""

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
