"""What a search and an ablation share before they begin: checked data and open models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor_lab.analysis.stats import auroc
from monitor_lab.cases.case import Case, Dataset, full_digest
from monitor_lab.commands import next_steps
from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.deployment import judge_words
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.cost import Usage
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize import hardening
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.data import Data, open_data
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.finalize import FinalizeOptions, Probing
from monitor_lab.optimize.linear_probe import LEAST_GROUPS
from monitor_lab.optimize.settings import ProcedureSettings, SearchSettings, StudySettings
from monitor_lab.runs.judge_choice import for_judge, record_of, with_own_judge
from monitor_lab.runs.models import open_judge, open_reflection
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.session import Forecast, Session
from monitor_lab.runs.spending import Spending, expected, expected_for, requests_a_case

_PLAUSIBLE_GAIN = 0.15


def _could_use_folds(settings: StudySettings, probing: Probing) -> bool:
    if not isinstance(settings, ProcedureSettings) or settings.folds or settings.holdout or settings.test_data:
        return False
    return not settings.harden if isinstance(settings, SearchSettings) else probing != "off"


def _probing(settings: StudySettings, monitor: Monitor, data: Data, notes: Notes) -> Probing:
    """An ablation fits a probe again if its monitor had one."""
    asked = settings.linear_probe if isinstance(settings, ProcedureSettings) else None
    if asked == "off" and monitor.linear_probe:
        notes.add(f"The run starts from the prompt of {monitor.name} alone. To fit a probe again: --linear-probe auto.")
    if not settings.model.startswith("local/"):
        cause = f"needs hidden states, which only a local/ judge gives, and not {settings.model}"
    elif (groups := len({case.group for case in (*data.train, *data.val)})) < LEAST_GROUPS:
        cause = f"needs {LEAST_GROUPS} groups of training and validation cases, and there are {groups}"
    else:
        return asked or ("on" if monitor.linear_probe else "off")
    if asked == "on":
        raise InputError(f"--linear-probe on {cause}. Leave the flag out.")
    return "off"


@dataclass(frozen=True)
class Study:
    settings: StudySettings
    seed: Monitor
    """The monitor that the run starts from, without any linear probe."""
    data: Data
    baselines: Sequence[Monitor]
    judge: Judge
    spending: Spending
    notes: Notes
    linear_probe: Probing
    train: Sequence[Case]
    val: Sequence[Case]
    """The data's, and under --harden their edited copies too."""

    @classmethod
    def open(cls, settings: StudySettings, monitor: Monitor, notes: Notes, given: Dataset | None = None) -> "Study":
        """`given` is data that a run has already split."""
        settings, monitor = with_own_judge(settings, monitor, notes)
        data = open_data(settings, monitor, notes, given)
        probing = _probing(settings, monitor, data, notes)
        judge = open_judge(settings, notes)
        record = record_of(settings, judge.model)
        baselines = [for_judge(Monitor.load(source), record, notes) for source in settings.baseline]
        if len({baseline.name for baseline in baselines}) < len(baselines):
            raise InputError("Two --baseline monitors have one name. Give their run folders, or rename a file.")
        reflection = {"reflection": open_reflection(settings, notes)} if isinstance(settings, SearchSettings) else {}
        spending = Spending({"judge": judge.model, **reflection}, settings.max_cost)
        study = cls(
            settings, monitor.prompt_alone(), data, baselines, judge, spending, notes, probing, data.train, data.val
        )
        if gain := study.detectable_gain:
            sizes = f"{len(data.train)} training, {len(data.val)} validation and {len(data.test)} test cases"
            sizes = f"{len(data.tested)} cases, tested in {len(data.folds)} folds" if data.folds else sizes
            notes.say(f"{sizes}. As a rule of thumb, a test of this size shows an AUROC gain of {gain:.2f} or more.")
        if gain and gain > _PLAUSIBLE_GAIN and _could_use_folds(settings, probing):
            # A forecast, so it does not travel with the result.
            warn = notes.add if settings.dry_run else notes.progress.warn
            warn(
                f"With {len(data.test)} test cases, an AUROC gain under about {gain:.2f} will likely end as no "
                "evidence. --folds 5 tests every case, and builds the monitor six times."
            )
        return study

    @property
    def reflection(self) -> Model:
        return self.spending.models["reflection"]

    @property
    def detectable_gain(self) -> float | None:
        groups = [len({case.group for case in self.data.tested if case.label == label}) for label in (1, 0)]
        return auroc.detectable_gain(*groups) if self.data.tested else None

    @property
    def title(self) -> str:
        cases = "its own cases" if self.data.name == self.seed.name else self.data.name
        return f"{self.seed.name} on {cases}, judged by {self.settings.model}"

    @property
    def judge_is_local(self) -> bool:
        return self.settings.model.startswith("local/")

    @property
    def finalizing(self) -> FinalizeOptions:
        origin = self.data.origin.with_judge(record_of(self.settings, self.judge.model))
        return FinalizeOptions(self.settings.fpr, self.data.nominal, origin, self.seed, self.linear_probe)

    def hardened(self, views: Sequence[str], random_seed: int) -> "Study":
        train, val = (hardening.hardened(own, self.seed, views, random_seed) for own in (self.train, self.val))
        return replace(self, train=train, val=val)

    def score_command(self, out: Path) -> str:
        judge = judge_words(record_of(self.settings, self.judge.model))
        return next_steps.command("score", "--monitor", out, "--data", "NEW_CASES", *judge)

    def fit_command(self, out: Path) -> str:
        """For a probe, on the run's own cases, which keep their splits. `fit` would leave edited copies out."""
        hardened = len(self.train) > len(self.data.train)
        words = ["optimize", "--harden", "--linear-probe", "auto"] if hardened else ["fit"]
        return next_steps.command(*words, "--monitor", out, "--data", out)

    @property
    def probe_requests(self) -> int:
        """For a linear probe and the placebo's. Like the test, they come on top of the budget."""
        labelled = [*self.train, *self.val]
        return expected_for(self.seed, labelled, 2 * len(labelled)).calls * (self.linear_probe != "off")

    def test_requests(self, test: Sequence[Case], others: float) -> int:
        """For the test and the nominal cases. `others` more monitors as costly as the seed are tested with it."""
        own = expected_for(self.seed, test, round(len(test) * (1 + others))).calls
        baselines = sum(expected_for(baseline, test, len(test)).calls for baseline in self.baselines)
        nominal = round(len(self.data.nominal) * requests_a_case(self.seed, self.data.val) * others)
        return own + baselines + nominal + self.probe_requests

    def judge_usage(self, requests: int) -> Usage:
        """What this many of the seed's requests are expected to use."""
        some = [request for case in self.data.train[:200] for request in self.seed.requests(case.transcript)]
        return expected(some, requests, self.judge.model)

    def new_evaluator(self, limit: int, test_requests: int) -> Evaluator:
        return Evaluator(self.judge, Budget(limit, self.spending, test_requests), self.notes)

    def new_session(self, command: str, forecast: Forecast, more_hashes: Mapping[str, object]) -> Session:
        hashes = {
            "data": full_digest(self.data.cases),
            "prompt": digest(self.seed.dumps()),
            "nominal": full_digest(self.data.nominal),
            "baselines": [digest(monitor.dumps()) for monitor in self.baselines],
        }
        return Session(
            command, self.settings, self.seed, self.spending, self.notes, {**hashes, **more_hashes}, forecast
        )
