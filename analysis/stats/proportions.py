"""Rates, tests between them, agreement, and correction for several tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from monitor_lab.analysis.stats import bootstrap
from monitor_lab.analysis.stats.auroc import Floats, Interval
from monitor_lab.analysis.stats.estimate import Estimate


def wilson(hits: int, trials: int) -> Interval:
    interval = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def fisher(hits: int, trials: int, other_hits: int, other_trials: int, *, alternative: str = "two-sided") -> float:
    table = [[hits, trials - hits], [other_hits, other_trials - other_hits]]
    return float(stats.fisher_exact(table, alternative=alternative).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def holm_where_tested(p_values: Sequence[float | None]) -> list[float | None]:
    """None is a test that could not be made. It is no part of the family."""
    adjusted = iter(holm([p for p in p_values if p is not None]))
    return [None if p is None else next(adjusted) for p in p_values]


def grouped_rate(events: ArrayLike, groups: ArrayLike) -> Estimate:
    """With Korn and Graubard's interval. A bootstrap's is too narrow where only a few cases have the event."""
    happened = np.asarray(events, dtype=float)
    if not len(happened):
        return Estimate()
    share, size = float(happened.mean()), effective_size(happened, groups)
    hits, misses = share * size, (1 - share) * size
    low = special.betaincinv(hits, misses + 1, 0.025) if share > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 0.975) if share < 1 else 1.0
    return Estimate(share, (float(low), float(high)))


def effective_size(scores: ArrayLike, groups: ArrayLike) -> float:
    """How many independent cases these grouped ones are worth: at least their groups, and at most themselves.

    This is Korn and Graubard's: the cases over the design effect, here of their ranks, and fewer for few groups.
    """
    codes = pd.factorize(np.asarray(groups))[0]
    sizes, ranks = np.bincount(codes), stats.rankdata(scores) - (len(codes) + 1) / 2
    if_identical = float(len(codes) ** 2 / (sizes**2).sum())
    if len(sizes) in (1, len(codes)) or not ranks.any():
        return if_identical
    design_effect = (np.bincount(codes, ranks) ** 2).sum() / (ranks**2).sum() * len(sizes) / (len(sizes) - 1)
    for_few_groups = (special.stdtrit(len(codes) - 1, 0.975) / special.stdtrit(len(sizes) - 1, 0.975)) ** 2
    return max(if_identical, float(len(codes) / max(design_effect, 1) * for_few_groups))


def kappa(one: ArrayLike, other: ArrayLike, groups: ArrayLike) -> tuple[float | None, Interval | None]:
    """Cohen's kappa. None when chance alone would agree on every case, as when both sides are constant."""
    a, b = np.asarray(one), np.asarray(other)
    if not len(a):
        return None, None

    def statistic(weights: Floats) -> dict[str, Floats]:
        def mean(events: ArrayLike) -> Floats:
            return bootstrap.weighted_mean(weights, np.asarray(events, dtype=float))

        chance = sum(mean(a == value) * mean(b == value) for value in np.union1d(a, b))
        return {"kappa": (mean(a == b) - chance) / (1 - chance)}

    return bootstrap.estimate(statistic, groups)["kappa"]
