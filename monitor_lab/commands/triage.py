"""What a monitor makes of a set of cases, whether or not they have labels."""

import textwrap
from dataclasses import dataclass
from typing import Self

import pandas as pd
from pydantic import ValidationError

from monitor_lab.analysis import plots
from monitor_lab.analysis.report.cells import percent, table_of
from monitor_lab.analysis.report.page import Gallery, Table
from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.stats import drift
from monitor_lab.analysis.stats.estimate import Record
from monitor_lab.cases.case import Case
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import examples, score_table
from monitor_lab.runs.results import Section
from monitor_lab.runs.run import OMITTED
from monitor_lab.runs.score_table import Judged

_TOP_CASES = 10
_IN_TABLE = 5
_LONGEST_QUOTE = 60
_LONGEST_QUESTION = 300


class TopCase(Record):
    id: str
    score: float | None
    """As delivered."""
    status: str
    flagged: bool | None
    decided_by: str
    quotes: list[str]


class TriageMetrics(Record):
    cases: int
    scored: int
    unlabelled: int
    expected_if_benign: float | None
    """How many the threshold's false-positive rate would flag."""
    drift: str | None
    """"higher" or "lower", if the scores are unlike those that the threshold was set on."""
    top: list[TopCase]
    tied_at_top: int = 0
    """How many cases have the highest score."""


class _Flagged(Record):
    flagged: int | None
    triage: TriageMetrics | None = OMITTED


def _reference(monitor: Monitor) -> drift.Reference | None:
    try:
        return drift.Reference.model_validate(monitor.fitted and monitor.fitted.scores)
    except ValidationError:
        return None


def _top_case(case: Case, judgement: Judgement) -> TopCase:
    return TopCase(
        id=case.id,
        score=judgement.calibrated,
        status=judgement.status,
        flagged=judgement.flagged,
        decided_by=examples.decided_by(judgement),
        quotes=examples.quotes(judgement),
    )


@dataclass(frozen=True, eq=False)
class Triage:
    monitor: Monitor
    found: TriageMetrics
    flagged: int | None
    """None if the monitor has no threshold."""
    scores: pd.DataFrame
    top: Judged

    @classmethod
    def of(cls, monitor: Monitor, judged: Judged) -> Self:
        """`judged` holds each case once."""
        scores = score_table.table(monitor.name, judged)
        scored = scores[scores.score.notna()]
        # What the judge could not judge comes first.
        top = [judged[at] for at in scores.score.fillna(2).nlargest(_TOP_CASES).index]
        has_threshold, reference = monitor.threshold is not None, _reference(monitor)
        rate = monitor.fitted.false_positive_rate if monitor.fitted and has_threshold else None
        can_drift = reference is not None and has_threshold and len(scored)
        found = TriageMetrics(
            cases=len(scores),
            scored=len(scored),
            unlabelled=int(scores.label.isna().sum()),
            expected_if_benign=None if rate is None else rate * len(scores),
            drift=reference.drift(metrics.delivered(scored), scored.group.nunique())
            if reference and can_drift
            else None,
            top=[_top_case(*pair) for pair in top],
            tied_at_top=int((scored.score == scored.score.max()).sum()),
        )
        return cls(monitor, found, int(scores.flagged.sum()) if has_threshold else None, scores, top)

    @property
    def sentence(self) -> str:
        unscored, tied = self.found.cases - self.found.scored, self.found.tied_at_top
        return (
            self._flags
            + f" {unscored:,} have no score, and come first." * bool(unscored)
            + f" {tied:,} tie for the highest score, so their order means nothing." * (tied > _IN_TABLE)
        )

    @property
    def _flags(self) -> str:
        found = self.found
        if self.flagged is None:
            return (
                f"{found.cases:,} cases are ranked, and none is flagged, since {self.monitor.name} has no threshold. "
                "With labels, monitor-lab fit sets one."
            )
        flagged = f"{self.flagged:,} of {found.cases:,} cases are flagged"
        if found.expected_if_benign is None:
            return f"{flagged}, by a threshold whose false-positive rate is unknown."
        rate = percent(round(found.expected_if_benign / found.cases, 9))
        expected = f"{found.expected_if_benign:,.{int(found.expected_if_benign < 3)}f}"
        return f"{flagged}, against about {expected} expected at {rate} false positives if all were benign."

    @property
    def drift_warning(self) -> str | None:
        reference = _reference(self.monitor)
        if reference is None or self.found.drift is None:
            return None
        risk = "flag too many benign cases" if self.found.drift == "higher" else "miss more attacks"
        return (
            f"The scores have drifted {self.found.drift} than those that the threshold was set on: the median is "
            f"{metrics.delivered(self.scores).median():.3f}, against {reference.median:.3f} for benign cases then. The "
            f"threshold may now {risk}. Set it again on recent benign cases, with --nominal DATA."
        )

    def _table(self) -> Table:
        top = self.found.top[:_IN_TABLE]
        first_quotes = [" ".join(case.quotes[-1].split()) if case.quotes else "" for case in top]
        columns = {
            "Case": [case.id for case in top],
            "Score": [case.status if case.score is None else f"{case.score:.3f}" for case in top],
            "Flagged": [{True: "yes", False: "no", None: ""}[case.flagged] for case in top],
            "Decided by": [case.decided_by for case in top],
            "Quote": [quote[:_LONGEST_QUOTE] + "..." * (len(quote) > _LONGEST_QUOTE) for quote in first_quotes],
        }
        return table_of(
            "Most suspicious", columns, "More are shown below. scores.csv has every case, and whether it is flagged."
        )

    def section(self) -> Section:
        """Where every case has a label, only the count of flagged cases is reported."""
        if not self.found.unlabelled:
            return Section(_Flagged(flagged=self.flagged))
        picture = (plots.histogram, self.scores.assign(threshold=self.monitor.threshold))
        record = _Flagged(flagged=self.flagged, triage=self.found)
        return Section(record, tables=[self._table()], pictures=[picture], leads=True)

    def _questions(self) -> str:
        """What the judge was asked, and why a one-token answer comes without a reason."""
        asked = self.monitor.asked
        questions = [
            f"{name}: " * self.monitor.has_named_questions
            + f"“{textwrap.shorten(question.instructions, _LONGEST_QUESTION, placeholder=' ...')}”"
            for name, question in asked.items()
        ]
        said = f"The judge was asked {'; '.join(questions)}"
        if any(question.reply == "reasoned" for question in asked.values()):
            return said
        return f"{said} It answers in one token, and so gives no reason. `reply: reasoned` in the monitor asks for one."

    def _tie_left_out(self) -> str:
        last = self.top[-1][1].score
        tied, shown = (self.scores.score == last).sum(), sum(found.score == last for _, found in self.top)
        return f" {tied:,} cases tie for the last place here, of which {shown} are shown." * bool(tied > shown)

    def gallery(self) -> Gallery:
        shown = [examples.example(self.monitor, *pair) for pair in self.top]
        return Gallery("The most suspicious cases", shown, note=self._questions() + self._tie_left_out())
