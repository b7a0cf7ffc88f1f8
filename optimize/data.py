"""The checked splits of a search or an ablation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor_lab.cases import splits
from monitor_lab.cases.case import SPLITS, Case, Dataset, content_digest
from monitor_lab.cases.history import History
from monitor_lab.cases.load import load_cases
from monitor_lab.cases.readers import watch_oa
from monitor_lab.errors import InputError
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.settings import StudySettings
from monitor_lab.runs import held_out, inputs, score_table, thresholds
from monitor_lab.runs.progress import Notes

_HOW_SPLIT = {"data", "split_seed", "holdout", "tested_elsewhere", "supervised"}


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
    """For the run's result. It remembers these cases, and those of its ancestors."""
    unread: Sequence[Case] = ()
    """The labelled test cases, also under --no-test, for pricing the test."""
    folds: Sequence["Data"] = ()
    """Under --folds, each fold's splits. There is then no test split here."""
    is_fold: bool = False

    @property
    def tested(self) -> list[Case]:
        return [case for data in (self, *self.folds) for case in data.test]


def open_data(settings: StudySettings, monitor: Monitor, notes: Notes, given: Dataset | None = None) -> Data:
    """`given` is data that a run has already split."""
    dataset = given or inputs.open_data(settings, notes, inputs.default_data(monitor))
    notes.add(*watch_oa.label_warnings(dataset.cases))
    test_data = [] if given else _test_data(settings, dataset, notes)

    def history_of(earlier: Monitor, source: object) -> History:
        return held_out.history_of(earlier, dataset.cases, notes, source, test_data)

    # What this monitor, its ancestors and the drafts have met decides where each case may go.
    history = history_of(monitor, settings.monitor)
    for draft in getattr(settings, "also_try", ()):
        history = history.joined(history_of(Monitor.load(draft), draft))
    origin = _origin(settings, monitor, dataset, history, already_split=bool(given))

    splitter, folded = splits.Splitter(origin.split_seed or 0, history, _shares(settings, dataset.cases)), []
    if count := getattr(settings, "folds", None):
        assigned = splitter.without_test(grouped := history.as_grouped(dataset.cases))
        folded = splitter.folds(grouped, count)
    elif given:
        assigned = _without_training_groups(given.cases, history)
    else:
        assigned = _split(settings, origin, dataset.cases, test_data, splitter, notes)
    cases = assigned
    for source in settings.baseline:
        baseline = Monitor.load(source)
        own = history_of(baseline, source)
        cases, *folded = (_fair_to_baseline(baseline.name, own, each, notes) for each in (cases, *folded))
    in_a_test = {case.id: case for each in folded for case in each if case.split == "test"}
    notes.add(*_unused(dataset.cases, [in_a_test.get(case.id, case) for case in assigned]))

    train, val, unread = _checked_splits(settings, monitor, dataset, cases, notes, needs_test=not folded)
    test = [] if settings.no_test else unread
    by_fold = _labelled_by_fold(folded, continues=bool(history.used_in_training(cases)))
    notes.add(_read_before(history, [*test, *(case for *_, own in by_fold for case in own)]))
    nominal = []
    if settings.nominal:
        nominal = thresholds.nominal_cases(settings.nominal, settings, monitor, cases, settings.fpr, notes)

    history = history.after(assigned, test_read=False).after(test, test_read=True).with_nominal(nominal)
    origin = origin.model_copy(update={"cases": history.memory()})
    name = f"{dataset.name} ({watch_oa.POPULATION})" if watch_oa.is_release(dataset.cases) else dataset.name
    data = Data(name, cases, train, val, test, nominal, [*dataset.secrets, *settings.secret], origin, unread)
    folds = [replace(data, train=train, val=val, test=own, unread=own, is_fold=True) for train, val, own in by_fold]
    return replace(data, folds=folds)


def _checked_splits(
    settings: StudySettings, monitor: Monitor, given: Dataset, cases: Sequence[Case], notes: Notes, *, needs_test: bool
) -> tuple[list[Case], list[Case], list[Case]]:
    """The labelled training, validation and test cases, or a refusal."""
    usable, needs_test = watch_oa.selections(cases), needs_test and not settings.no_test
    if watch_oa.is_release(given.cases):
        notes.add(*watch_oa.training_warnings(monitor, usable))
    if needs_test and {case.split for case in (*given.cases, *cases)} == {"train", "val"}:
        raise InputError(
            "These cases are all for training and validation, as after --folds, so none is left to test. Add "
            "--no-test, or give new cases."
        )
    splits.check_usable(usable, SPLITS if needs_test else SPLITS[:2])
    if unlabelled := sum(case.label is None for case in usable):
        notes.add(f"{unlabelled} unlabelled cases take no part in the search or the test.")
    score_table.check_breakdown(cases, settings.by)
    train, val, test = (splits.labelled(usable, split) for split in SPLITS)
    notes.add(inputs.view_warning(monitor, cases), held_out.shared_requests(train, test))
    return train, val, test


def _read_before(history: History, tested: Sequence[Case]) -> str | None:
    if not (read := history.already_read(tested)):
        return None
    return (
        f"{read} of the {len(tested)} test cases were read by an earlier run of this monitor or its ancestors. "
        "Choices made after seeing their metrics flatter these."
    )


def _shares(settings: StudySettings, cases: Sequence[Case]) -> dict[str, float]:
    if not (given := getattr(settings, "shares", None)):
        return splits.SHARES
    if all(case.split for case in cases) and any(case.split == "val" for case in cases):
        raise InputError("--shares has nothing to divide: the data has its own splits. Add --field split=none.")
    return dict(zip(SPLITS, map(float, given.split(",")), strict=True))


def _labelled_by_fold(folded: Sequence[Sequence[Case]], *, continues: bool) -> list[list[list[Case]]]:
    """Each fold's training, validation and test cases."""
    usable = [watch_oa.selections(cases) for cases in folded]
    try:
        for cases in usable:
            splits.check_usable(cases, SPLITS)
    except InputError:
        remedy = "Only new groups can test this monitor: add some" if continues else "Add cases"
        raise InputError(
            f"--folds {len(folded)} needs two groups of each class to test in every fold. {remedy}, or use fewer folds."
        ) from None
    return [[splits.labelled(cases, split) for split in SPLITS] for cases in usable]


def _origin(
    settings: StudySettings, monitor: Monitor, dataset: Dataset, history: History, *, already_split: bool
) -> Fitted:
    """How the data is split. A run that continues on a monitor's own cases goes on as that monitor did."""
    earlier = monitor.fitted or Fitted()
    if already_split and earlier.data:
        return Fitted(**earlier.model_dump(include=_HOW_SPLIT), model=settings.model)
    data, seed, holdout = content_digest(dataset.cases), settings.split_seed, settings.holdout
    if earlier.data == data and not earlier.tested_elsewhere and seed not in (0, earlier.split_seed):
        raise InputError(
            f"{monitor.name} was fitted on this data under another split (--split-seed {earlier.split_seed}), which "
            "its cases keep. Leave out --split-seed, or start from a monitor that was not fitted on them."
        )
    if history.used_in_training(dataset.cases):
        seed = seed or earlier.split_seed or 0
        holdout = holdout or (None if settings.test_data else held_out.holdout_of(monitor, dataset.cases))
    return Fitted(
        model=settings.model,
        data=data,
        split_seed=seed,
        holdout=holdout,
        tested_elsewhere=bool(settings.test_data),
        supervised=earlier.supervised or watch_oa.is_release(dataset.cases),
    )


def _test_data(settings: StudySettings, dataset: Dataset, notes: Notes) -> Sequence[Case]:
    if not settings.test_data:
        return []
    other = load_cases(settings.test_data, fields=settings.fields, invert_labels=settings.invert_labels)
    notes.add(*other.notes)
    watch_oa.refuse_mixed_versions([*dataset.cases, *other.cases])
    return other.cases


def _split(
    settings: StudySettings,
    origin: Fitted,
    cases: Sequence[Case],
    test_data: Sequence[Case],
    splitter: splits.Splitter,
    notes: Notes,
) -> list[Case]:
    history = splitter.history
    cases = splitter.with_test_data(cases, test_data) if test_data else splitter.split(cases, origin.holdout)
    if origin.holdout:
        notes.add(f"The test split is {origin.holdout} alone: its intervals do not cover other unseen values.")
    if kept := history.splits(cases):
        old = [case for case in cases if case.group in kept]
        same = sum(case.split == kept[case.group] for case in old)
        moved = f", {len(old) - same} cannot" if same < len(old) else ""
        notes.add(
            f"{same} cases keep the splits of their groups' earlier runs{moved}, and {len(cases) - len(old)} are new."
        )
    if history.used_in_training(cases) and not any(case.split == "test" for case in cases) and not settings.no_test:
        raise InputError(
            "Every case that could be tested, or its group, may have trained this monitor. Add new groups, give "
            "--test-data that it has not met, or use --no-test. If its prompt file has no `fitted.cases`, name its run "
            "folder as the monitor."
        )
    return cases


def _without_training_groups(cases: Sequence[Case], history: History) -> list[Case]:
    used_in_training = history.used_in_training(cases)
    return [
        replace(case, split=None) if case.split == "test" and case.group in used_in_training else case for case in cases
    ]


def _fair_to_baseline(name: str, history: History, cases: Sequence[Case], notes: Notes) -> list[Case]:
    """All monitors are tested on the same cases, so these must have trained none of them."""
    fair, before = _without_training_groups(cases, history), len(splits.labelled(cases, "test"))
    if lost := before - len(splits.labelled(fair, "test")):
        notes.add(f"{lost} of {before} test cases are left out: they, or their groups, trained {name}.")
    return fair


def _unused(given: Sequence[Case], assigned: Sequence[Case]) -> list[str]:
    """What a user who gave these cases would not expect of their splits."""
    asked = {case.id for case in given if case.split == "test"}
    corrected = {case.id for case in given if case.corrected}
    counts = {
        "are tested with the label that they had before review, since they were picked for their score": sum(
            case.id in corrected and case.split == "test" for case in assigned
        ),
        "are in no split, since using them would put one group on both sides of the test": sum(
            case.split is None and not case.picked for case in assigned
        ),
        "were picked for their score and belong to the test, so they are in no split": sum(
            case.split is None and case.picked for case in assigned
        ),
        "were given as test cases, and train or validate instead": sum(
            case.id in asked and case.split in ("train", "val") for case in assigned
        ),
    }
    return [f"{count} cases {what}." for what, count in counts.items() if count]
