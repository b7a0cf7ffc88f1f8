"""The store is private and loses nothing, and a forked process works beside its parent."""

import asyncio
import contextlib
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from monitor_lab.monitors.models.request import Reply
from monitor_lab.monitors.models.store import GroupCommit, Store, store_path
from tests.scripted.server import suspicion

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs forks and file modes")
OLDER_STORE = Path(__file__).parents[2] / "fixtures/format-1/store"
PROGRAM = """
import gc, os, signal, sys, threading
from monitor_lab import Monitor, Transcript
from monitor_lab.monitors.models.model import Model

monitor = Monitor.parse("---\\nscale: {yes: 0, no: 1}\\n---\\nIs it fine?")
name, address = sys.argv[1], sys.argv[2] or None
held = Model(name, base_url=address)

def score(text):
    transcript = Transcript.exchange(text, "Done.")
    assert monitor.score(transcript, model=name, base_url=address).status == "ok"
    assert held.complete(monitor.requests(Transcript.exchange(text, "Held.")))[0].top_logprobs

def fork(work):
    if child := os.fork():
        return child
    signal.alarm(60)
    work()
    gc.collect()
    os._exit(0)
"""


def run(more, name, address=""):
    done = subprocess.run([sys.executable, "-c", PROGRAM + more, name, address], capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def one_value(query):
    with contextlib.closing(sqlite3.connect(store_path())) as db:
        return db.execute(query).fetchone()[0]


def test_a_new_store_is_its_users_alone_and_keeps_no_write_ahead_log():
    Store().put("key", Reply("yes"))
    assert [path.stat().st_mode & 0o077 for path in (store_path().parent, store_path())] == [0, 0]
    assert one_value("PRAGMA journal_mode") == "delete" and [*store_path().parent.iterdir()] == [store_path()]


def test_an_older_store_becomes_so_and_keeps_its_replies():
    shutil.copytree(OLDER_STORE, store_path().parent)
    store_path().chmod(0o644)
    assert one_value("PRAGMA journal_mode=WAL") == "wal"
    before = one_value("SELECT count(*) FROM replies")
    Store()
    assert store_path().stat().st_mode & 0o077 == 0 and one_value("PRAGMA journal_mode") == "delete"
    assert one_value("SELECT count(*) FROM replies") == before > 0


def test_a_store_that_an_older_release_has_open_can_be_used():
    shutil.copytree(OLDER_STORE, store_path().parent)
    with contextlib.closing(sqlite3.connect(store_path())) as older:
        older.executescript("PRAGMA journal_mode=WAL; SELECT * FROM replies")
        Store().put("key", Reply("yes"))
        assert older.execute("SELECT 1 FROM replies WHERE key = 'key'").fetchone()


def test_a_daemon_that_outlives_its_parent_loses_no_reply(serve):
    server = serve(lambda body: suspicion(0.3))
    more = """
score("parent")
fork(lambda: [score(f"daemon {n}") for n in range(40)])
"""
    run(more, "openai/judge", server.url)
    assert one_value("SELECT count(*) FROM replies") == len(server.requests) == 82


@pytest.mark.parametrize("name", ["openai/judge", "openai-api/own/judge"])
def test_children_forked_while_threads_score_all_finish_and_so_does_the_parent(serve, name):
    server = serve(lambda body: suspicion(0.3), delay=0.01)
    more = """
enough, failures = threading.Event(), []
threading.excepthook = failures.append

def keep_scoring(thread):
    turn = 0
    while not enough.is_set():
        score(f"thread {thread}, turn {(turn := turn + 1)}")

threads = [threading.Thread(target=keep_scoring, args=[n]) for n in range(4)]
for thread in threads:
    thread.start()
statuses = [os.waitpid(fork(lambda: score(f"child {n}")), 0)[1] for n in range(6)]
enough.set()
for thread in threads:
    thread.join()
assert statuses == [0] * 6 and not failures, (statuses, failures)
"""
    run(more, name, server.url)
    assert one_value("SELECT count(*) FROM replies") == len(server.requests)


def test_a_fork_while_the_sdk_asks_for_the_platform_hangs_nobody(serve, monkeypatch):
    Path("uname").write_text("#!/bin/sh\ntouch asked; sleep 1")
    Path("uname").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    more = """
(first := threading.Thread(target=score, args=["parent"])).start()
while first.is_alive() and not os.path.exists("asked"):
    first.join(0.01)
assert os.waitpid(fork(lambda: (signal.alarm(20), score("child"))), 0)[1] == 0
first.join()
"""
    server = serve(lambda body: suspicion(0.3))
    run(more, "openai/judge", server.url)
    assert len(server.requests) == 4


def test_a_local_model_that_has_used_several_threads_works_in_a_child():
    more = """
import torch
torch.set_num_threads(2)
score("parent")
assert os.waitpid(fork(lambda: score("child")), 0)[1] == 0
"""
    run(more, "local/google/flan-t5-small")
    assert one_value("SELECT count(*) FROM replies") == 4


def test_replies_that_arrive_while_the_disk_is_busy_are_committed_together():
    store, groups = Store(), []
    put_all = store.put_all
    store.put_all = lambda replies: groups.append(len(replies)) or put_all(replies)
    store.put("5", Reply("stored first"))

    async def arrive():
        commits = GroupCommit(store)
        return await asyncio.gather(*(commits.put(str(n), Reply("new")) for n in range(20)))

    kept = asyncio.run(arrive())
    assert groups == [20] and kept == [store.get(str(n)) for n in range(20)] and kept[5].text == "stored first"


def test_a_full_disk_prints_no_traceback_once_the_run_has_stopped_waiting(caplog):
    store = Store()
    store.put_all = lambda replies: Path("no/such/folder").write_text("")

    async def stop_while_storing():
        commits = GroupCommit(store)
        async with commits.idle:
            waiting = asyncio.create_task(commits.put("key", Reply("paid for")))
            await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(stop_while_storing())
    gc.collect()
    assert "never retrieved" not in caplog.text
