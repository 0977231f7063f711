"""Embeddings on disk, found by the digest of their image. A cache that fails only costs time."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

import numpy as np

from shoal.data.readers.downloads import cache_folder

TIMEOUT = 60  # seconds to wait for another writer


class EmbeddingCache:
    """One SQLite file for each `key`, which names all else that the embeddings depend on."""

    def __init__(self, key: str) -> None:
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        self.path = cache_folder() / "embeddings" / f"{name}.sqlite"

    def read(self, images: Iterable[str]) -> dict[str, np.ndarray]:
        """The embeddings that it has. This adds nothing."""
        query, found = "select vector from embeddings where image = ?", {}
        if not os.path.exists(self.path):  # noqa: PTH110 (Path's raises in a forbidden folder)
            return {}
        with suppress(sqlite3.Error), self._opened() as table:
            for image in images:
                if row := table.execute(query, [image]).fetchone():
                    found[image] = np.frombuffer(row[0], np.float32)
        return found

    def write(self, embeddings: Mapping[str, np.ndarray]) -> None:
        rows = [(image, vector.tobytes()) for image, vector in embeddings.items()]
        create = "create table if not exists embeddings (image text primary key, vector blob)"
        with suppress(OSError, sqlite3.Error):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._opened() as table, table:
                table.execute(create)
                table.executemany("insert or replace into embeddings values (?, ?)", rows)

    def _opened(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=TIMEOUT))
