"""Judging GEPA's batches whole. DSPy runs a program one example at a time, and then only looks judgements up."""

from collections.abc import Mapping, Sequence
from typing import Any

from gepa.strategies.proposal_sampling import IndependentSampling

from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.questions import Identity, identity
from monitor_lab.optimize.search.program import MonitorModule, dspy
from monitor_lab.optimize.search.sizes import FIRST_SLICE, MINIBATCH, PROPOSALS_A_ROUND
from monitor_lab.optimize.search.state import Search


class Batches:
    """A case's value depends on its batch, whose cases set the common scale."""

    def __init__(self, search: Search, start: Monitor) -> None:
        self._search = search
        self.program = MonitorModule(start)
        self._values: dict[tuple[Identity, str], float] = {}

    def monitor_of(self, candidate: Mapping[str, str]) -> Monitor:
        """GEPA knows a candidate by its predictors' instructions."""
        return self.program.monitor_for({name: candidate[key] for key, name in self.program.components.items()})

    def prepare(self, work: Sequence[tuple[Monitor, Sequence[Case]]], *, sparing: int = 0) -> bool:
        """Judge batches that GEPA is about to evaluate, if the budget allows."""
        if not self._search.evaluator.tries(work, sparing=sparing):
            return False
        for monitor, cases in work:
            self._score(monitor, cases)
        return True

    def _score(self, monitor: Monitor, cases: Sequence[Case]) -> None:
        key, values = identity(monitor), self._search.scorer.values(monitor, cases)
        self._values |= {(key, case.id): float(value) for case, value in zip(cases, values, strict=True)}

    def value(self, monitor: Monitor, case: Case) -> float:
        """What was not prepared is one of the pool's cases, on which the race or a merge's parents were judged."""
        if (key := (identity(monitor), case.id)) not in self._values:
            self._score(monitor, self._search.pool_cases)
        return self._values[key]


def example(case: Case) -> dspy.Example:
    return dspy.Example(messages=case.transcript, case=case).with_inputs("messages")


class Sampling(IndependentSampling):
    """GEPA's own draws of parents and minibatches, as many of them as the budget allows."""

    def __init__(self, search: Search, batches: Batches) -> None:
        super().__init__(PROPOSALS_A_ROUND)
        self._search, self._batches = search, batches
        self.exhausted = False

    def sample_tasks(self, *arguments: Any) -> list[Any]:
        search, tasks = self._search, super().sample_tasks(*arguments)
        work = [(self._batches.monitor_of(task.parent_candidate), [e.case for e in task.minibatch]) for task in tasks]
        # A proposal is worth making only if it can be tried and, should it do well, join the pool.
        trial, joining = MINIBATCH + min(FIRST_SLICE, search.sizes.pool), max(0, search.sizes.pool - 2 * FIRST_SLICE)
        each = search.sizes.requests_a_question
        while work and not self._batches.prepare(work, sparing=round(each * (len(work) * trial + joining))):
            work.pop()
        for monitor, cases in work:
            search.minibatches.learn(monitor, cases, search.pool_cases)
        self.exhausted = not work
        return tasks[: len(work)]
