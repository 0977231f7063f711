"""Parquet tables of numbers, of vectors, or of Hugging Face's encoded images."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
from pyarrow import types

from shoal.data.readers.chunks import Chunk, Roles
from shoal.data.readers.options import Options
from shoal.inputs.images import Photo

CHUNK_VALUES, MOST_ROWS = 2**21, 2**13


def read_parquet(path: Path, options: Options) -> Iterator[Chunk]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            schema, done = file.schema_arrow, 0
            roles = Roles.of(path, schema.names, options)
            # Hugging Face keeps the names of its numbered classes in the schema.
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            described = about.get("info", {}).get("features", {})
            for batch in file.iter_batches(min(CHUNK_VALUES // len(schema) + 1, MOST_ROWS)):
                rows, done = range(done, done + len(batch)), done + len(batch)
                labels = _labels(path, batch, roles, described)
                if None in labels and options.labelled:
                    raise ValueError(f"{path}, row {rows[labels.index(None)]} has no label")
                names = _text(batch, roles.name) or [f"{path.name}:{row}" for row in rows]
                inputs = _inputs(path, batch, roles)
                yield Chunk(roles, inputs, names, labels, _text(batch, roles.group))
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} is cut short or is not a Parquet file") from error


def _text(batch: Any, column: int | None) -> list[str]:
    return [] if column is None else list(map(str, batch[column].to_pylist()))


def _labels(path: Path, batch: Any, roles: Roles, described: dict[str, Any]) -> list[Any]:
    """Empty if the table has no labels; otherwise None for a row that has none."""
    if roles.label is None:
        return []
    if types.is_nested(batch[roles.label].type):
        raise ValueError(f"{path} has lists as labels; shoal takes one for each row")
    labels = batch[roles.label].to_pylist()
    if described and set(labels) == {-1}:  # how Hugging Face marks an unlabelled split
        return []
    if classes := described.get(roles.header[roles.label], {}).get("names"):
        return list(map(dict(enumerate(classes)).get, labels))
    return [label if label == label else None for label in labels]  # NaN differs from itself


def _inputs(path: Path, batch: Any, roles: Roles) -> np.ndarray | list[Photo]:
    for column in batch.select(roles.features).columns:
        if types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0:
            return [content or b"" for content in column.field("bytes").to_pylist()]
    parts = []
    for i in roles.features:
        try:
            values = batch[i].to_numpy(zero_copy_only=False)
            parts.append(np.stack(values) if types.is_nested(batch[i].type) else values[:, None])
            if parts[-1].dtype.kind not in "biuf":
                raise ValueError(batch[i].type)
        except ValueError as error:
            raise ValueError(
                f"{path}: column {roles.header[i]} is not numbers of one length"
            ) from error
    return np.hstack(parts)
