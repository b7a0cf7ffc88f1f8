"""What the stages of one search share."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from monitor_lab.cases.case import Case
from monitor_lab.errors import CostCapReached
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import BudgetSpent
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.questions import asked, replaced
from monitor_lab.optimize.search.briefs import Brief
from monitor_lab.optimize.search.candidates import KEPT, Candidate, Fate, Lineage
from monitor_lab.optimize.search.minibatches import Minibatches
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.scorer import Scorer, stratified
from monitor_lab.optimize.search.sizes import MINIBATCH, Sizes


@dataclass(frozen=True)
class Task:
    """One question of a candidate, and what the reflection model is told about it."""

    parent: Candidate
    name: str
    brief: Brief


@dataclass(frozen=True)
class Search:
    scorer: Scorer
    reflector: Reflector
    lineage: Lineage
    minibatches: Minibatches
    val: Sequence[Case]
    """In a stratified order, so that every first part is a fair sample."""
    sizes: Sizes
    random_seed: int = 0
    parents: Literal["pareto", "best"] = "best"
    race: bool = True

    @classmethod
    def begin(
        cls,
        scorer: Scorer,
        reflector: Reflector,
        splits: tuple[Sequence[Case], Sequence[Case]],
        sizes: Sizes,
        **choices: Any,
    ) -> Self:
        """Judge the seed on validation. Raises `CostCapReached` if not even that can be paid for."""
        rng, budget = random.Random(choices.get("random_seed", 0)), scorer.evaluator.budget
        train, val = (stratified(cases, rng) for cases in splits)
        search = cls(
            scorer, reflector, Lineage(scorer.seed, budget), Minibatches(train, scorer, rng), val, sizes, **choices
        )
        scorer.evaluator.fill_first(scorer.seed, search.calibration_cases)
        search.measured(search.seed, search.calibration_cases)
        budget.reserve = sizes.reserve
        return search

    @property
    def calibration_cases(self) -> Sequence[Case]:
        return self.val[: self.sizes.calibration]

    @property
    def evaluator(self) -> Evaluator:
        return self.scorer.evaluator

    @property
    def seed(self) -> Candidate:
        return self.lineage[0]

    @property
    def pool_cases(self) -> Sequence[Case]:
        return self.val[: self.sizes.pool]

    @property
    def next_sample(self) -> int:
        """Numbers reflection requests, so that like briefs get unlike replies."""
        return self.random_seed * 1_000_000 + len(self.lineage.proposals)

    def measured(self, candidate: Candidate, cases: Sequence[Case]) -> Candidate:
        """Record a candidate's mean on these validation cases, unless it has one from more."""
        if len(cases) < self.lineage[candidate.id].val_trials:
            return self.lineage[candidate.id]
        return self.lineage.note(
            candidate, val_trials=len(cases), val_score=self.scorer.merit(candidate.monitor, cases)
        )

    def _is_repeat(self, monitor: Monitor) -> bool:
        """One that lost early gets another chance, on other cases."""
        questions = [(q.instructions, q.view) for q in asked(monitor).values()]
        return len(set(questions)) < len(questions) or any(
            c.fate in KEPT or c.fate is Fate.UNJUDGED or c.val_trials >= self.sizes.pool
            for c in self.lineage.like(monitor)
        )

    def reflect(self, tasks: Sequence[Task]) -> list[Candidate]:
        """A candidate for each task; a usable one is `UNJUDGED`. Raises `BudgetSpent` if none could be judged."""
        briefs, budget = [task.brief for task in tasks], self.evaluator.budget
        dollars = self.reflector.likely_cost(briefs) if budget.spending.max_cost else 0.0
        budget.require(sparing=MINIBATCH * len(tasks), dollars=dollars)
        try:
            proposals = self.reflector.propose(briefs)
        except CostCapReached as error:
            budget.stopped_by_cost = True
            raise BudgetSpent(str(error)) from error
        born = []
        for task, proposal in zip(tasks, proposals, strict=True):
            monitor = replaced(task.parent.monitor, task.name, proposal.question)
            fate = proposal.fault or (Fate.REPEAT if self._is_repeat(monitor) else Fate.UNJUDGED)
            origin: Literal["opening", "reflection"] = "reflection" if task.brief.opening is None else "opening"
            born.append(self.lineage.add(monitor, [task.parent], origin, fate=fate, detail=proposal.detail))
        return born
