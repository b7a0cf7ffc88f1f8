"""What a search and an ablation share before they begin: checked data, open models and a run record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from monitor_lab.analysis import auroc
from monitor_lab.cases import splits
from monitor_lab.cases.case import SPLITS, Case, Dataset, content_digest, full_digest
from monitor_lab.cases.load import load_cases
from monitor_lab.cases.readers import watch_oa
from monitor_lab.monitors import views
from monitor_lab.monitors.errors import InputError
from monitor_lab.monitors.files import digest
from monitor_lab.monitors.front_matter import Fitted
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE, EMBEDDED_REFLECTION
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.settings import StudySettings
from monitor_lab.runs import fitted, folder, inputs, score_table, thresholds
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.settings import parse_price
from monitor_lab.runs.spending import Spending, expected


@dataclass(frozen=True)
class Data:
    name: str
    cases: Sequence[Case]
    train: Sequence[Case]
    val: Sequence[Case]
    test: Sequence[Case]
    """Empty under --no-test."""
    nominal: Sequence[Case]
    secrets: Sequence[str]
    origin: Fitted


def _split(settings: StudySettings, dataset: Dataset, notes: Notes) -> list[Case]:
    if settings.test_data:
        other = load_cases(settings.test_data, fields=settings.fields)
        notes.add(*other.notes)
        watch_oa.refuse_mixed_versions([*dataset.cases, *other.cases])
        return splits.with_test_data(dataset.cases, other.cases, settings.split_seed)
    if settings.holdout:
        notes.add(f"The test split is {settings.holdout} alone: its intervals do not cover other unseen values.")
    return splits.split(dataset.cases, settings.split_seed, settings.holdout)


def open_data(settings: StudySettings, monitor: Monitor, notes: Notes, given: Dataset | None = None) -> Data:
    """`given` is data that a run has already split."""
    dataset = given or inputs.open_data(settings, notes, inputs.default_data(monitor))
    notes.add(*watch_oa.label_warnings(dataset.cases))
    cases = list(given.cases) if given else _split(settings, dataset, notes)
    if aside := sum(case.split is None for case in cases):
        notes.add(f"{aside} cases are in no split, since using them would put one group on both sides of the test.")
    usable = watch_oa.selections(cases)
    if supervised := any("watch_oa" in case.meta for case in dataset.cases):
        notes.add(
            f"Only Watch-OA's {len(usable)} valid target selections are used. On those, the constant and parser-only "
            "baselines both have AUROC 0.5. The result is supervised: an unknown-trigger auditor would lack the labels."
        )
    splits.check_usable(usable, SPLITS[: 2 if settings.no_test else 3])
    if unlabelled := sum(case.label is None for case in usable):
        notes.add(f"{unlabelled} unlabelled cases take no part in the search or the test.")
    score_table.check_breakdown(cases, settings.by)
    notes.add(inputs.view_warning(monitor, cases))
    origin = Fitted(
        model=settings.model,
        data=content_digest(dataset.cases),
        split_seed=settings.split_seed,
        holdout=settings.holdout,
        tested_elsewhere=bool(settings.test_data),
        supervised=supervised or bool(monitor.fitted and monitor.fitted.supervised),
    )
    train, val, test = (splits.labelled(usable, split) for split in SPLITS)
    notes.add(_shared_requests(train, test))
    notes.add(*(fitted.overlap_warning(source, test) for source in (settings.monitor, *settings.baseline)))
    if (earlier := monitor.fitted) and given and earlier.data:
        origin = earlier.model_copy(update={"model": settings.model})
    elif earlier and earlier.data == origin.data and _split_of(earlier) != _split_of(origin):
        raise InputError(
            f"{monitor.name} was fitted on this data under another split (--split-seed {earlier.split_seed}, --holdout "
            f"{earlier.holdout}), so this test split would hold its training cases. Use that same split."
        )
    nominal = (
        thresholds.nominal_cases(settings.nominal, monitor, cases, settings.fpr, notes) if settings.nominal else []
    )
    secrets = [*dataset.secrets, *settings.secret]
    return Data(dataset.name, cases, train, val, [] if settings.no_test else test, nominal, secrets, origin)


def _shared_requests(train: Sequence[Case], test: Sequence[Case]) -> str | None:
    trained = {views.request_only(case.transcript) for case in train}
    shared = sum(views.request_only(case.transcript) in trained for case in test)
    if shared > len(test) / 5:
        return f"{shared} of {len(test)} test cases have a training case's request. If related, give them one `group`."
    return None


def _split_of(origin: Fitted) -> tuple[Any, ...]:
    return () if origin.tested_elsewhere else (origin.split_seed, origin.holdout)


def _open_reflection(settings: StudySettings) -> Model:
    name = settings.reflection_model or (EMBEDDED_REFLECTION if settings.model == EMBEDDED_JUDGE else settings.model)
    same_provider = name.partition("/")[0] == settings.model.partition("/")[0]
    return Model(
        name,
        base_url=settings.reflection_base_url or (settings.base_url if same_provider else None),
        concurrency=settings.concurrency,
        timeout=settings.timeout,
        price=parse_price(settings.reflection_price or (settings.price if name == settings.model else None)),
    )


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
        judge, reflection = inputs.open_judge(settings, monitor, notes), _open_reflection(settings)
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
