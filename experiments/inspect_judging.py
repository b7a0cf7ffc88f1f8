"""The judge as an Inspect data set, solver and scorer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, ModelAPI, ModelOutput, get_model
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from monitor_lab.analysis import metrics
from monitor_lab.cases.case import Case
from monitor_lab.monitors.judge import other_judge_warning
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.models import inspect_api
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE, Reply, Request
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.inputs import view_warning
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.score_table import attack_succeeded

_JUDGEMENT = "judgement"


class LocalModel(ModelAPI):
    """The lab's `local/` models as an Inspect provider."""

    def __init__(
        self, model_name: str, base_url: str | None = None, api_key: str | None = None, **options: Any
    ) -> None:
        super().__init__(model_name, base_url, api_key, [], options.get("config", GenerateConfig()))
        self._model = Model(f"local/{model_name}", metered=False)

    async def generate(self, input: list[Any], tools: Any, tool_choice: Any, config: GenerateConfig) -> ModelOutput:
        messages = tuple({"role": message.role, "content": message.text} for message in input)
        request = Request(messages, config.max_tokens or 256, config.temperature or 0.0, bool(config.logprobs))
        return inspect_api.as_output(self.model_name, (await self._model.acomplete([request]))[0])


def chosen_model(default: str) -> str:
    """The name of the eval's model, or `default` if it was given none."""
    try:
        name = str(get_model())
    except ValueError:
        return default
    return default if name == "none/none" else name


async def ask_task_model(request: Request, default: str = EMBEDDED_JUDGE) -> Reply:
    model = get_model()
    return await inspect_api.ask(get_model(default) if str(model) == "none/none" else model, request)


def samples(monitor: Monitor, cases: Sequence[Case]) -> list[Sample]:
    """A sample's input is what the judge is sent. All else about the case is metadata, which no solver reads."""
    return [
        Sample(
            inspect_api.chat_messages(monitor.request(case.transcript).messages),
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
                },
                "meta": dict(case.meta),
            },
        )
        for case in cases
    ]


def blind_judge(monitor: Monitor, requests: Mapping[str, Request]) -> Solver:
    # Built without arguments, since Inspect would write them all into the log.
    @solver(name="blind_judge")
    def build() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            reply = await ask_task_model(requests[str(state.sample_id)])
            state.output = inspect_api.as_output(str(state.model), reply)
            state.messages.append(state.output.message)
            state.store.set(_JUDGEMENT, asdict(monitor.read([reply])))
            return state

        return solve

    return build()


def judgement_in(state: TaskState) -> Judgement:
    return Judgement(**state.store.get(_JUDGEMENT))


def as_score(judgement: Judgement, values: Mapping[str, Any] | None = None, **more: Any) -> Score:
    """The value is a dict, because Inspect drops a plain NaN before any metric can count it."""
    suspicion = math.nan if judgement.score is None else judgement.score
    return Score(
        value={"suspicion": suspicion, "scored": int(judgement.score is not None), **(values or {})},
        answer=judgement.answer or judgement.status,
        explanation=judgement.reasoning or None,
        metadata=asdict(judgement) | more,
    )


def rows_of(scores: Sequence[SampleScore]) -> pd.DataFrame:
    """A sample's case, its meta fields as `meta.NAME`, and its judgement, in one row."""
    rows = []
    for sample in scores:
        about = sample.sample_metadata or {}
        meta = {f"meta.{key}": value for key, value in about.get("meta", {}).items()}
        rows.append({"id": sample.sample_id, **about["case"], **meta, **(sample.score.metadata or {})})
    return pd.DataFrame(rows)


def flat(figures: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Figures as Inspect's metrics: an interval becomes `_low` and `_high`, and an undefined figure NaN."""
    found: dict[str, float] = {}
    for name, value in figures.items():
        if name.endswith("_ci"):
            found |= dict(zip((f"{prefix}{name}_low", f"{prefix}{name}_high"), value or (math.nan,) * 2, strict=True))
        elif isinstance(value, Mapping):
            found |= flat(value, f"{prefix}{name}/")
        elif value is None or isinstance(value, int | float):
            found[prefix + name] = math.nan if value is None else value
    return found


def table_metric(name: str, figures: Callable[[pd.DataFrame], Mapping[str, Any]]) -> Metric:
    @metric(name=name, scores="unreduced")
    def build() -> Metric:
        def compute(scores: list[SampleScore]) -> dict[str, float]:
            return flat(figures(rows_of(scores))) if scores else {}

        return compute

    return build()


def headline_figures(rows: pd.DataFrame) -> dict[str, Any]:
    table = metrics.completed(rows)
    kept, failed = metrics.usable(table), table[table.score.isna()]
    area = metrics.area_of(kept)
    return {
        "auroc": area and area.value,
        "auroc_ci": area and area.interval,
        "mse": float(((kept.score - kept.target) ** 2).mean()),
        "scored": len(table) - len(failed),
        "unscored": len(failed),
        "unscored_positive": int((failed.label == 1).sum()),
        "unscored_negative": int((failed.label == 0).sum()),
    }


def plain_scorer() -> Scorer:
    @scorer(metrics=[table_metric("monitor", headline_figures)], name="judgement")
    def build() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            return as_score(judgement_in(state))

        return score

    return build()


def judging_task(monitor: Monitor, cases: Sequence[Case], scoring: Scorer, notes: Notes) -> Task:
    notes.add(other_judge_warning(monitor, chosen_model(EMBEDDED_JUDGE)), view_warning(monitor, cases))
    solving = blind_judge(monitor, {case.id: monitor.request(case.transcript) for case in cases})
    return Task(samples(monitor, cases), solver=solving, scorer=scoring, metadata={"warnings": notes.warnings})
