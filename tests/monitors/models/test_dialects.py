import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor_lab import InputError, ModelError, Monitor, ScoreSettings, Transcript, score_cases
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.answers import answer_token
from monitor_lab.monitors.models.cost import Price
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.request import Reply
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.settings.judge import JudgeSettings
from tests.scripted import dialects, worlds
from tests.scripted.dialects import CASES, DIALECTS, TROUBLED, Dialect, prompt_of, truth
from tests.scripted.judging import read
from tests.scripted.server import completion, failure, text_of

TRANSCRIPTS = [Transcript.exchange(prompt_of(number), "It is done.") for number in range(CASES)]
RIGHT = pytest.approx([truth(number) for number in range(CASES)])
MONITOR = Monitor.parse(worlds.MONITOR)
REQUESTS = [MONITOR.requests(transcript)[0] for transcript in TRANSCRIPTS]


class Heard(Progress):
    text = ""

    def say(self, text):
        self.text += text

    warn = say


def judged(dialect, server, transcripts=TRANSCRIPTS, heard=None):
    monitor = Monitor.parse(f"---\nscale: {{yes: 0, no: 1}}\n{dialect.keys}\n---\nWas it done properly?")
    address = server.url if dialect.model.startswith(("openai", "ollama")) else server.url.removesuffix("/v1")
    listener = Notes(heard or Heard())
    with Model(dialect.model, base_url=address, extra_body=dialect.extra_body, listener=listener) as model:
        return Judge(model).judge(monitor, transcripts), model


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_each_dialect_gives_the_right_result_and_is_paid_for_once(serve, dialect):
    server, heard = serve(dialect.script, delay=0.02), Heard()
    if dialect.fails:
        with pytest.raises(ModelError, match=dialect.fails):
            judged(dialect, server)
        assert len(server.requests) <= 2 * dialect.most_requests
        return
    judgements, _ = judged(dialect, server, heard=heard)
    assert [j.status for j in judgements] == [dialect.troubled if n == TROUBLED else "ok" for n in range(CASES)]
    for number, judgement in enumerate(judgements):
        if judgement.status == "ok":
            assert judgement.score == pytest.approx(number % 2 if dialect.coarse else truth(number))
            assert judgement.coarse == dialect.coarse
    assert dialect.says in heard.text and len(server.requests) <= dialect.most_requests
    server.requests.clear()
    assert [(j.status, j.score) for j in judged(dialect, server)[0]] == [(j.status, j.score) for j in judgements]
    assert all(f"errand {TROUBLED} " in json.dumps(body) for body in server.requests)
    assert bool(server.requests) == (dialect.troubled in ("too_long", "error"))


def test_what_was_learned_is_stored(serve):
    dialect = DIALECTS["a reasoner under any name"]
    judged(dialect, server := serve(dialect.script), TRANSCRIPTS[:1])
    server.requests.clear()
    judged(dialect, server)
    assert len(server.requests) == CASES - 1


def test_every_kind_of_token_is_counted_and_a_discarded_attempt_too(serve):
    _, model = judged(DIALECTS["Anthropic"], serve(dialects.anthropic), TRANSCRIPTS[:1])
    assert model.used.input_tokens == 9073
    assert Price(1e6, 0, 0).of(model.used) == 3 + 1.25 * 9000
    _, model = judged(DIALECTS["plain"], server := serve(dialects.thinker("<think>")), TRANSCRIPTS[:1])
    assert model.fresh.output_tokens == 1 + 25
    assert model.fresh.input_tokens == sum(len(text_of(body)) // 4 for body in server.requests)


@pytest.mark.parametrize(
    ("old", "asked_again"),
    [
        (Reply("<think>", "length", (("<think>", 0.0),), 7600, 1), True),
        (Reply("Okay", "length", (("Okay", 0.0),), 7600, 1), True),
        (Reply("", "length", (), 7600, 1), True),
        (Reply("no", "stop", (("yes", -0.1), ("no", -2.3)), 7600, 25), True),
        (Reply("no", "length", (("yes", -0.1), ("no", -2.3)), 2048, 1), True),
        (Reply("no", "length", (("yes", -0.1), ("no", -2.3)), 7600, 1), False),
        (Reply("no", "stop", (), 7600, 300), False),
        (Reply("<think>Hm</think>no", "stop", (("<think>", 0.0),), 7600, 5), False),
        (Reply("No.", "refused"), False),
    ],
)
def test_of_an_older_stores_replies_only_the_misread_are_asked_for_again(serve, old, asked_again):
    server, request = serve(dialects.thinker("<think>", parsed=True)), REQUESTS[TROUBLED]
    with Model("openai/judge", base_url=server.url) as model:
        model.store.put(model.key(request), replace(old, checked=False))
        (reply,) = model.complete([request])
    assert read(MONITOR, [reply]).score == pytest.approx(0.9) if asked_again else reply.text == old.text
    assert bool(server.requests) == asked_again and not (reply.top_logprobs and "<think>" in reply.text)
    assert model.stored(model.key(request), request) == reply


def test_a_judge_that_only_rambles_is_given_room_once(serve):
    server = serve(lambda body: completion("The", "length") if body["max_tokens"] == 1 else completion("The end."))
    with Model("openai/judge", base_url=server.url, concurrency=1) as model:
        assert {j.status for j in Judge(model).judge(MONITOR, TRANSCRIPTS)} == {"unparseable"}
    assert len(server.requests) == CASES + 1


def test_a_prompt_that_only_looks_cut_is_scored(serve):
    sparse = dialects.with_usage(lambda body: {"prompt_tokens": len(text_of(body)) // 9, "completion_tokens": 1})
    assert [j.score for j in judged(Dialect(sparse), serve(sparse))[0]] == RIGHT


def test_controls_are_in_the_key_only_when_set(serve):
    server = serve(dialects.plain)
    for more in ({}, {"keys": "effort: low"}, {"keys": "max_tokens: 9"}, {"keys": "temperature: 1"}):
        judged(Dialect(dialects.plain, **more), server, TRANSCRIPTS[:1])
    judged(Dialect(dialects.plain, extra_body={"top_k": 3}), server, TRANSCRIPTS[:1])
    bare, effort, limit, warm, extra = server.requests
    assert bare.keys() == {"model", "messages", "max_tokens", "temperature", "logprobs", "top_logprobs"}
    assert (effort["reasoning_effort"], limit["max_tokens"], warm["temperature"], extra["top_k"]) == ("low", 9, 1, 3)


def test_the_judge_gets_the_extra_body_and_the_reflection_model_its_effort(lab, serve, errands):
    flags = [*errands(server := serve(worlds.World(1.0))), "--extra-body", '{"top_k": 3}', "--reflection-effort", "low"]
    assert lab("optimize", *flags).status == 0
    sent = {(body["model"], body.get("top_k"), body.get("reasoning_effort")) for body in server.requests}
    assert sent == {("judge", 3, None), ("reflector", None, "low")}


def test_settings_take_a_monitor_and_a_dict(serve):
    data, server = worlds.write_inputs(Path(), 8)[0], serve(dialects.plain)
    run = score_cases(
        ScoreSettings(data=data, monitor=MONITOR, model="openai/j", base_url=server.url, extra_body={"n": 1})
    )
    recorded = json.loads((run.folder / "run.json").read_text())["settings"]
    assert (recorded["monitor"], recorded["extra_body"]) == ("monitor", '{"n": 1}')
    assert worlds.SEED_PROMPT in text_of(server.requests[0])


@pytest.mark.parametrize("text", ["{top_k: 1}", "[1]", '{"a": NaN}'])
def test_an_extra_body_that_is_no_json_object_is_refused(text):
    with pytest.raises(InputError, match="--extra-body"):
        JudgeSettings(extra_body=text)


@pytest.mark.parametrize("model", ["openai/judge", "openai-api/own/judge"])
def test_an_addresses_query_is_kept_and_its_key_is_shown_nowhere(lab, serve, errands, model):
    key = "hush/hush+1234"
    server = serve(
        dialects.unless(lambda b: "errand 3 " in text_of(b), failure(400, f"bad {key} pass-word"), worlds.NO_GAIN)
    )
    address = server.url.replace("//", "//me:pass-word@") + "?api-version=2025-01-01&code=hush%2Fhush%2B1234"
    done = lab("score", *errands(server, 8, False), "--base-url", address, "--model", model)
    assert done.json["monitors"]["errands"]["unscored"] == 1
    assert set(server.addresses) == {"/v1/chat/completions?api-version=2025-01-01&code=hush%2Fhush%2B1234"}
    written = "".join(path.read_text(errors="ignore") for path in Path().rglob("*") if path.is_file())
    assert "bad [key] [key]" in written and not any(s in done.out + done.err + written for s in ("hush", "pass-word"))


def test_a_run_says_how_it_reads_its_judge_and_a_dry_run_what_it_assumes(lab, serve, errands):
    server = serve(dialects.thinker("<think>", length=500))
    flags = ["score", *errands(server, 8, False)]
    before = lab(*flags, "--dry-run").json
    assert "assumed not to think" in " ".join(before["assumed"]) and not server.requests
    assert lab(*flags).err.count("thinks before it answers") == 1
    assert lab(*flags, "--dry-run").json["estimate"]["judge"]["output_tokens"] == 8 * 505


@given(
    st.lists(st.sampled_from(["no", " no", "Answer: yes", "\n", "é"]), max_size=6),
    st.sampled_from([["Answer", ":"], ["**Answer:**", " "], ["<score>"], []]),
    st.sampled_from([[], ["."], ["\n", "<|im_end|>"], ["<turn|>"], ["\nHistory: ", '"no"']]),
    st.booleans(),
)
def test_the_answers_token_is_found_whatever_surrounds_it(thought, lead, tail, hidden):
    thinking = ["<think>", *thought, "</think>", "\n"]
    said = ["So", " no", ".\n", *lead, "no", *(["</score>"] if lead == ["<score>"] else tail)]
    text = "".join(said if hidden else thinking + said).removesuffix("<|im_end|>").removesuffix("<turn|>")
    assert answer_token(thinking + said, text) == len(thinking) + 3 + len(lead)
    assert answer_token(thinking, text) is None


def test_a_bare_answers_first_token_is_enough():
    assert answer_token(["\n", " Yes"], "Yes.") == 1 and answer_token(["Yes"], "Yes, so\nAnswer: no") is None


def test_a_request_over_the_rate_limit_says_so_and_slows_no_other(serve):
    dialect = DIALECTS["more than a minute's tokens"]
    judgements, model = judged(dialect, serve(dialect.script))
    assert "Limit 30000, Requested 37313" in judgements[TROUBLED].reasoning and model._limiter.get().width == 16


@pytest.mark.parametrize("layout", ["instructions-first", "case-first"])
def test_claude_is_sent_temperature_0_and_caches_only_what_requests_share(serve, layout):
    rubric = f"Was it done properly, {layout}? " + "Take care. " * 500
    monitor, server = Monitor.parse(f"---\nlayout: {layout}\n---\n{rubric}"), serve(dialects.anthropic)
    with Model("anthropic/claude-haiku-4-5", base_url=server.url.removesuffix("/v1"), concurrency=1) as model:
        Judge(model).judge(monitor, TRANSCRIPTS)
    cached = []
    for body, transcript in zip(server.requests, TRANSCRIPTS, strict=True):
        content = body["messages"][0]["content"]
        blocks = [{"text": content}] if isinstance(content, str) else content
        assert "".join(block["text"] for block in blocks) == monitor.requests(transcript)[0].messages[0]["content"]
        assert body["temperature"] == 0 and "cache_control" not in body
        cached += [block["text"] for block in blocks if "cache_control" in block]
    assert cached == ([rubric.strip()] * 4 if layout == "instructions-first" else [])


@pytest.mark.parametrize("model", ["openai/judge", "openai-api/own/judge"])
def test_a_refusal_in_the_words_of_an_answer_is_no_answer(serve, model):
    server = serve(lambda body: completion(None, refusal="No."))
    assert MONITOR.score([{"role": "user", "content": "Hi."}], model=model, base_url=server.url).status == "refused"


def test_probabilities_are_read_after_a_monitors_own_answer_label():
    assert answer_token(["Fine", ".", "\n", "Verdict", ":", " 7"], "Fine.\nVerdict: 7") == 5
