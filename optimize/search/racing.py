"""Which proposals become GEPA's candidates. Both classes here are GEPA's selection strategy.

Its acceptance criterion would not do: that sees one proposal at a time, and would send too few cases at once to keep a
server busy.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monitor_lab.cases.case import Case
from monitor_lab.optimize.outcome import Outcome
from monitor_lab.optimize.search.candidates import Candidate
from monitor_lab.optimize.search.paired_gains import PairedGains, paired_gains
from monitor_lab.optimize.search.sampling import Evaluations
from monitor_lab.optimize.search.state import Search

# Bounds on the t statistic of the paired gain over the parent. They steer spending only: verdicts come from the test.
# The first is well below 0, since a parent was itself chosen on the first cases, and so is lucky there.
_FIRST_BOUND, _LAST_BOUND = -1.0, 0.5
_PROMISING_KIND, _CLEAR_KIND = 1.5, 2.5


@dataclass(frozen=True, eq=False)
class Entry:
    proposal: Any
    """GEPA's own record, which is handed back if it is accepted."""
    child: Candidate
    parent: Candidate


class Validating:
    """--no-race: what GEPA's own criterion accepts is judged on all of validation, as far as the budget goes."""

    def __init__(self, search: Search, evaluations: Evaluations) -> None:
        self._search, self._evaluations = search, evaluations
        self.exhausted = False

    def _entry(self, proposal: Any) -> Entry:
        lineage = self._search.lineage
        child = lineage.like(self._evaluations.monitor_of(proposal.candidate))[-1]
        before, after = proposal.subsample_scores_before, proposal.subsample_scores_after
        child = lineage.note(child, minibatch_scores=(sum(before) / len(before), sum(after) / len(after)))
        return Entry(proposal, child, lineage[child.parents[0]])

    def _end(self, entry: Entry, outcome: Outcome, detail: str = "") -> None:
        self._search.lineage.note(entry.child, outcome=outcome, detail=detail)

    def _judged(self, entries: Sequence[Entry], cases: Sequence[Case]) -> list[Entry]:
        """As many of the entries as the budget allows, from the first."""
        entries = list(entries)
        while entries and not self._search.evaluator.tries((entry.child.monitor, cases) for entry in entries):
            self._end(entries.pop(), Outcome.OUT_OF_BUDGET)
            self.exhausted = True
        for entry in entries:
            self._search.measured(entry.child, cases)
        return entries

    def select(self, proposals: Sequence[Any], state: Any, criterion: Any) -> list[Any]:
        passed = []
        for entry in map(self._entry, proposals):
            if criterion.should_accept(entry.proposal, state):
                passed.append(entry)
            else:
                self._end(entry, Outcome.LOST_MINIBATCH)
        return [entry.proposal for entry in self._accepted(passed)]

    def _accepted(self, entries: Sequence[Entry]) -> list[Entry]:
        accepted = self._judged(entries, self._search.subset)
        for entry in accepted:
            self._end(entry, Outcome.ACCEPTED, "on the minibatch")
        return accepted


class Race(Validating):
    """A round's proposals run against their parents on doubling slices of validation, so losers cost little.

    One that falls behind a rising bound drops out, unless it looks better on some kind of case. It is then judged on
    the rest of that kind, and joins GEPA's candidates as a specialist if it is clearly better there.
    """

    def _accepted(self, entries: Sequence[Entry]) -> list[Entry]:
        subset, running, behind = self._search.subset, list(entries), []
        sizes = [size for step in range(20) if (size := self._search.sizes.first_slice * 2**step) < 0.8 * len(subset)]
        for size in [*sizes, len(subset)]:
            past = [entry for entry in running if self._has_lost_on(entry, size)]
            judged = self._judged([entry for entry in running if entry not in past], subset[:size])
            running = past + [entry for entry in judged if self._keeps_up(entry, size)]
            behind += [entry for entry in judged if entry not in running]
        for entry in running:
            self._end(entry, Outcome.ACCEPTED, f"on {len(subset)} validation cases")
        return [*running, *filter(self._is_specialist, behind)]

    def _keeps_up(self, entry: Entry, size: int) -> bool:
        """A child that has a slice right runs on, whatever its parent did there."""
        subset = self._search.subset
        if size < len(subset) and self._search.is_too_easy(subset[:size], entry.child.monitor):
            return True
        return self._gains(entry).overall > _FIRST_BOUND + (_LAST_BOUND - _FIRST_BOUND) * size / len(subset)

    def _has_lost_on(self, entry: Entry, size: int) -> bool:
        """Whether the same proposal was made before, and was judged this far."""
        return any(
            c.val_trials >= size and c.id != entry.child.id for c in self._search.lineage.like(entry.child.monitor)
        )

    def _gains(self, entry: Entry) -> PairedGains:
        return paired_gains(self._search, entry.child.monitor, entry.parent.monitor)

    def _is_specialist(self, entry: Entry) -> bool:
        search = self._search
        self._end(entry, Outcome.LOST_RACE, f"{search.lineage[entry.child.id].val_trials} cases")
        kind, strength = self._gains(entry).best_kind
        if kind is None or strength < _PROMISING_KIND:
            return False
        of_the_kind = list(itertools.compress(search.subset, search.kinds[kind]))
        for cases in (of_the_kind, search.subset):
            if (
                not search.evaluator.tries([(entry.child.monitor, cases)])
                or self._gains(entry).by_kind[kind] < _CLEAR_KIND
            ):
                return False
        search.measured(entry.child, search.subset)
        self._end(entry, Outcome.SPECIALIST, kind)
        return True
