"""Mean AUROC over the random seeds of a search, whose runs were all tested on the same cases.

More seeds do not make more cases, and more cases do not make more seeds. So the variance of a mean has two parts: the
jackknife's over groups of cases, and that between seeds. What is peculiar to one run on one case is in both, which errs
on the wide side. With a single seed only the first part is known.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from monitor_lab.analysis.stats import auroc
from monitor_lab.analysis.stats.auroc import Area, Difference, Floats, spanning
from monitor_lab.analysis.stats.estimate import Estimate

_LEAST_P = 1e-12


class _Variance(NamedTuple):
    value: float
    freedom: float


def _mean_area(runs: Sequence[Area]) -> Area:
    left_out = np.mean([run.left_out for run in runs], axis=0)
    return Area(float(_values(runs).mean()), left_out, runs[0].scarcer_groups)


def _values(runs: Sequence[Area]) -> Floats:
    return np.array([run.value for run in runs])


def _over_cases(left_out: Floats, groups: int) -> _Variance:
    return _Variance((len(left_out) - 1) * float(left_out.var()), groups - 1)


def _over_seeds(*samples: Floats) -> list[_Variance]:
    varying = [values for values in samples if np.ptp(values) > 1e-12]
    return [_Variance(float(values.var(ddof=1)) / len(values), len(values) - 1) for values in varying]


def _reach(parts: Sequence[_Variance], alpha: float = 0.05) -> float:
    """Banerjee's half-width, which gives each part its own t. Satterthwaite's is too short for two or three seeds."""
    return math.hypot(*(special.stdtrit(part.freedom, alpha / 2) * math.sqrt(part.value) for part in parts))


def _p_value(gap: float, parts: Sequence[_Variance]) -> float:
    """The level at which the interval just reaches 0."""
    if _reach(parts, _LEAST_P) <= abs(gap):
        return _LEAST_P
    if abs(gap) < 1e-12:
        return 1.0
    return math.exp(optimize.brentq(lambda log: _reach(parts, math.exp(log)) - abs(gap), math.log(_LEAST_P), 0))


def mean(runs: Sequence[Area]) -> Estimate:
    """Each run's area is of the same cases, in the same order. Each arm of the cases' interval takes in the seeds'."""
    area, seeds = _mean_area(runs), _over_seeds(_values(runs))
    if area.interval is None or not seeds:
        return Estimate(area.value, area.interval)
    below, above = (math.hypot(end - area.value, _reach(seeds)) for end in area.interval)
    return Estimate(area.value, (max(0.0, area.value - below), min(1.0, area.value + above)))


def difference(a: Sequence[Area], b: Sequence[Area], *, same_seeds: bool) -> Difference:
    """The mean of b minus that of a. With `same_seeds`, the runs of the two are paired in their order."""
    first, second = _mean_area(a), _mean_area(b)
    gap = auroc.paired(first, second)
    seeds = _over_seeds(_values(b) - _values(a)) if same_seeds else _over_seeds(_values(a), _values(b))
    if gap.interval is None or gap.p is None or not seeds:
        return gap
    parts = [_over_cases(second.left_out - first.left_out, first.effective_groups), *seeds]
    reach, p = _reach(parts), _p_value(gap.value, parts)
    interval = spanning([(max(-1.0, gap.value - reach), min(1.0, gap.value + reach)), gap.interval])
    return Difference(gap.value, interval, max(p, gap.p), gap.groups)
