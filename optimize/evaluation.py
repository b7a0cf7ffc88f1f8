"""Once a prompt is fixed: calibrate it on validation, then score it and its starting point on the test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.analysis import calibration, comparison, metrics, plots, wording
from monitor_lab.analysis.page import Page
from monitor_lab.cases.case import Case
from monitor_lab.monitors.front_matter import Calibration, logit
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize import baselines
from monitor_lab.optimize.ledger import Ledger, no_failures
from monitor_lab.optimize.study import Study
from monitor_lab.runs import folder, inputs, pages, score_table, thresholds
from monitor_lab.runs.score_table import Judged

_GAINS = {
    "wording": "New wording, before calibration",
    "calibration": "Calibration, of the new wording",
    "calibration_alone": "Calibration alone, of the old wording",
    "wording_when_calibrated": "New wording, with both calibrated",
}


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    page: Page
    scores: pd.DataFrame
    """Both prompts' rows, of every split."""


def _calibrated(study: Study, instructions: str, validated: Judged) -> Monitor:
    scored = [(logit(found.score), case.target) for case, found in validated if found.score is not None]
    monitor = study.monitor.with_instructions(instructions).model_copy(update={"fitted": study.data.origin})
    if not scored:
        return monitor
    slope, intercept = calibration.fit(*zip(*scored, strict=True))
    return monitor.model_copy(update={"calibration": Calibration(slope=slope, intercept=intercept)})


def _judged(study: Study, monitor: Monitor, cases: Sequence[Case]) -> Judged:
    judgements = study.judge.judge(monitor, [case.transcript for case in cases], tick=study.progress.advance)
    return no_failures(study.judge, list(zip(cases, judgements, strict=True)))


def _with_threshold(study: Study, monitor: Monitor, validated: Judged) -> Monitor:
    if nominal := study.data.nominal:
        benign = [found for _, found in _judged(study, monitor, nominal)]
    else:
        benign = [found for case, found in validated if case.label == 0]
    rate = study.settings.fpr
    return thresholds.with_threshold(monitor, benign, rate, "conformal" if nominal else "estimate", study.notes)


def _gains(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, Any]:
    """Changes in test MSE. Calibration cannot change AUROC, so any gain there is the wording's."""
    both = before.score.notna() & after.score.notna()
    old, new = before[both], after[both]
    steps = (
        (old.score, new.score),
        (new.score, new.calibrated),
        (old.score, old.calibrated),
        (old.calibrated, new.calibrated),
    )
    return {name: comparison.mse_difference(*step, old) for name, step in zip(_GAINS, steps, strict=True)}


def _gains_table(gains: Mapping[str, Any]) -> wording.Table:
    rows = [
        [_GAINS[name], wording.figure(gain, "mse_diff", "+.3f"), gain["mse_verdict"].replace("_", " ")]
        for name, gain in gains.items()
    ]
    return wording.Table("Wording and calibration apart", ["Step", "Change in test MSE", "Verdict"], rows)


def _tested(study: Study, monitors: Mapping[str, Monitor], out: Path, title: str) -> Evaluation:
    (first, _), (last, result) = monitors.items()
    judged = {name: _judged(study, monitor, study.data.test) for name, monitor in monitors.items()}
    prompts = [score_table.table(f"prompt {m.name}", _judged(study, m, study.data.test)) for m in study.baselines]
    study.progress.stage("Writing the report")
    before, after = (
        score_table.table(name, rows, study.settings.by).assign(
            calibrated=pd.Series([j.calibrated for _, j in rows], dtype=float)
        )
        for name, rows in judged.items()
    )
    scores = pd.concat([before, after], ignore_index=True)
    summary = comparison.summarize(scores, [(first, last)])
    simple = baselines.without_judge(study)
    others = pd.concat([before.assign(monitor=f"{first}, calibrated", score=before.calibrated), *simple, *prompts])
    score_table.write(out / "baselines.csv", others)
    found = baselines.against(last, pd.concat([others, after]))
    shortcut = baselines.shortcut_warning(last, {rows.monitor[0]: found[rows.monitor[0]] for rows in simple})
    study.notes.add(
        inputs.coarse_warning(judged[last]), inputs.failure_warning(judged[last]), *summary["warnings"], shortcut
    )
    summary |= {"gains": _gains(before, after), "baselines": found, "detectable_gain": study.detectable_gain}
    summary |= pages.threshold_figures(result, judged[last]) | pages.breakdowns(scores, study.settings.by)
    summary |= {"rows": "test", **study.spending.summary(), "warnings": study.notes.warnings}
    page = pages.page(title, summary, scores)
    tables = [*page.tables, _gains_table(summary["gains"]), baselines.table(last, found)]
    return Evaluation(summary, replace(page, tables=tables, mistakes=pages.mistakes(result, judged[last])), scores)


def _untested(study: Study, validated: Mapping[str, Judged], title: str) -> Evaluation:
    scores = score_table.tables(validated)
    figures = {
        name: metrics.describe(name, rows)[0] for name, rows in metrics.completed(scores).groupby("monitor", sort=False)
    }
    verdict = "The test split was left unread (--no-test), so no gain is claimed."
    study.notes.add(*map(inputs.coarse_warning, validated.values()), verdict)
    untested = {"auroc": None, "auroc_ci": None, "mse": None, "scored": 0, "unscored": 0}
    summary: dict[str, Any] = {"monitors": dict.fromkeys(validated, untested), "pairs": [], "validation": figures}
    summary |= {**study.spending.summary(), "warnings": study.notes.warnings}
    table = wording.monitors_table(figures, "On validation, which chose the prompt and so flatters it")
    page = Page(
        title,
        verdict,
        study.notes.warnings,
        [table],
        [(plots.forest, scores)],
        cost=wording.cost_table(summary["spend"]),
    )
    return Evaluation(summary, page, scores.iloc[:0])


def evaluate(study: Study, ledger: Ledger, prompts: Mapping[str, str], out: Path) -> Evaluation:
    """`prompts` names the starting instructions and then the result. Writes the result, the cases and the scores."""
    ledger.require_some_score()
    (_, start), (last, end) = prompts.items()
    validated = {name: ledger.known(text, study.data.val) for name, text in prompts.items()}
    monitors = {name: _calibrated(study, text, validated[name]) for name, text in prompts.items()}
    study.progress.stage("Testing", len(study.judged_afterwards))
    monitors[last] = _with_threshold(study, monitors[last], validated[last])
    if ledger.stopped_by_cost:
        study.notes.add(
            f"--max-cost {study.settings.max_cost:g} ended the search early; the best prompt so far is kept."
        )
    folder.begin_results(out, study.data.cases, monitors[last])
    title = f"{study.monitor.name} on {study.data.name}, judged by {study.settings.model}"
    found = _tested(study, monitors, out, title) if study.data.test else _untested(study, validated, title)
    earlier = [
        score_table.table(n, ledger.known(text, [*study.data.train, *study.data.val])) for n, text in prompts.items()
    ]
    scores = pd.concat([*earlier, found.scores], ignore_index=True)
    score_table.write(out / "scores.csv", scores)
    summary = found.summary | {"budget": {"limit": ledger.budget, "used": ledger.used}}
    summary |= {"constructed": any(case.meta.get("constructed") for case in study.data.cases)}
    summary |= {"supervised": study.data.origin.supervised}
    return Evaluation(summary, replace(found.page, diff=wording.diff(start, end)), scores)
