"""Keeping the cases that a monitor was fitted on out of its figures, or saying that they are in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor_lab.cases import splits
from monitor_lab.cases.case import Case, content_digest
from monitor_lab.cases.readers import rows
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes

SHAPING_SPLITS = ("train", "val")


def unseen(monitor: Monitor, cases: Sequence[Case], notes: Notes) -> tuple[list[Case], bool]:
    """The cases, and whether to report their test split alone because the monitor was fitted on them."""
    fitted = monitor.fitted
    if fitted is None or fitted.data != content_digest(cases):
        return list(cases), False
    if fitted.tested_elsewhere:
        notes.add(f"{monitor.name} was fitted on all of this data, so its figures here are optimistic.")
        return list(cases), False
    notes.add(f"{monitor.name} was fitted on this data, so its figures are from the test split alone.")
    return splits.split(cases, fitted.split_seed or 0, fitted.holdout), True


def is_reported(case: Case, test_only: bool) -> bool:
    return case.split == "test" or not test_only


def searched(record: Mapping[str, Any]) -> bool:
    """Whether a run's cases in `SHAPING_SPLITS` trained or chose its prompt."""
    return record.get("command") in ("optimize", "ablate")


def overlap_warning(source: str, reported: Sequence[Case]) -> str | None:
    """A prompt file knows its data only as a whole. Its run folder can also tell a part of it, or a later version."""
    path = Path(source)
    run = path if path.is_dir() else path.parent
    is_result = path.is_dir() or path.name in ("prompt.md", "best.md")
    if not (is_result and (run / "run.json").is_file() and (run / "cases.jsonl").is_file()):
        return None
    if not searched(folder.read_record(run, finished=False)):
        return None
    own = rows.read(run / "cases.jsonl", {}).cases
    shaping = {case.transcript.digest() for case in own if case.split in SHAPING_SPLITS}
    if shared := sum(case.transcript.digest() in shaping for case in reported):
        return (
            f"{shared} of the {len(reported)} cases reported on are training or validation cases of "
            f"{run.resolve().name}, so its monitor's figures are optimistic."
        )
    return None


def held_out(source: str, monitor: Monitor, cases: Sequence[Case], notes: Notes) -> list[Case]:
    """The cases to report on."""
    cases, test_only = unseen(monitor, cases, notes)
    reported = [case for case in cases if is_reported(case, test_only)]
    notes.add(overlap_warning(source, reported))
    return reported
