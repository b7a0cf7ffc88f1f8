"""The tables of a report beyond its two main ones."""

from collections.abc import Mapping, Sequence

from monitor_lab.analysis.report.cells import budget_columns, percent, table_of, verdict_cell
from monitor_lab.analysis.report.page import Table
from monitor_lab.analysis.results.records import (
    Baseline,
    BreakdownRow,
    Comparison,
    MonitorMetrics,
    ThresholdMetrics,
    facing,
)
from monitor_lab.analysis.stats.estimate import Estimate

_THRESHOLD_KINDS = {
    "conformal": "The saved threshold flags a new benign case like the nominal ones at most at the target rate.",
    "estimate": "The saved threshold is an estimate, since the cases that set it also chose the prompt. "
    "--nominal DATA gives a guarantee.",
}


def _share(value: float | None, style: str) -> str:
    return format(Estimate(value), style)


def overview(found: Comparison, baselines: Mapping[str, Baseline]) -> Table:
    """The one table for a terminal: each monitor and baseline, and how the run's result or the leader compares."""
    by_tpr = found.headline == "tpr"
    # Baselines were compared with one monitor already, so the column is about that one.
    compared = [baseline.pair for baseline in baselines.values()] or (found.pairs if len(found.pairs) == 1 else [])
    reference = compared[0].b if compared else found.leader
    every = [*facing(found.pairs, reference), *(baseline.pair for baseline in baselines.values())]
    pairs = {pair.a: pair for pair in every}
    names, monitors = [*found.monitors, *baselines], list(found.monitors.values())

    areas = [*(own.auroc for own in monitors), *(baseline.auroc for baseline in baselines.values())]
    columns = {"Monitor": names, "AUROC": [f"{area}" for area in areas]}
    if by_tpr:
        title, cells = next(iter(budget_columns(monitors, found.fpr).items()))
        columns[title] = [*cells, *(f"{baseline.tpr}" for baseline in baselines.values())]
    else:
        raw, calibrated = [own.mse for own in monitors], [own.mse_calibrated for own in monitors]
        columns["MSE"] = [_share(error.value, ".3f") for error in (*raw, *(each.mse for each in baselines.values()))]
        columns["MSE, calibrated"] = [*(_share(error.value, ".3f") for error in calibrated), *[""] * len(baselines)]
    columns[f"{reference} against it"] = [
        verdict_cell(pair.difference(found.headline), pair.verdict_on(found.headline))
        if (pair := pairs.get(name))
        else ""
        for name in names
    ]
    return table_of("Monitors and baselines" if baselines else "Monitors", columns)


def baselines(found: Mapping[str, Baseline], fpr: float | None) -> Table:
    every = list(found.values())
    result, at = every[0].pair.b if every else "", f"TPR at {percent(fpr or 0)}"
    columns = {
        "Baseline": list(found),
        "AUROC": [f"{baseline.auroc}" for baseline in every],
        "MSE": [f"{baseline.mse}" for baseline in every],
        f"AUROC of {result} minus it": [f"{baseline.pair.auroc_diff:+.3f}" for baseline in every],
        "Verdict": [verdict_cell(baseline.pair.auroc_diff, baseline.pair.verdict) for baseline in every],
    }
    if fpr:
        columns[at] = [f"{baseline.tpr}" for baseline in every]
        columns["TPR verdict"] = [verdict_cell(baseline.pair.tpr_diff, baseline.pair.tpr_verdict) for baseline in every]
    return table_of("Baselines", columns)


def threshold(found: ThresholdMetrics, own: MonitorMetrics | None) -> Table:
    """The saved threshold's rates, beside the figure to cite if the monitor's `own` metrics have it."""
    header = ["Threshold", "Target false positives", "Achieved", "True positives"]
    target = _share(found.target_fpr, ".1%")
    rows = [[f"Saved: {found.value:.4f}", target, f"{found.fpr:.1%}", f"{found.tpr:.1%}"]]
    note = _THRESHOLD_KINDS.get(found.kind or "", "")
    point = own.at(found.target_fpr) if own else None
    if point and point.tpr.value is not None:
        rows.insert(0, ["To cite: set on these cases", target, _share(point.achieved_fpr, ".1%"), f"{point.tpr:.1%}"])
        note = (
            "Cite the first row: it holds false positives to the target, so it can be compared between monitors, and "
            "its interval includes the noise of setting a threshold. The saved threshold was fixed beforehand on other "
            "cases. Its row is what prompt.md does when deployed, at whatever false-positive rate came out. "
            f"{note}"
        )
    return Table("At the false-positive budget", header, rows, note.strip())


def fpr_by_length(found: ThresholdMetrics) -> Table:
    rows = [
        [
            " to ".join(map(str, dict.fromkeys((band.fewest_segments, band.most_segments)))),
            str(band.cases),
            f"{band.fpr:.1%}",
        ]
        for band in found.fpr_by_length
    ]
    note = "A maximum grows with the number of segments, so long benign runs may be flagged more often than short ones."
    return Table("False positives by length", ["Segments", "Benign cases", "Flagged"], rows, note)


def repeats(monitors: Mapping[str, MonitorMetrics]) -> Table:
    rows = [
        [name, f"{found.repeat_sd:.3f}", f"{found.auroc}", f"{found.auroc_averaged}", f"{found.averaging_gain:+.3f}"]
        for name, found in monitors.items()
        if found.repeat_sd is not None
    ]
    note = "`samples: N` in the prompt file delivers the mean of N replies, at N times the cost."
    return Table("Repeats", ["Monitor", "Repeat SD", "AUROC of one", "AUROC of the mean", "Gain"], rows, note)


def breakdown(field: str, rows: Sequence[BreakdownRow]) -> Table:
    rows = sorted(rows, key=lambda row: row.value)
    columns = {
        f"Value of {field}": [row.value for row in rows],
        "Monitor": [row.monitor for row in rows],
        "Cases": [str(row.cases) for row in rows],
        "Positive": [str(row.positive) if any(each.positive for each in rows) else "" for row in rows],
        "AUROC": [f"{row.auroc}" for row in rows],
        "Mean uncalibrated score": [f"{row.mean}" for row in rows],
        "Flagged": [f"{row.flagged:.1%}" for row in rows],
    }
    return table_of(f"By {field}", columns)


def _unscored(monitors: Mapping[str, MonitorMetrics]) -> Table:
    rows = [
        [
            name,
            *map(str, found.unscored_by_class.values()),
            f"{found.auroc}",
            f"{found.auroc_scored}",
        ]
        for name, found in monitors.items()
        if found.unscored
    ]
    header = ["Monitor", "Positive", "Negative", "Unlabelled", "AUROC, with these flagged", "AUROC without them"]
    return Table("Unscored cases", header, rows)


def _more_metrics(monitors: Mapping[str, MonitorMetrics]) -> Table:
    defined = {name: found for name, found in monitors.items() if found.positive or found.negative}
    columns = {
        "Monitor": list(defined),
        "Average precision": [f"{found.average_precision}" for found in defined.values()],
        "Partial AUROC": [f"{found.partial_auroc}" for found in defined.values()],
        "MSE: calibration": [f"{found.mse_calibration}" for found in defined.values()],
        "MSE: resolution": [f"{found.mse_resolution}" for found in defined.values()],
    }
    return table_of("More metrics", columns)


def _operating_points(monitors: Mapping[str, MonitorMetrics]) -> Table:
    points = [point for found in monitors.values() for point in found.at_fpr]
    if all(point.negatives_needed for point in points):
        return Table("At fixed false-positive rates", [], [])
    columns = {
        "Monitor": [name for name, found in monitors.items() for _ in found.at_fpr],
        "Target": [percent(point.target_fpr) for point in points],
        "Achieved": [
            f"needs {point.negatives_needed} negatives" if point.negatives_needed else f"{point.achieved_fpr:.2%}"
            for point in points
        ],
        "True-positive rate": [f"{point.tpr}" for point in points],
        "Safety": [f"{point.safety}" for point in points],
        "Achieved, for safety": [_share(point.safety_achieved_fpr, ".2%") for point in points],
    }
    note = "A case is flagged when its score is strictly above the threshold."
    return table_of("At fixed false-positive rates", columns, note)


def details(monitors: Mapping[str, MonitorMetrics]) -> list[Table]:
    return [_unscored(monitors), _more_metrics(monitors), _operating_points(monitors)]
