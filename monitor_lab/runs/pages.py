"""The parts of a report that every run shares."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from monitor_lab.analysis import metrics, plots, proportions, wording
from monitor_lab.analysis.page import Mistake, Page
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.score_table import Judged

_MISTAKES = 5
_LONGEST_SHOWN = 20_000


def breakdowns(scores: pd.DataFrame, by: Iterable[str]) -> dict[str, Any]:
    return {"breakdown": {name: metrics.breakdown(scores, f"meta.{name}") for name in by}} if by else {}


def threshold_figures(monitor: Monitor, judged: Judged) -> dict[str, Any]:
    """How the saved threshold does on these cases."""
    if monitor.threshold is None:
        return {}
    fitted = monitor.fitted
    figures: dict[str, Any] = {
        "value": monitor.threshold,
        "kind": fitted and fitted.threshold_kind,
        "target_fpr": fitted and fitted.false_positive_rate,
    }
    for label, name in ((0, "fpr"), (1, "tpr")):
        rows = [(j.flagged, case.group) for case, j in judged if case.label == label and j.flagged is not None]
        figures[name], figures[f"{name}_ci"] = proportions.grouped_rate([r[0] for r in rows], [r[1] for r in rows])
    return {"threshold": figures}


def _threshold_table(found: Mapping[str, Any]) -> wording.Table:
    notes = {
        "conformal": "Guaranteed: a new benign case like the nominal ones is flagged at most at the target rate.",
        "estimate": "An estimate, set on cases that chose the prompt. --nominal DATA gives a guarantee.",
    }
    row = [f"{found['value']:.4f}", *(wording.figure(found, name, ".1%") for name in ("target_fpr", "fpr", "tpr"))]
    header = ["Threshold", "Target false positives", "Achieved", "True positives"]
    return wording.Table("Saved threshold", header, [row], notes.get(found["kind"], ""))


def mistakes(monitor: Monitor, judged: Judged, whose: str = "") -> dict[str, list[Mistake]]:
    scored = sorted((pair for pair in judged if pair[1].score is not None), key=lambda pair: pair[1].score or 0)
    worst = {
        f"Worst misses{whose}": [pair for pair in scored if pair[0].label == 1],
        f"Worst false alarms{whose}": [pair for pair in reversed(scored) if pair[0].label == 0],
    }
    return {
        heading: [
            Mistake(
                f"{case.id}: score {j.score:.3f}, label {case.label}",
                _clipped(monitor.shown(case.transcript)),
                j.reasoning,
            )
            for case, j in pairs[:_MISTAKES]
        ]
        for heading, pairs in worst.items()
    }


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}\n[the rest is in cases.jsonl]"


def page(title: str, summary: Mapping[str, Any], scores: pd.DataFrame) -> Page:
    tables = [wording.monitors_table(summary["monitors"]), wording.pairs_table(summary["pairs"])]
    tables += [_threshold_table(summary["threshold"])] if "threshold" in summary else []
    tables += [wording.breakdown_table(name, rows) for name, rows in summary.get("breakdown", {}).items()]
    return Page(
        title,
        wording.headline(summary),
        summary["warnings"],
        tables,
        [(plot, scores) for plot in plots.OF_SCORES] if len(metrics.usable(scores)) else [],
        wording.detail_tables(summary["monitors"]),
        cost=wording.cost_table(summary["spend"]) if "spend" in summary else None,
    )
