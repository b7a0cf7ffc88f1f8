"""Metrics for every monitor in a table of scores, and verdicts between them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.results import pairs as pairing
from monitor_lab.analysis.results.records import Baseline, Comparison, Headline, MonitorMetrics, Pair
from monitor_lab.analysis.stats import fixed_fpr, proportions

_MOST_PAIR_WARNINGS = 3


def _by_monitor(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): rows for name, rows in metrics.completed(scores).groupby("monitor", sort=False)}


def _corrected(pairs: Sequence[Pair]) -> list[Pair]:
    """Holm's correction across the pairs, for AUROC and for the true-positive rate apart."""
    corrected = []
    by_auroc = proportions.holm_where_tested([pair.p for pair in pairs])
    by_tpr = proportions.holm_where_tested([pair.tpr_p for pair in pairs])
    for pair, p, tpr_p in zip(pairs, by_auroc, by_tpr, strict=True):
        changes: dict[str, Any] = {} if p is None else {"p_holm": p}
        if p and p != pair.p and p > 0.05 and pair.verdict != "no_evidence":
            changes.update(verdict="no_evidence", uncorrected_verdict=pair.verdict)
        if tpr_p and tpr_p != pair.tpr_p and tpr_p > 0.05 and pair.tpr_verdict != "no_evidence":
            changes.update(tpr_verdict="no_evidence", tpr_uncorrected_verdict=pair.tpr_verdict)
        corrected.append(pair.model_copy(update=changes))
    return corrected


def _pair_warnings(warnings: Sequence[str | None]) -> list[str]:
    distinct = sorted(dict.fromkeys(filter(None, warnings)), key=lambda warning: "unpaired" not in warning)
    if (more := len(distinct) - _MOST_PAIR_WARNINGS) > 1:
        return [*distinct[:_MOST_PAIR_WARNINGS], f"{more} more pairs are compared on the cases that both have."]
    return distinct


def _budget_warning(monitors: Mapping[str, MonitorMetrics], fpr: float) -> list[str]:
    needed, fewest = fixed_fpr.negatives_needed(fpr), min((found.negative for found in monitors.values()), default=0)
    if fewest >= needed:
        return []
    return [f"A true-positive rate at {100 * fpr:g}% false positives needs {needed} benign cases, not {fewest}."]


def compare(
    scores: pd.DataFrame,
    pairs: Sequence[tuple[str, str]] | None = None,
    *,
    fpr: float | None = None,
    headline: Headline = "auroc",
) -> Comparison:
    """Every pair, unless some are named as (a, b). A headline by "tpr" falls back to AUROC if no monitor has one."""
    tables = _by_monitor(scores)
    rates = sorted({*metrics.RATES, fpr}) if fpr else metrics.RATES
    monitors = {name: metrics.metrics_of(rows, rates) for name, rows in tables.items()}
    warnings = [warning for name, rows in tables.items() for warning in metrics.warnings_of(name, rows, monitors[name])]

    sides = {name: pairing.Side(name, rows) for name, rows in tables.items()}
    named = itertools.combinations(sides, 2) if pairs is None else pairs
    compared = [pairing.compare(sides[str(a)], sides[str(b)], fpr) for a, b in named]
    warnings += _pair_warnings([warning for _, warning in compared])
    warnings += _budget_warning(monitors, fpr) if fpr and headline == "tpr" else []

    found = Comparison(
        monitors=monitors, pairs=_corrected([pair for pair, _ in compared]), warnings=list(dict.fromkeys(warnings))
    )
    if fpr is None:
        return found
    found = found.model_copy(update={"fpr": fpr, "headline": headline})
    return found if found.leader else found.model_copy(update={"headline": "auroc"})


def against(result: pd.DataFrame, baselines: pd.DataFrame, fpr: float | None = None) -> dict[str, Baseline]:
    """Each baseline's metrics, and how the one monitor in `result` compares with it."""
    ((name, rows),) = _by_monitor(result).items()
    side, found = pairing.Side(name, rows), {}
    for name, rows in _by_monitor(baselines).items():
        own = metrics.metrics_of(rows, [fpr] if fpr else [])
        found[name] = Baseline(
            auroc=own.auroc,
            mse=own.delivered_mse,
            scored=own.scored,
            unscored=own.unscored,
            pair=pairing.compare(pairing.Side(name, rows), side, fpr)[0],
            **({"tpr": point.tpr} if (point := own.at(fpr)) else {}),
        )
    return found


def summarize(
    scores: pd.DataFrame, pairs: Sequence[tuple[str, str]] | None = None, *, fpr: float | None = None
) -> dict[str, Any]:
    """Metrics for each monitor and a verdict for each pair, with Holm's correction across the pairs.

    With `fpr`, true-positive rates at that false-positive rate are compared too, and lead the headline.
    """
    return compare(scores, pairs, fpr=fpr, headline="tpr").to_json()
