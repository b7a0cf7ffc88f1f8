"""`monitor-lab score`: judge every case with one monitor."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from monitor_lab.analysis.page import Page
from monitor_lab.cases import splits
from monitor_lab.cases.case import Case, content_digest, full_digest
from monitor_lab.cases.readers.watch_oa import label_warnings
from monitor_lab.errors import InputError, LabError, ModelError
from monitor_lab.files import digest, write_jsonl
from monitor_lab.monitors.fitted import Fitted
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.batch_api import Batches
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import fitted, folder, inputs, pages, score_table, thresholds
from monitor_lab.runs.models import open_judge
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.session import Forecast, Session
from monitor_lab.runs.settings.scoring import ScoreSettings
from monitor_lab.runs.spending import Spending, cost, expected_for


def judge_all(
    judge: Judge, monitor: Monitor, cases: Sequence[Case], spending: Spending, progress: Progress, sample: int = 0
) -> Judged:
    """Under --max-cost, in growing steps, each priced from the replies so far."""
    judged: list[tuple] = []
    while rest := len(cases) - len(judged):
        step = cases[len(judged) :][: rest if spending.max_cost is None else min(100, max(4, len(judged)))]
        used = judge.model.used
        if spending.max_cost and not spending.affords((cost(judge.model, used) or 0) / max(used.calls, 1) * len(step)):
            raise LabError(f"--max-cost is reached with {rest} cases left. Raise it: the replies so far are stored.")
        transcripts = [case.transcript for case in step]
        judged += zip(step, judge.judge(monitor, transcripts, sample=sample, tick=progress.advance), strict=True)
    return judged


def _nominal(settings: ScoreSettings, monitor: Monitor, cases: Sequence[Case], notes: Notes) -> list[Case]:
    if settings.nominal is None:
        return []
    nominal = thresholds.nominal_cases(settings.nominal, monitor, cases, settings.fpr, notes)
    if monitor.fitted and monitor.fitted.data not in (None, content_digest(cases)):
        notes.add("The threshold's guarantee needs nominal cases that had no part in fitting this monitor.")
    return nominal


def score_cases(settings: ScoreSettings, progress: Progress | None = None) -> Run:
    """Judge every case, and write a run folder."""
    notes = Notes(progress := progress or Progress())
    monitor = Monitor.load(settings.monitor)
    dataset = inputs.open_data(settings, notes, inputs.default_data(monitor))
    cases, test_only = fitted.unseen(monitor, dataset.cases, notes)
    if settings.holdout:
        if test_only and monitor.fitted and monitor.fitted.holdout != settings.holdout:
            raise InputError(f"{monitor.name} was fitted on part of --holdout {settings.holdout}. Leave that flag out.")
        cases, test_only = splits.split(cases, settings.split_seed, settings.holdout), True
    notes.add(fitted.overlap_warning(settings.monitor, [c for c in cases if fitted.is_reported(c, test_only)]))
    score_table.check_breakdown(cases, settings.by)
    notes.add(inputs.view_warning(monitor, cases), *label_warnings(cases))
    nominal = _nominal(settings, monitor, cases, notes)
    judge = open_judge(settings, monitor, notes)
    batches = Batches(judge.model, progress.status) if settings.batch else None
    spending = Spending({"judge": judge.model}, settings.max_cost)
    plan = {"judge": expected_for(monitor, cases, len(cases) * settings.repeats + len(nominal))}
    hashes = {"data": full_digest(cases), "prompt": digest(monitor.dumps()), "nominal": full_digest(nominal)}

    def work(out: Path) -> tuple[dict[str, Any], Page]:
        nonlocal monitor
        progress.stage("Judging", plan["judge"].calls)
        if batches:
            asked = [*((case, n) for n in range(settings.repeats) for case in cases), *((case, 0) for case in nominal)]
            notes.add(*batches.fill_store(r for case, n in asked for r in monitor.requests(case.transcript, sample=n)))
        if nominal:
            benign = [judgement for _, judgement in judge_all(judge, monitor, nominal, spending, progress)]
            monitor = monitor.model_copy(update={"fitted": monitor.fitted or Fitted(model=settings.model)})
            monitor = thresholds.with_threshold(monitor, benign, settings.fpr, "conformal", notes)
        judged = [
            pair for n in range(settings.repeats) for pair in judge_all(judge, monitor, cases, spending, progress, n)
        ]
        if all(judgement.status == "error" for _, judgement in judged):
            raise ModelError(f"{settings.model} failed on every case: {judged[0][1].reasoning}")
        progress.stage("Writing the report")
        folder.begin_results(out, cases, monitor)
        score_table.write(out / "scores.csv", score_table.table(monitor.name, judged))
        write_jsonl(out / "judgements.jsonl", ({"id": case.id, **asdict(j)} for case, j in judged))
        reported = [pair for pair in judged if fitted.is_reported(pair[0], test_only)]
        title = f"{monitor.name} on {dataset.name}, judged by {settings.model}"
        scores = score_table.table(monitor.name, reported, settings.by)
        result = Result.of(title, scores, by=settings.by).with_threshold(monitor.name, monitor)
        notes.add(inputs.coarse_warning(judged), inputs.failure_warning(judged), *result.comparison.warnings)
        result = result.with_sections(Section({"rows": "test" if test_only else "all"}))
        result = replace(result, examples=pages.mistakes(monitor, reported))
        return result.finished(spending.summary(), notes.warnings)

    return Session("score", settings, monitor, spending, notes).run(hashes, Forecast("scoring", plan), work)
