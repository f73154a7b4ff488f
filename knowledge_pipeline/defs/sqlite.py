"""Makes Dagster's SQLite storage cheap to write to. It connects anew for each event, and each waits for the disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import event
from sqlalchemy.pool import NullPool


@contextmanager
def unhurried_flushes() -> Iterator[None]:
    """Each database is flushed once, at the end. A power cut may then cost the last events, and damages nothing."""
    keepers: dict[str, sqlite3.Connection] = {}

    def connected(connection: Any, record: Any) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        with suppress(sqlite3.Error):  # it is busy or damaged, which Dagster deals with
            file = connection.execute("PRAGMA database_list").fetchone()[2]
            if file and file not in keepers:  # the last connection to close is the one that flushes
                keepers[file] = sqlite3.connect(file, check_same_thread=False)
                keepers[file].execute("PRAGMA journal_mode=WAL").fetchall()
                keepers[file].execute("PRAGMA schema_version").fetchall()
            connection.execute("PRAGMA synchronous=NORMAL")

    event.listen(NullPool, "connect", connected)
    try:
        yield
    finally:
        event.remove(NullPool, "connect", connected)
        for keeper in keepers.values():
            keeper.close()
