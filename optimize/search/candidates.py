"""Every monitor that a search considered, and what became of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.outcome import KEPT, UNUSABLE, Outcome
from monitor_lab.optimize.questions import identity

Origin = Literal["seed", "view", "draft", "opening", "reflection", "merge", "committee"]
"""As stored. "opening" is a varied prompt among the initial candidates, and "committee" an ensemble."""


@dataclass(frozen=True)
class Candidate:
    id: int
    monitor: Monitor
    parents: tuple[int, ...]
    origin: Origin
    outcome: Outcome = Outcome.UNJUDGED
    detail: str = ""
    minibatch_scores: tuple[float, float] | None = None
    """The parent's mean on the minibatch, and this candidate's."""
    val_trials: int = 0
    val_score: float | None = None
    """Its mean on that many validation cases. Those chose among the candidates, so it flatters the kept ones."""
    aurocs: tuple[float, float] | None = None
    """Its parent's AUROC on those cases, and its own."""
    calls: int = 0
    winner: bool = False

    @property
    def proposed(self) -> bool:
        return self.origin in ("opening", "reflection")

    def to_json(self) -> dict[str, Any]:
        """A line of `candidates.jsonl`."""
        questions = [{"view": q.view, "flags": q.flagging, "weight": q.weight} for q in self.monitor.asked.values()]
        return {
            "id": self.id,
            "instructions": self.monitor.instructions,
            "questions": questions,
            "origin": self.origin,
            "parents": list(self.parents),
            "kept": self.winner or self.outcome in KEPT,
            "fate": self.outcome.stored,
            "reason": self.outcome.with_detail(self.detail),
            "minibatch_scores": self.minibatch_scores,
            "val_trials": self.val_trials,
            "val_score": self.val_score,
            "calls": self.calls,
            "winner": self.winner,
        }


class Lineage:
    """The record of a search: every candidate, with its parents and its outcome."""

    def __init__(self, seed: Monitor, budget: Budget) -> None:
        self._candidates = [Candidate(0, seed, (), "seed", Outcome.SEED)]
        self._budget = budget
        self.start = self._candidates[0]
        """The best initial candidate, from which GEPA went on."""

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._candidates)

    def __getitem__(self, number: int) -> Candidate:
        return self._candidates[number]

    @property
    def proposals(self) -> list[Candidate]:
        return [candidate for candidate in self if candidate.proposed]

    @property
    def winner(self) -> Candidate:
        return next(candidate for candidate in self if candidate.winner)

    def before_gepa(self, monitor: Monitor) -> Monitor:
        """The monitor itself if initial candidates asked all that it asks, or else the one that GEPA began with."""
        initial = [candidate for candidate in self if candidate.origin in ("seed", "view", "draft", "opening")]
        known = {question.instructions for candidate in initial for question in candidate.monitor.asked.values()}
        return monitor if all(q.instructions in known for q in monitor.asked.values()) else self.start.monitor

    def add(self, monitor: Monitor, parents: Sequence[Candidate], origin: Origin, **more: Any) -> Candidate:
        ids = tuple(dict.fromkeys(parent.id for parent in parents))
        self._candidates.append(Candidate(len(self._candidates), monitor, ids, origin, calls=self._budget.used, **more))
        return self._candidates[-1]

    def note(self, candidate: Candidate, **changes: Any) -> Candidate:
        when: dict[str, Any] = {"calls": self._budget.used} if "outcome" in changes else {}
        self._candidates[candidate.id] = replace(self._candidates[candidate.id], **when, **changes)
        return self._candidates[candidate.id]

    def like(self, monitor: Monitor) -> list[Candidate]:
        """The usable candidates that ask what this monitor asks, oldest first."""
        wanted = identity(monitor)
        same_text = (c for c in self if c.monitor.instructions == monitor.instructions and c.outcome not in UNUSABLE)
        return [c for c in same_text if c.outcome is not Outcome.REPEAT and identity(c.monitor) == wanted]

    def of(self, monitor: Monitor) -> Candidate:
        """The candidate that this monitor is: the kept one, or else the latest."""
        alike = self.like(monitor)
        return next((candidate for candidate in alike if candidate.outcome in KEPT), alike[-1])
