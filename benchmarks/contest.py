"""A search on given cases and models, without a run folder, for benchmarks that make hundreds of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.server import Body, completion
from monitor_lab import Monitor
from monitor_lab.analysis import auroc
from monitor_lab.cases import splits
from monitor_lab.cases.case import SPLITS, Case
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.openai_api import read_completion
from monitor_lab.monitors.models.wire import Reply, Request
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.gepa import find_winner
from monitor_lab.optimize.search.briefs import Wording
from monitor_lab.optimize.search.objectives import objective_for
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.scorer import Scorer, area_of
from monitor_lab.optimize.search.sizes import Demands, sizes_for
from monitor_lab.optimize.search.state import Search
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.score_table import Judged


@dataclass
class Scripted:
    """A script in place of a model, without HTTP or a store in between."""

    script: Callable[[Body], Body | str]
    name: str
    tiny: bool = False
    sent: list[Request] = field(default_factory=list)

    def key(self, request: Request) -> Any:
        return request.messages[-1]["content"], request.sample

    def complete(self, requests: Sequence[Request], _tick: Any = None) -> list[Reply]:
        self.sent += requests
        return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> Reply:
        salt = f"\n{request.sample}" if self.name == "reflector" else ""
        said = self.script({"model": self.name, "messages": [{"content": request.messages[-1]["content"] + salt}]})
        return read_completion(completion(said) if isinstance(said, str) else said, None).reply


@dataclass(frozen=True)
class Outcome:
    search: Search
    monitor: Monitor
    calls: int
    reflections: int


class Contest:
    def __init__(self, cases: Sequence[Case], monitor: Monitor, judge: Any, reflection: Any, seed: int) -> None:
        self.train, self.val, self.test = (splits.labelled(cases, split) for split in SPLITS)
        self.monitor, self.judge, self.reflection, self.seed = monitor, Judge(judge), reflection, seed

    def scorer(self, budget: int, metric: Any, rate: float = 0.05) -> Scorer:
        objective = objective_for(metric, rate, (self.train[0], next(iter(self.monitor.questions.values()))))
        return Scorer(Evaluator(self.judge, Budget(budget), Progress()), objective, self.monitor)

    def reflector(self, rate: float | None = None) -> Reflector:
        return Reflector(self.reflection, Wording(400, self.reflection.tiny, rate=rate), None)

    def ours(
        self, budget: int | None, metric: Any = "mse", *, questions: int = 1, rate: float = 0.05, **choices: Any
    ) -> Outcome:
        own = len(self.monitor.questions)
        whole = metric == "tpr" or not choices.get("race", True)
        sizes = sizes_for(Demands(len(self.val), own, own, max(own, questions), whole_validation=whole), budget)
        scorer = self.scorer(sizes.budget, metric, rate)
        reflector = self.reflector(scorer.objective.rate)
        search = Search.begin(scorer, reflector, (self.train, self.val), sizes, random_seed=self.seed, **choices)
        winner = scorer.levelled(find_winner(search, rate=rate).monitor, search.val)
        return Outcome(search, winner, scorer.evaluator.budget.used, len(search.lineage.proposals))

    def tested(self, monitor: Monitor) -> Judged:
        return list(zip(self.test, self.judge.judge(monitor, [case.transcript for case in self.test]), strict=True))

    def mse(self, monitor: Monitor) -> float:
        """Of the scores as the judge gives them."""
        errors = [1.0 if j.score is None else (j.score - case.target) ** 2 for case, j in self.tested(monitor)]
        return sum(errors) / len(errors)

    def gain(self, monitor: Monitor) -> auroc.Difference:
        """In test AUROC over the seed, with every missing score at its worst."""
        return auroc.paired(area_of(self.tested(self.monitor)), area_of(self.tested(monitor)))
