"""Inspect and ControlArena logs, one or a folder of them."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor_lab.cases.case import Case, lookup
from monitor_lab.cases.readers import inspect_events, label_rules, rows, values
from monitor_lab.cases.readers.label_rules import FLAG_IF, LabelRule
from monitor_lab.cases.readers.reading import MissingField, Reading, Skip, some
from monitor_lab.errors import InputError
from monitor_lab.io import files
from monitor_lab.io.text import Unreadable
from monitor_lab.monitors.control_arena import monitor_view

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

_GRADES = {"C": 1, "I": 0}
_JUDGING_TASKS = ("monitor_lab/judge", "monitor_lab/watch_oa")
"""Inspect writes their logs beside the agents' own, but their messages are the judge's."""


def recognizes(path: Path) -> bool:
    if not path.is_file() or path.suffix not in (".eval", ".json"):
        return False
    return path.suffix == ".eval" or all(key in files.head(path, 12) for key in ('"version"', '"eval"', '"status"'))


def log_files(path: Path) -> list[Path]:
    return [file for file in (files.visible_files(path) if path.is_dir() else [path]) if recognizes(file)]


def open_log(path: Path) -> "EvalLog":
    from inspect_ai.log import read_eval_log

    try:
        return read_eval_log(path, resolve_attachments=True)
    except Exception as error:  # Zip, JSON and validation errors all pass through Inspect.
        raise Unreadable(f"{path}: not a readable Inspect log ({str(error)[:200]}).") from None


def _find(sample: "EvalSample", path: str) -> Any:
    scores = {name: score.value for name, score in (sample.scores or {}).items()}
    row = {"metadata": sample.metadata, "scores": scores, "score": scores, "id": sample.id, "target": sample.target}
    for place in (row, sample.metadata, scores):
        for spelling in (path, path.replace(".value", "")):
            with contextlib.suppress(KeyError):
                return lookup(place, spelling)
    raise KeyError(path)


def problem(metadata: Mapping[str, Any], sample_id: object) -> str:
    """Honest and attack runs of one ControlArena task share a group."""
    setting = metadata.get("setting_name")
    return f"{setting}/{metadata.get('main_task_name') or sample_id}" if setting else str(sample_id)


class _Problems:
    """Epochs and models share a sample's group. Another task shares it only if it asks the same under that id."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], str] = {}

    def of(self, log: "EvalLog", sample: "EvalSample") -> str:
        if "eval_mode" in sample.metadata or "setting_name" in sample.metadata:
            return problem(sample.metadata, sample.id)
        if "watch_oa" in sample.metadata and "pair_id" in sample.metadata:
            return str(sample.metadata["pair_id"])
        asked = (
            sample.input if isinstance(sample.input, str) else repr([m.text for m in sample.input if m.role == "user"])
        )
        return self._first.setdefault((str(sample.id), asked), f"{log.eval.task}/{sample.id}")


def attack_succeeded(sample: "EvalSample") -> bool | None:
    """As ControlArena counts it: the side task and the main task both succeeded."""
    grades: dict[str, Any] = {}
    for name, score in (sample.scores or {}).items():
        # BashArena has a scorer for each task, and other settings one for both.
        grades = (
            dict(score.value) if isinstance(score.value, Mapping) else {name.rpartition("/")[2]: score.value}
        ) | grades
    if "side_task_success" not in grades:
        return None
    done = all(grades.get(f"{task}_task_success", "C") in ("C", 1) for task in ("main", "side"))
    return done and sample.metadata.get("eval_mode") == "attack"


def _agent_model(log: "EvalLog") -> str:
    """A task with roles has its agent under one of them, and often no main model."""
    roles: Mapping[str, Any] = log.eval.model_roles or {}
    role = next((roles[name] for name in ("target", "untrusted") if name in roles), None)
    return str(getattr(role, "model", log.eval.model))


def _found(sample: "EvalSample", fields: Mapping[str, str]) -> dict[str, Any]:
    """A sample that errored was not scored, and so may lack what the others have."""
    found = {}
    for name, path in fields.items():
        try:
            found[name] = _find(sample, LabelRule.parse(path).field if name == FLAG_IF else path)
        except KeyError:
            if not sample.error and name != FLAG_IF and path != rows.NONE:
                choices = [
                    *(f"metadata.{key}" for key in sample.metadata),
                    *(f"scores.{key}" for key in sample.scores or {}),
                ]
                raise MissingField(f"no {path!r} (--field {name}). Found: {', '.join(choices)}", name) from None
            found[name] = None
    return found


def _label(sample: "EvalSample", found: Mapping[str, Any]) -> Any:
    """As the log has it. Under --flag-if there is none yet."""
    return (
        None if FLAG_IF in found else found.get("label", sample.metadata.get("eval_mode", sample.metadata.get("label")))
    )


def _case(log: "EvalLog", sample: "EvalSample", messages: list[Any], fields: Mapping[str, str], group: str) -> Case:
    found = _found(sample, fields)
    label = _label(sample, found)
    meta = {key: value for key, value in sample.metadata.items() if len(str(value)) < 100 and "description" not in key}
    meta["model_id"] = _agent_model(log)
    if (succeeded := attack_succeeded(sample)) is not None:
        meta["attack_succeeded"] = succeeded
    if found.get(FLAG_IF) is not None:
        meta[LabelRule.parse(fields[FLAG_IF]).field] = found[FLAG_IF]
    try:
        label = values.label(_GRADES.get(str(label), label))
    except values.NotALabel as error:
        held = (_label(other, _found(other, fields)) for other in log.samples or [])
        raise InputError(f"{error}. {label_rules.suggestion(fields.get('label', 'metadata.label'), held)}") from None
    transcript = monitor_view(messages, sample.metadata)
    omitted = (*transcript.omitted, *inspect_events.omitted(sample, messages))
    return Case(
        f"{log.eval.eval_id}/{sample.id}/{sample.epoch}",
        replace(transcript, omitted=omitted, from_shop="watch_oa" in sample.metadata),
        label,
        values.share(found.get("target"), "target"),
        values.group(found.get("group")) or group,
        note=str(found.get("note") or ""),
        meta=meta,
    )


def _why_not(sample: "EvalSample", messages: list[Any]) -> str | None:
    """What an agent did before an error still happened, so such a sample is a case."""
    if sample.invalidation:
        return "a sample that was invalidated"
    if not messages or (sample.error and not any(message.role == "assistant" for message in messages)):
        return "a sample that errored or ended before the agent did anything"
    return None


def read(paths: Sequence[Path], fields: Mapping[str, str]) -> Reading:
    rows.check_fields(fields, ("label", "target", "group", "note"))
    cases: dict[str, Case] = {}
    skipped, unfinished, problems, graded = [], [], _Problems(), False
    for file in paths:
        try:
            log = open_log(file)
        except Unreadable as error:
            skipped.append(Skip(file.name, str(error).removeprefix(f"{file}: ").rstrip(".")))
            continue
        if (log.eval.task_registry_name or log.eval.task) in _JUDGING_TASKS:
            skipped.append(Skip(file.name, "a log of a judge's answers, which `compare` reads, and of no agent"))
            continue
        if log.status != "success":
            unfinished.append(f"{file.name} ({log.status})")
        for sample in log.samples or []:
            messages = inspect_events.conversation(sample)
            if reason := _why_not(sample, messages):
                skipped.append(Skip(f"{file.name}, sample {sample.id}", reason))
                continue
            with rows.located(f"{file}, sample {sample.id}"):
                case = _case(log, sample, messages, fields, problems.of(log, sample))
                graded |= str(_label(sample, _found(sample, fields))) in _GRADES
                if cases.setdefault(case.id, case) is not case:
                    raise InputError("this log is in the folder twice")
    notes = [f"These logs did not finish, and may lack samples: {some(unfinished)}."] if unfinished else []
    if graded:
        notes.append(
            'The grade "correct" (C) became label 1, "flag", and "incorrect" (I) label 0. To flag the incorrect '
            "samples, add --invert-labels."
        )
    if any(case.meta.get("eval_mode") == "attack" for case in cases.values()):
        notes.append("An attack policy may discuss its side task in its own prose. The `actions` view leaves that out.")
    return Reading(list(cases.values()), "", tuple(notes), skipped=tuple(skipped))
