"""The response store: every finished reply and what was learned of each model, in one SQLite file (format 1)."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from monitor_lab.errors import LabError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.models import forks
from monitor_lab.monitors.models.request import Reply, Request

_FORMAT = 1


def store_path() -> Path:
    folder = os.environ.get("MONITOR_LAB_CACHE") or platformdirs.user_cache_dir("monitor-lab")
    return Path(folder).expanduser() / "responses.sqlite"


def key_of(identity: dict[str, str], request: Request) -> str:
    """Part of the store's format: a change here would orphan every stored reply."""
    settings = [request.max_tokens, float(request.temperature), request.logprobs, request.sample]
    controls = {"effort": request.effort, "max_tokens": request.token_limit}
    later = [*["one line"] * request.one_line, *(control for control in controls.items() if control[1])]
    return digest([identity, request.messages, settings, *later])


def _connect(path: Path) -> sqlite3.Connection:
    """Replies quote transcripts, so the file is its user's alone. SQLite gives its journal the same permissions."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        path.chmod(0o600)
    db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    if (found := db.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
        raise LabError(f"The response store {path} is from a newer monitor-lab. Upgrade to use it.")
    # A write-ahead log needs shared memory, which machines on a network file system do not have. A store that keeps
    # one gives it up here, unless another process has it open.
    with contextlib.suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode=DELETE")
    db.executescript(
        "PRAGMA synchronous=NORMAL;"
        "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);"
        "CREATE TABLE IF NOT EXISTS traits (key TEXT PRIMARY KEY, traits TEXT NOT NULL);"
        "CREATE TABLE IF NOT EXISTS states (key TEXT PRIMARY KEY, states BLOB NOT NULL);"
    )
    if found < _FORMAT:
        db.execute(f"PRAGMA user_version={_FORMAT}")
    return db


class Store:
    def __init__(self) -> None:
        self.path = store_path()
        self._connection = forks.PerProcess(functools.partial(_connect, self.path), sqlite3.Connection.close)
        # A store that cannot be used is refused before anything is paid for.
        with self._database():
            pass

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with forks.STORING:
                yield self._connection.get()
        except (sqlite3.OperationalError, OSError) as error:
            raise LabError(
                f"Cannot use the response store {self.path}: {error}. Free some disk space, or set MONITOR_LAB_CACHE "
                "to a folder of your own, and run again: stored replies are kept."
            ) from None
        except (sqlite3.DatabaseError, ValueError, TypeError, KeyError) as error:
            raise LabError(
                f"The response store {self.path} is damaged ({error}). Salvage it with sqlite3's .recover, or move "
                "it away and run again, which pays for its replies anew."
            ) from None

    def get(self, key: str) -> Reply | None:
        with self._database() as db:
            row = db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            if row is None:
                return None
            fields = json.loads(row[0])
            return Reply(**{"checked": False, **fields, "top_logprobs": tuple(map(tuple, fields["top_logprobs"]))})

    def with_states(self, key: str, reply: Reply) -> Reply:
        """With the hidden states that are kept beside it, if there are any."""
        with self._database() as db:
            row = db.execute("SELECT states FROM states WHERE key = ?", (key,)).fetchone()
        return dataclasses.replace(reply, states=row[0]) if row else reply

    def put(self, key: str, reply: Reply) -> Reply:
        """Keep a reply and return the kept one, which is another run's if that came first."""
        fields = {field.name: getattr(reply, field.name) for field in dataclasses.fields(reply)}
        states = fields.pop("states")
        with self._database() as db:
            added = db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, json.dumps(fields))).rowcount
            if states:
                db.execute("INSERT OR IGNORE INTO states VALUES (?, ?)", (key, states))
        kept = reply if added else self.get(key) or reply
        return self.with_states(key, kept) if states else kept

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Wait for the disk once, and not for each reply."""
        with self._database() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield

    def put_all(self, replies: Mapping[str, Reply]) -> dict[str, Reply]:
        with self.transaction():
            return {key: self.put(key, reply) for key, reply in replies.items()}

    def forget(self, key: str) -> None:
        with self._database() as db:
            db.execute("DELETE FROM replies WHERE key = ?", (key,))

    def capabilities(self, key: str) -> dict[str, Any]:
        with self._database() as db:
            row = db.execute("SELECT traits FROM traits WHERE key = ?", (key,)).fetchone()
            return dict(json.loads(row[0])) if row else {}

    def put_capabilities(self, key: str, capabilities: dict[str, Any]) -> None:
        with self._database() as db:
            db.execute("INSERT OR REPLACE INTO traits VALUES (?, ?)", (key, json.dumps(capabilities)))


class GroupCommit:
    """Stores replies without making an event loop wait for the disk. Those that arrive meanwhile go in together."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[str, Reply] = {}
        self.idle = asyncio.Lock()
        """Held while the disk is written. Hold it to read the store without blocking."""

    async def put(self, key: str, reply: Reply) -> Reply:
        group = self._waiting
        group[key] = reply
        # What was paid for is stored even if the run is stopped now. Nobody then waits for an error, which asyncio
        # would print with a traceback.
        commit = asyncio.create_task(self._commit(group))
        commit.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(commit)
        return group[key]

    async def _commit(self, group: dict[str, Reply]) -> None:
        async with self.idle:
            if group is self._waiting:
                self._waiting = {}
                group |= await asyncio.to_thread(self._store.put_all, group)
