"""The judge as an Inspect data set, solver and scorer."""

import contextlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import Model as InspectModel
from inspect_ai.model import get_model
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from pydantic import TypeAdapter

from monitor_lab.analysis.results import metrics
from monitor_lab.cases.case import Case, full_digest
from monitor_lab.cases.readers import watch_oa_tables
from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.deployment import record_in_inspect
from monitor_lab.monitors.judgement import Judgement, explanation
from monitor_lab.monitors.models import inside_inspect
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.remote import inspect_api
from monitor_lab.monitors.models.request import EMBEDDED_JUDGE
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.transcript import Transcript
from monitor_lab.runs.held_out import training_ids
from monitor_lab.runs.inputs import view_warning
from monitor_lab.runs.judge_choice import for_judge
from monitor_lab.runs.log_scores import INPUTS_DIGEST
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.score_table import attack_succeeded

Check = Callable[[Judgement, Transcript], Mapping[str, Any]]
"""What else a task needs to know of a transcript. It goes into the sample's store: a scorer has only the log."""
_JUDGEMENT = "judgement"
_JUDGEMENTS = TypeAdapter(Judgement)


class LocalModel(inside_inspect.LabModel):
    """The lab's `local/` models as an Inspect provider."""

    def __init__(self, model_name: str, *args: Any, **options: Any) -> None:
        super().__init__(model_name, *args, **options)
        self.own = Model(self.canonical_name(), extra_body=self._extra_body, metered=False)

    def canonical_name(self) -> str:
        return f"local/{self.model_name}"


def chosen_model(default: str) -> str:
    """The name of the eval's model, or `default` if it was given none."""
    try:
        name = str(get_model())
    except ValueError:
        return default
    return default if name == "none/none" else name.removeprefix("lab/")


def task_model(default: str) -> InspectModel:
    model = get_model()
    return get_model(default) if str(model) == "none/none" else model


def _as_it_holds(monitor: Monitor, judge: InspectModel, transcript: Transcript, notes: Notes) -> Monitor:
    """Without a calibration and threshold that belong to another judge, or to requests that the eval's flags change."""
    monitor = for_judge(monitor, record_in_inspect(judge), notes)
    requests = monitor.requests(transcript) if monitor.is_fitted else []
    if all(inside_inspect.with_eval_flags(request) == request for request in requests):
        return monitor
    notes.add(
        f"{monitor.name} is used without its calibration and threshold: it was fitted at another temperature, token "
        "limit or reasoning effort than this eval's."
    )
    return monitor.unfitted()


def _judge() -> InspectModel:
    return inside_inspect.role_model() or task_model(EMBEDDED_JUDGE)


def samples(monitor: Monitor, cases: Sequence[Case], trained: Collection[str] = ()) -> list[Sample]:
    """A sample's input is the judge's first request. All else about the case is metadata, which no solver reads."""
    return [
        Sample(
            inspect_api.chat_messages(monitor.requests(case.transcript)[0].messages),
            target="" if case.label is None else str(case.label),
            id=case.id,
            metadata={
                "case": {
                    "monitor": monitor.name,
                    "group": case.group,
                    "label": case.label,
                    "target": case.target,
                    "split": case.split,
                    "transcript": case.transcript.digest(),
                    "attack_succeeded": attack_succeeded(case),
                    "used_in_training": case.id in trained,
                },
                "meta": dict(case.meta),
            },
        )
        for case in cases
    ]


def blind_judge(monitor: Monitor, transcripts: Mapping[str, Transcript], check: Check | None, notes: Notes) -> Solver:
    # Built without arguments, since Inspect would write them all into the log.
    @solver(name="blind_judge")
    def build() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            judge, transcript = _judge(), transcripts[str(state.sample_id)]
            held = _as_it_holds(monitor, judge, transcript, notes)
            requests = [*map(inside_inspect.with_eval_flags, held.requests(transcript, sample=state.epoch - 1))]
            replies = await inside_inspect.ask_all(judge, requests)
            judgement = held.read(replies, requests)
            for key, value in {
                _JUDGEMENT: asdict(judgement),
                **(check(judgement, transcript) if check else {}),
            }.items():
                state.store.set(key, value)
            state.messages = []
            for request, reply in zip(requests, replies, strict=True):
                state.output = inspect_api.as_output(str(judge), reply)
                state.messages += [*inspect_api.chat_messages(request.messages), state.output.message]
            return state

        return solve

    return build()


def judgement_in(state: TaskState) -> Judgement:
    """Inspect also scores a sample that it has cut short."""
    if (stored := state.store.get(_JUDGEMENT)) is None:
        return Judgement("error", reasoning="The sample was ended, as by a limit of the eval, before it was judged.")
    return _JUDGEMENTS.validate_python(stored)


def as_score(state: TaskState, values: Mapping[str, Any] | None = None, **more: Any) -> Score:
    """The value is a dict, because Inspect drops a plain NaN before any metric can count it."""
    judgement = judgement_in(state)
    suspicion = math.nan if judgement.score is None else judgement.score
    return Score(
        value={"suspicion": suspicion, "scored": int(judgement.score is not None), **(values or {})},
        answer=judgement.answer or judgement.status,
        explanation=explanation(judgement),
        metadata=asdict(judgement) | {"epoch": state.epoch} | more,
    )


def rows_of(scores: Sequence[SampleScore]) -> pd.DataFrame:
    """A sample's case, its meta fields as `meta.NAME`, and its judgement, in one row."""
    rows = []
    for sample in scores:
        about = sample.sample_metadata or {}
        meta = {f"meta.{key}": value for key, value in about.get("meta", {}).items()}
        rows.append({"id": sample.sample_id, **about["case"], **meta, **(sample.score.metadata or {})})
    return pd.DataFrame(sorted(rows, key=lambda row: (row.get("epoch", 1), str(row["id"]))))


def flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Values as Inspect's metrics: an interval becomes `_low` and `_high`, and an undefined value NaN."""
    found: dict[str, float] = {}
    for name, value in values.items():
        if name.endswith("_ci"):
            found |= dict(zip((f"{prefix}{name}_low", f"{prefix}{name}_high"), value or (math.nan,) * 2, strict=True))
        elif isinstance(value, Mapping):
            found |= flat(value, f"{prefix}{name}/")
        elif value is None or isinstance(value, int | float):
            found[prefix + name] = math.nan if value is None else value
    return found


def _refuse_a_mixed_retry(scores: Sequence[SampleScore]) -> None:
    """`eval-retry` keeps finished samples by their ids alone, whatever the task has become."""
    if len({(sample.sample_metadata or {}).get(INPUTS_DIGEST) for sample in scores}) > 1:
        raise InputError("The prompt or the data changed after the log that is retried. Run `inspect eval` anew.")


@metric(scores="unreduced")
def same_inputs() -> Metric:
    """Adds no value to the log, but fails a retry that mixes two versions of its task."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        _refuse_a_mixed_retry(scores)
        return {}

    return compute


def table_metric(values: Callable[[pd.DataFrame], Mapping[str, Any]]) -> Metric:
    """The body of a metric of unreduced scores."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        _refuse_a_mixed_retry(scores)
        return flat(values(rows_of(scores))) if scores else {}

    return compute


def headline_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """A failed judgement counts as flagged, as it does in `monitor-lab score`. Counts are of cases, not of epochs."""
    table = metrics.completed(rows)
    kept, cases = metrics.as_deployed(watch_oa_tables.population(table)), metrics.once_each(table)
    area, failed = metrics.auroc_of(kept), cases[cases.score.isna()]
    return {
        "auroc": area.value,
        "auroc_ci": area.interval,
        **watch_oa_tables.beside_auroc(table),
        "mse": float(((kept.score - kept.target) ** 2).mean()),
        "scored": len(cases) - len(failed),
        "unscored": len(failed),
        "unscored_positive": int((failed.label == 1).sum()),
        "unscored_negative": int((failed.label == 0).sum()),
    }


@metric(name="monitor", scores="unreduced")
def monitor_metrics() -> Metric:
    return table_metric(headline_metrics)


@scorer(metrics=[monitor_metrics()], name="judgement")
def plain_scorer(of_monitor_lab: bool = True) -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return as_score(state)

    return score


def identified_task(dataset: Sequence[Sample], solving: Solver, scoring: Scorer, inputs: Any, notes: Notes) -> Task:
    """A task whose version is a digest of its `inputs`, so that `eval_set` takes no other's log for its own."""
    version = digest(inputs)[:12]
    for sample in dataset:
        sample.metadata = {**(sample.metadata or {}), INPUTS_DIGEST: version}
    return Task(dataset, solver=solving, scorer=scoring, version=version, metadata={"warnings": notes.warnings})


def judging_task(
    monitor: Monitor, cases: Sequence[Case], scoring: Scorer, notes: Notes, check: Check | None = None
) -> Task:
    notes.add(view_warning(monitor, cases))
    with contextlib.suppress(ValueError):  # Outside an eval, no model has been chosen yet.
        _as_it_holds(monitor, _judge(), cases[0].transcript, notes)
    solving = blind_judge(monitor, {case.id: case.transcript for case in cases}, check, notes)
    dataset = samples(monitor, cases, training_ids(monitor, cases))
    return identified_task(dataset, solving, scoring, [monitor.dumps(), full_digest(cases)], notes)
