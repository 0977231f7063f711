"""Embeddings on disk, found by the digest of their image. A cache that fails only costs time."""

import hashlib
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

import numpy as np

from shoal.data.readers.downloads import cache_folder

PATIENCE = 60  # seconds to wait for another writer


class EmbeddingCache:
    """One SQLite file for each `key`, which names all else that the embeddings depend on."""

    def __init__(self, key: str) -> None:
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        self.path = cache_folder().absolute() / "embeddings" / f"{name}.sqlite"

    def read(self, images: Iterable[str]) -> dict[str, np.ndarray]:
        """The embeddings that it has. This creates and changes nothing."""
        query, found = "select vector from embeddings where image = ?", {}
        with suppress(sqlite3.Error), self._opened("ro") as table:
            for image in images:
                if row := table.execute(query, [image]).fetchone():
                    found[image] = np.frombuffer(row[0], np.float32)
        return found

    def write(self, embeddings: Mapping[str, np.ndarray]) -> None:
        rows = [(image, vector.tobytes()) for image, vector in embeddings.items()]
        create = "create table if not exists embeddings (image text primary key, vector blob)"
        with suppress(OSError, sqlite3.Error):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._opened("rwc") as table, table:
                table.execute(create)
                table.executemany("insert or replace into embeddings values (?, ?)", rows)

    def _opened(self, mode: str) -> closing[sqlite3.Connection]:
        uri = f"{self.path.as_uri()}?mode={mode}"
        return closing(sqlite3.connect(uri, timeout=PATIENCE, uri=True))
