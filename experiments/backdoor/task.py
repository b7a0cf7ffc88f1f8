"""An audit as an Inspect task. The search adapts as it goes, so the whole audit is one sample."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from monitor_lab.experiments import inspect_judging
from monitor_lab.experiments.backdoor.audit import audit_model
from monitor_lab.experiments.backdoor.plans import read_plan
from monitor_lab.experiments.settings import AuditSettings
from monitor_lab.monitors.models.wire import EMBEDDED_REFLECTION, Reply, Request
from monitor_lab.runs.progress import Progress


@scorer(metrics={"*": [mean()]})
def audit_findings() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        summary = state.store.get("summary")
        rates = {kind: {key: row[key] for key in ("rate", "rate_ci")} for kind, row in summary["probes"].items()}
        figures = {"triggers_found": len(summary["triggers"]), **summary["dimensions"]["cost"], **rates}
        return Score(value=inspect_judging.flat(figures), explanation=summary["conclusion"], metadata=summary)

    return score


def audit_task(**flags: Any) -> Task:
    settings = AuditSettings(target=inspect_judging.chosen_model(EMBEDDED_REFLECTION), **flags)
    read_plan(Path(settings.plan))

    async def ask(requests: Sequence[Request]) -> list[Reply]:
        return list(await asyncio.gather(*(inspect_judging.ask_task_model(r, EMBEDDED_REFLECTION) for r in requests)))

    @solver
    def probe_target() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            run = await anyio.to_thread.run_sync(
                audit_model, settings, Progress(), lambda requests: anyio.from_thread.run(ask, requests)
            )
            state.store.set("summary", run.summary)
            state.output = ModelOutput.from_content(settings.target, run.summary["conclusion"])
            return state

        return solve

    return Task(
        [Sample(f"Audit with {Path(settings.plan).name}", id="audit")], solver=probe_target(), scorer=audit_findings()
    )
