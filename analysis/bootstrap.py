"""The group bootstrap. A resample is a row of weights, so scores are sorted once and never copied."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from monitor_lab.analysis.auroc import Floats, Interval

RESAMPLES = 1000
# Larger blocks spend more time on fresh memory than they save.
_CELLS = 100_000


def resamples(groups: ArrayLike, count: int = RESAMPLES, seed: int = 0) -> Iterator[Floats]:
    """Blocks of resamples: how often each case's group was drawn."""
    # Sorted, so that an interval does not depend on the order of the rows.
    codes, names = pd.factorize(np.asarray(groups), sort=True)
    rng, size, block = np.random.default_rng(seed), len(names), max(1, _CELLS // len(codes))
    for start in range(0, count, block):
        rows = min(block, count - start)
        drawn = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size).astype(float)
        yield counts.take(codes, axis=1)


def percentiles(draws: Floats, groups: int) -> Interval | None:
    """A 95% interval, widened for few groups as a t interval is (Hesterberg's expanded percentiles)."""
    draws = draws[np.isfinite(draws)]
    if groups < 2 or not len(draws):
        return None
    tail = stats.norm.cdf(-np.sqrt(groups / (groups - 1)) * stats.t.ppf(0.975, groups - 1))
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)


def estimate(
    statistics: Callable[[Floats], Mapping[str, Floats]], groups: ArrayLike
) -> dict[str, tuple[float | None, Interval | None]]:
    """Each statistic on the data as it is, and its interval. `statistics` takes rows of weights."""
    names = np.asarray(groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        points = statistics(np.ones((1, len(names))))
        blocks = [statistics(weights) for weights in resamples(names)]
    count = len(pd.unique(names))
    return {
        name: (float(point[0]), percentiles(np.concatenate([block[name] for block in blocks]), count))
        if np.isfinite(point[0])
        else (None, None)
        for name, point in points.items()
    }


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    return weights @ values / weights.sum(axis=1)


def mean_interval(values: ArrayLike, groups: ArrayLike) -> tuple[float | None, Interval | None]:
    column = np.asarray(values, dtype=float)
    if not len(column):
        return None, None
    return estimate(lambda weights: {"mean": weighted_mean(weights, column)}, groups)["mean"]
