"""A bounded SQLite store of Python values. Whatever is damaged counts as missing."""

import contextlib
import hashlib
import json
import pickle
import sqlite3
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from coreml_workspace.output import note

Value = TypeVar("Value")

LIMIT_BYTES = 400 * 2**20
LOCK_WAIT_SECONDS = 5.0
_SCHEMA = (
    "PRAGMA auto_vacuum = FULL",
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    """CREATE TABLE IF NOT EXISTS entries (
        key TEXT, tree TEXT, written REAL, data BLOB, PRIMARY KEY (key, tree)
    )""",
    "CREATE TABLE IF NOT EXISTS trees (tree TEXT PRIMARY KEY, used REAL)",
)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class Store:
    """A key has a value for each git tree. Without `reuse`, only what is written now is found.

    A store that is locked, full or out of reach raises OSError, and stays as it is.
    """

    def __init__(self, path: Path, *, reuse: bool = True) -> None:
        self.path = path
        self._opened = time.time()
        self._since = 0.0 if reuse else self._opened
        self._used: set[str] = set()
        self._connection: sqlite3.Connection | None = None
        path.parent.mkdir(parents=True, exist_ok=True)

    def trees(self, key: str) -> list[str]:
        """List the trees for which the key has a value, newest first."""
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

    def memo(self, inputs: object, compute: Callable[[], Value]) -> Value:
        """Call `compute` unless its result for these inputs, which must be JSON, is stored."""
        key = digest(inputs)
        value: Value | None = self.get(key)
        if value is None:
            value = compute()
            self.put(key, "", value)
        return value

    def roll_back(self) -> None:
        """Remove all that was written since the store was opened."""
        self._execute("DELETE FROM entries WHERE written >= ?", self._opened)

    def close(self) -> None:
        """Past the size limit, drop the trees that were used longest ago."""
        if not self._connection:
            return
        for tree in self._used:
            self._execute("REPLACE INTO trees VALUES (?, ?)", tree, time.time())
        query = "SELECT DISTINCT tree FROM entries LEFT JOIN trees USING (tree) ORDER BY used"
        while self._size() > LIMIT_BYTES and (oldest := self._execute(query)):
            for table in ("entries", "trees"):
                self._execute(f"DELETE FROM {table} WHERE tree = ?", *oldest[0])
        self._disconnect()

    def _size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return sum(size for (size,) in self._execute(query))

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._connect().execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._disconnect()
            # The low byte is the primary code. Errors of the Python module itself have none.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                raise OSError(None, f"cannot use the store: {error}", str(self.path)) from error
        note(f"{self.path.name} is damaged, so it starts empty and its cases run again.")
        for suffix in ("", "-wal", "-shm"):
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        return []

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = sqlite3.connect(self.path, LOCK_WAIT_SECONDS, isolation_level=None)
            for statement in _SCHEMA:
                self._connection.execute(statement)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
