"""OpenAI's Batch API as a way to fill the response store."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import openai
from filelock import FileLock

from monitor_lab.errors import InputError, ModelError
from monitor_lab.files import digest, read_json, write_json
from monitor_lab.monitors.models import dispatch
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.openai_api import TOO_LONG, OpenAIBackend, read_completion
from monitor_lab.monitors.models.wire import PassingFault, Reply, Request

MAX_REQUESTS = 50_000
MAX_BYTES = 200 * 10**6
FIRST_POLL = 1.0
_ENDED = ("completed", "failed", "expired", "cancelled")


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
    """A receipt beside the store names each batch that is under way, so a run that is started again waits for it."""

    def __init__(self, model: Model, status: Callable[[str], None]) -> None:
        if not isinstance(model.backend, OpenAIBackend):
            raise InputError(f"--batch is OpenAI's Batch API, and {model.name} is not an openai/ model.")
        self._model, self._backend, self._status = model, model.backend, status
        self._client = model.backend.client.with_options(max_retries=6)
        # Creating is not repeated blindly: a lost reply would start a second paid batch.
        self._once = model.backend.client
        self._receipts = model.store.path.parent / "batches" / digest(model.identity)[:16]
        model.use_batch_price()

    def fill_store(self, requests: Iterable[Request]) -> list[str]:
        """Returns warnings about the requests that failed. Those are submitted again by the next run."""
        model = self._model
        missing = {key: request for request in requests if model.store.get(key := model.key(request)) is None}
        self._receipts.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._receipts / "lock"):
                receipts = [path for path in self._receipts.glob("*.json") if missing.keys() & read_json(path)["keys"]]
                under_way = {key for path in receipts for key in read_json(path)["keys"]}
                lines = {key: self._line(key, request) for key, request in missing.items() if key not in under_way}
                receipts += [self._upload(file) for file in _files(lines)]
                batches = [self._start(path) for path in receipts]
                causes = [
                    cause for path, name in zip(receipts, batches, strict=True) for cause in self._collect(path, name)
                ]
        except openai.APIError as error:
            raise ModelError(f"The Batch API failed: {self._backend.scrubbed(error)} Run again to resume.") from None
        if failed := [key for key in missing if key in model.given_up]:
            cause = " ".join(causes) or model.given_up[failed[0]].text
            return [f"{len(failed)} of {len(missing)} batched requests failed ({cause}). Running again resubmits them."]
        return []

    def _line(self, key: str, request: Request) -> bytes:
        row = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions", "body": self._backend.body(request)}
        return json.dumps(row).encode() + b"\n"

    @staticmethod
    def _wait(call: Any) -> Any:
        async def awaited() -> Any:
            return await call

        return dispatch.start(awaited()).result()

    def _upload(self, lines: dict[str, bytes]) -> Path:
        file = self._wait(self._client.files.create(file=("requests.jsonl", b"".join(lines.values())), purpose="batch"))
        write_json(path := self._receipts / f"{digest(file.id)[:16]}.json", {"file": file.id, "keys": list(lines)})
        return path

    def _start(self, path: Path) -> str:
        receipt = read_json(path)
        if "batch" not in receipt:
            recent = self._wait(self._client.batches.list(limit=100)).data if receipt.get("asked") else []
            batch = next((batch for batch in recent if batch.input_file_id == receipt["file"]), None)
            write_json(path, receipt | {"asked": True})
            batch = batch or self._wait(
                self._once.batches.create(
                    input_file_id=receipt["file"], endpoint="/v1/chat/completions", completion_window="24h"
                )
            )
            write_json(path, receipt := receipt | {"batch": batch.id})
        return str(receipt["batch"])

    def _collect(self, path: Path, batch_id: str) -> list[str]:
        pause = FIRST_POLL
        while (batch := self._wait(self._client.batches.retrieve(batch_id))).status not in _ENDED:
            self._status(f"batch {batch_id} is {batch.status}")
            time.sleep(pause := min(60, pause * 1.5))
        replies = dict.fromkeys(read_json(path)["keys"], Reply(f"the batch ended as {batch.status}", "error"))
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            for line in self._wait(self._client.files.content(file_id)).content.splitlines():
                if line.strip():
                    row = json.loads(line)
                    replies[row["custom_id"]] = self._reply(row)
        for key, reply in replies.items():
            if reply.finish in ("error", "too_long"):
                self._model.given_up[key] = reply
            elif self._model.store.get(key) is None:
                self._model.keep(key, reply)
        path.unlink()
        return [self._backend.scrubbed(error.message) for error in (batch.errors and batch.errors.data) or []][:3]

    def _reply(self, row: dict[str, Any]) -> Reply:
        body = (row.get("response") or {}).get("body")
        try:
            return read_completion(body)
        except PassingFault:
            cause = self._backend.scrubbed(row.get("error") or body)
            return Reply(cause, "too_long" if TOO_LONG.search(cause) else "error")
