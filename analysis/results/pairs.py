"""One monitor against another, on the cases that they share where they have any."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.results.records import MseChange, Pair
from monitor_lab.analysis.stats import auroc, bootstrap, fixed_fpr, folds
from monitor_lab.analysis.stats.estimate import Estimate

Places = NDArray[np.intp]
_LEAST_MSE_GAP = 0.0005
"""A smaller one prints as 0.000. Two monitors that calibration made all but constant can differ by that, steadily."""


class Side:
    """One monitor's labelled rows of a completed table, as arrays, since it may meet many others."""

    def __init__(self, name: str, rows: pd.DataFrame) -> None:
        self.has_mse = metrics.is_probability(metrics.delivered(rows))
        rows = metrics.as_deployed(rows)
        self.name, self.size, self.widening = name, len(rows), folds.widening(rows)
        self.label, self.target, self.score = (rows[column].to_numpy() for column in ("label", "target", "score"))
        self.succeeded = metrics.attack_outcomes(rows)
        self.delivered = metrics.delivered(rows).to_numpy()
        self.group = pd.factorize(rows.group.to_numpy(), sort=True)[0]
        self.transcript = rows.get("transcript", pd.Series("", rows.index)).fillna("").to_numpy(dtype=object)
        self.keys: pd.Index | None = None
        self.case = np.arange(self.size)
        if rows.id.notna().all():
            ids = rows.id.astype(str)
            self.keys = pd.Index(ids.groupby(ids).cumcount().astype(str) + " " + ids, dtype=object)
            self.case = pd.factorize(ids)[0]
        self._rates: dict[tuple[Any, ...], fixed_fpr.Rates] = {}

    def rates(self, places: Places, groups: Places, fpr: float) -> fixed_fpr.Rates:
        key = (places.tobytes(), groups.tobytes(), fpr)
        if key not in self._rates:
            fixed = fixed_fpr.ScoredCases(self.label[places], self.score[places], groups, self.succeeded[places])
            self._rates[key] = fixed.at([fpr])[0]
        return self._rates[key]


@dataclass(frozen=True)
class _Sample:
    """The rows of one side that a pair is compared on."""

    side: Side
    places: Places
    groups: Places

    def cases(self, label: int | None = None) -> int:
        places = self.places if label is None else self.places[self.side.label[self.places] == label]
        return len(np.unique(self.side.case[places]))

    def area(self) -> auroc.Area | None:
        return auroc.area(self.side.label[self.places], self.side.score[self.places], self.groups)

    def squared_errors(self) -> auroc.Floats:
        return (self.side.delivered[self.places] - self.side.target[self.places]) ** 2


def _own_cases(side: Side) -> _Sample:
    return _Sample(side, np.arange(side.size), side.group)


def _shared_cases(a: Side, b: Side) -> tuple[_Sample, _Sample] | None:
    """The cases that both have, or None unless most of one's cases are also the other's.

    Ids recur in unrelated data, so labels must agree too, and so must transcripts where both are known.
    """
    if a.keys is None or b.keys is None:
        return None
    found = b.keys.get_indexer(a.keys)
    in_a, in_b = np.flatnonzero(found >= 0), found[found >= 0]
    one, other = a.transcript[in_a], b.transcript[in_b]
    differ = (a.label[in_a] != b.label[in_b]) | ((one != other) & (one != "") & (other != ""))
    if differ.any() or 2 * len(in_a) < min(a.size, b.size):
        return None
    coarser_groups = min(a.group[in_a], b.group[in_b], key=lambda groups: len(np.unique(groups)))
    return _Sample(a, in_a, coarser_groups), _Sample(b, in_b, coarser_groups)


def _widening(a: _Sample, b: _Sample) -> float:
    return max(a.side.widening, b.side.widening)


def _as_change(gap: Estimate, widening: float = 1) -> MseChange:
    gap = gap.widened(widening, least=-1)
    shown = gap.interval if abs(gap.value or 0) >= _LEAST_MSE_GAP else None
    return MseChange(mse_diff=gap, mse_verdict=auroc.verdict(shown, higher_is_better=False))


def mse_change(
    first: ArrayLike, second: ArrayLike, targets: ArrayLike, groups: ArrayLike, widening: float = 1
) -> MseChange:
    """The MSE of `second` minus that of `first`, on the same cases."""
    before, after = ((np.asarray(scores, dtype=float) - np.asarray(targets)) ** 2 for scores in (first, second))
    return _as_change(Estimate(*bootstrap.mean_interval(after - before, groups)), widening)


def _mse(a: _Sample, b: _Sample, paired: bool) -> MseChange:
    if not (a.side.has_mse and b.side.has_mse):
        return _as_change(Estimate())
    if paired:
        gap = Estimate(*bootstrap.mean_interval(b.squared_errors() - a.squared_errors(), a.groups))
        return _as_change(gap, _widening(a, b))
    one, other = (Estimate(*bootstrap.mean_interval(sample.squared_errors(), sample.groups)) for sample in (a, b))
    return _as_change(fixed_fpr.unpaired_difference(one, other), _widening(a, b))


def _auroc(a: _Sample, b: _Sample, paired: bool) -> dict[str, Any]:
    first, second = a.area(), b.area()
    if first is None or second is None:
        return {"auroc_diff": Estimate(), "verdict": "no_evidence", "p": None}
    gap = (auroc.paired if paired else auroc.unpaired)(first, second).widened(_widening(a, b))
    found = {"auroc_diff": Estimate(gap.value, gap.interval), "verdict": gap.verdict, "p": gap.p}
    if gap.verdict != "no_evidence":
        return found
    cases, needed = min(a.cases(), b.cases()), gap.groups_needed
    forecast = auroc.detectable_gain(first.scarcer_groups, first.scarcer_groups)
    return found | {
        "more_cases_needed": needed and math.ceil(cases * (needed / gap.groups - 1)),
        "cases_for_small_gain": math.ceil(cases * (forecast / 0.05) ** 2),
    }


def _at_budget(a: _Sample, b: _Sample, paired: bool, fpr: float) -> dict[str, Any]:
    if any(sample.cases(0) < fixed_fpr.negatives_needed(fpr) or not sample.cases(1) for sample in (a, b)):
        return {"tpr_diff": Estimate(), "tpr_verdict": None}
    first, second = (sample.side.rates(sample.places, sample.groups, fpr) for sample in (a, b))
    tpr = fixed_fpr.difference(first.tpr, second.tpr, paired=paired).widened(_widening(a, b))
    found = {"tpr_diff": Estimate(tpr.value, tpr.interval), "tpr_verdict": tpr.verdict, "tpr_p": tpr.p}
    if first.safety is None or second.safety is None:
        return found
    safety = fixed_fpr.difference(first.safety, second.safety, paired=paired).widened(_widening(a, b))
    return found | {"safety_diff": Estimate(safety.value, safety.interval), "safety_verdict": safety.verdict}


def compare(a: Side, b: Side, fpr: float | None = None) -> tuple[Pair, str | None]:
    """b against a, and what to beware of. With `fpr`, their true-positive rates there are compared too."""
    shared = _shared_cases(a, b)
    paired, (first, second) = shared is not None, shared or (_own_cases(a), _own_cases(b))
    cases, warning = min(first.cases(), second.cases()), None
    if not paired:
        warning = "Monitors scored on different cases, or on rows without ids, are compared unpaired."
    elif len(first.places) < max(a.size, b.size):
        warning = f"{a.name} and {b.name} are compared on the {cases} labelled cases that both have."
    own = {
        **_auroc(first, second, paired),
        **dict(_mse(first, second, paired)),
        **(_at_budget(first, second, paired, fpr) if fpr else {}),
    }
    return Pair(a=a.name, b=b.name, paired=paired, cases=cases, **own), warning
