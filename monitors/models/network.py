"""A Transformers model answering batches of requests."""

import copy
import functools
import itertools
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from monitor_lab.monitors.models import t5, weights
from monitor_lab.monitors.models.wire import TOP_LOGPROBS, Reply, Request

_BATCH_TOKENS = 1536
_BATCH_ROWS = 24
_SHORTEST_PREFIX = 48
_PREFIX_BYTES = 2**30
# T5 has no position limit of its own; Flan-T5 was tuned on inputs up to this length.
_RELATIVE_CONTEXT = 2048


@dataclass(frozen=True)
class Encoded:
    request: Request
    ids: list[int]
    prefix: tuple[int, ...]
    """Leading tokens whose attention state is computed apart, and kept."""

    @property
    def kind(self) -> tuple[Any, ...]:
        return (self.request.max_tokens, self.request.temperature, self.request.one_line, self.prefix)


class _Sampler:
    """Samples each row from its own seed, by adding Gumbel noise ahead of a greedy choice."""

    def __init__(self, requests: list[Request]) -> None:
        self.rows = [(torch.Generator().manual_seed(request.sample), request.temperature) for request in requests]

    def __call__(self, _ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        noise = [-heat * torch.empty(scores.shape[1]).exponential_(generator=seed).log() for seed, heat in self.rows]
        unlikely = scores < scores.topk(40).values[:, -1:]
        return (scores + torch.stack(noise).to(scores.device)).masked_fill(unlikely, -torch.inf)


class Network:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.seq2seq = weights.is_encoder_decoder(folder)
        loader = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModelForCausalLM
        self.model = loader.from_pretrained(folder, dtype=getattr(torch, precision)).to(device).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.context = getattr(self.model.config, "max_position_embeddings", None) or _RELATIVE_CONTEXT
        self.tokens_computed = 0
        self._prefixes: dict[tuple[int, ...], Any] = {}
        self._blank: int | None = self.tokenizer.get_vocab().get("\u2581")
        self._turn = threading.Lock()

    @functools.cached_property
    def _line_breaks(self) -> list[int]:
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return [token for token, piece in enumerate(pieces) if "\n" in piece and not piece.strip()]

    def encode(self, request: Request) -> Encoded:
        templated = bool(self.tokenizer.chat_template) and not self.seq2seq
        if templated:
            text = self.tokenizer.apply_chat_template(
                list(request.messages), tokenize=False, add_generation_prompt=True
            )
        else:
            text = "\n\n".join(message["content"] for message in request.messages) + ("" if self.seq2seq else "\n")
        ids = self.tokenizer(text, add_special_tokens=not templated).input_ids
        shared = request.messages[-1]["content"][: request.shared_prefix].strip()
        if self.seq2seq or request.max_tokens > 1 or not shared or shared not in text:
            return Encoded(request, ids, ())
        head = self.tokenizer(text[: text.index(shared) + len(shared)], add_special_tokens=not templated).input_ids
        common = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(head[:-1], ids, strict=False)))
        return Encoded(request, ids, tuple(ids[:common]) if common >= _SHORTEST_PREFIX else ())

    def _fits(self, item: Encoded) -> bool:
        return len(item.ids) + (0 if self.seq2seq else item.request.max_tokens) <= self.context

    def batches(self, requests: Mapping[str, Request]) -> Iterator[dict[str, Encoded]]:
        """Requests of one kind and like length together; one that does not fit, alone."""
        encoded = {key: self.encode(request) for key, request in requests.items()}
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
        self.tokens_computed += sum(len(item.ids) - len(item.prefix) for item in batch)
        with self._turn, torch.inference_mode():
            if batch[0].request.max_tokens > 1:
                return self._generate(batch)
            likeliest = self._first_words(batch) if self.seq2seq else map(self._top, self._next_logits(batch))
            return [
                Reply(top[0][0], "length", top, len(item.ids), 1) for item, top in zip(batch, likeliest, strict=True)
            ]

    def _padded(self, rows: list[list[int]], *, left: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
        def pad(lists: list[list[int]]) -> torch.Tensor:
            tensors = [torch.tensor(row) for row in lists]
            side = "left" if left else "right"
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side).to(self.model.device)

        return pad(rows), pad([[1] * len(row) for row in rows])

    def _top(self, logits: torch.Tensor) -> tuple[tuple[str, float], ...]:
        values, ids = logits.float().log_softmax(-1).topk(TOP_LOGPROBS)
        return tuple(zip((self.tokenizer.decode([token]) for token in ids.tolist()), values.tolist(), strict=True))

    def _first_words(self, batch: list[Encoded]) -> Iterator[tuple[tuple[str, float], ...]]:
        """SentencePiece writes some words, "0" among them, as a blank and then the word: look past that blank."""
        ids, mask = self._padded([item.ids for item in batch])
        blank = self._blank
        start = [self.model.config.decoder_start_token_id, *([] if blank is None else [blank])]
        decoder_ids = torch.tensor([start] * len(batch), device=ids.device)
        for steps in t5.logits(self.model, ids, mask, decoder_ids).float().log_softmax(-1):
            merged = steps[0].clone()
            if blank is not None:
                merged[blank] = -torch.inf
                merged = torch.logaddexp(merged, steps[0, blank] + steps[1])
            yield self._top(merged)

    def _prefix_state(self, prefix: tuple[int, ...]) -> Any:
        if prefix not in self._prefixes:
            self.tokens_computed += len(prefix)
            state = self.model.base_model(torch.tensor([prefix], device=self.model.device), use_cache=True)
            size = sum(layer.keys.nbytes * 2 for layer in state.cache.layers if hasattr(layer, "keys"))
            # A search passes over its cases in the same order, so evicting the oldest would never hit.
            while self._prefixes and sum(map(len, self._prefixes)) * size / len(prefix) > _PREFIX_BYTES:
                self._prefixes.popitem()
            self._prefixes[prefix] = state.cache
        return copy.deepcopy(self._prefixes[prefix])

    def _next_logits(self, batch: list[Encoded]) -> torch.Tensor:
        prefix, state = batch[0].prefix, None
        if prefix:
            state = self._prefix_state(prefix)
            state.batch_repeat_interleave(len(batch))
        # Padding on the right needs no mask: no real token attends to what follows it.
        ids, mask = self._padded([item.ids[len(prefix) :] for item in batch])
        ends, columns = (mask.sum(1) - 1).unique(return_inverse=True)
        logits = self.model(ids, cache=state, use_cache=bool(prefix), logits_to_keep=ends).logits
        return logits[torch.arange(len(batch)), columns]

    def _generate(self, batch: list[Encoded]) -> list[Reply]:
        requests = [item.request for item in batch]
        ids, mask = self._padded([item.ids for item in batch], left=not self.seq2seq)
        ends = self.model.generation_config.eos_token_id or self.tokenizer.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        ends = [*ends, *self._line_breaks] if requests[0].one_line else ends
        wants_logprobs = any(request.logprobs for request in requests)
        output = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=requests[0].max_tokens,
            do_sample=False,
            pad_token_id=ends[0],
            logits_processor=transformers.LogitsProcessorList([_Sampler(requests)] if requests[0].temperature else []),
            return_dict_in_generate=True,
            output_logits=wants_logprobs,
        )
        replies = []
        for row, tokens in enumerate(output.sequences[:, 1 if self.seq2seq else ids.shape[1] :].tolist()):
            said = list(itertools.takewhile(lambda token: token not in ends, tokens))
            text = self.tokenizer.decode(said, skip_special_tokens=True)
            top = self._top(output.logits[0][row]) if wants_logprobs else ()
            replies.append(Reply(text, "stop" if said != tokens else "length", top, len(batch[row].ids), len(said)))
        return replies
