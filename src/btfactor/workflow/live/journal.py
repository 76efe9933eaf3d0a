"""A live account's journal: SQLite tables to which rows are only added. `journal.sql` describes them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from btfactor.errors import InputError

JOURNAL = "journal.sqlite"
RUN = "run"
RECONCILIATION = "reconciliation.html"
JOURNAL_VERSION = 1
_SCHEMA = Path(__file__).with_suffix(".sql")
_PATIENCE_SECONDS = 60.0


def is_live(folder: Path) -> bool:
    return (folder / JOURNAL).is_file()


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def _types(self, table: str) -> dict[str, str]:
        return {name: kind for _, name, kind, *_ in self._connection.execute(f"PRAGMA table_info({table})")}

    def add(self, table: str, rows: pd.DataFrame | None = None, **shared: Any) -> None:
        """Add `rows`, each with the values in `shared`. Without `rows`, those are the one row."""
        rows = (pd.DataFrame(index=[0]) if rows is None else rows).assign(**shared)
        if "date" in rows:
            rows["date"] = pd.to_datetime(rows["date"]).dt.strftime("%Y-%m-%d")
        insert = f"INSERT INTO {table} ({', '.join(rows)}) VALUES ({', '.join('?' * rows.shape[1])})"
        self._connection.executemany(insert, rows.astype(object).where(rows.notna(), None).values.tolist())

    def read(self, table: str, where: str = "1", *values: Any) -> pd.DataFrame:
        """The rows that meet an SQL condition, in the order in which they were added."""
        types = self._types(table)
        found = self._connection.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY rowid", values)
        rows = pd.DataFrame(found.fetchall(), columns=list(types))
        rows = rows.astype({name: float for name, kind in types.items() if kind == "REAL"})
        return rows.assign(date=pd.to_datetime(rows["date"]).dt.as_unit("ns")) if "date" in rows else rows

    def standing(self, table: str, where: str = "1", *values: Any) -> pd.DataFrame:
        """`read`, without the rows of mornings that were replaced."""
        replaced = "SELECT replaces FROM mornings WHERE replaces IS NOT NULL"
        return self.read(table, f"morning NOT IN ({replaced}) AND {where}", *values)

    def _create(self) -> None:
        self._connection.executescript(_SCHEMA.read_text())
        tables = self._connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            for change in ("UPDATE", "DELETE"):
                self._connection.execute(
                    f"CREATE TRIGGER no_{change}_{table} BEFORE {change} ON {table} "
                    "BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END"
                )
            if "morning" in self._types(table):
                self._connection.execute(f"CREATE INDEX {table}_by_morning ON {table} (morning)")
        self._connection.execute(f"PRAGMA user_version = {JOURNAL_VERSION}")

    def _begin(self, path: Path) -> None:
        """Wait for any other caller. One that is killed lets go at once."""
        while True:
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        self._check_version(path)
        self._connection.execute(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000:.0f}")

    def _check_version(self, path: Path) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version != JOURNAL_VERSION:
            remedy = "Upgrade btfactor." if version else "Restore it from a backup."
            raise InputError(
                f"{path} has format version {version}, and this btfactor knows {JOURNAL_VERSION}. {remedy}"
            )


def read_mornings(folder: Path) -> pd.DataFrame:
    """Those that stand. It writes nothing, and does not wait for a caller that has the journal open."""
    path = folder / JOURNAL
    try:
        address = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, timeout=1.0, uri=True)) as connection:
            journal = Journal(connection)
            journal._check_version(path)
            return journal.standing("mornings")
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be read ({error}). If it is not in use, restore it.") from None


@contextmanager
def open_journal(folder: Path, new: bool = False) -> Iterator[Journal]:
    """For one caller at a time. What the block adds is kept when it ends without an error, or not at all."""
    path = folder / JOURNAL
    if not (new or is_live(folder)):
        raise InputError(f"{folder} is no live account: it has no {JOURNAL}. `btfactor deploy` makes one.")
    try:
        with closing(sqlite3.connect(path, timeout=0.5, isolation_level=None)) as connection:
            journal = Journal(connection)
            if new:
                journal._create()
            journal._begin(path)
            yield journal
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        is_damaged = getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        remedy = (
            "Restore it from a backup." if is_damaged else "Check the disk and its rights, and ask again."
        )
        raise InputError(f"{path}: {error}. Nothing was recorded. {remedy}") from None
