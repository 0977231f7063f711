"""How to read a data set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shoal.checks import check_count
from shoal.data.readers.names import column_named, find_column
from shoal.inputs.spec import InputSpec
from shoal.progress import Tasks, no_tasks

MAX_SIZE = 1024


@dataclass(frozen=True)
class Options:
    size: int | None = None  # images become size x size
    default_size: int = 32  # for photos that are large, or of mixed sizes
    label: str | None = None  # the name of a table's column
    group: str | None = None
    ignore: tuple[str, ...] = ()  # columns or arrays to leave out
    skip_bad: bool = False
    tasks: Tasks = no_tasks
    columns: tuple[str, ...] = ()  # the features of a table, if an earlier one has settled them
    spec: InputSpec | None = None  # when reading for a trained model: the inputs that it takes
    trained_label: str | None = None  # and its column of labels
    text_labels: bool = False  # and whether its classes are text, even if they look like numbers
    labelled: bool = True  # whether every row needs a label
    corrections: bool = True  # whether an audit's rows.csv is heeded

    def label_among(self, names: Collection[str]) -> str | None:
        """The label column that was asked for, or else the model's own if it is there."""
        known = find_column(list(names), self.trained_label) is not None
        return self.label or (self.trained_label if known else None)

    def ignored_in(self, header: Sequence[str]) -> set[int]:
        found = (find_column(header, name) for name in self.ignore)
        return {column for column in found if column is not None}

    def check_ignored(self, names: Sequence[str]) -> None:
        """A misspelt name would leave its column in."""
        for name in self.ignore:
            column_named(names, name, "--ignore")

    def __post_init__(self) -> None:
        if self.size is not None:
            check_count("size", self.size)
            if self.size > MAX_SIZE:
                raise ValueError(f"size={self.size}, but the limit is {MAX_SIZE} pixels")
