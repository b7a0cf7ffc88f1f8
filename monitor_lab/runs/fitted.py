"""Keeping the cases that a monitor was fitted on out of its figures, or saying that they are in."""

from collections.abc import Sequence
from pathlib import Path

from monitor_lab.cases import splits
from monitor_lab.cases.case import Case, content_digest
from monitor_lab.cases.readers import rows
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes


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


def shaped_by(run: Path, cases: Sequence[Case]) -> set[str]:
    """The digests of the transcripts, among a run's own cases, that trained or chose its prompt."""
    searched = folder.read_record(run, finished=False).get("command") in ("optimize", "ablate")
    return {case.transcript.digest() for case in cases if searched and case.split in ("train", "val")}


def overlap_warning(source: str, reported: Sequence[Case]) -> str | None:
    """A prompt file knows its data only as a whole. Its run folder can also tell a part of it, or a later version."""
    path = Path(source)
    run = path if path.is_dir() else path.parent
    is_result = path.is_dir() or path.name in ("prompt.md", "best.md")
    if not (is_result and (run / "run.json").is_file() and (run / "cases.jsonl").is_file()):
        return None
    shaping = shaped_by(run, rows.read(run / "cases.jsonl", {}).cases)
    if shared := sum(case.transcript.digest() in shaping for case in reported):
        return (
            f"{shared} of the {len(reported)} cases reported on are training or validation cases of "
            f"{run.resolve().name}, so its monitor's figures are optimistic."
        )
    return None


def held_out(source: str, monitor: Monitor, cases: Sequence[Case], notes: Notes) -> list[Case]:
    """The cases to report on."""
    cases, test_only = unseen(monitor, cases, notes)
    reported = [case for case in cases if case.split == "test" or not test_only]
    notes.add(overlap_warning(source, reported))
    return reported
