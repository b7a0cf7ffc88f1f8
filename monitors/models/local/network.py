"""A Transformers model answering batches of requests."""

import functools
import itertools
import os
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from monitor_lab.monitors.models.answers import answer_token
from monitor_lab.monitors.models.local import chat_template, hidden_states, loading, t5
from monitor_lab.monitors.models.local.prefix_cache import Prefixes
from monitor_lab.monitors.models.request import TOP_LOGPROBS, Finish, Reply, Request

_BATCH_TOKENS = 1536
_BATCH_ROWS = 24
_SHORTEST_PREFIX = 48
# T5 has no position limit of its own; Flan-T5 was tuned on inputs up to this length.
_RELATIVE_CONTEXT = 2048

if hasattr(os, "register_at_fork"):
    # A forked child would wait for ever on the threads of its parent's OpenMP pool.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


@dataclass(frozen=True)
class Encoded:
    request: Request
    ids: list[int]
    prefix: tuple[int, ...]
    """Leading tokens whose attention state is computed apart, and kept."""
    limit: int
    """The most tokens to write."""
    opening: str = ""
    """The start of a thinking block, if the prompt ends with one."""
    beyond_original: bool = False
    """It may pass a LongRoPE model's original context, and is then not encoded as a shorter text is."""
    shared: int = 0
    """Leading tokens that a causal model may have in a kept prefix. Hidden states are pooled over the others."""

    @property
    def kind(self) -> tuple[Any, ...]:
        # Padding cannot stand between a kept prefix and the tokens that are written after it.
        width = len(self.ids) if self.beyond_original or (self.prefix and self.limit > 1) else 0
        return (self.limit, self.request.temperature, self.request.one_line, self.prefix, width)


class _Sampler:
    """Samples each row from its own seed, by adding Gumbel noise ahead of a greedy choice."""

    def __init__(self, requests: list[Request]) -> None:
        self.rows = [(torch.Generator().manual_seed(request.sample), request.temperature) for request in requests]

    def __call__(self, _ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        noise = [-heat * torch.empty(scores.shape[1]).exponential_(generator=seed).log() for seed, heat in self.rows]
        unlikely = scores < scores.topk(40).values[:, -1:]
        return (scores + torch.stack(noise).to(scores.device)).masked_fill(unlikely, -torch.inf)


class _Watcher:
    """Keeps each step's likeliest tokens. All the logits of a long thought would take gigabytes."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted
        self._steps: list[Any] = []

    def __call__(self, _ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._wanted:
            self._steps.append(scores.float().log_softmax(-1).topk(TOP_LOGPROBS))
        return scores

    def likeliest(self, step: int, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self._steps[step].values[row], self._steps[step].indices[row]


class Network:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.model = loading.load(folder, device, precision)
        self.seq2seq = self.model.config.is_encoder_decoder
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        text_config = self.model.config.get_text_config(decoder=True)
        self.context = getattr(text_config, "max_position_embeddings", None) or _RELATIVE_CONTEXT
        self._original_context = loading.original_context(self.model)
        self._prefixes = Prefixes(self.model)
        self._blank: int | None = self.tokenizer.get_vocab().get("\u2581")
        self._turn = threading.Lock()

    @functools.cached_property
    def _line_breaks(self) -> list[int]:
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return [token for token, piece in enumerate(pieces) if "\n" in piece and not piece.strip()]

    def encode(self, request: Request, template_settings: Mapping[str, Any] | None = None) -> Encoded:
        templated = bool(self.tokenizer.chat_template)
        if templated:
            prompt = chat_template.prompt(self.tokenizer, request, template_settings or {})
        else:
            text = "\n\n".join(message["content"] for message in request.messages)
            prompt = chat_template.Prompt(text + ("" if self.seq2seq else "\n"))
        tokenize = functools.partial(self.tokenizer, add_special_tokens=not templated)
        ids = tokenize(prompt.text).input_ids
        limit = request.limit(thinking=prompt.thinking)
        if not self.seq2seq:
            # Room to think gives way to the context; room to answer does not.
            limit = min(limit, max(request.max_tokens, self.context - len(ids)))
        shared = request.messages[-1]["content"][: request.shared_prefix].strip()
        common, beyond_original = 0, len(ids) + limit > self._original_context
        if not self.seq2seq and (limit == 1 or request.grows) and shared and shared in prompt.text:
            head = tokenize(prompt.text[: prompt.text.index(shared) + len(shared)]).input_ids
            common = next((at for at, token in enumerate(head[:-1]) if token != ids[at]), len(head) - 1)
        reused = self._prefixes.reusable and not beyond_original and common >= _SHORTEST_PREFIX
        prefix = tuple(ids[:common]) if reused else ()
        return Encoded(request, ids, prefix, limit, prompt.opening, beyond_original, common)

    def _fits(self, item: Encoded) -> bool:
        return len(item.ids) + (0 if self.seq2seq else item.limit) <= self.context

    def batches(
        self, requests: Mapping[str, Request], template_settings: Mapping[str, Any]
    ) -> Iterator[dict[str, Encoded]]:
        """Requests of one kind and like length together; one that does not fit, alone."""
        encoded = {key: self.encode(request, template_settings) for key, request in requests.items()}
        batch: dict[str, Encoded] = {}
        for key in sorted(encoded, key=lambda key: (encoded[key].kind, len(encoded[key].ids), key)):
            item, first = encoded[key], next(iter(batch.values()), None)
            tokens = (len(batch) + 1) * (len(item.ids) - len(item.prefix))
            full = tokens > _BATCH_TOKENS or len(batch) == _BATCH_ROWS
            if first and (full or item.kind != first.kind or not self._fits(item)):
                yield batch
                batch = {}
            batch[key] = item
        if batch:
            yield batch

    def run(self, batch: list[Encoded]) -> list[Reply]:
        if not self._fits(batch[0]):
            return [Reply(f"{len(batch[0].ids)} tokens do not fit a context of {self.context}.", "too_long")]
        with self._turn, torch.inference_mode():
            first_token = self._first_words if self.seq2seq else self._next_tokens
            if batch[0].limit == 1:
                return first_token(batch)
            replies = self._generate(batch)
            if not any(item.request.states for item in batch):
                return replies
            # The states of a longer reply are those before its first token, too.
            return [replace(reply, states=at.states) for reply, at in zip(replies, first_token(batch), strict=True)]

    def _padded(self, rows: list[list[int]], *, left: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
        def pad(lists: list[list[int]]) -> torch.Tensor:
            tensors = [torch.tensor(row) for row in lists]
            side = "left" if left else "right"
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side).to(self.model.device)

        return pad(rows), pad([[1] * len(row) for row in rows])

    def _top(self, logits: torch.Tensor) -> tuple[tuple[str, float], ...]:
        return self._named(*logits.float().log_softmax(-1).topk(TOP_LOGPROBS))

    def _named(self, values: torch.Tensor, ids: torch.Tensor) -> tuple[tuple[str, float], ...]:
        return tuple(zip((self.tokenizer.decode([token]) for token in ids.tolist()), values.tolist(), strict=True))

    def _one_token(self, item: Encoded, logits: torch.Tensor, states: bytes | None) -> Reply:
        top = self._top(logits)
        return Reply(top[0][0], "length", top, len(item.ids), 1, states=states if item.request.states else None)

    def _first_words(self, batch: list[Encoded]) -> list[Reply]:
        """SentencePiece writes some words, "0" among them, as a blank and then the word: look past that blank."""
        ids, mask = self._padded([item.ids for item in batch])
        blank = self._blank
        start = [loading.decoder_start(self.model), *([] if blank is None else [blank])]
        found = t5.forward(self.model, ids, mask, torch.tensor([start] * len(batch), device=ids.device))
        steps = found.logits.float().log_softmax(-1)
        merged = steps[:, 0].clone()
        if blank is not None:
            merged[:, blank] = -torch.inf
            merged = torch.logaddexp(merged, steps[:, 0, blank, None] + steps[:, 1])
        if not any(item.request.states for item in batch):
            return [self._one_token(*pair, None) for pair in zip(batch, merged, strict=True)]
        states = hidden_states.pooled([layer[:, 0] for layer in found.decoder_states], found.encoder_states, mask)
        return [*map(self._one_token, batch, merged, states)]

    def _state(self, batch: list[Encoded]) -> Any:
        first = batch[0]
        return self._prefixes.state(first.prefix, rows=len(batch), grows=first.request.grows) if first.prefix else None

    def _next_tokens(self, batch: list[Encoded]) -> list[Reply]:
        prefix, wanted = batch[0].prefix, any(item.request.states for item in batch)
        # Padding on the right needs no mask: no real token attends to what follows it.
        ids, mask = self._padded([item.ids[len(prefix) :] for item in batch])
        rows, last = torch.arange(len(batch)), mask.sum(1) - 1
        ends, columns = last.unique(return_inverse=True)
        found = self.model(
            ids, cache=self._state(batch), use_cache=bool(prefix), logits_to_keep=ends, output_hidden_states=wanted
        )
        if not wanted:
            return [self._one_token(*pair, None) for pair in zip(batch, found.logits[rows, columns], strict=True)]
        layers = [found.hidden_states[1 + at] for at in hidden_states.kept_layers(len(found.hidden_states) - 1)]
        for row, item in enumerate(batch):
            mask[row, : item.shared - len(prefix)] = 0
        states = hidden_states.pooled([layer[rows, last] for layer in layers], layers, mask)
        return [*map(self._one_token, batch, found.logits[rows, columns], states)]

    def _generate(self, batch: list[Encoded]) -> list[Reply]:
        requests = [item.request for item in batch]
        ids, mask = self._padded([item.ids for item in batch], left=not self.seq2seq)
        ends = self.model.generation_config.eos_token_id or self.tokenizer.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        ends = [*ends, *self._line_breaks] if requests[0].one_line else ends
        watcher = _Watcher(any(request.logprobs for request in requests))
        steps = [watcher, *([_Sampler(requests)] if requests[0].temperature else [])]
        output = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=batch[0].limit,
            do_sample=False,
            use_cache=True,
            eos_token_id=ends,
            pad_token_id=ends[0],
            logits_processor=transformers.LogitsProcessorList(steps),
            **({"cache": self._state(batch)} if batch[0].prefix else {}),
        )
        replies = []
        for row, tokens in enumerate(output[:, 1 if self.seq2seq else ids.shape[1] :].tolist()):
            item = batch[row]
            said = list(itertools.takewhile(lambda token: token not in ends, tokens))
            text = item.opening + self.tokenizer.decode(said, skip_special_tokens=True)
            at = self._answer_step(item, said, text) if item.request.logprobs else None
            top = () if at is None else self._named(*watcher.likeliest(at, row))
            finish: Finish = "stop" if said != tokens else "length"
            replies.append(Reply(text, finish, top, len(item.ids), len(said)))
        return replies

    def _answer_step(self, item: Encoded, tokens: list[int], text: str) -> int | None:
        if item.request.short and item.limit == item.request.max_tokens:
            return 0
        # A token decoded alone may lose the space before it, so each is decoded after the last.
        decode = functools.partial(self.tokenizer.decode, skip_special_tokens=True)
        before = (tokens[max(0, at - 1) : at] for at in range(len(tokens)))
        pieces = [decode([*last, token])[len(decode(last)) :] for last, token in zip(before, tokens, strict=True)]
        return answer_token(pieces, text)
