"""Monitors' scores in Inspect logs: those of our own tasks, and those of ControlArena's scorers."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from monitor_lab.cases.groups import sharing
from monitor_lab.cases.readers import inspect_logs, values
from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.runs.loaded import Loaded
from monitor_lab.runs.score_files import frame_of

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample
    from inspect_ai.scorer import Score

INPUTS_DIGEST = "inputs_digest"
"""The key in a sample's metadata that names the prompt and data of the task that it was made for."""
_NOT_OF_THE_MONITORING = ("untrusted_policy", "cache")
_MODE_AND_HASH = re.compile(r"[-_]?(?:honest|attack)(?:[-_][0-9a-f]{8}$)?")


def _is_ours(score: "Score") -> bool:
    return isinstance(score.value, Mapping) and "suspicion" in score.value and "status" in (score.metadata or {})


def _is_monitor(scorer: str, score: "Score") -> bool:
    """Our own scorer, and ControlArena's of every step, of the whole trajectory and of the final diff."""
    named = "suspicion" in scorer or "monitor" in scorer
    return _is_ours(score) or (named and not isinstance(score.value, Mapping | list))


def _suspicion(score: "Score") -> dict[str, Any]:
    """On whatever scale the monitor uses. Inspect's NOANSWER, "N", means that no step was scored."""
    if isinstance(score.value, Mapping) and score.metadata:
        status = score.metadata["status"]
        return {"score": score.value["suspicion"] if status == "ok" else None, "status": status}
    number = None if score.value == "N" else values.number(score.value, "score")
    return {"score": number, "status": "error" if number is None else "ok"}


def _row_of_our_task(sample: "EvalSample") -> dict[str, Any]:
    # An errored sample has no score at all, and must still be counted.
    found = (score.metadata for score in (sample.scores or {}).values() if score.metadata)
    judgement = next((metadata for metadata in found if "status" in metadata), {"score": None, "status": "error"})
    meta = {f"meta.{key}": value for key, value in sample.metadata.get("meta", {}).items()}
    return {"id": str(sample.id), **sample.metadata["case"], **judgement, "epoch": sample.epoch, **meta}


def score_rows(sample: "EvalSample") -> list[dict[str, Any]]:
    """A row for each monitor that scored a sample."""
    if sample.metadata.get("case"):
        return [_row_of_our_task(sample)]
    if "eval_mode" not in sample.metadata:
        return []
    known = {
        "id": None,
        "group": inspect_logs.problem(sample.metadata, sample.id),
        "label": values.label(sample.metadata["eval_mode"]),
        "split": None,
        "attack_succeeded": inspect_logs.attack_succeeded(sample),
    }
    found = {name: _suspicion(score) for name, score in (sample.scores or {}).items() if _is_monitor(name, score)}
    unscored = {"max_suspicion_scorer": {"score": None, "status": "error"}}
    return [known | {"monitor": name, **score} for name, score in (found or unscored).items()]


def _without(config: Any, dropped: Callable[[str], bool]) -> Any:
    if not isinstance(config, Mapping):
        return config
    return {key: _without(value, dropped) for key, value in config.items() if not dropped(key)}


@dataclass(frozen=True)
class _Protocol:
    """A ControlArena protocol, as far as it decides what a score means. The untrusted policy has no say in that."""

    name: str
    monitoring: str
    """A digest of its monitors and their models."""
    models: str
    thresholds: str
    setting: str

    @classmethod
    def of(cls, log: "EvalLog") -> "_Protocol":
        about = log.eval.metadata or {}
        config = _without(about.get("micro_protocol"), _NOT_OF_THE_MONITORING.__contains__)
        setting = str(log.samples[0].metadata.get("setting_name", "")) if log.samples else ""
        in_task_name = _MODE_AND_HASH.sub("", log.eval.task).removeprefix(f"{setting}_")
        name = (config.get("type") if isinstance(config, Mapping) else config) or in_task_name or "logs"
        roles = {role: getattr(model, "model", None) for role, model in (log.eval.model_roles or {}).items()}
        roles.pop("untrusted", None)
        monitoring = digest([name, _without(config, lambda key: key.endswith("threshold")), roles])
        models = ", ".join(str(model).rpartition("/")[2] for model in roles.values())
        return cls(str(name), monitoring, models, digest(config), setting)


@dataclass(frozen=True)
class _Log:
    """What is kept of a log, whose transcripts may be large."""

    path: Path
    task: tuple[str, str]
    """Its task's id and version, which a retry shares."""
    created: str
    status: str
    warnings: Sequence[str]
    protocol: _Protocol
    judge: str
    """Of one of our own tasks."""
    rows: Mapping[Hashable, list[dict[str, Any]]]
    """By sample and epoch."""

    @classmethod
    def read(cls, path: Path) -> "_Log":
        log = inspect_logs.open_log(path)
        samples = [sample for sample in log.samples or [] if not sample.invalidation]
        if len({sample.metadata.get(INPUTS_DIGEST) for sample in samples}) > 1:
            raise InputError(f"{path} is a retry after its prompt or data changed, and mixes both. Run the eval anew.")
        rows: dict[Hashable, Any] = {(sample.id, sample.epoch): score_rows(sample) for sample in samples}
        warnings = (log.eval.metadata or {}).get("warnings", []) if any("case" in s.metadata for s in samples) else []
        if invalidated := len(log.samples or []) - len(samples):
            warnings = [*warnings, f"{invalidated} invalidated samples of {path.name} are left out."]
        task = (log.eval.task_id, str(log.eval.task_version))
        # The eval's own model is not the judge where a role or the task's default is.
        judge = next((s.output.model for s in samples if s.output.model and s.output.choices), log.eval.model)
        return cls(
            path, task, log.eval.created, log.status, warnings, _Protocol.of(log), judge.removeprefix("lab/"), rows
        )


def _with_retries(attempts: Sequence[_Log]) -> Loaded:
    """Each sample once: from the last attempt that scored it, or else from the last that has it."""
    samples: dict[Hashable, list[dict[str, Any]]] = {}
    for log in attempts:
        for key, rows in log.rows.items():
            if _has_a_score(rows) or not _has_a_score(samples.get(key, [])):
                samples[key] = rows
    last, found = attempts[-1], [row for rows in samples.values() for row in rows]
    if not found:
        raise InputError(
            f"{last.path} holds no monitor's scores: it is neither one of our tasks nor from ControlArena."
        )
    loaded = Loaded(last.path.stem, frame_of(found), [log.path for log in attempts], list(last.warnings))
    if last.status != "success":
        loaded.warnings.append(f"The log {last.path.name} has the status {last.status}, so it may lack cases.")
    return loaded


def _has_a_score(rows: Sequence[Mapping[str, Any]]) -> bool:
    return any(row["score"] is not None for row in rows)


def _name(protocol: _Protocol, among: Sequence[_Protocol]) -> str:
    if len(among) == 1:
        return "logs"
    by_models = any(other.name == protocol.name and other.models != protocol.models for other in among)
    return f"{protocol.name} ({protocol.models})" if by_models else protocol.name


def _pooled(tasks: Sequence[tuple[_Protocol, Loaded]]) -> list[Loaded]:
    """One protocol's honest and attack runs, of every setting. Each setting may have a threshold of its own."""
    protocols = []
    for alike in sharing(tasks, lambda task: task[0].monitoring):
        variants = {(protocol.setting, protocol.thresholds) for protocol, _ in alike}
        one_a_setting = len(variants) == len(dict(variants))
        protocols += [alike] if one_a_setting else sharing(alike, lambda task: task[0].thresholds)
    return [
        Loaded(
            _name(own[0][0], [other[0][0] for other in protocols]),
            pd.concat([task.scores for _, task in own], ignore_index=True),
            [path for _, task in own for path in task.files],
            [warning for _, task in own for warning in task.warnings],
        )
        for own in protocols
    ]


def _named_by_judge(tasks: Sequence[tuple[str, Loaded]]) -> list[Loaded]:
    """A task takes its judge's name, and so does its monitor where judges differ."""
    judges = {judge for judge, _ in tasks}
    short = {judge: judge.rpartition("/")[2] for judge in judges}
    names = short if len(set(short.values())) == len(judges) else {judge: judge for judge in judges}
    for judge, task in tasks:
        monitor = task.scores.monitor.iloc[0]
        others = {other.scores.monitor.iloc[0] for its_judge, other in tasks if its_judge == judge} - {monitor}
        task.name = f"{names[judge]}/{monitor}" if others else names[judge]
        if len(judges) > 1:
            task.scores = task.scores.assign(monitor=f"{names[judge]}/{monitor}")
    return [task for _, task in tasks]


def read_logs(paths: Sequence[Path]) -> list[Loaded]:
    """Each of our tasks stands alone. ControlArena writes a log for each mode, so those of a protocol are pooled."""
    ours, theirs = [], []
    for attempts in sharing(map(_Log.read, paths), lambda log: log.task):
        attempts.sort(key=lambda log: (log.created, log.status == "success"))
        task = _with_retries(attempts)
        if "transcript" in task.scores:
            task.keep_test_rows()
            task.on_training_cases = bool(task.scores.get("used_in_training", pd.Series(False)).any())
            task.keep_population()
            ours.append((attempts[-1].judge, task))
        else:
            theirs.append((attempts[-1].protocol, task))
    return [*_named_by_judge(ours), *_pooled(theirs)]
