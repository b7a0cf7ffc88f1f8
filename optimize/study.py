"""What a search and an ablation share before they begin: checked data, open models and a run record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monitor_lab.analysis import auroc
from monitor_lab.cases.case import Case, full_digest
from monitor_lab.files import digest
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.data import Data
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.settings import StudySettings
from monitor_lab.runs.models import open_judge, open_reflection
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.session import Session
from monitor_lab.runs.spending import Spending, expected, expected_for


@dataclass(frozen=True)
class Study:
    settings: StudySettings
    monitor: Monitor
    data: Data
    baselines: Sequence[Monitor]
    judge: Judge
    reflection: Model
    spending: Spending
    notes: Notes
    progress: Progress

    @classmethod
    def open(cls, settings: StudySettings, monitor: Monitor, data: Data, notes: Notes, progress: Progress) -> "Study":
        baselines = [Monitor.load(source) for source in settings.baseline]
        judge, reflection = open_judge(settings, monitor, notes), open_reflection(settings, notes)
        spending = Spending({"judge": judge.model, "reflection": reflection}, settings.max_cost)
        study = cls(settings, monitor, data, baselines, judge, reflection, spending, notes, progress)
        if study.detectable_gain:
            progress.say(
                f"{len(data.train)} training, {len(data.val)} validation and {len(data.test)} test cases. The test "
                f"split can detect an AUROC gain of about {study.detectable_gain:.2f} or more."
            )
        return study

    @property
    def detectable_gain(self) -> float | None:
        groups = [len({case.group for case in self.data.test if case.label == label}) for label in (1, 0)]
        return auroc.detectable_gain(*groups) if self.data.test else None

    @property
    def max_words(self) -> int:
        return self.settings.max_prompt_words or max(400, len(self.monitor.instructions.split()) * 5 // 4)

    @property
    def title(self) -> str:
        cases = "its own cases" if self.data.name == self.monitor.name else self.data.name
        return f"{self.monitor.name} on {cases}, judged by {self.settings.model}"

    @property
    def judge_is_local(self) -> bool:
        return self.settings.model.startswith("local/")

    @functools.cached_property
    def requests_a_case(self) -> float:
        """Of the starting monitor, over all its questions, segments and samples."""
        return expected_for(self.monitor, self.data.val, len(self.data.val)).calls / len(self.data.val)

    def _requests_afterwards(self, test: Sequence[Case], beside: float) -> int:
        """For the test and the nominal cases. `beside` monitors as costly as the starting one are tested with it."""
        own = expected_for(self.monitor, test, round(len(test) * (1 + beside))).calls
        others = sum(expected_for(baseline, test, len(test)).calls for baseline in self.baselines)
        return own + others + round(len(self.data.nominal) * self.requests_a_case * beside)

    def judge_usage(self, budget: int, beside: float = 1) -> Usage:
        """What a budget of this many requests, and the test after it, are expected to use."""
        some = [request for case in self.data.train[:200] for request in self.monitor.requests(case.transcript)]
        return expected(some, budget + self._requests_afterwards(self.data.test, beside), self.judge.model)

    def evaluator(self, budget: int, beside: float = 1) -> Evaluator:
        """Money is kept back for the test even under --no-test, which must not change the winner."""
        afterwards = self._requests_afterwards(self.data.unread, beside)
        return Evaluator(self.judge, Budget(budget, self.spending, afterwards), self.progress)

    @property
    def hashes(self) -> dict[str, Any]:
        return {
            "data": full_digest(self.data.cases),
            "prompt": digest(self.monitor.dumps()),
            "nominal": full_digest(self.data.nominal),
            "baselines": [digest(monitor.dumps()) for monitor in self.baselines],
        }

    def session(self, command: str) -> Session:
        return Session(command, self.settings, self.monitor, self.spending, self.notes)
