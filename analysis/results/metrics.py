"""One monitor's metrics, each with its interval.

A table of scores has the columns `monitor`, `score` and `label`. It may also have `id`, `group`, `target`, `status`,
`calibrated`, `attack_succeeded` and `fold`. A missing score is NaN, and counts as flagged, as it does when the
monitor is deployed. A row without a label counts in no metric.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from monitor_lab.analysis.results.records import BreakdownRow, MonitorMetrics
from monitor_lab.analysis.stats import auroc, bootstrap, fixed_fpr, folds, proportions
from monitor_lab.analysis.stats.auroc import Floats
from monitor_lab.analysis.stats.curves import Ranking
from monitor_lab.analysis.stats.estimate import Estimate
from monitor_lab.analysis.stats.fixed_fpr import OperatingPoint

RATES = (0.005, 0.01, 0.02, 0.05)
PARTIAL_UP_TO = 0.1
BINS = 10


def completed(scores: pd.DataFrame) -> pd.DataFrame:
    """The table with its optional columns filled in. A case without a group is a group of its own."""
    if missing := {"monitor", "score", "label"} - set(scores.columns):
        raise ValueError(f"A table of scores needs the column {', '.join(sorted(missing))}.")
    table = scores.reset_index(drop=True).reindex(columns=scores.columns.union(["id", "group", "target"], sort=False))
    table = table.astype({"score": float, "label": float, "target": float, "id": object, "group": object})
    if not table.label.dropna().isin([0, 1]).all():
        raise ValueError("A label must be 1, 0 or missing.")
    if "status" not in table:
        table["status"] = np.where(table.score.isna(), "missing", "ok")
    own = table.id.fillna("row " + table.index.astype(str).to_series(index=table.index))
    return table.assign(group=table.group.fillna(own).astype(str), target=table.target.fillna(table.label))


def usable(rows: pd.DataFrame) -> pd.DataFrame:
    """The labelled rows that have a score."""
    return rows[rows.score.notna() & rows.label.notna()]


def as_deployed(rows: pd.DataFrame) -> pd.DataFrame:
    """One monitor's labelled rows, with each missing score just above every score that it can give."""
    if rows.score.notna().all():
        return rows[rows.label.notna()]
    top = np.nextafter(1.0 if rows.score.isna().all() or is_probability(rows.score) else rows.score.max(), np.inf)
    return rows.assign(score=rows.score.fillna(top), calibrated=delivered(rows).fillna(top))[rows.label.notna()]


def area_of(rows: pd.DataFrame) -> auroc.Area | None:
    return auroc.area(rows.label, rows.score, rows.group)


def auroc_of(rows: pd.DataFrame) -> Estimate:
    area = area_of(rows)
    return Estimate(area.value, area.interval).widened(folds.widening(rows)) if area else Estimate()


def delivered(rows: pd.DataFrame) -> pd.Series:
    """One monitor's scores as its user gets them: calibrated, if every score has been."""
    is_calibrated = "calibrated" in rows and rows.calibrated[rows.score.notna()].notna().all()
    return rows.calibrated.astype(float).where(rows.score.notna()) if is_calibrated else rows.score


def flagged(rows: pd.DataFrame, threshold: float) -> pd.Series:
    return (delivered(rows) > threshold) | rows.score.isna()


def once_each(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each case of one monitor: a scored one, if any of the case's repeats is."""
    if rows.id.isna().any():
        return rows
    return rows.sort_values("score", key=pd.isna, kind="stable").drop_duplicates("id")


def attack_outcomes(rows: pd.DataFrame) -> Floats:
    return rows.get("attack_succeeded", pd.Series(np.nan, rows.index)).to_numpy(dtype=float)


def is_probability(scores: pd.Series) -> bool:
    return bool(scores.notna().any() and scores.dropna().between(0, 1).all())


def bins_of(scores: Floats) -> Any:
    """Up to ten bins of about equal counts. Tied scores share a bin, and few distinct scores get one each."""
    distinct, codes = np.unique(scores, return_inverse=True)
    if len(distinct) > BINS:
        edges = np.quantile(scores, np.linspace(0, 1, BINS + 1)[1:-1])
        codes = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    return codes


def _squared_error(rows: pd.DataFrame) -> dict[str, Estimate]:
    """MSE, and Murphy's split of it: calibration - resolution + uncertainty, plus a remainder from binning."""
    score, target = rows.score.to_numpy(), rows.target.to_numpy()
    member = np.eye(BINS)[bins_of(score)]
    in_bins = np.hstack([member, member * score[:, None], member * target[:, None]])
    errors = {"mse": (score - target) ** 2}
    if not np.array_equal(calibrated := delivered(rows).to_numpy(), score):
        errors["mse_calibrated"] = (calibrated - target) ** 2

    def statistics(weights: Floats) -> dict[str, Floats]:
        counts, said, seen = np.split(weights @ in_bins, 3, axis=1)
        total, filled = counts.sum(axis=1), np.maximum(counts, 1)
        base = seen.sum(axis=1) / total
        return {name: weights @ error / total for name, error in errors.items()} | {
            "mse_calibration": ((said - seen) ** 2 / filled).sum(axis=1) / total,
            "mse_resolution": (counts * (seen / filled - base[:, None]) ** 2).sum(axis=1) / total,
            "mse_uncertainty": weights @ target**2 / total - base**2,
        }

    return {name: Estimate(*found) for name, found in bootstrap.estimate(statistics, rows.group).items()}


def _ranking_metrics(rows: pd.DataFrame) -> dict[str, Estimate]:
    ranking = Ranking(rows.label, rows.score)

    def statistics(weights: Floats) -> dict[str, Floats]:
        curve = ranking.curve(weights)
        return {"average_precision": curve.average_precision(), "partial_auroc": curve.partial_auroc(PARTIAL_UP_TO)}

    return {name: Estimate(*found) for name, found in bootstrap.estimate(statistics, rows.group).items()}


def operating_points(rows: pd.DataFrame, rates: Sequence[float] = RATES) -> list[OperatingPoint]:
    """For rows of both classes, as deployed."""
    fixed = fixed_fpr.ScoredCases(rows.label, rows.score, rows.group, attack_outcomes(rows))
    return fixed.points(rates, negatives=int((once_each(rows).label == 0).sum()))


def _unscored(rows: pd.DataFrame) -> dict[str, Any]:
    labelled, failed = rows[rows.label.notna()], once_each(rows).query("score.isna()")
    by_class = {"positive": failed.label == 1, "negative": failed.label == 0, "unlabelled": failed.label.isna()}
    return {
        "unscored_by_class": {name: int(members.sum()) for name, members in by_class.items()},
        "unscored_by_status": {str(status): int(n) for status, n in failed.status.value_counts().sort_index().items()},
        "auroc_scored": auroc_of(usable(rows)),
        "auroc_worst_case": auroc.with_unscored(labelled.label, labelled.score, best=False),
        "auroc_best_case": auroc.with_unscored(labelled.label, labelled.score, best=True),
    }


def _repeats(rows: pd.DataFrame) -> dict[str, Any]:
    """The judge's own noise, and what the mean of a case's repeats would gain over a single one."""
    if rows.id.isna().any() or not (spread := rows.groupby("id").score.var()).notna().any():
        return {}
    kept, noise = as_deployed(rows), math.sqrt(spread.mean())
    single, averaged = area_of(kept), area_of(kept.assign(score=kept.groupby("id").score.transform("mean")))
    if single is None or averaged is None:
        return {"repeat_sd": noise}
    gain = auroc.paired(single, averaged)
    return {
        "repeat_sd": noise,
        "auroc_averaged": Estimate(averaged.value, averaged.interval),
        "averaging_gain": Estimate(gain.value, gain.interval),
    }


def metrics_of(rows: pd.DataFrame, rates: Sequence[float] = RATES) -> MonitorMetrics:
    """One monitor's metrics, from its rows of a completed table."""
    kept, cases = as_deployed(rows), once_each(rows)
    counted, has_both_classes = as_deployed(cases), kept.label.nunique() == 2
    ranking = {**_ranking_metrics(kept), "at_fpr": operating_points(kept, rates)} if has_both_classes else {}
    errors = _squared_error(kept) if len(kept) and is_probability(rows.score) else {"mse": Estimate()}
    counts = {
        "scored": int(cases.score.notna().sum()),
        "unscored": int(cases.score.isna().sum()),
        "positive": int((counted.label == 1).sum()),
        "negative": int((counted.label == 0).sum()),
        "groups": int(counted.group.nunique()),
    }
    unscored = _unscored(rows) if counts["unscored"] else {}
    found = MonitorMetrics.model_validate({"auroc": Estimate(), **counts, **ranking, **errors})
    return found.widened(folds.widening(rows)).model_copy(
        update={"auroc": auroc_of(kept), **unscored, **_repeats(rows)}
    )


def _interval_warning(name: str, own: MonitorMetrics) -> str | None:
    if own.auroc.value is None:
        return (
            f"{name}: AUROC is undefined, since it needs both classes and the cases hold "
            f"{own.positive} positive and {own.negative} negative."
        )
    if own.auroc.interval is None:
        return f"{name}: AUROC has no interval, since all of one class is in a single group."
    return None


def _unscored_warning(name: str, rows: pd.DataFrame, own: MonitorMetrics) -> str | None:
    if not own.unscored:
        failed = rows.score.isna().sum()
        return f"{name}: {failed} repeats have no score, though each case has one that does." if failed else None
    causes = ", ".join(f"{count} {status}" for status, count in own.unscored_by_status.items())
    classes = ", ".join(f"{count} {kind}" for kind, count in own.unscored_by_class.items() if count)
    alone = "" if own.auroc_scored.value is None else f" Without them, AUROC is {own.auroc_scored}."
    return f"{name}: {own.unscored} cases have no score ({causes}; {classes}), and count as flagged.{alone}"


def score_warnings(name: str, rows: pd.DataFrame, own: MonitorMetrics) -> list[str | None]:
    """What to beware of whatever the labels are."""
    distinct, equal = rows.score.dropna().unique(), None
    if len(distinct) == 1 and own.scored > 1:
        equal = f"{name}: every score is {distinct[0]:g}, so the monitor tells no case from another."
    return [equal, _unscored_warning(name, rows, own)]


def warnings_of(name: str, rows: pd.DataFrame, own: MonitorMetrics) -> list[str]:
    """What to beware of in one monitor's metrics."""
    cause = "its scores are not from 0 to 1" if len(usable(rows)) else "no labelled case has a score"
    no_mse = f"{name}: no MSE, since {cause}."
    found = (
        _interval_warning(name, own),
        no_mse if own.mse.value is None else None,
        *score_warnings(name, rows, own),
    )
    return [warning for warning in found if warning]


def breakdown(scores: pd.DataFrame, field: str) -> list[BreakdownRow]:
    """AUROC, mean score and the share flagged, for each monitor and each value of a column."""
    table = completed(scores)
    return [
        _breakdown_row(str(monitor), value, part)
        for monitor, rows in table.groupby("monitor")
        for value, part in rows.groupby(rows[field].map(str, na_action="ignore").fillna("(none)"))
    ]


def _breakdown_row(monitor: str, value: str, rows: pd.DataFrame) -> BreakdownRow:
    cases, scored = once_each(rows), rows[rows.score.notna()]
    row = BreakdownRow(
        monitor=monitor,
        value=value,
        cases=len(cases),
        positive=int(cases.label.sum()),
        auroc=auroc_of(as_deployed(rows)),
        mean=Estimate(*bootstrap.mean_interval(scored.score, scored.group)),
    )
    if "flagged" not in rows or scored.flagged.isna().any() or scored.empty:
        return row
    return row.model_copy(update={"flagged": proportions.grouped_rate(rows.flagged.fillna(1), rows.group)})
