"""The Batch API, against a scripted account with a queue and files that expire."""

import itertools
import json

import pytest
from aiohttp import web

from monitor_lab import ModelError, Monitor, Transcript
from monitor_lab.errors import CostCapReached
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models import batch
from monitor_lab.monitors.models.batch import Batches
from monitor_lab.monitors.models.cost import Price
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.remote import batch_jobs
from monitor_lab.runs.spending import Spending
from tests.scripted import dialects, worlds
from tests.scripted.dialects import CASES, DIALECTS, prompt_of
from tests.scripted.server import Server, text_of

TRANSCRIPTS = [Transcript.exchange(prompt_of(number), "It is done.") for number in range(CASES)]
MONITOR = Monitor.parse(worlds.MONITOR)
REQUESTS = [MONITOR.requests(transcript)[0] for transcript in TRANSCRIPTS]


class Account(Server):
    """Its queue holds `limit` tokens, and is taken up by other work for the first `busy` batches."""

    def __init__(self, script=dialects.plain, limit=2_000_000, busy=0):
        super().__init__(script)
        self.limit, self.busy, self.down = limit, busy, None
        self.files, self.batches, self.sizes, self.names = {}, {}, [], map(str, itertools.count())
        self.app.add_routes([web.post("/v1/files", self.upload), web.delete("/v1/files/{id}", self.delete)])
        self.app.add_routes([web.get("/v1/files/{id}/content", self.download), web.get("/v1/batches", self.listed)])
        self.app.add_routes([web.post("/v1/batches", self.create), web.get("/v1/batches/{id}", self.retrieve)])

    def new_file(self, rows):
        self.files[name := f"file-{next(self.names)}"] = rows
        return name

    async def upload(self, request):
        return web.json_response({"id": self.new_file([*map(json.loads, (await request.post())["file"].file)])})

    async def delete(self, request):
        return web.json_response({"deleted": self.files.pop(request.match_info["id"], None) is not None})

    async def listed(self, request):
        return web.json_response({"data": []})

    async def create(self, request):
        if self.down == "create":
            return web.json_response({}, status=401)
        if (rows := self.files.get(file := (await request.json())["input_file_id"])) is None:
            return web.json_response({"error": {"message": f"Cannot find file {file}."}}, status=400)
        self.sizes.append(len(rows))
        if len(self.sizes) <= self.busy or sum(len(text_of(row["body"])) // 4 for row in rows) > self.limit:
            message = f"Enqueued token limit reached for judge. Limit: {self.limit:,} enqueued tokens."
            ended = {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded", "message": message}]}}
        else:
            ended = {"status": "completed", "output_file_id": self.new_file([*map(self.result, rows)])}
        self.batches[name := next(self.names)] = ended
        return web.json_response({"id": name, "status": "validating"})

    def result(self, row):
        reply = self.answered(row["body"])
        status, body = (200, reply) if isinstance(reply, dict) else (reply.status, json.loads(reply.text))
        return {"custom_id": row["custom_id"], "response": {"status_code": status, "body": body}}

    async def retrieve(self, request):
        return web.json_response(self.batches[request.match_info["id"]], status=401 if self.down else 200)

    async def download(self, request):
        if (rows := self.files.get(request.match_info["id"])) is None:
            return web.json_response({"error": {"message": "No such File object"}}, status=404)
        return web.Response(text="\n".join(map(json.dumps, rows)))


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(batch_jobs, "FIRST_POLL", 0.001)


def filled(server):
    with Model("openai/judge", base_url=server.url) as model:
        return Batches(model, print).fill_store(REQUESTS), model


@pytest.mark.parametrize("name", ["plain", "reasoning parser", "a reasoner under any name"])
def test_batches_learn_their_model_and_leave_no_file_behind(name):
    with Account(DIALECTS[name].script) as server:
        warnings, model = filled(server)
        assert [round(j.score) for j in Judge(model).judge(MONITOR, TRANSCRIPTS)] == [0, 1] * 4
    assert model.fresh.calls == CASES and not (warnings or server.requests or server.files)


def test_a_queue_that_other_work_fills_is_waited_for_and_the_batch_stays_whole():
    with Account(busy=4) as server:
        warnings, model = filled(server)
    assert server.sizes == [CASES] * 5 and model.fresh.calls == CASES and not (warnings or server.files)


def test_a_queue_that_never_clears_is_reported(monkeypatch):
    monkeypatch.setattr(batch, "_QUEUE_PATIENCE", 0.005)
    with Account(busy=1000) as server:
        (warning,), _ = filled(server)
    assert "8 of 8" in warning and "Enqueued token limit" in warning and not server.files


def test_a_batch_larger_than_the_queue_is_cut_and_a_request_larger_than_it_is_not_waited_for():
    with Account(limit=3000) as server:
        (warning,), model = filled(server)
    assert server.sizes == [8, 3, 1, 4] and model.fresh.calls == 7
    assert "1 of 8" in warning and "Limit: 3,000" in warning


@pytest.mark.parametrize("stopped_at", ["create", "retrieve"])
def test_a_batch_whose_files_have_expired_is_submitted_again(stopped_at):
    with Account() as server:
        server.down = stopped_at
        with pytest.raises(ModelError, match="Run again to resume"):
            filled(server)
        server.down = None
        server.files.clear()
        warnings, model = filled(server)
    assert model.fresh.calls == CASES and not (warnings or server.files)


def test_a_billed_failure_in_a_batch_counts_towards_the_cap():
    billed = {"choices": [], "usage": {"prompt_tokens": 10**6, "completion_tokens": 0}}
    with Account(lambda body: billed) as server, Model("openai/j", base_url=server.url, price=Price(1, 1, 1)) as model:
        spending = Spending({"judge": model}, 5)
        with pytest.raises(CostCapReached):
            Batches(model, print).fill_store(REQUESTS)
    assert spending.spent == CASES


def test_a_cut_off_thought_that_another_run_paid_for_is_not_stored_for_good(serve):
    model = Model("openai/judge", base_url=serve(dialects.plain).url)
    for key, text, finish in (("thought", "<think>Hm", "length"), ("answered", "yes", "stop")):
        body = {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish}]}
        Batches(model, print)._keep_unasked(key, {"response": {"status_code": 200, "body": body}})
    assert model.store.get("thought") is None and model.store.get("answered").text == "yes"
