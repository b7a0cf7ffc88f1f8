"""True rates, overall and for each value of a field, and verdicts between those values.

`cases` is a table with a row for each case, and these columns:

- `group`, and `score`, which is NaN where the judge failed;
- `flagged`, which is missing throughout if there is no threshold;
- `label`, for cases drawn at random alone, and `unsure`, for those of them that got that answer;
- `stratum`: the cases of one stratum had equal chances to be drawn;
- `value`, if rates are wanted by a field.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from monitor_lab.analysis.stats import prediction_powered, proportions
from monitor_lab.analysis.stats.auroc import Interval, spanning
from monitor_lab.analysis.stats.estimate import Estimate, Record
from monitor_lab.analysis.stats.prediction_powered import Fit, Sample

ALL = "all"
Verdict = Literal["higher", "lower", "no_evidence"]


class Rate(Record):
    rate: Estimate
    """Among these cases. Undefined without random labels."""
    population_rate: Estimate
    """The same estimate, with the interval for new groups like theirs."""
    flagged_share: float | None
    """A failed judgement counts as flagged."""
    flagged_share_low: float | None
    """If none did."""
    cases: int
    unscored: int
    labelled: int
    """At random, as positive or negative."""
    positive: int
    unsure: int
    unsampled: int
    """Cases in strata where none was drawn, which may have any rate."""
    judge_weight: float | None
    labels_to_halve: int | None
    """How many more would halve the interval. None if labels alone cannot."""


class RatePair(Record):
    a: str
    b: str
    diff: Estimate
    """b minus a, in the population."""
    verdict: Verdict
    """Of b against a, after Holm's correction."""
    p: float
    p_holm: float


class Rates(Record):
    rates: dict[str, Rate]
    rate_pairs: list[RatePair]


def _weights(drawn: pd.Series, strata: pd.Series) -> pd.Series:
    """Each drawn case stands for an equal part of its stratum. Infinite in a stratum where none was drawn."""
    return drawn.groupby(strata).transform("size") / drawn.groupby(strata).transform("sum")


def _prepared(cases: pd.DataFrame) -> pd.DataFrame:
    """With scores from 0 to 1, where a failed judgement has the highest, a code for each group, and weights."""
    table = cases.reset_index(drop=True).astype({"score": float, "label": float, "flagged": float, "unsure": bool})
    scaled = (table.score - table.score.min()) / ((table.score.max() - table.score.min()) or 1)
    return table.assign(
        scaled=scaled.fillna(1),
        code=pd.factorize(table.group)[0],
        weight_if_sure=_weights(table.label.notna(), table.stratum),
        weight=_weights(table.label.notna() | table.unsure, table.stratum),
    )


def _sample(rows: pd.DataFrame, unsure_as: int | None) -> Sample:
    """Of the strata that have a label. With None, the unsure answers are left out."""
    labels, weights = rows.label, rows.weight_if_sure
    if unsure_as is not None:
        labels, weights = labels.mask(rows.unsure, unsure_as), rows.weight
    kept = np.isfinite(weights)
    return Sample(*(column[kept].to_numpy() for column in (labels, rows.scaled, weights, rows.code)))


@dataclass(frozen=True)
class _Fits:
    """Of one value's cases: with the unsure answers left out, as negatives, and as positives."""

    sure: Fit
    low: Fit
    high: Fit
    unknown: float
    """The share of cases in strata where none was drawn, whose rate may be anything."""

    def estimate(self, intervals: Sequence[Interval]) -> Estimate:
        low, high = spanning(intervals)
        value, known = self.sure.value, 1 - self.unknown
        return Estimate(value, (min(value, known * low), max(value, known * high + self.unknown)))

    @property
    def all(self) -> tuple[Fit, ...]:
        return self.sure, self.low, self.high


def _fits(rows: pd.DataFrame) -> _Fits | None:
    if rows.label.isna().all():
        return None
    low = high = sure = prediction_powered.fit(_sample(rows, None))
    if rows.unsure.any():
        low, high = (prediction_powered.fit(_sample(rows, side)) for side in (0, 1))
    return _Fits(sure, low, high, unknown=float(np.isinf(rows.weight).mean()))


def _labels_to_halve(fits: _Fits) -> int | None:
    """More labels bring more unsure answers, and leave a stratum that is never drawn from unknown."""
    low, high = spanning([fit.interval for fit in fits.all])
    lasting = fits.unknown + abs(fits.high.value - fits.low.value)
    return prediction_powered.labels_to_halve(fits.sure, lasting / (high - low + fits.unknown))


def _rate(rows: pd.DataFrame, fits: _Fits | None) -> Rate:
    has_threshold = bool(rows.flagged.notna().any())
    failed = rows.score.isna()
    return Rate(
        rate=fits.estimate([fit.interval for fit in fits.all]) if fits else Estimate(),
        population_rate=fits.estimate([fit.population_interval for fit in fits.all]) if fits else Estimate(),
        flagged_share=float(rows.flagged.mask(failed, 1).mean()) if has_threshold else None,
        flagged_share_low=float(rows.flagged.mask(failed, 0).mean()) if has_threshold else None,
        cases=len(rows),
        unscored=int(failed.sum()),
        labelled=int(rows.label.notna().sum()),
        positive=int((rows.label == 1).sum()),
        unsure=int(rows.unsure.sum()),
        unsampled=int(np.isinf(rows.weight).sum()),
        judge_weight=fits.sure.judge_weight if fits else None,
        labels_to_halve=_labels_to_halve(fits) if fits else None,
    )


def _difference(a: _Fits, b: _Fits) -> tuple[Estimate, float]:
    """With its p-value. A difference has to stand however the unsure answers fall."""
    gaps = [prediction_powered.difference(*ends) for ends in ((a.sure, b.sure), (a.high, b.low), (a.low, b.high))]
    value = b.sure.value - a.sure.value
    low, high = spanning([(value, value), *(gap.interval for gap in gaps)])
    unknown = a.unknown + b.unknown
    low, high = max(-1.0, low - unknown), min(1.0, high + unknown)
    p = max(gap.p for gap in gaps)
    return Estimate(value, (low, high)), 1.0 if low <= 0 <= high and p < 0.05 else p


def _pairs(fitted: dict[str, _Fits]) -> list[RatePair]:
    named = list(itertools.combinations(fitted, 2))
    gaps = [_difference(fitted[a], fitted[b]) for a, b in named]
    pairs = []
    for (a, b), (gap, p), corrected in zip(named, gaps, proportions.holm([p for _, p in gaps]), strict=True):
        direction: Verdict = "higher" if fitted[b].sure.value > fitted[a].sure.value else "lower"
        verdict = direction if corrected < 0.05 else "no_evidence"
        pairs.append(RatePair(a=a, b=b, diff=gap, verdict=verdict, p=p, p_holm=corrected))
    return pairs


def estimate(cases: pd.DataFrame) -> Rates:
    """No value may be named `ALL`."""
    table = _prepared(cases)
    parts = {str(value): rows for value, rows in table.groupby("value")} if "value" in table else {}
    fitted = {value: _fits(rows) for value, rows in parts.items()}
    by_value = {value: _rate(rows, fitted[value]) for value, rows in parts.items()}
    pairs = _pairs({value: fits for value, fits in fitted.items() if fits})
    return Rates(rates={ALL: _rate(table, _fits(table)), **by_value}, rate_pairs=pairs)


def selection_z(cases: pd.DataFrame) -> float:
    """How unlike a random draw the answered cases are, by the ranks of their scores. One must have been answered."""
    table = _prepared(cases)
    ranked = table.assign(scaled=table.scaled.rank(pct=True))
    return prediction_powered.selection_z(_sample(ranked, 0))
