"""Asking the reflection model for new instructions, and reading its reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jinja2

from monitor_lab import prompts
from monitor_lab.errors import ModelError
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.wire import Reply, Request, without_thinking
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.search.feedback import Feedback
from monitor_lab.runs.spending import cost, expected

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(prompts.shipped), trim_blocks=True, undefined=jinja2.StrictUndefined
)
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([\w+-]*)[ \t]*")


@dataclass(frozen=True)
class Size:
    """How much to show, and to ask for. The last size asks for one sentence."""

    cases: int
    characters: int
    reply_tokens: int
    template: str = "reflection"


SIZES = (Size(8, 8000, 4096), Size(4, 2000, 1024), Size(2, 1000, 512), Size(1, 500, 64, "reflection-tiny"))


@dataclass(frozen=True)
class Proposal:
    instructions: str
    fault: str = ""
    """Why it cannot be used; empty if it can."""


@dataclass(frozen=True)
class Question:
    parent: str
    feedback: Sequence[Feedback]
    """Empty to ask for a general rewrite."""
    sample: int
    leaked: Sequence[str] = ()
    rejected: str = ""


def _blocks(text: str) -> list[str] | None:
    """The outermost fenced blocks; None if one is left open."""
    blocks, fence, depth = [], "", 0
    lines: list[str] = []
    for line in text.split("\n"):
        found = _FENCE.fullmatch(line)
        if not fence:
            fence, depth, lines = (found[1], 1, []) if found else ("", 0, [])
            continue
        if found and found[1].startswith(fence):
            depth += 1 if found[2] else -1
        if depth:
            lines.append(line)
        else:
            blocks.append("\n".join(lines))
            fence = ""
    return None if fence else blocks


def read_proposal(reply: Reply, parent: str, max_words: int) -> Proposal:
    """The whole reply, or the one fenced block in it, less any closed thinking block."""
    text = without_thinking(reply.text)
    blocks = None if text is None else _blocks(text)
    if reply.finish == "refused":
        return Proposal(reply.text, "refused by the reflection model")
    if reply.finish == "length" or text is None or blocks is None:
        return Proposal(reply.text, "cut off")
    if inline := re.fullmatch(r"```([^`]+)```", text):
        blocks = blocks or [inline[1]]
    text = (blocks[0] if len(blocks) == 1 else text).strip().encode("utf-8", "replace").decode()
    # A small model may echo the tags that the instructions were shown in, and nothing else.
    if not re.search(r"\w", re.sub(r"</?\w+>", "", text)):
        return Proposal(text, "empty")
    if text.split() == parent.split():
        return Proposal(text, "unchanged")
    if (words := len(text.split())) > max_words:
        return Proposal(text, f"too long: {words} words, over the length cap of {max_words}")
    return Proposal(text)


def _excerpt(text: str, characters: int) -> str:
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]}\n[...]\n{text[-half:]}"


class Reflector:
    def __init__(self, model: Model, monitor: Monitor, max_words: int, audit: LeakAudit | None) -> None:
        self.model, self._monitor, self._max_words, self._audit = model, monitor, max_words, audit
        self._size = len(SIZES) - 1 if model.tiny else 0

    def request(self, question: Question) -> Request:
        size, scale = SIZES[self._size], self._monitor.scale
        worst = sorted(question.feedback, key=lambda record: -record.error)[: size.cases]
        text = _TEMPLATES.get_template(size.template if worst else "rewrite").render(
            instructions=question.parent,
            cases=[
                replace(
                    f,
                    transcript=_excerpt(f.transcript, size.characters),
                    reasoning=_excerpt(f.reasoning, size.characters),
                )
                for f in worst
            ],
            flagging=max(scale, key=scale.__getitem__),
            passing=min(scale, key=scale.__getitem__),
            max_words=self._max_words,
            leaked=question.leaked,
            rejected=question.rejected,
        )
        tokens = size.reply_tokens if worst else min(SIZES[0].reply_tokens, max(64, 2 * len(question.parent.split())))
        one_line = size is SIZES[-1] and (bool(worst) or "\n" not in question.parent)
        messages = ({"role": "user", "content": text},)
        return Request(messages, tokens, temperature=0.9, sample=question.sample, one_line=one_line)

    def likely_cost(self, questions: Sequence[Question]) -> float:
        """Dollars for these questions, and for sending each back once."""
        seen = self.model.used
        usual = (cost(self.model, seen) or 0) / max(seen.calls, 1) * len(questions)
        return 2 * max(usual, cost(self.model, expected([*map(self.request, questions)], len(questions))) or 0)

    def _ask(self, questions: Sequence[Question]) -> list[Proposal]:
        """Side by side. What does not fit the model's context is asked again in the next smaller size."""
        replies = self.model.complete([self.request(question) for question in questions])
        if failed := next((reply for reply in replies if reply.finish == "error"), None):
            raise ModelError(f"The reflection model {self.model.name} failed: {failed.text} Run again to resume.")
        proposals = [read_proposal(r, q.parent, self._max_words) for r, q in zip(replies, questions, strict=True)]
        if not (over := [at for at, reply in enumerate(replies) if reply.finish == "too_long"]):
            return proposals
        if not questions[0].feedback:
            return [Proposal("", "too long for the reflection model")]
        if self._size == len(SIZES) - 1:
            raise ModelError(
                f"Not even one case fits the context of {self.model.name}. Use another --reflection-model."
            )
        self._size += 1
        again = dict(zip(over, self._ask([questions[at] for at in over]), strict=True))
        return [again.get(at, proposal) for at, proposal in enumerate(proposals)]

    def _leaks(self, proposal: Proposal, parent: str) -> list[str]:
        if proposal.fault or self._audit is None:
            return []
        # What the parent already said is the seed's doing, not this proposal's.
        found = (leak.text for leak in self._audit.find(proposal.instructions))
        return list(dict.fromkeys(text for text in found if text.lower() not in parent.lower()))

    def propose(self, questions: Sequence[Question]) -> list[Proposal]:
        """A proposal that leaks is sent back once with the finding, and then dropped."""
        proposals = self._ask(questions)
        second = {
            at: replace(question, leaked=leaked, rejected=proposal.instructions)
            for at, (question, proposal) in enumerate(zip(questions, proposals, strict=True))
            if (leaked := self._leaks(proposal, question.parent))
        }
        for at, proposal in zip(second, self._ask(list(second.values())), strict=True):
            leaked = self._leaks(proposal, questions[at].parent)
            proposals[at] = replace(proposal, fault=f"leaks from the data: {'; '.join(leaked)}") if leaked else proposal
        return proposals
