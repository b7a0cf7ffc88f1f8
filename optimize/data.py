"""The checked splits of a search or an ablation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monitor_lab.cases import splits
from monitor_lab.cases.case import SPLITS, Case, Dataset, content_digest
from monitor_lab.cases.load import load_cases
from monitor_lab.cases.readers import watch_oa
from monitor_lab.errors import InputError
from monitor_lab.monitors import views
from monitor_lab.monitors.fitted import Fitted
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.settings import StudySettings
from monitor_lab.runs import fitted, inputs, score_table, thresholds
from monitor_lab.runs.progress import Notes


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
