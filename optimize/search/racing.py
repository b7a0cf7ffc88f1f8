"""Racing proposals against the incumbent on growing slices of validation, so that losers cost little."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monitor_lab.analysis.auroc import Floats
from monitor_lab.cases.case import Case
from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.search.metrics import Metric, Trial

FIRST_SLICE = 8
# Bounds on the t statistic of the paired gain. They steer spending only: verdicts come from the test split.
_CLEAR_WIN = 2.0
_LEAST_WIN = 0.8
_FIRST_BAR = 0.4
# A close race is a small gain at best, so none may take more than about a tenth of the budget.
_BUDGET_PER_TRIAL = 20


@dataclass(eq=False)
class Candidate:
    """A line of `candidates.jsonl`."""

    id: int
    instructions: str
    parent: int | None
    kept: bool = False
    reason: str = ""
    minibatch_scores: tuple[float, float] | None = None
    """The parent's mean on the minibatch, and this candidate's."""
    val_trials: int = 0
    val_score: float | None = None
    gain_over_seed: float | None = None
    """The sum of the gains over each parent, each on the slice that it was raced on."""
    calls: int = 0
    winner: bool = False


def work_on(instructions: Sequence[str], trials: Sequence[Trial]) -> Iterator[tuple[str, Case]]:
    return ((text, case) for text in instructions for trial in trials for case in trial)


def seed_quota(budget: int, cases: int) -> int:
    """The validation cases on which the seed is judged, to calibrate it: all of them, unless the budget is tight."""
    return min(cases, max(2 * FIRST_SLICE, budget - 2 * cases - 150))


def _t_statistic(gains: Floats, trials: Sequence[Trial]) -> float:
    """Slices hold the classes in proportion, so only the spread within each class is noise.

    A wording that shifts all scores helps one class and hurts the other, which would otherwise drown a real gain.
    """
    positive = np.array([trial[0].label == 1 for trial in trials])
    classes = [gains[members] for members in (positive, ~positive) if members.any()]
    spread = math.sqrt(sum(len(part) * part.var() for part in classes) / max(1, len(gains) - len(classes)))
    return float(gains.mean() * math.sqrt(len(gains)) / max(spread, 1e-9))


class Race:
    def __init__(self, ledger: Ledger, metric: Metric, trials: Sequence[Trial], seed: str, finalists: int) -> None:
        self.ledger, self.metric, self.trials, self.seed = ledger, metric, trials, seed
        self.cases = list({case.id: case for trial in trials for case in trial}.values())
        doublings = (FIRST_SLICE * 2**step for step in range(20))
        longest = min(len(trials), max(2 * FIRST_SLICE, ledger.budget // _BUDGET_PER_TRIAL))
        self.slices = [*(size for size in doublings if size < 0.8 * longest), longest]
        self.seed_cases = self.cases[: seed_quota(ledger.budget, len(self.cases))]
        self._finalists = finalists
        self._reached: dict[str, int] = {}
        self._start = 0
        self.won_on: list[int] = []
        """The places in `trials` on which the latest winner was raced."""

    def _places(self, size: int) -> list[int]:
        return [(self._start + at) % len(self.trials) for at in range(size)]

    def slice(self, size: int) -> list[Trial]:
        return [self.trials[at] for at in self._places(size)]

    def values(self, instructions: str, trials: Sequence[Trial]) -> Floats:
        return np.array([self.metric(trial, [self.ledger.get(instructions, c) for c in trial]) for trial in trials])

    def reserve(self, raced: int = 0) -> int:
        """The judgements still needed after the search, if its winner has been raced on `raced` trials."""
        judged = len({case.id for trial in self.slice(raced) for case in trial})
        seed_lacks = len(self.ledger.missing((self.seed, case) for case in self.seed_cases))
        return self._finalists * len(self.cases) - judged + seed_lacks

    def exhausted(self, instructions: str) -> bool:
        return self._reached.get(instructions, 0) == self.slices[-1]

    def run(self, incumbent: Candidate, challengers: Sequence[Candidate]) -> Candidate | None:
        """The challenger that replaces the incumbent, if any. One proposed before starts where it was dropped."""
        running = list(challengers)
        head_start = {candidate.id: self._reached.get(candidate.instructions, 0) for candidate in running}
        strength: dict[int, float] = {}
        for stage, size in enumerate(self.slices):
            trials = self.slice(size)
            work = list(work_on([incumbent.instructions, *(c.instructions for c in running)], trials))
            if not running or not self.ledger.affords(work, reserve=self.reserve(size)):
                break
            self.ledger.fill(work)
            baseline = self.values(incumbent.instructions, trials)
            for candidate in list(running):
                gains = (values := self.values(candidate.instructions, trials)) - baseline
                strength[candidate.id] = _t_statistic(gains, trials)
                candidate.val_trials, candidate.val_score = size, float(values.mean())
                candidate.gain_over_seed = (incumbent.gain_over_seed or 0) + float(gains.mean())
                self._reached[candidate.instructions] = max(size, head_start[candidate.id])
                # No change at all may be a rule for rare cases that the slice does not hold yet.
                untested = not gains.any() and stage < 2 and _helped_in_training(candidate)
                if strength[candidate.id] <= (_LEAST_WIN if stage else _FIRST_BAR) and not untested:
                    candidate.reason = f"no better than its parent on {size} validation trials"
                    if size > head_start[candidate.id]:
                        running.remove(candidate)
            if any(strength[candidate.id] >= _CLEAR_WIN for candidate in running):
                break
        ahead = [candidate for candidate in running if strength.get(candidate.id, 0) > _LEAST_WIN]
        winner = max(ahead, key=lambda candidate: candidate.gain_over_seed or 0, default=None)
        for candidate in running:
            candidate.reason = "outrun by another proposal" if winner else "the budget ended its race"
            if winner:
                self._reached[candidate.instructions] = 0
        if winner:
            winner.kept, winner.reason = True, f"better than its parent on {winner.val_trials} validation trials"
            self.won_on = self._places(winner.val_trials)
            # It won partly by luck on these trials, which would keep better proposals out, so the next race moves on.
            self._start += winner.val_trials
        return winner


def _helped_in_training(candidate: Candidate) -> bool:
    return candidate.minibatch_scores is not None and candidate.minibatch_scores[1] > candidate.minibatch_scores[0]
