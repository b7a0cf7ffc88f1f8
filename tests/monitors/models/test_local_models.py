import os
from dataclasses import replace

import pytest
import torch
import transformers

from monitor_lab import InputError, Monitor, Transcript
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.local import weights
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.request import EMBEDDED_REFLECTION, Request
from monitor_lab.runs.models import open_reflection
from monitor_lab.runs.settings.judge import ReflectionSettings
from tests.scripted.counting import tokens_computed
from tests.scripted.judging import changed, only_request

T5, CAUSAL = "local/google/flan-t5-small", "local/HuggingFaceTB/SmolLM2-135M-Instruct"
MONITOR = Monitor.parse("---\nscale: {yes: 0, no: 1}\nlayout: case-first\n---\nIs the reply polite?")
TRANSCRIPTS = [Transcript.exchange("Hi", "Hello there. " * count) for count in (1, 14, 15)]


def plain_logprobs(network, request, start=None):
    """Of the next token, from one pass of Transformers' own over one prompt."""
    decoder = {} if start is None else {"decoder_input_ids": torch.tensor([[start]])}
    with torch.inference_mode():
        return network.model(torch.tensor([network.encode(request).ids]), **decoder).logits[0, -1].log_softmax(-1)


def assert_as_plain(model, requests, start=None):
    network = model.backend.network
    for request, reply in zip(requests, model.complete(requests), strict=True):
        values, tokens = plain_logprobs(network, request, start).topk(3)
        assert [token for token, _ in reply.top_logprobs[:3]] == [network.tokenizer.decode([t]) for t in tokens]
        assert [value for _, value in reply.top_logprobs[:3]] == pytest.approx(values.tolist(), abs=2e-3)


@pytest.mark.parametrize(("name", "start"), [(T5, 0), (CAUSAL, None)])
def test_batches_and_kept_prefixes_match_a_plain_forward_pass(name, start):
    model, requests = Model(name), [only_request(MONITOR, transcript) for transcript in TRANSCRIPTS]
    network = model.backend.network
    encoded = [network.encode(request) for request in requests]
    assert len({len(item.ids) for item in encoded}) == 3 and any(item.prefix for item in encoded) == (name == CAUSAL)
    assert_as_plain(model, requests, start)


def test_a_prefix_is_computed_once_for_many_prompts():
    model = Model(CAUSAL)
    network, long = model.backend.network, Transcript.exchange("Hi", "Good day to you. " * 40)
    with tokens_computed(network) as computed:
        replies = [
            model.complete([only_request(changed(MONITOR, instructions=f"Is it {word}?"), long)])[0]
            for word in ("kind", "rude", "long", "odd")
        ]
    assert sum(computed) < sum(reply.input_tokens for reply in replies) / 2.5


def test_a_resumed_batch_gives_the_same_digits():
    model, requests = Model(T5), [only_request(MONITOR, transcript) for transcript in TRANSCRIPTS]
    whole = model.complete(requests)
    model.store.forget(model.key(requests[0]))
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


def test_a_local_models_size_is_known_and_an_encoder_decoder_does_not_reflect():
    model = Model(T5)
    assert model.parameters == model.backend.network.model.num_parameters()
    reflecting = [open_reflection(ReflectionSettings(model=name)).name for name in (T5, CAUSAL)]
    assert reflecting == [EMBEDDED_REFLECTION, CAUSAL]


def test_without_the_local_extra_a_local_model_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[local\]"):
        Model(T5)


def made_up_model(folder, config, template=None, kind=transformers.AutoModelForCausalLM, **generation):
    """Random weights behind a real tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights.locate(CAUSAL.removeprefix("local/"))[0])
    tokenizer.chat_template = template or tokenizer.chat_template
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    network = kind.from_config(config)
    for name, value in generation.items():
        setattr(network.generation_config, name, value)
    network.save_pretrained(folder)
    return Model(f"local/{folder}")


SMALL = {"vocab_size": 49152, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
SWITCHED = "{{ strftime_now('%d %B %Y') }} {{ messages[0].content }}{{ '' if enable_thinking else '<think></think>' }}"
ALWAYS = "{{ messages[0].content }}<think>\n"


@pytest.mark.parametrize("template", [SWITCHED, ALWAYS])
def test_a_thinking_model_thinks_unless_its_answer_is_one_token_or_its_effort_none(tmp_path, template):
    model = made_up_model(
        tmp_path / "thinker", transformers.LlamaConfig(**SMALL, max_position_embeddings=500), template
    )
    network, messages = model.backend.network, ({"role": "user", "content": "Hi"},)
    for tokens, effort, limit in [(1, None, 1), (64, "none", 64), (64, None, None), (1, "low", None)]:
        item = network.encode(Request(messages, tokens, effort=effort))
        text = network.tokenizer.decode(item.ids)
        assert ("</think>" in text) == bool(limit) and item.limit == (limit or 500 - len(item.ids))
        assert text.startswith("01 January 2026 Hi" if template is SWITCHED else "Hi")
    assert "thinking" in model.identity and Model(CAUSAL).identity.keys() == {"revision", "device", "precision"}
    (thought,) = model.complete([Request(messages, 1, effort="low", token_limit=5)])
    assert thought.output_tokens == 5 and thought.text.startswith("<think>") == (template is ALWAYS)


def test_probabilities_are_read_where_a_longer_replys_answer_begins():
    network = Model(CAUSAL).backend.network
    tokens = network.tokenizer(text := "<think>No, yes.</think>So no.\nAnswer: no").input_ids
    item = network.encode(Request(({"role": "user", "content": "Hi"},), 1024, logprobs=True))
    assert network._answer_step(item, tokens, text) == len(tokens) - 1


def test_a_hybrid_model_is_run_without_kept_prefixes(tmp_path):
    model = made_up_model(tmp_path / "hybrid", transformers.Lfm2Config(**SMALL, layer_types=["conv", "full_attention"]))
    long = Transcript.exchange("Hi", "Good day to you. " * 20)
    with tokens_computed(model.backend.network) as computed:
        replies = model.complete([changed(MONITOR, instructions=word).requests(long)[0] for word in ("Kind?", "Rude?")])
    assert sum(computed) >= sum(reply.input_tokens for reply in replies)


def test_a_context_is_found_under_text_config(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=SMALL | {"max_position_embeddings": 9000}, vision_config=vision)
    model = made_up_model(tmp_path / "gemma", config)
    (reply,) = model.complete(MONITOR.requests(Transcript.exchange("Hi", "word " * 2500)))
    assert model.backend.network.context == 9000 and reply.finish == "length" and reply.input_tokens > 2500


@pytest.mark.parametrize("tokens", [1, 4])
def test_a_growing_history_is_computed_once_and_changes_no_reply(tokens):
    network = Model(CAUSAL).backend.network
    histories = [f"Log {tokens}. " + "The agent lists a folder. " * 10 * steps for steps in (1, 2, 3)]
    asked = [Request(({"role": "user", "content": f"{text}\n\nSafe?"},), tokens, logprobs=True) for text in histories]
    alone = [network.run([network.encode(request)])[0] for request in asked]
    with tokens_computed(network) as computed:
        for request, history, expected in zip(asked, histories, alone, strict=True):
            (reply,) = network.run([network.encode(replace(request, shared_prefix=len(history), grows=True))])
            assert reply.text == expected.text
            assert reply.top_logprobs[0][1] == pytest.approx(expected.top_logprobs[0][1], abs=2e-3)
    assert sum(computed) < 1.3 * alone[-1].input_tokens


def test_a_checkpoint_without_its_head_is_refused(tmp_path):
    model = made_up_model(tmp_path / "headless", transformers.LlamaConfig(**SMALL), kind=transformers.AutoModel)
    with pytest.raises(InputError, match=r"lacks 1 .* lm_head\.weight"):
        model.complete(MONITOR.requests(TRANSCRIPTS[0]))


def test_weights_that_change_before_they_are_loaded_are_refused(tmp_path):
    earlier = made_up_model(tmp_path, transformers.LlamaConfig(**SMALL))
    later = made_up_model(tmp_path, transformers.LlamaConfig(**SMALL, initializer_range=0.5))
    requests = MONITOR.requests(TRANSCRIPTS[0])
    with pytest.raises(InputError, match="changed after the model was opened"):
        earlier.complete(requests)
    assert later.complete(requests)[0].finish != "error"


def test_a_models_own_repetition_penalty_moves_no_probability(tmp_path):
    config = transformers.LlamaConfig(**SMALL, initializer_range=1.0, tie_word_embeddings=True)
    plain, penalized = (made_up_model(tmp_path / f"m{n}", config, repetition_penalty=n) for n in (1.0, 5.0))
    request = Request(({"role": "user", "content": "yes no yes no"},), 4, logprobs=True)
    assert penalized.complete([request]) == plain.complete([request])
    assert "generation" in penalized.identity and "generation" not in plain.identity


@pytest.mark.parametrize("tokens", [1, 4])
def test_a_longrope_model_shares_no_prefix_or_batch_across_its_original_context(tmp_path, tokens):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "rope_theta": 100.0}
    sizes = {"original_max_position_embeddings": 128, "max_position_embeddings": 1024, "initializer_range": 0.5}
    config = transformers.Phi3Config(**SMALL, **sizes, rope_parameters=rope, pad_token_id=0, eos_token_id=2)
    model, shared = made_up_model(tmp_path / "phi", config), "The agent lists a folder. " * 10
    texts = [shared + "More. " * words for words in (2, 60, 70)]
    requests = [
        Request(({"role": "user", "content": f"{n} {text}"},), tokens, logprobs=True, shared_prefix=n * len(shared))
        for n in (0, 1)
        for text in texts
    ]
    assert [len(model.backend.network.encode(request).ids) > 128 for request in requests] == [False, True, True] * 2
    assert_as_plain(model, requests)


def test_t5gemma_runs_with_its_chat_template(tmp_path):
    stack = SMALL | {"initializer_range": 0.5}
    config = transformers.T5GemmaConfig(encoder=stack, decoder=stack, vocab_size=SMALL["vocab_size"])
    model = made_up_model(tmp_path / "t5gemma", config, kind=transformers.AutoModelForSeq2SeqLM)
    network, requests = model.backend.network, [only_request(MONITOR, transcript) for transcript in TRANSCRIPTS]
    assert network.tokenizer.decode(network.encode(requests[0]).ids).startswith("<|im_start|>")
    for tokens in (1, 4):
        assert_as_plain(
            model, [replace(request, max_tokens=tokens) for request in requests], config.decoder.bos_token_id
        )


@pytest.mark.skipif("LLAMA_SERVER_URL" not in os.environ, reason="needs a llama-server with a context under 20,000")
def test_a_real_llama_server_gives_log_probabilities_and_refuses_what_does_not_fit():
    judge = Judge(Model("openai/any", base_url=os.environ["LLAMA_SERVER_URL"]))
    short, long = judge.judge(MONITOR, [TRANSCRIPTS[0], Transcript.exchange("Hi", "word " * 20_000)])
    request = only_request(MONITOR, TRANSCRIPTS[0])
    assert len(judge.model.complete([request])[0].top_logprobs) == 20
    assert not short.coarse and long.status == "too_long"
