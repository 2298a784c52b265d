"""Every accepted job in SQLite, from its arrival until it is forgotten.

A write returns once the system has it, which takes microseconds and survives any end of the
process. Waiting for the disk is left to `settle`, on a thread of its own: it syncs the new files
and then marks their jobs. After a power cut, the jobs beyond that mark run again.
"""

import itertools
import json
import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from executor.jobs import Job
from executor.records import Record, read_job, read_record, write_ending
from graph.files import sync
from graph.folders import SavedFile

SCHEMA_VERSION = 1
MAX_JOBS = 10_000
MAX_BYTES = 4 * 2**30

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = 67108864;
"""
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    id TEXT NOT NULL UNIQUE,
    starts INTEGER NOT NULL DEFAULT 0,  -- Runs begun. Each but the last was cut short by a crash.
    cancelled INTEGER NOT NULL DEFAULT 0,  -- It was told to stop, and may not have done so yet.
    position INTEGER,  -- Among the ended jobs.
    job TEXT NOT NULL,
    ending TEXT
);
CREATE INDEX ended ON jobs (position) WHERE position NOT NULL;
CREATE TABLE settled (position INTEGER NOT NULL, boot_time REAL NOT NULL);
INSERT INTO settled VALUES (0, 0);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_CHECKPOINT_CHANGES = 500
_FORGOTTEN_AT_ONCE = 1000

log = logging.getLogger(__name__)


class StorageError(OSError):
    """The database cannot be used."""


class Unfinished(NamedTuple):
    job: Job
    size: int
    starts: int
    cancelled: bool


class History:
    """Thread-safe. Without a path it is in memory. Its length counts the ended jobs."""

    def __init__(self, path: Path | None = None, limit: int = MAX_JOBS) -> None:
        self.trouble: str | None = None
        """Why the last write failed, if it did."""
        self._path = path
        self._limit = limit
        self._lock = threading.RLock()
        self._unwritten: dict[str, Record] = {}
        """Endings that a full disk refused, which `settle` tries again."""
        self._unsettled: list[SavedFile] = []
        self._checkpointed = 0
        try:
            self._db = _connect(path)
            self._settled, self._position = self._recover()
        except sqlite3.Error as error:
            raise StorageError(f"Cannot use {path}: {error}. Move it away, or free disk.") from None

    def __len__(self) -> int:
        ((count,),) = self._ask("SELECT count(*) FROM jobs WHERE position NOT NULL")
        return int(count) + len(self._unwritten)

    def accept(self, job_id: str, job: str) -> bool:
        """Store a job's text, unless its id is known. Raises `StorageError`."""
        return self._write("INSERT OR IGNORE INTO jobs (id, job) VALUES (?, ?)", _key(job_id), job)

    def note_starts(self, job_id: str, starts: int) -> None:
        with suppress(StorageError):
            self._write("UPDATE jobs SET starts = ? WHERE id = ?", starts, _key(job_id))

    def note_cancelled(self, job_id: str) -> None:
        with suppress(StorageError):
            self._write("UPDATE jobs SET cancelled = 1 WHERE id = ?", _key(job_id))

    def add(self, record: Record) -> None:
        """End an accepted job."""
        update = "UPDATE jobs SET position = ?, ending = ? WHERE id = ?"
        ending = write_ending(record)
        with self._lock:
            try:
                self._write(update, self._position + 1, ending, _key(record.job.id))
            except StorageError:
                self._unwritten[record.job.id] = record
            else:
                self._unwritten.pop(record.job.id, None)
                self._position += 1
                self._unsettled += record.outcome.files

    def unfinished(self) -> list[Unfinished]:
        """In order of arrival."""
        query = "SELECT job, starts, cancelled FROM jobs WHERE position IS NULL ORDER BY rowid"
        return [Unfinished(read_job(job), len(job), *rest) for job, *rest in self._ask(query)]

    def get(self, job_id: str) -> Record | None:
        query = "SELECT job, ending FROM jobs WHERE id = ? AND position NOT NULL"
        unwritten, rows = self._unwritten.get(job_id), self._ask(query, _key(job_id))
        return read_record(*rows[0]) if rows else unwritten

    def records(self, offset: int = 0, count: int | None = None) -> Iterator[Record]:
        """The oldest first, for listings: their workflows' nodes are left out, to spare time.

        A negative offset counts from the end. Rows are fetched one by one, so that no job waits
        for a long list.
        """
        if offset < 0:
            positions = self._positions("DESC", -offset)
        else:
            positions = self._positions("ASC", sys.maxsize if count is None else offset + count)
        entries: list[int | Record] = [*positions, *self._unwritten.values()]
        return itertools.chain.from_iterable(map(self._fetch, entries[offset:][:count]))

    def delete(self, *job_ids: str) -> None:
        for job_id in job_ids:
            self._write("DELETE FROM jobs WHERE id = ? AND position NOT NULL", _key(job_id))

    def clear(self) -> None:
        self._forget(sys.maxsize)

    def settle(self, locate: Callable[[SavedFile], Path]) -> None:
        """Forget what is past the limits, and make the rest survive a power cut."""
        with self._lock:
            if self.trouble:
                # No job may come to find out: a balancer sends none to an unhealthy server.
                with suppress(StorageError):
                    self._write(f"PRAGMA user_version = {SCHEMA_VERSION}")
            for record in list(self._unwritten.values()):
                self.add(record)
            files, self._unsettled, position = self._unsettled, [], self._position
            if position == self._settled and self._db.total_changes == self._checkpointed:
                return
        paths = set(map(locate, set(files)))
        for path in [*paths, *{path.parent for path in paths}]:
            sync(path)
        with suppress(StorageError):
            if position != self._settled:
                self._trim(position)
                self._write("UPDATE settled SET position = ?", position)
                self._settled = position
        self._flush()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _recover(self) -> tuple[int, int]:
        """The positions of the last settled job and of the last ended one."""
        ((position, boot_time),) = self._ask("SELECT position, boot_time FROM settled")
        # The boot time shifts a little whenever the clock is set.
        if abs(boot_time - psutil.boot_time()) > 5:
            reopen = "UPDATE jobs SET position = NULL, ending = NULL, starts = 0 WHERE position > ?"
            self._db.execute(f"{reopen} AND ending LIKE '%\"file\"%'", [position])
            self._db.execute("UPDATE settled SET boot_time = ?", [psutil.boot_time()])
        for job, ending in self._ask("SELECT job, ending FROM jobs WHERE position > ?", position):
            self._unsettled += read_record(job, ending).outcome.files
        ((last,),) = self._ask("SELECT max(position) FROM jobs WHERE position NOT NULL")
        return position, max(position, last or 0)

    def _trim(self, position: int) -> None:
        ((excess,),) = self._ask(
            "SELECT count(*) - ? FROM jobs WHERE position <= ?", self._limit, position
        )
        ((size,),) = self._ask(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        if size > MAX_BYTES:
            excess = max(excess, (excess + self._limit) // 100 + 1)
        if excess > 0:
            self._forget(excess)

    def _forget(self, count: int) -> None:
        """The oldest. Jobs come and go meanwhile."""
        positions = self._positions("ASC", count)
        for start in range(0, len(positions), _FORGOTTEN_AT_ONCE):
            if start:
                time.sleep(0.001)  # Or this thread would take the lock again ahead of any other.
            last = positions[start : start + _FORGOTTEN_AT_ONCE][-1]
            self._write("DELETE FROM jobs WHERE position <= ?", last)

    def _positions(self, order: Literal["ASC", "DESC"], count: int) -> list[int]:
        """Of the first or last ended jobs, sorted. One row is read far faster than many."""
        query = f"SELECT position FROM jobs WHERE position NOT NULL ORDER BY 1 {order} LIMIT ?"
        limit = min(count, sys.maxsize)
        ((positions,),) = self._ask(f"SELECT json_group_array(position) FROM ({query})", limit)
        return sorted(json.loads(positions))

    def _flush(self) -> None:
        """The log is synced outside the lock, and only now and then folded into the database."""
        changes = self._db.total_changes
        if self._path:
            sync(Path(f"{self._path}-wal"))
        if changes // _CHECKPOINT_CHANGES > self._checkpointed // _CHECKPOINT_CHANGES:
            with suppress(StorageError):
                self._write("PRAGMA wal_checkpoint")
        self._checkpointed = changes

    def _fetch(self, entry: int | Record) -> list[Record]:
        if isinstance(entry, Record):
            return [entry]
        rows = self._ask("SELECT job, ending FROM jobs WHERE position = ?", entry)
        return [read_record(*row, with_nodes=False) for row in rows]

    def _ask(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, *values: object) -> bool:
        """Says whether any row changed."""
        with self._lock:
            try:
                changed = self._db.execute(statement, values).rowcount > 0
            except sqlite3.DatabaseError as error:
                if self.trouble is None:
                    log.error("Cannot write to %s: %s", self._path, error)
                self.trouble = f"Jobs cannot be stored: {error}. Free space on the server's disk."
                raise StorageError(self.trouble) from None
            self.trouble = None
            return changed


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    db.executescript(_SETUP)
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version == 0:
        db.executescript(_SCHEMA)
    elif version != SCHEMA_VERSION:
        db.close()
        raise StorageError(
            f"{path} has schema version {version}, and this Sfumato reads {SCHEMA_VERSION}. "
            "Update Sfumato, or choose another --state-directory."
        )
    return db


def _key(job_id: str) -> str:
    """An id from JSON may hold half a surrogate pair, which SQLite's text cannot."""
    return json.dumps(job_id)
