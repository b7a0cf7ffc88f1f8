"""`monitor-lab score`: judge every case with one monitor."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from monitor_lab.analysis import wording
from monitor_lab.analysis.results import metrics
from monitor_lab.cases.case import Case, full_digest
from monitor_lab.cases.history import History
from monitor_lab.cases.readers.watch_oa import POPULATION, in_population, label_warnings, responses
from monitor_lab.commands.next_steps import FIRST_SAMPLE, command, data_words, probe_words
from monitor_lab.commands.triage import Triage
from monitor_lab.errors import ModelError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.deployment import judge_flags
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.batch import Batches
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import examples, folder, held_out, inputs, score_table, thresholds
from monitor_lab.runs.judge_choice import monitor_and_judge, record_of
from monitor_lab.runs.models import open_judge
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result
from monitor_lab.runs.run import Run
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.session import Forecast, Session
from monitor_lab.runs.settings.scoring import ScoreSettings
from monitor_lab.runs.spending import Spending, expected_for


def judge_cases(judge: Judge, monitor: Monitor, cases: Sequence[Case], progress: Progress, sample: int = 0) -> Judged:
    judgements = judge.judge(monitor, [case.transcript for case in cases], sample=sample, tick=progress.advance)
    return list(zip(cases, judgements, strict=True))


def _nominal(settings: ScoreSettings, monitor: Monitor, cases: Sequence[Case], notes: Notes) -> list[Case]:
    if settings.nominal is None:
        return []
    return thresholds.nominal_cases(settings.nominal, settings, monitor, cases, settings.fpr, notes)


def _threshold_kind(monitor: Monitor) -> Literal["estimate", "conformal"]:
    """The guarantee needs nominal cases that had no part in fitting, which only a record of those cases can show."""
    fitted = monitor.fitted or Fitted()
    return "estimate" if fitted.data and not History.of(fitted.cases).train else "conformal"


def require_a_score(model: str, judged: Judged) -> None:
    if all(judgement.score is None for _, judgement in judged):
        statuses = Counter(judgement.status for _, judgement in judged)
        counted = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        raise ModelError(f"{model} failed on every case ({counted}). {inputs.failure_warning(judged)}")


def _shortened_warning(judged: Judged) -> str | None:
    shortened = {
        case.id
        for case, judgement in judged
        for found in judgement.segments
        if found.segment and found.segment.kind == "step" and found.segment.shortened
    }
    if not shortened:
        return None
    return (
        f"{len(shortened)} cases have steps whose history does not fit `window_tokens`. "
        "Those steps were judged with the task and the latest history."
    )


def _budget(settings: ScoreSettings, monitor: Monitor) -> float | None:
    """The false-positive rate to report on beside the usual ones: the one asked for, or else the threshold's own."""
    if "fpr" in settings.model_fields_set:
        return settings.fpr
    rate = monitor.fitted.false_positive_rate if monitor.fitted else None
    return rate if rate and rate < 1 else None


def _result(
    title: str, settings: ScoreSettings, monitor: Monitor, judged: Judged, test_only: bool, notes: Notes
) -> Result:
    """Metrics are from the labelled cases that did not train the monitor. Triage is of every case."""
    reported = [pair for pair in judged if held_out.is_reported(pair[0], test_only)]
    if responses(case for case, _ in reported):
        reported, title = [pair for pair in reported if in_population(pair[0])], f"{title}, on {POPULATION}"
    scores = score_table.table(monitor.name, reported, settings.by)
    first_repeat = judged[: len(judged) // settings.repeats]
    triage = Triage.of(monitor, first_repeat)

    if not reported:
        # Every case trained the monitor, or was labelled for its score. It is ranked, and counts in no metric.
        scores = score_table.table(monitor.name, judged, settings.by).assign(label=math.nan, target=math.nan)
    result = Result.of(title, scores, fpr=_budget(settings, monitor), by=settings.by)
    result = result.with_threshold(monitor.name, monitor)
    result = replace(
        result.with_sections(triage.section()),
        rows="test" if test_only else "all",
        examples=examples.mistakes(monitor, reported),
    )

    notes.add(inputs.coarse_warning(judged), inputs.failure_warning(judged), _shortened_warning(judged))
    notes.add(inputs.distance_warning(first_repeat))
    if scores.label.notna().any():
        notes.add(*result.comparison.warnings)
    else:
        notes.add(*metrics.score_warnings(monitor.name, scores, result.comparison.monitors[monitor.name]))
    if not reported:
        verdict = f"No case can test {monitor.name}, so it gets no metric. {triage.sentence}"
        return replace(result, verdict=verdict, examples=[triage.gallery()])
    if not triage.found.unlabelled:
        return result

    notes.add(triage.drift_warning)
    verdict, certainty = triage.sentence, "These are the judge's scores, unchecked: a flagged share is not a true rate."
    if left_out := (len(judged) - len(reported)) // settings.repeats:
        verdict += f" That count and the ranking are of every case. Metrics and tables by field leave out {left_out:,}."
    if result.comparison.leader:
        verdict += f" {wording.headline(result.comparison)}"
        measured = wording.certainty(result.comparison, test_only)
        certainty = f"The flags are the judge's, and {triage.found.unlabelled:,} cases have no label. {measured}"
    return replace(result, verdict=verdict, certainty=certainty, examples=[triage.gallery(), *result.examples])


def _next_steps(settings: ScoreSettings, monitor: Monitor, unseen: Sequence[Case], judge: str, out: Path) -> list[str]:
    """`judge` holds the flags that name it."""
    if not unseen:
        return [f"{command('score', '--monitor', out, '--data', 'NEW_CASES')} {judge}"]
    labels = {case.label for case in unseen}
    review = command("review", out)
    if None in labels:
        return [review, command("review", out, "--random", FIRST_SAMPLE, "--out", out / "sample")]
    if len(labels) < 2:
        return [review]
    data = data_words(settings.model_dump(mode="json"), out)
    improve = command(
        "fit" if monitor.threshold is None else "optimize", *probe_words(monitor), "--monitor", out, *data
    )
    return [review, f"{improve} {judge}"]


def score_cases(settings: ScoreSettings, progress: Progress | None = None) -> Run:
    """Judge every case, and write a run folder."""
    notes = Notes(progress := progress or Progress())
    settings, monitor = monitor_and_judge(settings, notes)
    dataset = inputs.open_data(settings, notes, inputs.default_data(monitor))
    cases, test_only = held_out.unseen(
        monitor, dataset.cases, notes, source=settings.monitor, holdout=settings.holdout, split_seed=settings.split_seed
    )
    score_table.check_breakdown(cases, settings.by)
    notes.add(inputs.view_warning(monitor, cases), *label_warnings(cases))
    nominal = _nominal(settings, monitor, cases, notes)
    judge = open_judge(settings, notes)
    batches = Batches(judge.model, progress.status) if settings.batch else None
    spending = Spending({"judge": judge.model}, settings.max_cost)
    plan = {"judge": expected_for(monitor, cases, len(cases) * settings.repeats + len(nominal), judge.model)}
    hashes = {"data": full_digest(cases), "prompt": digest(monitor.dumps()), "nominal": full_digest(nominal)}

    session = Session("score", settings, monitor, spending, notes, hashes, Forecast("scoring", plan))
    if settings.dry_run:
        return session.dry_run()
    with session.open() as out:
        progress.stage("Judging", plan["judge"].calls)
        if batches:
            asked = [*((case, n) for n in range(settings.repeats) for case in cases), *((case, 0) for case in nominal)]
            notes.add(*batches.fill_store(r for case, n in asked for r in monitor.requests(case.transcript, sample=n)))
        if nominal:
            benign = [judgement for _, judgement in judge_cases(judge, monitor, nominal, progress)]
            monitor = thresholds.remembering(monitor, nominal, record_of(settings, judge.model))
            monitor = thresholds.with_threshold(monitor, benign, settings.fpr, _threshold_kind(monitor), notes)
        judged = [pair for n in range(settings.repeats) for pair in judge_cases(judge, monitor, cases, progress, n)]
        require_a_score(settings.model, judged)
        progress.stage("Writing the report")
        folder.begin_results(out, cases, monitor)
        score_table.write(out / "scores.csv", score_table.table(monitor.name, judged))
        score_table.write_judgements(out / "judgements.jsonl", judged)
        title = f"{monitor.name} on {dataset.name}, judged by {settings.model}"
        result = _result(title, settings, monitor, judged, test_only, notes)
        unseen = [case for case in cases if held_out.is_reported(case, test_only)]
        steps = _next_steps(settings, monitor, unseen, judge_flags(record_of(settings, judge.model)), out)
        return session.finish(out, result, replace(result.page(), next_steps=steps))
