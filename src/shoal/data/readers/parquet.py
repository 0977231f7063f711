"""Parquet tables of numbers, of vectors, or of Hugging Face's images and classes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
from pyarrow import types

from shoal.data.labels import distinct_names
from shoal.data.readers.table import UNLABELLED, Block, CellError
from shoal.inputs.arrays import first_bad_row
from shoal.inputs.images import Photo

BLOCK_VALUES, MOST_ROWS = 2**21, 2**13


class ParquetTable:
    place_word = "row"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            self.schema = file.schema_arrow
        self.header: list[str] = self.schema.names
        self.remarks: list[str] = []
        self._class_names: dict[int, list[str]] = {}
        # Hugging Face describes its ClassLabel columns in the schema.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            described = json.loads(self.schema.metadata[b"huggingface"])["info"]["features"]
            for column, name in enumerate(self.header):
                about = described.get(name)
                if isinstance(about, dict) and (
                    "names" in about or about.get("_type") == "ClassLabel"
                ):
                    self._class_names[column] = distinct_names(
                        list(map(str, about.get("names", ())))
                    )
        self.class_columns = set(self._class_names)

    def holds_text(self, column: int) -> bool:
        kind = self.schema.types[column]
        return types.is_string(kind) or types.is_large_string(kind) or types.is_dictionary(kind)

    def holds_lists(self, column: int) -> bool:
        return types.is_nested(self.schema.types[column])

    def holds_photos(self, column: int) -> bool:
        kind = self.schema.types[column]
        return types.is_struct(kind) and kind.get_field_index("bytes") >= 0

    def blocks(
        self, features: Sequence[int], text: Sequence[int], allow_empty: bool = False
    ) -> Iterator[Block]:
        names, done = [self.header[i] for i in {*features, *text}], 0
        with self._opened() as file:
            for batch in file.iter_batches(
                min(BLOCK_VALUES // len(names) + 1, MOST_ROWS), columns=names
            ):
                rows, done = np.arange(done, done + len(batch)), done + len(batch)
                columns = {i: batch[self.header[i]] for i in (*features, *text)}
                inputs = self._inputs({i: columns[i] for i in features}, len(rows))
                checked = isinstance(inputs, np.ndarray) and inputs.size and not allow_empty
                if checked and (bad := first_bad_row(np.asarray(inputs))) is not None:
                    raise CellError(
                        f"{self.path}, row {rows[bad]} has no value, NaN or infinity in a column",
                        ", or drop such rows with --skip-bad",
                    )
                yield Block(rows, inputs, {i: self._text(i, columns[i]) for i in text})

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except pyarrow.ArrowException as error:
            raise ValueError(f"{self.path} is cut short or is not a Parquet file") from error

    def _text(self, number: int, column: Any) -> list[str]:
        if types.is_nested(column.type):
            raise ValueError(
                f"{self.path} has lists in column {self.header[number]}; "
                "shoal takes one for each row"
            )
        values = column.to_pylist()
        if number in self.class_columns:
            names = dict(enumerate(self._class_names[number])) | {-1: UNLABELLED}
            values = [names.get(value, value) for value in values]
        # NaN differs from itself.
        return ["" if value is None or value != value else str(value).strip() for value in values]

    def _inputs(self, columns: dict[int, Any], count: int) -> np.ndarray | list[Photo]:
        parts = []
        for number, column in columns.items():
            if self.holds_photos(number):
                return [self._photo(image or {}) for image in column.to_pylist()]
            try:
                parts.append(_numbers(column))
            except (ValueError, TypeError) as error:
                raise ValueError(
                    f"{self.path}: column {self.header[number]} is not numbers of one length; "
                    "leave it out with --ignore"
                ) from error
        return np.hstack(parts) if parts else np.empty((count, 0))

    def _photo(self, image: dict[str, Any]) -> Photo:
        """Without bytes, its path is looked for from the file's folder upward."""
        if image.get("bytes") or not image.get("path"):
            return image.get("bytes") or b""
        tried = [folder / image["path"] for folder in self.path.resolve().parents[:3]]
        return str(next((path for path in tried if path.is_file()), tried[0]))


def _numbers(column: Any) -> np.ndarray:
    """(n, width), with NaN for a missing value or vector."""
    if not types.is_nested(column.type):
        if column.null_count or types.is_boolean(column.type) or types.is_decimal(column.type):
            column = column.cast(pyarrow.float64(), safe=False)
        values = column.to_numpy(zero_copy_only=False)[:, None]
    elif column.null_count:
        present = _numbers(column.drop_null())
        values = np.full((len(column), present.shape[1]), np.nan, np.result_type(present, "f4"))
        values[column.is_valid().to_numpy(zero_copy_only=False)] = present
    else:
        values = np.stack(column.to_numpy(zero_copy_only=False))
    if values.dtype.kind not in "biuf":
        raise TypeError(column.type)
    return values
