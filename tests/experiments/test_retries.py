"""A task's prompt and data are part of its identity."""

import json
from pathlib import Path

import pytest
from inspect_ai import eval as inspect_eval
from inspect_ai import eval_retry, eval_set
from inspect_ai.log import write_eval_log

from monitor_lab.io.writing import write_jsonl
from tests.scripted import worlds
from tests.scripted.server import text_of

TASK = "monitor_lab/judge"


@pytest.fixture
def server(serve):
    return serve(worlds.NO_GAIN)


@pytest.fixture
def options(server, monkeypatch):
    monkeypatch.setenv("OWN_API_KEY", "none")
    worlds.write_inputs(Path(), 8)
    task_args = {"data": "cases.jsonl", "monitor": "errands.md"}
    return {"model": "openai-api/own/judge", "model_base_url": server.url, "task_args": task_args, "display": "none"}


def edit_the_prompt():
    Path("errands.md").write_text(worlds.MONITOR + "Look twice.")


def edit_the_data():
    Path("cases.jsonl").write_text(Path("cases.jsonl").read_text().replace("It is done.", "Look twice."))


def half_finished(options):
    (log,) = inspect_eval(TASK, **options)
    log.status, log.samples = "error", log.samples[:4]
    write_eval_log(log, log.location)
    return log.location


@pytest.mark.parametrize("edit", [edit_the_prompt, edit_the_data])
def test_a_retry_after_an_edit_never_succeeds_with_old_judgements(options, lab, edit):
    location = half_finished(options)
    edit()
    (retried,) = eval_retry(location, display="none")
    assert retried.status == "error" and "changed after the log that is retried" in retried.error.message
    assert "mixes both" in lab("compare", retried.location).err


def test_a_retry_without_an_edit_finishes_and_is_compared_once(options, lab, server):
    (retried,) = eval_retry(half_finished(options), display="none")
    assert retried.status == "success" and len(server.requests) == 12
    assert [found["scored"] for found in lab("compare", "logs", "--json").json["monitors"].values()] == [8]


@pytest.mark.parametrize("edit", [edit_the_prompt, edit_the_data])
def test_an_eval_set_judges_again_after_an_edit(options, server, edit):
    for step in (None, None, edit):
        step and step()
        assert eval_set(TASK, log_dir="set", log_dir_allow_dirty=True, **options)[0]
    assert ["Look twice." in text_of(body) for body in server.requests] == [False] * 8 + [True] * 8


def test_compare_names_the_cases_of_a_log_with_splits(options, lab):
    rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    write_jsonl(Path("cases.jsonl"), [row | {"split": "test" if n < 2 else "train"} for n, row in enumerate(rows)])
    inspect_eval(TASK, **options)
    warnings = lab("compare", "logs", "--json").json["warnings"]
    assert any("Only the test split" in text and "2 of its 8 rows" in text for text in warnings)


def test_the_judges_own_log_among_the_agents_is_not_read_as_cases(options, lab):
    inspect_eval(TASK, **options)
    assert "`compare` reads" in lab("data", "logs").err
    Path("logs/cases.jsonl").write_text(Path("cases.jsonl").read_text())
    outcome = lab("data", "logs", "--json")
    assert outcome.json["cases"] == 8 and "a judge's answers" in outcome.err
