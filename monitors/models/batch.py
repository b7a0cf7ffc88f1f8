"""OpenAI's Batch API as a way to fill the response store."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import openai
from filelock import FileLock

from monitor_lab.errors import InputError, ModelError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.remote import batch_jobs, checks
from monitor_lab.monitors.models.remote.backend import Completion, Parameters
from monitor_lab.monitors.models.remote.batch_jobs import LOST, Ended, Jobs
from monitor_lab.monitors.models.remote.capabilities import Changes, changes_for
from monitor_lab.monitors.models.remote.client import Bill, shows_thinking
from monitor_lab.monitors.models.remote.errors import AttemptError, ServerError
from monitor_lab.monitors.models.remote.openai_api import OpenAIBackend, read_completion
from monitor_lab.monitors.models.remote.redaction import scrubbed
from monitor_lab.monitors.models.remote.token_counts import billed_with, with_counts
from monitor_lab.monitors.models.request import Reply, Request

MAX_REQUESTS = 50_000
MAX_BYTES = 200 * 10**6
_QUEUE_PATIENCE = 24 * 3600
_LONGEST_PAUSE = 600
# Of JSON in ASCII. Text in any script has more, so a wave that seems to fit the queue does.
_BYTES_A_TOKEN = 3


def _files(lines: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
    file: dict[str, bytes] = {}
    size = 0
    for key, line in lines.items():
        if file and (len(file) == MAX_REQUESTS or size + len(line) > MAX_BYTES):
            yield file
            file, size = {}, 0
        file[key], size = line, size + len(line)
    if file:
        yield file


class Batches:
    """Sends requests in waves, each as large as the account's queue and the cost cap allow: usually there is one."""

    def __init__(self, model: Model, status: Callable[[str], None]) -> None:
        if not (isinstance(model.backend, OpenAIBackend) and model.client):
            raise InputError(f"--batch is OpenAI's Batch API, and {model.name} is not an openai/ model.")
        self._model, self._backend, self._client = model, model.backend, model.client
        self._jobs = Jobs(model.backend, model.store.path.parent / "batches" / digest(model.identity)[:16], status)
        self._missing: dict[str, Request] = {}
        self._changes: dict[str | None, Changes] = defaultdict(dict)
        self._queue_tokens = math.inf
        self._waited = 0.0
        """Seconds, since the queue last had room."""
        self._resubmitted: set[str] = set()
        self._causes: list[str] = []
        self._status = status
        model.use_batch_price()

    def fill_store(self, requests: Iterable[Request]) -> list[str]:
        """Returns warnings about the requests that failed. Those are submitted again by the next run."""
        model = self._model
        for request in map(model.with_effort, requests):
            if reply := model.stored(key := model.key(request), request):
                model.count(key, request, reply)
            else:
                self._missing[key] = request
        asked = list(self._missing)
        self._jobs.receipts.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with FileLock(self._jobs.receipts / "lock"):
                while self._missing and not (model.cap and model.cap.passed):
                    self._send_wave()
        except openai.APIError as error:
            cause = scrubbed(error)
            raise ModelError(f"The Batch API failed: {cause} Run again to resume.") from None
        if model.cap and model.cap.passed:
            raise model.cap_reached(self._missing.values())
        if failed := [key for key in asked if key in model.given_up]:
            cause = " ".join(self._causes[:3]) or model.given_up[failed[0]].text
            return [f"{len(failed)} of {len(asked)} batched requests failed ({cause}). Running again resubmits them."]
        return []

    def _parameters(self, request: Request) -> Parameters:
        capabilities = self._client.capabilities(request.effort)
        capabilities = capabilities if capabilities.answered else self._client.assumed(request.effort, cautious=True)
        return replace(capabilities, **self._changes[request.effort]).parameters(request)

    def _line(self, key: str, request: Request) -> bytes:
        body = self._backend.body(request, self._parameters(request))
        row = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": body}
        return json.dumps(row).encode() + b"\n"

    def _next_wave(self) -> dict[str, bytes]:
        model, lines = self._model, dict[str, bytes]()
        tokens, dollars = self._queue_tokens, model.cap.left if model.cap else math.inf
        for key, request in self._missing.items():
            line = self._line(key, request)
            tokens -= len(line) / _BYTES_A_TOKEN
            # A batch cannot be stopped half way, so it is priced as if every reply used its whole limit.
            dollars -= model.dollars(model.meter.at_worst(request, self._parameters(request).limit))
            if lines and min(tokens, dollars) < 0:
                break
            lines[key] = line
        return lines

    def _send_wave(self) -> None:
        jobs = self._jobs
        receipts = [*jobs.under_way(self._missing.keys())] or [*map(jobs.upload, _files(self._next_wave()))]
        sent = {key: self._parameters(request) for key, request in self._missing.items()}
        refused = []
        for path, batch in [(path, jobs.start(path)) for path in receipts]:
            ended = batch if isinstance(batch, Ended) else jobs.wait_for(path, batch)
            if ended.queue_was_full:
                refused.append(ended)
            elif ended.status == LOST and self._resubmitted.isdisjoint(ended.keys):
                self._resubmitted.update(ended.keys)
            else:
                with self._model.store.transaction():
                    self._collect(ended, sent)
            jobs.clear(path, ended)
        if len(refused) < len(receipts):
            self._waited = 0.0
        else:
            self._make_room(refused[0], sent)

    def _make_room(self, refused: Ended, sent: dict[str, Parameters]) -> None:
        """The account's other work shares the queue, and it clears. Only a batch larger than all of it never fits."""
        keys = [key for key in refused.keys if key in self._missing]
        tokens = sum(len(self._line(key, self._missing[key])) for key in keys) / _BYTES_A_TOKEN
        self._queue_tokens = refused.queue_limit
        if tokens > refused.queue_limit:
            if len(keys) == 1:
                self._collect(refused, sent)
        elif self._waited > _QUEUE_PATIENCE:
            self._collect(replace(refused, keys=[*self._missing]), sent)
        else:
            self._status("the account's batch queue is full, so this waits for room")
            time.sleep(pause := min(_LONGEST_PAUSE, max(batch_jobs.FIRST_POLL, self._waited)))
            self._waited += pause

    def _collect(self, ended: Ended, sent: dict[str, Parameters]) -> None:
        self._causes += ended.causes
        rows = {row["custom_id"]: row for row in ended.rows}
        unanswered = Reply(f"the batch ended as {ended.status}", "error")
        for key in ended.keys:
            if key not in self._missing:
                self._keep_unasked(key, rows.get(key))
                continue
            request = self._missing[key]
            reply = self._reply(key, rows[key], sent[key]) if key in rows else unanswered
            wants_more = reply.finish == "error" or checks.is_unsaid(reply)
            if key in rows and wants_more and self._parameters(request) != sent[key]:
                continue
            reply = billed_with(reply, self._model.bills.pop(key, Bill()).attempts)
            if self._model.note_new(key, reply):
                reply = self._model.store.put(key, reply)
            else:
                self._model.given_up[key] = reply
            self._model.count(key, self._missing.pop(key), reply)

    def _keep_unasked(self, key: str, row: dict[str, Any] | None) -> None:
        """A reply that another run's batch paid for."""
        found = row and self._read(row)
        if isinstance(found, Completion) and not checks.is_unsaid(found.reply):
            self._model.store.put(key, found.reply)

    def _read(self, row: dict[str, Any]) -> Completion | AttemptError:
        response = row.get("response") or {}
        body = {"error": row["error"]} if row.get("error") else response.get("body")
        try:
            return read_completion(body, response.get("status_code"))
        except AttemptError as error:
            return error

    def _reply(self, key: str, row: dict[str, Any], sent: Parameters) -> Reply:
        """Notes, too, what the row teaches about the next wave."""
        request, found = self._missing[key], self._read(row)
        paid = self._model.bills.setdefault(key, Bill()).attempts
        if isinstance(found, AttemptError):
            paid += [found.billed] if found.billed else []
            if not isinstance(found, ServerError):
                return Reply(str(found), "error")
            self._changes[request.effort] |= changes_for(found, sent)
            return found.as_reply()
        if found.thought or checks.is_unsaid(found.reply):
            self._changes[request.effort] |= shows_thinking(found)
        paid.append(reply := with_counts(request, found, sent.limit))
        return reply
