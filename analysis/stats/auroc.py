"""AUROC and differences of AUROCs, with delete-one-group jackknife intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Area:
    """An AUROC, and its value with each group left out in turn."""

    value: float
    left_out: Floats
    scarcer_groups: int
    """The number of groups that hold the scarcer class."""

    @property
    def effective_groups(self) -> int:
        """For degrees of freedom. Nearly all the variance comes from a class that few groups hold."""
        return min(len(self.left_out), 2 * self.scarcer_groups)

    @property
    def has_interval(self) -> bool:
        return self.scarcer_groups >= 2

    @property
    def interval(self) -> Interval | None:
        """95%, on the logit scale."""
        if not self.has_interval:
            return None
        if self.value in (0, 1):
            # Even if only one pair to a group counted, all would be ordered rightly this often at the bound.
            bound = 0.025 ** (1 / self.scarcer_groups)
            return (bound, 1.0) if self.value else (0.0, 1 - bound)
        reach = _t(self.effective_groups) * _error(self.left_out) / (self.value * (1 - self.value))
        centre = special.logit(self.value)
        return float(special.expit(centre - reach)), float(special.expit(centre + reach))


@dataclass(frozen=True)
class Difference:
    """b minus a."""

    value: float
    interval: Interval | None
    p: float | None
    groups: int

    @property
    def verdict(self) -> str:
        return verdict(self.interval)

    def widened(self, factor: float) -> "Difference":
        """As if its standard error were so many times larger."""
        if factor == 1 or self.interval is None or self.p is None:
            return self
        low, high = (self.value + factor * (end - self.value) for end in self.interval)
        t = stats.t(max(self.groups - 1, 1))
        p = float(2 * t.sf(t.isf(self.p / 2) / factor))
        return Difference(self.value, (max(-1.0, low), min(1.0, high)), p, self.groups)

    @property
    def groups_needed(self) -> int | None:
        """How many groups would show a gap of this size four times in five. None if there is no gap to show."""
        if self.interval is None or abs(self.value) < 1e-9:
            return None
        return max(self.groups + 1, math.ceil(self.groups * (self.detectable / self.value) ** 2))

    @property
    def detectable(self) -> float:
        """The true gap that data like this would show four times in five."""
        low, high = self.interval or (-1.0, 1.0)
        return (high - low) / 2 / _t(self.groups) * 2.8


def verdict(interval: Interval | None, *, higher_is_better: bool = True) -> str:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "no_evidence"
    return "better" if (interval[0] > 0) == higher_is_better else "worse"


def spanning(intervals: Sequence[Interval]) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _t(groups: float) -> float:
    return float(special.stdtrit(max(groups - 1, 1), 0.975))


def _error(left_out: Floats) -> float:
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))


def _others_below(levels: NDArray[np.intp], positive: NDArray[np.bool_], codes: NDArray[np.intp]) -> Floats:
    """For each case, the cases of the other class in its group that score lower. A tie counts half."""
    group_starts = codes * len(levels)
    keys, below = group_starts + levels, np.empty(len(levels))
    for own in (positive, ~positive):
        others = np.sort(keys[~own])
        midway = (others.searchsorted(keys[own], "left") + others.searchsorted(keys[own], "right")) / 2
        below[own] = midway - others.searchsorted(group_starts[own])
    return below


def area(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike | None = None) -> Area | None:
    """None unless both classes are present. Takes O(n log n), however many groups there are."""
    positive = np.asarray(labels) == 1
    if positive.all() or not positive.any():
        return None
    codes = np.arange(len(positive)) if groups is None else pd.factorize(np.asarray(groups))[0]
    levels = np.unique(np.asarray(scores, dtype=float), return_inverse=True)[1]
    below = _others_below(levels, positive, np.zeros_like(codes))
    below_in_group = _others_below(levels, positive, codes)
    positives, negatives = np.bincount(codes, positive), np.bincount(codes, ~positive)
    wins = below[positive].sum()
    lost = np.bincount(codes, np.where(positive, below - below_in_group, positives.sum() - below))
    with np.errstate(invalid="ignore", divide="ignore"):
        left_out = (wins - lost) / ((positives.sum() - positives) * (negatives.sum() - negatives))
    scarcer = int(min((positives > 0).sum(), (negatives > 0).sum()))
    return Area(float(wins / (positives.sum() * negatives.sum())), left_out, scarcer)


def _difference(a: Area, b: Area, error: float, freedom: float, groups: int) -> Difference:
    gap = b.value - a.value
    if a.interval is None or b.interval is None:
        return Difference(gap, None, None, groups)
    # The jackknife sees no spread in a perfect AUROC. That matters when the other side has none to show either.
    if error < 1e-12 and {a.value, b.value} & {0, 1}:
        low, high = b.interval[0] - a.interval[1], b.interval[1] - a.interval[0]
        error = max(abs(gap) - min(abs(low), abs(high)), 1e-12) / 1.96 if low * high > 0 else (high - low) / 3.92
        p = float(2 * stats.norm.sf(abs(gap) / error))
        return Difference(gap, (low, high), p if low * high > 0 else max(p, 0.05), groups)
    reach = _t(freedom + 1) * error
    p = float(2 * stats.t.sf(abs(gap) / error, freedom)) if error > 1e-12 else float(abs(gap) < 1e-12)
    return Difference(gap, (max(-1.0, gap - reach), min(1.0, gap + reach)), p, groups)


def paired(a: Area, b: Area) -> Difference:
    """For two monitors' scores on the same cases, in the same order."""
    groups = len(a.left_out)
    return _difference(a, b, _error(b.left_out - a.left_out) if a.has_interval else 0, a.effective_groups - 1, groups)


def unpaired(a: Area, b: Area) -> Difference:
    """For scores on different cases, with Welch's degrees of freedom."""
    sizes = a.effective_groups, b.effective_groups
    if not (a.has_interval and b.has_interval):
        return Difference(b.value - a.value, None, None, min(sizes))
    variances = [_unpaired_variance(side) for side in (a, b)]
    spread = sum(variance**2 / (size - 1) for variance, size in zip(variances, sizes, strict=True))
    freedom = sum(variances) ** 2 / spread if spread else min(sizes) - 1
    return _difference(a, b, math.sqrt(sum(variances)), freedom, min(sizes))


def _unpaired_variance(side: Area) -> float:
    if side.value in (0, 1) and side.interval:
        return ((side.interval[1] - side.interval[0]) / 1.96) ** 2
    return _error(side.left_out) ** 2


def with_unscored(labels: ArrayLike, scores: ArrayLike, *, best: bool) -> float | None:
    """AUROC if every missing score had ordered its pairs rightly (`best`), or wrongly."""
    positive, values = np.asarray(labels) == 1, np.asarray(scores, dtype=float)
    found = area(positive, np.where(np.isnan(values), np.where(positive == best, np.inf, -np.inf), values))
    return found.value if found else None


def detectable_gain(positive_groups: int, negative_groups: int) -> float:
    """A forecast of `Difference.detectable`: Hanley and McNeil's variance at AUROC 0.75, for prompts correlated 0.5."""
    value = 0.75
    above, below = value / (2 - value) - value**2, 2 * value**2 / (1 + value) - value**2
    variance = value * (1 - value) + (positive_groups - 1) * above + (negative_groups - 1) * below
    return 2.8 * math.sqrt(variance / (positive_groups * negative_groups))
