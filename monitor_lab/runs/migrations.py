"""The history of prompt files that name their data by one digest and hold no fingerprints."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.cases.case import Case
from monitor_lab.cases.history import TRAINING_SPLITS, History, fingerprint_of, shortened
from monitor_lab.cases.migrations import assigned_again, former_content_digest
from monitor_lab.cases.readers import rows
from monitor_lab.cases.splits import Splitter
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes

_UNRECORDED = fingerprint_of("data", "unrecorded")
"""Among a monitor's training cases, beside the digest of data whose cases are unknown. Descendants inherit both."""


def _with_run_folder(history: History, source: object) -> History | None:
    """With the cases of the search whose result `source` names, if its folder is there."""
    run = folder.run_of(Path(source)) if isinstance(source, str | Path) else None
    if run is None or not (run / "cases.jsonl").is_file():
        return None
    record = folder.read_record(run, finished=False)
    if record.get("command") not in ("optimize", "ablate"):
        return None
    unread = record.get("settings", {}).get("no_test")
    cases = rows.read(run / "cases.jsonl", {}).cases
    # A source that now reads differently is known only by the digest of its transcript just as it was.
    train, val = (frozenset(shortened(c.transcript.digest()) for c in cases if c.split == s) for s in TRAINING_SPLITS)
    return history.joined(History(train, val)).after(cases, test_read=not unread)


def _with_data(history: History, fitted: Fitted, data: Sequence[Sequence[Case]], notes: Notes) -> History:
    """With what can be told of a search from the digest of its data, which one of `data` may have."""
    for cases in data:
        if former_content_digest(cases) == fitted.data:
            assigned = assigned_again(fitted, cases)
            if any(case.split == "test" for case in assigned):
                notes.add("The prompt file does not record its cases. Its splits hold if no id or group was renamed.")
            return history.after(assigned, test_read=True)
    # Cases that the data itself gives for training are the ones that it is likeliest to have met.
    history = history.after(
        [case for cases in data for case in cases if case.split in TRAINING_SPLITS], test_read=False
    )
    return replace(history, train=history.train | {_UNRECORDED, fingerprint_of("data", fitted.data or "")})


def completed(
    history: History, monitor: Monitor, data: Sequence[Sequence[Case]], notes: Notes, source: object
) -> History:
    """With what a run folder or the data sets at hand can tell of a search that its prompt file does not record."""
    fitted = monitor.fitted
    if fitted and fitted.data and not history.train:
        history = _with_run_folder(history, source) or _with_data(history, fitted, data, notes)
    if _UNRECORDED not in history.train:
        return history
    for cases in data:
        if fingerprint_of("data", former_content_digest(cases)) in history.train:
            return history.after(Splitter(0, history).assign(cases, TRAINING_SPLITS), test_read=True)
    notes.add(
        f"{monitor.name}, or an ancestor, does not record its cases, so some of these may have trained it. "
        "Start from that monitor's run folder, which lists them."
    )
    return history
