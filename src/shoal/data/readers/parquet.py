"""Parquet tables of numbers, of vectors, or of Hugging Face's images and classes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc
import pyarrow.parquet
from pyarrow import types

from shoal.compute.threads import thread_count
from shoal.data.labels import distinct_names
from shoal.data.readers.errors import failing_as
from shoal.data.readers.table import UNLABELLED, Block, CellError, check_header
from shoal.inputs.arrays import first_bad_row
from shoal.inputs.images import Photo

BLOCK_VALUES, MOST_ROWS = 2**21, 2**13
BYTES_TYPES = pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view()
TEXT_TYPES = pyarrow.string(), pyarrow.large_string(), pyarrow.string_view(), *BYTES_TYPES


class ParquetTable:
    place_word = "row"

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            self.schema = file.schema_arrow
            self.header: list[str] = self.schema.names
        check_header(self)
        self.remarks: list[str] = []
        self._class_names = _class_names(self.schema)
        self.class_columns = set(self._class_names)
        self._types = [getattr(kind, "storage_type", kind) for kind in self.schema.types]

    def holds_text(self, column: int) -> bool:
        kind = self._types[column]
        return kind in TEXT_TYPES or types.is_dictionary(kind)

    def holds_lists(self, column: int) -> bool:
        return types.is_nested(self._types[column])

    def holds_photos(self, column: int) -> bool:
        kind = self._types[column]
        return types.is_struct(kind) and kind.get_field_index("bytes") >= 0

    def blocks(
        self, features: Sequence[int], text: Sequence[int], allow_empty: bool = False
    ) -> Iterator[Block]:
        done = 0
        for count, columns in self._batches(sorted({*features, *text})):
            rows, done = np.arange(done, done + count), done + count
            inputs = self._inputs({i: columns[i] for i in features}, count)
            checked = isinstance(inputs, np.ndarray) and inputs.size and not allow_empty
            if checked and (bad := first_bad_row(np.asarray(inputs))) is not None:
                raise CellError(
                    f"{self.path}, row {rows[bad]} has no value, NaN or infinity in a column",
                    ", or drop such rows with --skip-bad",
                )
            yield Block(rows, inputs, {i: self._text(i, columns[i]) for i in text})

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Arrow compares the checksums that a file has only if it is asked to."""
        with (
            failing_as(f"{self.path} is cut short or is not a Parquet file"),
            pyarrow.parquet.ParquetFile(self.path, page_checksum_verification=True) as file,
        ):
            yield file

    def _batches(self, wanted: list[int]) -> Iterator[tuple[int, dict[int, Any]]]:
        """The number of rows in each batch, and its columns."""
        names = [self.header[i] for i in wanted]
        size = min(BLOCK_VALUES // len(names) + 1, MOST_ROWS)
        threaded = thread_count() >= pyarrow.cpu_count()  # it uses all its threads, or one
        with self._opened() as file:
            for batch in file.iter_batches(size, columns=names, use_threads=threaded):
                yield len(batch), {i: batch[self.header[i]] for i in wanted}

    def _text(self, number: int, column: Any) -> list[str]:
        if self.holds_lists(number):
            raise ValueError(
                f"{self.path} has lists in column {self.header[number]}; "
                "shoal takes one for each row"
            )
        with failing_as(f"{self.path}: column {self.header[number]} cannot be read as text"):
            # As a Python float, the float32 0.1 would be 0.10000000149011612.
            is_float = types.is_floating(column.type)
            values = column.to_numpy(zero_copy_only=False) if is_float else column.to_pylist()
        if number in self.class_columns:
            names = dict(enumerate(self._class_names[number])) | {-1: UNLABELLED}
            values = [names.get(value, value) for value in values]
        return list(map(_cell, values))

    def _inputs(self, columns: dict[int, Any], count: int) -> np.ndarray | list[Photo]:
        parts = []
        for number, column in columns.items():
            where = f"{self.path}: column {self.header[number]}"
            if self.holds_photos(number):
                with failing_as(f"{where} is not images, each with its bytes or a path"):
                    return [self._photo(image or {}) for image in column.to_pylist()]
            with failing_as(f"{where} is not numbers of one length; leave it out with --ignore"):
                parts.append(_numbers(column))
        return np.hstack(parts) if parts else np.empty((count, 0))

    def _photo(self, image: dict[str, Any]) -> Photo:
        """Without bytes, its path is looked for from the file's folder upward."""
        content = image.get("bytes") or b""
        if not isinstance(content, bytes):
            raise TypeError(type(content))
        if content or not image.get("path"):
            return content
        tried = [folder / image["path"] for folder in self.path.resolve().parents[:3]]
        return str(next((path for path in tried if path.is_file()), tried[0]))


def _class_names(schema: Any) -> dict[int, list[str]]:
    """For each of Hugging Face's ClassLabel columns, which it describes in the schema."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, name in enumerate(schema.names):
            about = described.get(name)
            if isinstance(about, dict) and ("names" in about or about.get("_type") == "ClassLabel"):
                found[column] = distinct_names(list(map(str, about.get("names", ()))))
    return found


def _cell(value: Any) -> str:
    if isinstance(value, bytes):  # as Hive and Impala write text
        value = value.decode("utf-8", "backslashreplace")
    is_missing = value is None or value != value  # NaN differs from itself
    return "" if is_missing else str(value).strip()


def _numbers(column: Any) -> np.ndarray:
    """(n, width), with NaN for a missing value or vector."""
    column = getattr(column, "storage", column)  # of a tensor column, say
    if not types.is_nested(column.type):
        return _scalars(column)[:, None]
    (width,) = pc.list_value_length(column).drop_null().unique().to_pylist()
    present = _scalars(column.flatten()).reshape(-1, width)
    if not column.null_count:
        return present
    values = np.full((len(column), width), np.nan, np.result_type(present, "f4"))
    values[column.is_valid().to_numpy(zero_copy_only=False)] = present
    return values


def _scalars(column: Any) -> np.ndarray:
    if types.is_boolean(column.type) or types.is_decimal(column.type) or types.is_null(column.type):
        column = column.cast(pyarrow.float64(), safe=False)
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "iuf":
        raise TypeError(column.type)
    return values
