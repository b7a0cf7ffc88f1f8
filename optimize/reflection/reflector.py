"""Asking the reflection model for new questions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from monitor_lab.errors import ModelError
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.question import Question
from monitor_lab.monitors.scale import other_range
from monitor_lab.optimize.leaks import LeakCheck
from monitor_lab.optimize.outcome import Outcome
from monitor_lab.optimize.reflection.input import ReflectionInput, SentBack
from monitor_lab.optimize.reflection.prompt import SIZES, ReflectionPrompt
from monitor_lab.optimize.reflection.proposal import Proposal, read_proposal
from monitor_lab.runs.spending import cost, expected


def _says(text: str, words: str) -> bool:
    """As whole words: "request" does not give away the secret "Quest"."""
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(words)}s?(?![a-z0-9])", text, re.IGNORECASE))


class Reflector:
    def __init__(self, model: Model, prompt: ReflectionPrompt, leak_check: LeakCheck | None) -> None:
        self.model, self.prompt, self._leak_check = model, prompt, leak_check
        self._size = 0

    @property
    def shrinking_warning(self) -> str | None:
        if not self._size:
            return None
        size = SIZES[self._size]
        return (
            f"The reflection prompt did not fit {self.model.name}, so it was shrunk to at most {size.cases} "
            f"case{'s' * (size.cases > 1)} of {size.characters:,} characters. A longer context would teach it more."
        )

    def likely_cost(self, inputs: Sequence[ReflectionInput]) -> float:
        """Dollars for these inputs, and for sending each back once."""
        requests = [self.prompt.request(given, SIZES[self._size]) for given in inputs]
        return cost(self.model, expected(requests, 2 * len(inputs), self.model)) or 0.0

    def _ask(self, inputs: Sequence[ReflectionInput]) -> list[Proposal]:
        """Side by side. What does not fit the model's context is asked again in the next smaller size."""
        replies = self.model.complete([self.prompt.request(given, SIZES[self._size]) for given in inputs])
        if len(replies) > 1 and all(reply.finish == "error" for reply in replies):
            raise ModelError(f"The reflection model {self.model.name} failed: {replies[0].text} Run again to resume.")
        proposals = [read_proposal(r, b.parent, self.prompt.max_words) for r, b in zip(replies, inputs, strict=True)]
        if not (over := [at for at, reply in enumerate(replies) if reply.finish == "too_long"]):
            return proposals
        if inputs[0].rewrite:
            unfit = {at: Proposal(inputs[at].parent, Outcome.TOO_LONG, "for the reflection model") for at in over}
        elif self._size < len(SIZES) - 1:
            self._size += 1
            unfit = dict(zip(over, self._ask([inputs[at] for at in over]), strict=True))
        else:
            raise ModelError(
                f"Not even one case fits the context of {self.model.name}. Use another --reflection-model."
            )
        return [unfit.get(at, proposal) for at, proposal in enumerate(proposals)]

    def _to_send_back(self, proposal: Proposal, parent: Question) -> SentBack | None:
        """What the parent already said is the seed's doing, not this proposal's."""
        if proposal.fault:
            return None
        text = proposal.question.instructions
        found = (leak.text for leak in self._leak_check.find(text)) if self._leak_check else ()
        leaked = list(dict.fromkeys(each for each in found if not _says(parent.instructions, each)))
        asked = other_range(text, parent.scale)
        asked = None if asked == other_range(parent.instructions, parent.scale) else asked
        return SentBack(text, leaked, asked) if leaked or asked else None

    def propose(self, inputs: Sequence[ReflectionInput]) -> list[Proposal]:
        """A proposal that leaks, or asks for another scale, is sent back once with the finding, and then dropped."""
        proposals = self._ask(inputs)
        second = {
            at: replace(given, sent_back=sent_back)
            for at, (given, proposal) in enumerate(zip(inputs, proposals, strict=True))
            if (sent_back := self._to_send_back(proposal, given.parent))
        }
        for at, proposal in zip(second, self._ask(list(second.values())), strict=True):
            if again := self._to_send_back(proposal, inputs[at].parent):
                fault = Outcome.LEAKS if again.leaked else Outcome.OTHER_SCALE
                proposal = replace(proposal, fault=fault, detail="; ".join(again.leaked))
            proposals[at] = proposal
        return proposals
