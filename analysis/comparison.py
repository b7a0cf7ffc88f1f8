"""Verdicts between monitors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from monitor_lab.analysis import auroc, bootstrap, metrics, proportions


def _shared_cases(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame | None:
    """The two monitors' rows side by side, or None unless most of one's cases are also the other's.

    Ids recur in unrelated data, so labels must agree too, and so must transcripts where both are known.
    """
    if a.id.isna().any() or b.id.isna().any():
        return None
    sides = [side.assign(id=side.id.astype(str), turn=side.groupby("id").cumcount()) for side in (a, b)]
    both = sides[0].merge(sides[1], on=["id", "turn"], suffixes=("", "_b"))
    differ = both.label != both.label_b
    if "transcript" in both:
        differ |= both.transcript.notna() & both.transcript_b.notna() & (both.transcript != both.transcript_b)
    if differ.any() or 2 * len(both) < min(len(a), len(b)):
        return None
    return both.assign(group=both.group_b) if both.group_b.nunique() < both.group.nunique() else both


def mse_difference(first: pd.Series, second: pd.Series, rows: pd.DataFrame) -> dict[str, Any]:
    """The MSE of `second` minus that of `first`, on the same rows."""
    value, interval = bootstrap.mean_interval((second - rows.target) ** 2 - (first - rows.target) ** 2, rows.group)
    return {"mse_diff": value, "mse_diff_ci": interval, "mse_verdict": auroc.verdict(interval, higher_is_better=False)}


def _unpaired_mse(a: pd.DataFrame, b: pd.DataFrame) -> dict[str, Any]:
    (one, one_ci), (other, other_ci) = (bootstrap.mean_interval((s.score - s.target) ** 2, s.group) for s in (a, b))
    if one is None or other is None or one_ci is None or other_ci is None:
        return {}
    gap = other - one
    low, high = math.hypot(other - other_ci[0], one_ci[1] - one), math.hypot(other_ci[1] - other, one - one_ci[0])
    interval = gap - low, gap + high
    return {"mse_diff": gap, "mse_diff_ci": interval, "mse_verdict": auroc.verdict(interval, higher_is_better=False)}


def pair(table: pd.DataFrame, a: str, b: str) -> tuple[dict[str, Any], list[str]]:
    """b against a, in a completed table."""
    sides = [table[(table.monitor == name) & table.label.notna()] for name in (a, b)]
    both, warnings = _shared_cases(*sides), []
    has_mse = all(metrics.is_probability(side.score) for side in sides)
    found: dict[str, Any] = {"a": a, "b": b, "paired": both is not None, "auroc_diff": None, "auroc_diff_ci": None}
    found |= {"verdict": "no_evidence", "p": None, "mse_diff": None, "mse_diff_ci": None, "mse_verdict": "no_evidence"}
    if both is None:
        warnings.append("Monitors scored on different cases, or on rows without ids, are compared unpaired.")
        kept = [metrics.usable(side) for side in sides]
        first, second = map(metrics.area_of, kept)
        found |= {"cases": min(map(len, kept))} | (_unpaired_mse(*kept) if has_mse else {})
    else:
        both = both[both.score.notna() & both.score_b.notna()]
        if len(both) < max(map(len, sides)):
            warnings.append(f"{a} and {b} are compared on the {len(both)} labelled cases that both scored.")
        first, second = (auroc.area(both.label, scores, both.group) for scores in (both.score, both.score_b))
        found |= {"cases": int(both.id.nunique())} | (mse_difference(both.score, both.score_b, both) if has_mse else {})
    if first and second:
        gap = (auroc.unpaired if both is None else auroc.paired)(first, second)
        found |= {"auroc_diff": gap.value, "auroc_diff_ci": gap.interval, "verdict": gap.verdict, "p": gap.p}
        if gap.verdict == "no_evidence":
            needed = gap.groups_needed
            found["more_cases_needed"] = needed and math.ceil(found["cases"] * (needed / gap.groups - 1))
            forecast = auroc.detectable_gain(first.scarcer_groups, first.scarcer_groups)
            found["cases_for_gain_of_0.05"] = math.ceil(found["cases"] * (forecast / 0.05) ** 2)
    return found, warnings


def summarize(scores: pd.DataFrame, pairs: Sequence[tuple[str, str]] | None = None) -> dict[str, Any]:
    """Figures for each monitor and a verdict for each pair, with Holm's correction across the pairs."""
    table = metrics.completed(scores)
    monitors, compared, warnings = {}, [], []
    for name, rows in table.groupby("monitor", sort=False):
        monitors[name], notes = metrics.describe(name, rows)
        warnings += notes
    for a, b in itertools.combinations(monitors, 2) if pairs is None else pairs:
        found, notes = pair(table, a, b)
        compared.append(found)
        warnings += notes
    tested = [found for found in compared if found["p"] is not None]
    for found, adjusted in zip(tested, proportions.holm([found["p"] for found in tested]), strict=True):
        found["p_holm"] = adjusted
        if adjusted > 0.05 and len(tested) > 1 and found["verdict"] != "no_evidence":
            found |= {"verdict": "no_evidence", "uncorrected_verdict": found["verdict"]}
    return {"monitors": monitors, "pairs": compared, "warnings": list(dict.fromkeys(warnings))}
