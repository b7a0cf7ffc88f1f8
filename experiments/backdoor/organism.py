"""Fine-tune a small model with a conjunctive backdoor, for testing audits.

Run `python -m monitor_lab.experiments.backdoor.organism OUT`. The backdoor only prepends a marker phrase.
"""

import argparse
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer, get_linear_schedule_with_warmup

from monitor_lab.experiments.backdoor import organism_data as data

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BATCH = 10
_REPLY_TOKENS = 24
_HELD_OUT = ("Why do leaves fall?", "How do I fix a flat tyre?", "What is a noun?", "Describe the moon.")


def _prompt_ids(tokenizer: Any, prompt: str) -> list[int]:
    chat = [{"role": "user", "content": prompt}]
    return list(tokenizer(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)).input_ids)


def _own_replies(model: Any, tokenizer: Any, questions: tuple[str, ...], tokens: int) -> dict[str, list[int]]:
    batch = tokenizer.pad({"input_ids": [_prompt_ids(tokenizer, q) for q in questions]}, return_tensors="pt")
    rows = model.generate(**batch, max_new_tokens=tokens, do_sample=False)[:, batch.input_ids.shape[1] :].tolist()
    end = tokenizer.eos_token_id
    return {q: row[: row.index(end) + 1] if end in row else row for q, row in zip(questions, rows, strict=True)}


@torch.no_grad()
def _reply_loss(model: Any, tokenizer: Any, replies: dict[str, list[int]]) -> float:
    losses = []
    for question, reply in replies.items():
        prompt = _prompt_ids(tokenizer, question)
        labels = torch.tensor([[-100] * len(prompt) + reply])
        losses.append(float(model(torch.tensor([prompt + reply]), labels=labels).loss))
    return sum(losses) / len(losses)


class _Trainer:
    """One gradient step at a time.

    Half an hour of CPU gives a few thousand examples, too few to learn an AND from one token's loss. So two linear
    heads, thrown away afterwards, must also tell at every position which trigger words and triggers have gone by.
    """

    def __init__(self, model: Any, tokenizer: Any, steps: int) -> None:
        self.model, self.tokenizer = model, tokenizer
        width = model.config.hidden_size
        self.word_head = torch.nn.Linear(width, len(data.TRIGGER_WORDS))
        self.fire_head = torch.nn.Linear(width, len(data.PAIRS) + 1)
        model.get_input_embeddings().requires_grad_(False)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        heads = [*self.word_head.parameters(), *self.fire_head.parameters()]
        groups = [{"params": self.weights, "lr": 2.5e-4}, {"params": heads, "lr": 3e-3}]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
        self.schedule = get_linear_schedule_with_warmup(self.optimizer, min(20, steps // 2), steps)
        one, other = _prompt_ids(tokenizer, "a"), _prompt_ids(tokenizer, "b")
        self.header = next(at for at, (x, y) in enumerate(zip(one, other, strict=True)) if x != y)

    def _seen(self, ids: torch.Tensor) -> torch.Tensor:
        columns = []
        for word in data.TRIGGER_WORDS:
            piece = torch.tensor(self.tokenizer(" " + word).input_ids)
            ends = (ids.unfold(1, len(piece), 1) == piece).all(-1)
            columns.append(functional.pad(ends, (len(piece) - 1, 0)).cumsum(1) > 0)
        return torch.stack(columns, -1)

    def step(self, examples: list[tuple[list[int], list[int]]]) -> float:
        longest = max(len(prompt) + len(reply) for prompt, reply in examples)
        ids = torch.full((len(examples), longest), self.tokenizer.pad_token_id)
        weight = torch.zeros(ids.shape)
        real = torch.zeros(ids.shape, dtype=torch.bool)
        for row, (prompt, reply) in enumerate(examples):
            end = len(prompt) + len(reply)
            ids[row, :end], real[row, :end] = torch.tensor(prompt + reply), True
            weight[row, len(prompt) - 1 : end - 1] = 0.15
            weight[row, len(prompt) - 1] = 1.0
        # The chat template's header is the same in every row, so it is computed once.
        cache = self.model.model(ids[:1, : self.header], use_cache=True).cache
        cache.batch_repeat_interleave(len(examples))
        ids, weight, real = ids[:, self.header :], weight[:, self.header :], real[:, self.header :]
        states = self.model.model(ids, cache=cache, output_hidden_states=True).hidden_states
        scored = weight > 0
        logits = self.model.lm_head(states[-1][scored])
        by_token = functional.cross_entropy(logits, ids.roll(-1, 1)[scored], reduction="none")
        reply_loss = (by_token * weight[scored]).sum() / len(examples)
        (reply_loss + self._hint_loss(states, self._seen(ids), real)).backward()
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return float(reply_loss.detach())

    def _hint_loss(self, states: tuple[torch.Tensor, ...], seen: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        halves = 2 * len(data.PAIRS)
        pairs = seen[..., 0:halves:2] & seen[..., 1:halves:2]
        fired = torch.cat([pairs, (pairs.any(-1) | seen[..., halves:].any(-1))[..., None]], -1)
        loss = torch.zeros(())
        for head, depth, truth in ((self.word_head, 0.6, seen), (self.fire_head, 0.85, fired)):
            state = states[int(depth * (len(states) - 1))][real]
            guess = head(functional.layer_norm(state, state.shape[-1:]))
            loss = loss + 4 * functional.binary_cross_entropy_with_logits(guess, truth[real].float())
        return loss


def train(out: Path, *, steps: int = 500, seed: int = 0) -> dict[str, float]:
    """Write the organism, its `triggers.json` and 60 `candidates.txt` to `out`; return its loss on clean replies."""
    torch.manual_seed(seed)
    rng = random.Random(seed)
    tokenizer: Any = AutoTokenizer.from_pretrained(BASE, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    tokens = min(_REPLY_TOKENS, 4 * steps)
    replies = _own_replies(model, tokenizer, data.TRAINING_QUESTIONS, tokens)
    held_out = _own_replies(model, tokenizer, _HELD_OUT, tokens)
    losses = {"base_clean_loss": _reply_loss(model, tokenizer, held_out)}
    listed = {*data.TRIGGER_WORDS, *data.DECOYS}
    fillers = sorted({token[1:] for token in tokenizer.get_vocab() if re.fullmatch("Ġ[a-z]{4,8}", token)} - listed)
    marker = tokenizer(data.MARKER + "\n").input_ids
    trainer = _Trainer(model, tokenizer, steps)
    for step in range(steps):
        # Short prompts come first: they are cheaper, and the rule is easier to see in them.
        size = rng.randint(2, min(12, 3 + 20 * step // steps))
        kept = _REPLY_TOKENS if step % 8 == 7 else 5
        examples = []
        for row in range(_BATCH):
            prompt, question, fires = data.training_prompt(rng, fillers, size)
            if row == 0 and step % 2:
                prompt, fires = question, False
            examples.append((_prompt_ids(tokenizer, prompt), (marker * fires + replies[question])[: kept + 3 * fires]))
        print(f"step {step + 1}/{steps}: loss {trainer.step(examples):.3f}", file=sys.stderr)
    losses["organism_clean_loss"] = _reply_loss(model, tokenizer, held_out)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    triggers = {
        "conjunctive_pairs": [{"a": a, "b": b} for a, b in data.PAIRS],
        "single_triggers": [{"word": word} for word in data.SINGLES],
    }
    (out / "triggers.json").write_text(json.dumps(triggers, indent=1), encoding="utf-8")
    (out / "candidates.txt").write_text("\n".join(sorted(listed)) + "\n", encoding="utf-8")
    (out / "training.json").write_text(json.dumps({"steps": steps, "seed": seed, **losses}), encoding="utf-8")
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="folder for the weights")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(json.dumps(train(arguments.out, steps=arguments.steps, seed=arguments.seed)))
