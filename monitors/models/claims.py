"""Telling the other runs on a store which requests are in flight, so that only one of them pays.

A claim is a lock on one byte of an empty file. The system frees it when its process dies.
"""

import asyncio
import contextlib
import functools
import os
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

_POLL = 0.02
# A suspended run keeps its claims, so they are not waited for without end.
PATIENCE = 120.0
# Such locks do not exclude their own process, whose calls all run on one event loop.
_held: set[tuple[int, Path, str]] = set()


@functools.cache
def _descriptor(store: Path) -> int:
    """Never closed: closing a file frees all of a process's locks on it."""
    return os.open(f"{store}.claims", os.O_RDWR | os.O_CREAT, 0o666)


def _lock(store: Path, key: str, *, hold: bool) -> bool:
    """False if another process has the claim. Where there are no locks, every claim succeeds."""
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError):
            file, mode = _descriptor(store), fcntl.LOCK_EX | fcntl.LOCK_NB if hold else fcntl.LOCK_UN
            try:
                fcntl.lockf(file, mode, 1, int(key[:15], 16))
            except (BlockingIOError, PermissionError):
                return False
    return True


@contextlib.asynccontextmanager
async def claimed(store: Path, key: str) -> AsyncIterator[None]:
    """Wait until nobody else is asking for `key`. The caller then looks in the store again."""
    claim, deadline = (os.getpid(), store, key), time.monotonic() + PATIENCE
    while (claim in _held or not _lock(store, key, hold=True)) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL)
    _held.add(claim)
    try:
        yield
    finally:
        _held.discard(claim)
        _lock(store, key, hold=False)
