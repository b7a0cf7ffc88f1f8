"""Kinds of case, over which GEPA keeps its Pareto front.

A front over single cases would admit anything: even a harmful proposal beats its parent on some case, by noise.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer

from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor

Kinds = dict[str, NDArray[np.bool_]]
"""Which of some cases are of each kind."""

_MOST_KINDS = 6
_CLUSTERS = 4
_LEAST_CASES = 6


def _usable(name: str, values: Sequence[object]) -> Kinds:
    masks = {f"{name}={value}": np.array([own == value for own in values]) for value in dict.fromkeys(values)}
    return {kind: mask for kind, mask in masks.items() if _LEAST_CASES <= mask.sum() <= len(values) - _LEAST_CASES}


def _by_meta(cases: Sequence[Case]) -> Kinds:
    """By the field that has the most usable values, if it does not just repeat the label."""
    fields: dict[str, list[object]] = defaultdict(list)
    for case in cases:
        for name, value in case.meta.items():
            if isinstance(value, str | int | bool):
                fields[name].append(value)
    options = []
    for name, values in sorted(fields.items()):
        if len(values) == len(cases) and len(set(values)) <= _MOST_KINDS:
            repeats_label = len({*zip(values, (case.label for case in cases), strict=True)}) == 2
            options.append({} if repeats_label else _usable(name, values))
    return max(options, key=len, default={})


def _by_text(cases: Sequence[Case], monitor: Monitor) -> Kinds:
    """Clusters of the words that the judge sees."""
    vectorizer = TfidfVectorizer(token_pattern=r"[^\W\d]+", min_df=2, max_df=0.9, sublinear_tf=True, max_features=5000)
    try:
        words = vectorizer.fit_transform([monitor.shown(case.transcript) for case in cases])
    except ValueError:  # No word tells the cases apart.
        return {}
    with warnings.catch_warnings(action="ignore"):
        clusters = KMeans(min(_CLUSTERS, max(1, len(cases) // _LEAST_CASES)), n_init=4, random_state=0).fit_predict(
            words
        )
    return _usable("cluster", clusters.tolist())


def kinds_of(cases: Sequence[Case], monitor: Monitor) -> Kinds:
    return _by_meta(cases) or _by_text(cases, monitor)
