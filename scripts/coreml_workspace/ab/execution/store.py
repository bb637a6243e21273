"""A bounded SQLite store of Python values. What is damaged is a miss, and is made again."""

import contextlib
import pickle
import sqlite3
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

LIMIT_BYTES = 400 * 2**20
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (
    key TEXT, tree TEXT, written REAL, data BLOB, PRIMARY KEY (key, tree)
);
CREATE TABLE IF NOT EXISTS trees (tree TEXT PRIMARY KEY, used REAL);
"""


class Store:
    """A key has a value for each tree. With `reuse` off, only what is written now is found."""

    def __init__(self, path: Path, *, reuse: bool = True) -> None:
        self.path = path
        self._opened = time.time()
        self._since = 0.0 if reuse else self._opened
        self._used: set[str] = set()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path, isolation_level=None)
        try:
            self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError:
            self._rebuild()

    def trees(self, key: str) -> list[str]:
        """The trees for which the key has a value, newest first."""
        query = "SELECT tree FROM entries WHERE key = ? AND written >= ? ORDER BY written DESC"
        return [tree for (tree,) in self._execute(query, key, self._since)]

    def get(self, key: str, tree: str = "") -> Any:
        query = "SELECT data FROM entries WHERE key = ? AND tree = ? AND written >= ?"
        for (data,) in self._execute(query, key, tree, self._since):
            with contextlib.suppress(zlib.error, TypeError):
                # The key is under the checksum too, so a damaged index cannot give another's value.
                owner, value = pickle.loads(zlib.decompress(data))
                if owner == (key, tree):
                    self._used.add(tree)
                    return value
        return None

    def put(self, key: str, tree: str, value: object) -> None:
        data = zlib.compress(pickle.dumps(((key, tree), value)), 1)
        self._execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", key, tree, time.time(), data)
        self._used.add(tree)

    def take_back(self) -> None:
        """Remove all that was written since the store was opened."""
        self._execute("DELETE FROM entries WHERE written >= ?", self._opened)

    def close(self) -> None:
        """Past the limit, the trees that were used longest ago go."""
        for tree in self._used:
            self._execute("REPLACE INTO trees VALUES (?, ?)", tree, time.time())
        if self._size() > LIMIT_BYTES:
            query = "SELECT DISTINCT tree FROM entries LEFT JOIN trees USING (tree) ORDER BY used"
            for (tree,) in self._execute(query):
                for table in ("entries", "trees"):
                    self._execute(f"DELETE FROM {table} WHERE tree = ?", tree)
                if self._size() <= LIMIT_BYTES:
                    break
        self._connection.close()

    def _size(self) -> int:
        rows = self._execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        return sum(size for (size,) in rows)

    def _execute(self, statement: str, *values: object) -> Sequence[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError:
            self._rebuild()
            return []

    def _rebuild(self) -> None:
        self._connection.close()
        for suffix in ("", "-wal", "-shm"):
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        try:
            self._connection = sqlite3.connect(self.path, isolation_level=None)
            self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:  # so it is the disk, not the file
            raise OSError(None, str(error), str(self.path)) from error
