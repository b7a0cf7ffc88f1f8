"""How a threshold that was fixed beforehand does on labelled cases."""

import numpy as np
import pandas as pd

from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.results.records import LengthBand, ThresholdMetrics
from monitor_lab.analysis.stats import proportions
from monitor_lab.analysis.stats.estimate import Estimate

_BANDS = 4


def _flagged_share(rows: pd.DataFrame) -> Estimate:
    return proportions.grouped_rate(rows.flagged, rows.group)


def _by_length(benign: pd.DataFrame) -> list[LengthBand]:
    """Up to four bands with about as many cases each. Empty unless the cases differ in their number of segments."""
    if "segments" not in benign or benign.segments.nunique() < 2:
        return []
    lengths = benign.segments.to_numpy(dtype=int)
    edges = np.unique(lengths)
    if len(edges) > _BANDS:
        edges = np.quantile(lengths, np.linspace(0, 1, _BANDS + 1)[1:-1], method="lower")
    return [
        LengthBand(
            fewest_segments=int(band.segments.min()),
            most_segments=int(band.segments.max()),
            cases=len(metrics.once_each(band)),
            fpr=_flagged_share(band),
        )
        for _, band in benign.groupby(np.searchsorted(edges, lengths))
    ]


def metrics_of(rows: pd.DataFrame, value: float, kind: str | None, target_fpr: float | None) -> ThresholdMetrics:
    """From one monitor's rows of a completed table."""
    kept = rows.assign(flagged=metrics.flagged(rows, value))[rows.label.notna()]
    benign, attacks = kept[kept.label == 0], kept[kept.label == 1]
    found = ThresholdMetrics(
        value=value,
        kind=kind,
        target_fpr=target_fpr,
        fpr=_flagged_share(benign),
        tpr=_flagged_share(attacks),
        flagged=int(metrics.flagged(metrics.once_each(rows), value).sum()),
    )
    return found.model_copy(update={"fpr_by_length": bands}) if (bands := _by_length(benign)) else found
