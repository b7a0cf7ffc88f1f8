"""Keeping the cases that were used in training a monitor out of its metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor_lab.cases import splits
from monitor_lab.cases.case import Case
from monitor_lab.cases.history import TRAINING_SPLITS, History
from monitor_lab.errors import InputError
from monitor_lab.monitors import views
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import migrations
from monitor_lab.runs.progress import NestedProgress, Notes


def searched(record: Mapping[str, Any]) -> bool:
    """Whether a run's cases in `TRAINING_SPLITS` trained or chose its prompt."""
    return record.get("command") in ("optimize", "ablate", "fit")


def history_of(
    monitor: Monitor, cases: Sequence[Case], notes: Notes, source: object = None, test_data: Sequence[Case] = ()
) -> History:
    """Which cases a monitor and its ancestors met. `source` is where the monitor was loaded from."""
    recorded = History.of(monitor.fitted.cases if monitor.fitted else None)
    return migrations.completed(recorded, monitor, [cases, test_data], notes, source)


def training_ids(monitor: Monitor, cases: Sequence[Case]) -> set[str]:
    """Of the cases that trained or chose a monitor, or that share a group with one."""
    groups = history_of(monitor, cases, Notes(NestedProgress())).used_in_training(cases)
    return {case.id for case in cases if case.group in groups}


def holdout_of(monitor: Monitor, cases: Sequence[Case]) -> str | None:
    """The holdout that a monitor was tested on, if it also divides these cases."""
    holdout = monitor.fitted.holdout if monitor.fitted else None
    return holdout if holdout and 0 < len(splits.matching(cases, holdout)) < len(cases) else None


def unseen(
    monitor: Monitor,
    cases: Sequence[Case],
    notes: Notes,
    *,
    source: object = None,
    holdout: str | None = None,
    split_seed: int = 0,
) -> tuple[list[Case], bool]:
    """The cases, and whether to report their test split alone. That holds no group used in training.

    It is empty where every case was used in training. There is then no metric to give.
    """
    history = history_of(monitor, cases, notes, source)
    cases = history.as_grouped(cases)
    kept = history.splits(cases)
    trained = sum(kept.get(case.group) in TRAINING_SPLITS for case in cases)
    if holdout := holdout or (holdout_of(monitor, cases) if trained else None):
        split = splits.Splitter(split_seed, history).hold_out(cases, holdout)
    elif trained:
        split = [_as_scored(case, kept.get(case.group)) for case in cases]
    elif picked := sum(case.picked or case.corrected for case in cases):
        notes.add(f"{picked} labels were given because of a score, so they count in no metric.")
        split = [splits.placed(case, "test") for case in cases]
    else:
        return list(cases), False
    test = [case for case in split if case.split == "test"]
    if trained and test:
        read = history.already_read(test)
        notes.add(
            f"{trained} of these cases, or their groups, trained {monitor.name}, so its metrics are from the "
            f"test split alone: {len(test)} cases"
            + (f", of which an earlier run of it or its ancestors already read {read}." if read else ".")
        )
        notes.add(shared_requests([case for case in split if case.split == "train"], test))
    return split, True


def _as_scored(case: Case, kept: str | None) -> Case:
    """Nothing is fitted, so a new case can be a test case."""
    return splits.placed(case, kept if kept in TRAINING_SPLITS else case.split or "test")


def shared_requests(train: Sequence[Case], test: Sequence[Case]) -> str | None:
    """The data's own groups and splits, or those of a monitor's earlier runs, can put one request on both sides."""
    trained = {views.request_only(case.transcript) for case in train}
    shared = sum(views.request_only(case.transcript) in trained for case in test)
    if shared > len(test) / 5 and len(trained) > 1:
        return f"{shared} of {len(test)} test cases have a training case's request, so they test less than new ones do."
    return None


def is_reported(case: Case, test_only: bool) -> bool:
    return case.split == "test" or not test_only


def held_out(source: str, monitor: Monitor, cases: Sequence[Case], notes: Notes) -> list[Case]:
    """The cases to report on."""
    cases, test_only = unseen(monitor, cases, notes, source=source)
    reported = [case for case in cases if is_reported(case, test_only)]
    if not reported:
        raise InputError(f"Every case, or its group, trained {monitor.name}. Give data that it has not met.")
    return reported
