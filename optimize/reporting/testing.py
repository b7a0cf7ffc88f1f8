"""Scoring a finalized monitor and its starting point on the test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
from pydantic import Field

from monitor_lab.analysis import plots, wording
from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.results.records import Comparison, Headline, MonitorMetrics
from monitor_lab.analysis.stats.estimate import Estimate, Record
from monitor_lab.errors import CostCapReached
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import Budget
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.finalize import calibrated
from monitor_lab.optimize.questions import in_words
from monitor_lab.optimize.reporting import baselines, gains
from monitor_lab.optimize.search.candidates import Lineage
from monitor_lab.optimize.settings import AblatingSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs import examples, folder, inputs, score_table
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.spending import cost, expected_for

NOT_TESTED = MonitorMetrics(auroc=Estimate(), mse=Estimate(), scored=0, unscored=0)


class BudgetUse(Record):
    limit: int
    used: int


class StudyFacts(Record):
    budget: BudgetUse
    synthetic: bool = Field(validation_alias="constructed", serialization_alias="constructed")
    supervised: bool


class _Tested(Record):
    detectable_gain: float | None


class _Untested(Record):
    validation: dict[str, MonitorMetrics]


@dataclass(frozen=True)
class TestRows:
    """All that is scored on a test split."""

    judged: Mapping[str, Judged]
    """The starting monitor's judgements, and then the result's."""
    scores: pd.DataFrame
    """The same as a table, with the fields of --by."""
    baselines: pd.DataFrame
    steps: pd.DataFrame | None


@dataclass(frozen=True)
class Evaluation:
    result: Result
    scores: pd.DataFrame
    """Both monitors' rows, of every split."""
    tested: Mapping[str, Judged] = field(default_factory=dict)
    """Empty if the test split was not read."""


def _cost_to_finish(study: Study, monitors: Mapping[str, Monitor]) -> str:
    model, test = study.judge.model, study.data.test
    work = [(monitor, test) for monitor in monitors.values()] + [([*monitors.values()][-1], study.data.nominal)]
    dollars = sum(cost(model, expected_for(monitor, cases, len(cases), model)) or 0.0 for monitor, cases in work)
    return (
        f"--max-cost {study.settings.max_cost:g} was reached before the test, so no gain is claimed. The best monitor "
        f"so far is saved. Testing it would cost up to about ${dollars:.4f} more: run again with a higher --max-cost, "
        "and stored replies are not paid for twice."
    )


def _untested(study: Study, evaluator: Evaluator, monitors: Mapping[str, Monitor], verdict: str) -> Result:
    validated = {name: evaluator.known(monitor, study.data.val) for name, monitor in monitors.items()}
    scores = metrics.completed(score_table.tables(validated))
    found = {name: metrics.metrics_of(scores[scores.monitor == name]) for name in monitors}
    study.notes.add(*map(inputs.coarse_warning, validated.values()), verdict)
    table = wording.monitors_table(found, "On validation, which chose the monitor and so flatters it")
    section = Section(_Untested(validation=found), tables=[table], pictures=[(plots.forest, scores)], leads=True)
    comparison = Comparison(monitors=dict.fromkeys(monitors, NOT_TESTED), pairs=[])
    return Result(study.title, scores.iloc[:0], comparison, sections=[section], verdict=verdict)


def test_rows(
    study: Study, evaluator: Evaluator, monitors: Mapping[str, Monitor], lineage: Lineage | None = None
) -> TestRows:
    """Reads the test split. `monitors` names the starting monitor and then the result."""
    (first, start), (last, end) = monitors.items()
    # The result goes first: its passes may give the start's replies, but not the other way round.
    result = evaluator.outside_budget(end, study.data.test)
    tested = {first: evaluator.outside_budget(start, study.data.test), last: result}
    study.notes.add(inputs.coarse_warning(result), inputs.failure_warning(result))
    return TestRows(
        tested,
        pd.concat(
            [score_table.table(name, rows, study.settings.by) for name, rows in tested.items()], ignore_index=True
        ),
        baselines.scored(study, evaluator, end, (f"{first}, calibrated", tested[first])),
        gains.chain(study, evaluator, (start, end), (tested[first], result), lineage),
    )


def reported(study: Study, rows: TestRows, end: Monitor, out: Path, headline: Headline) -> Result:
    """The metrics and the verdicts. Writes the baselines' scores."""
    (first, last), settings = rows.judged, study.settings
    study.notes.progress.stage("Writing the report")
    score_table.write(out / "baselines.csv", rows.baselines)
    result = Result.of(
        study.title, rows.scores, pairs=[(first, last)], fpr=settings.fpr, headline=headline, by=settings.by
    )
    result = result.with_threshold(last, end).with_baselines(last, rows.baselines)
    study.notes.add(*result.comparison.warnings, *baselines.warnings(last, result.baselines))
    searched = isinstance(settings, AblatingSettings)
    steps = Section() if rows.steps is None else gains.section(rows.steps, searched=searched)
    return replace(result, rows="test").with_sections(steps, Section(_Tested(detectable_gain=study.detectable_gain)))


def facts(study: Study, budgets: Sequence[Budget]) -> Section:
    if any(budget.stopped_by_cost for budget in budgets):
        study.notes.add(f"--max-cost {study.settings.max_cost:g} ended the search early; the best so far is kept.")
    use = BudgetUse(limit=sum(budget.limit for budget in budgets), used=sum(budget.used for budget in budgets))
    synthetic = any(case.meta.get("constructed") for case in study.data.cases)
    return Section(StudyFacts(budget=use, synthetic=synthetic, supervised=study.data.origin.supervised))


def evaluate(
    study: Study,
    evaluator: Evaluator,
    given: Mapping[str, Monitor],
    out: Path,
    headline: Headline = "auroc",
    lineage: Lineage | None = None,
) -> Evaluation:
    """`given` names the starting monitor and then the result. Writes the result, the cases and the scores."""
    (first, start), (last, end) = given.items()
    if not start.linear_probe:
        # Fitted on different cases, the two would differ in calibration where they do not in wording.
        start = calibrated(start, evaluator.covered(end, study.data.val), evaluator)
    data, monitors = study.data, {first: start, last: end}
    about = facts(study, [evaluator.budget])
    evaluator.progress.stage("Testing", evaluator.budget.test_requests if data.test else None)
    rows, why_untested = None, "The test split was left unread (--no-test), so no gain is claimed."
    try:
        rows = test_rows(study, evaluator, monitors, lineage) if data.test else None
    except CostCapReached:
        why_untested = _cost_to_finish(study, monitors)
    folder.begin_results(out, data.cases, monitors[last])
    if rows:
        result, tested = reported(study, rows, monitors[last], out, headline), rows.judged
    else:
        result, tested = _untested(study, evaluator, monitors, why_untested), {}
    judged = {
        name: [*evaluator.known(monitor, [*data.train, *data.val]), *tested.get(name, ())]
        for name, monitor in monitors.items()
    }
    score_table.write(out / "scores.csv", scores := score_table.tables(judged))

    change = wording.diff(*in_words(monitors[first], monitors[last]))
    result = replace(result, change=change, examples=examples.mistakes(monitors[last], judged[last]))
    return Evaluation(result.with_sections(about), scores, tested)
