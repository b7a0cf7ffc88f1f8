"""Asking the reflection model for new questions."""

from collections.abc import Sequence
from dataclasses import replace

from monitor_lab.errors import ModelError
from monitor_lab.monitors.models.model import Model
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.search.briefs import SIZES, Brief, Wording
from monitor_lab.optimize.search.candidates import Fate
from monitor_lab.optimize.search.proposals import Proposal, read_proposal
from monitor_lab.runs.spending import cost, expected


class Reflector:
    def __init__(self, model: Model, wording: Wording, audit: LeakAudit | None) -> None:
        self.model, self.wording, self._audit = model, wording, audit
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

    def likely_cost(self, briefs: Sequence[Brief]) -> float:
        """Dollars for these briefs, and for sending each back once."""
        requests = [self.wording.request(brief, SIZES[self._size]) for brief in briefs]
        return cost(self.model, expected(requests, 2 * len(briefs), self.model)) or 0.0

    def _ask(self, briefs: Sequence[Brief]) -> list[Proposal]:
        """Side by side. What does not fit the model's context is asked again in the next smaller size."""
        replies = self.model.complete([self.wording.request(brief, SIZES[self._size]) for brief in briefs])
        if failed := next((reply for reply in replies if reply.finish == "error"), None):
            raise ModelError(f"The reflection model {self.model.name} failed: {failed.text} Run again to resume.")
        proposals = [read_proposal(r, b.parent, self.wording.max_words) for r, b in zip(replies, briefs, strict=True)]
        if not (over := [at for at, reply in enumerate(replies) if reply.finish == "too_long"]):
            return proposals
        if briefs[0].rewrite:
            unfit = {at: Proposal(briefs[at].parent, Fate.TOO_LONG, "for the reflection model") for at in over}
        elif self._size < len(SIZES) - 1:
            self._size += 1
            unfit = dict(zip(over, self._ask([briefs[at] for at in over]), strict=True))
        else:
            raise ModelError(
                f"Not even one case fits the context of {self.model.name}. Use another --reflection-model."
            )
        return [unfit.get(at, proposal) for at, proposal in enumerate(proposals)]

    def _leaks(self, proposal: Proposal, brief: Brief) -> list[str]:
        if proposal.fault or self._audit is None:
            return []
        # What the parent already said is the seed's doing, not this proposal's.
        found = (leak.text for leak in self._audit.find(proposal.question.instructions))
        return list(dict.fromkeys(text for text in found if text.lower() not in brief.parent.instructions.lower()))

    def propose(self, briefs: Sequence[Brief]) -> list[Proposal]:
        """A proposal that leaks is sent back once with the finding, and then dropped."""
        proposals = self._ask(briefs)
        second = {
            at: replace(brief, leaked=leaked, rejected=proposal.question.instructions)
            for at, (brief, proposal) in enumerate(zip(briefs, proposals, strict=True))
            if (leaked := self._leaks(proposal, brief))
        }
        for at, proposal in zip(second, self._ask(list(second.values())), strict=True):
            leaked = self._leaks(proposal, briefs[at])
            proposals[at] = replace(proposal, fault=Fate.LEAKS, detail="; ".join(leaked)) if leaked else proposal
        return proposals
