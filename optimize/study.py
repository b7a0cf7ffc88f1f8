"""What a search and an ablation share before they begin: checked data, open models and a run record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from monitor_lab.analysis import auroc
from monitor_lab.cases.case import Case, full_digest
from monitor_lab.files import digest
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.data import Data
from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.settings import StudySettings
from monitor_lab.runs import folder
from monitor_lab.runs.models import open_judge, open_reflection
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.spending import Spending, expected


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
        judge, reflection = open_judge(settings, monitor, notes), open_reflection(settings)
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
    def judged_afterwards(self) -> list[Case]:
        return [*self.data.test] * (2 + len(self.baselines)) + [*self.data.nominal]

    def judge_usage(self, judgements: int) -> Usage:
        """What a search of this many judgements, and the test after it, are expected to use."""
        some = [self.monitor.request(case.transcript) for case in self.data.train[:500]]
        return expected(some, judgements + len(self.judged_afterwards))

    def ledger(self, budget: int) -> Ledger:
        return Ledger(self.judge, self.monitor, budget, self.spending, self.progress, self.judged_afterwards)

    def record(self, command: str, more: Mapping[str, str]) -> dict[str, Any]:
        hashes = {
            "data": full_digest(self.data.cases),
            "prompt": digest(self.monitor.dumps()),
            "nominal": full_digest(self.data.nominal),
            "baselines": [digest(monitor.dumps()) for monitor in self.baselines],
        }
        return folder.describe(command, self.settings, self.spending.models, hashes | dict(more))
