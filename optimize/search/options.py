"""The choices that a search leaves to its caller."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import SearchNeeds
from monitor_lab.optimize.objectives.named import Objective
from monitor_lab.optimize.reflection.reflector import Reflector
from monitor_lab.runs.spending import requests_a_case


@dataclass(frozen=True)
class SearchOptions:
    """The search's flags, checked and loaded."""

    questions: int = 1
    views: Sequence[str] = ()
    drafts: Sequence[Monitor] = ()
    parents: Literal["pareto", "best"] = "pareto"
    race: bool = True
    select: str | None = None
    fpr: float = 0.05
    random_seed: int = 0
    reflection_cases: int = 12

    def needs(self, seed: Monitor, val: Sequence[Case], reflector: Reflector, objective: Objective) -> SearchNeeds:
        return SearchNeeds(
            validation=len(val),
            requests_a_case=requests_a_case(seed, val),
            seed_questions=len(seed.asked),
            questions=max(self.questions, len(seed.asked)),
            views_and_drafts=len(self.views) + len(self.drafts),
            whole_validation=not self.race or bool(objective.rate),
            least_slice=objective.least_slice,
            tiny_reflection=reflector.prompt.tiny,
        )
