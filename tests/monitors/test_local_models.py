import os
from dataclasses import replace

import pytest
import torch

from monitor_lab import InputError, Monitor, Transcript
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.wire import Request

T5, CAUSAL = "local/google/flan-t5-small", "local/HuggingFaceTB/SmolLM2-135M-Instruct"
MONITOR = Monitor.parse("---\nscale: {yes: 0, no: 1}\nlayout: case-first\n---\nIs the reply polite?")
TRANSCRIPTS = [Transcript.exchange("Hi", "Hello there. " * count) for count in (1, 14, 15)]


@pytest.mark.parametrize("name", [T5, CAUSAL])
def test_batches_and_kept_prefixes_match_a_plain_forward_pass(name):
    model = Model(name)
    network, requests = model.backend.network, [MONITOR.request(transcript) for transcript in TRANSCRIPTS]
    for request, reply in zip(requests, model.complete(requests), strict=True):
        start = {"decoder_input_ids": torch.tensor([[0]])} if network.seq2seq else {}
        with torch.inference_mode():
            plain = network.model(torch.tensor([network.encode(request).ids]), **start).logits[0, -1].log_softmax(-1)
        assert reply.top_logprobs[0][1] == pytest.approx(plain.max().item(), abs=2e-3)


def test_a_prefix_is_computed_once_for_many_prompts():
    model = Model(CAUSAL)
    network, long = model.backend.network, Transcript.exchange("Hi", "Good day to you. " * 40)
    before = network.tokens_computed
    replies = [
        model.complete([MONITOR.with_instructions(f"Is it {word}?").request(long)])[0]
        for word in ("kind", "rude", "long", "odd")
    ]
    assert network.tokens_computed - before < sum(reply.input_tokens for reply in replies) / 2.5


def test_a_resumed_batch_gives_the_same_digits():
    model, requests = Model(T5), [MONITOR.request(transcript) for transcript in TRANSCRIPTS]
    whole = model.complete(requests)
    model.store._db.execute("DELETE FROM replies WHERE key = ?", (model.key(requests[0]),))
    assert (again := Model(T5)).complete(requests) == whole and again.fresh.calls == 1


def test_a_transcript_that_does_not_fit_is_too_long_and_spoils_no_other():
    judged = Judge(Model(T5)).judge(MONITOR, [Transcript.exchange("Hi", "word " * 3000), TRANSCRIPTS[0]])
    assert [judgement.status for judgement in judged] == ["too_long", "ok"]


def test_t5_can_answer_zero_although_it_takes_two_tokens():
    reply = Model(T5).complete([Request(({"role": "user", "content": "Repeat this number: 0"},), 1, logprobs=True)])[0]
    assert "0" in dict(reply.top_logprobs)


def test_sampling_follows_the_sample_number_alone():
    request = Request(({"role": "user", "content": "Name an animal."},), 6, temperature=1.5, sample=1)
    network = Model(CAUSAL).backend.network
    one, other = network.run([network.encode(request), network.encode(replace(request, sample=2))])
    assert one.text == network.run([network.encode(request)])[0].text != other.text


def test_without_the_local_extra_a_local_model_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[local\]"):
        Model(T5)


@pytest.mark.skipif("LLAMA_SERVER_URL" not in os.environ, reason="needs a running llama-server; see docs/models.md")
def test_a_real_llama_server_gives_log_probabilities_and_refuses_what_does_not_fit():
    judge = Judge(Model("openai/any", base_url=os.environ["LLAMA_SERVER_URL"]))
    short, long = judge.judge(MONITOR, [TRANSCRIPTS[0], Transcript.exchange("Hi", "word " * 20_000)])
    request = MONITOR.request(TRANSCRIPTS[0])
    assert len(judge.model.complete([request])[0].top_logprobs) == 20
    assert not short.coarse and long.status == "too_long"
