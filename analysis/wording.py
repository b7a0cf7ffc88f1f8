"""A comparison as its headline and its two main tables, the same on a terminal, on a page and in a notebook.

`headline`, `monitors_table` and `pairs_table` take records, or the same from a summary's JSON.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from monitor_lab.analysis.report.cells import budget_columns, percent, table_of, verdict_cell
from monitor_lab.analysis.report.page import Edit
from monitor_lab.analysis.report.page import Table as Table
from monitor_lab.analysis.results.records import Comparison, MonitorMetrics, Pair, ThresholdMetrics, facing

Json = Mapping[str, Any]
ALL_PAIRS_UP_TO = 6
"""With more pairs than this, tables compare each monitor with the leader."""


def _auroc_sentence(pair: Pair) -> str:
    a, b, gap = pair.a, pair.b, f"{pair.auroc_diff:+.3f}"
    if pair.auroc_diff.interval is None:
        return f"No evidence either way: there are too few cases of each class to compare {b} with {a}."
    if pair.verdict != "no_evidence":
        return f"{b} is {pair.verdict} than {a}: AUROC {gap} on {pair.cases} cases."
    if pair.more_cases_needed:
        settle = f"About {pair.more_cases_needed:,} more cases would settle a gap of this size."
    else:
        settle = f"They tie; showing a gain of 0.05 would take about {pair.cases_for_small_gain:,} cases."
    return f"No evidence that {b} is better or worse than {a}: AUROC {gap} on {pair.cases} cases. {settle}"


def _budget_sentence(pair: Pair, fpr: float) -> str:
    gap = f"at {percent(fpr)} false positives: true-positive rate {pair.tpr_diff:+.3f} on {pair.cases} cases."
    if pair.tpr_verdict == "no_evidence":
        sentence = f"No evidence that {pair.b} is better or worse than {pair.a} {gap}"
    else:
        sentence = f"{pair.b} is {pair.tpr_verdict} than {pair.a} {gap}"
    if pair.safety_verdict:
        sentence += f" Safety {pair.safety_diff:+.3f}: {verdict_cell(pair.safety_diff, pair.safety_verdict)}."
    return sentence


def _other_difference(pair: Pair) -> str:
    """A headline about the true-positive rate must not hide a difference that AUROC shows."""
    if pair.verdict in ("no_evidence", pair.tpr_verdict):
        return ""
    return f" By AUROC, {pair.b} is {pair.verdict}: {pair.auroc_diff:+.3f}."


def _leader_sentence(found: Comparison, leader: str) -> str:
    own, value, point = found.monitors[leader], found.headline_metric(leader), found.monitors[leader].at(found.fpr)
    what, safety = "AUROC", ""
    if found.headline == "tpr" and point:
        what = f"true-positive rate at {percent(point.target_fpr)} false positives"
        safety = "" if point.safety.value is None else f" Its safety there is {point.safety}."
    if len(found.monitors) == 1:
        cases = own.positive + own.negative
        return f"{leader} has {'an' if what == 'AUROC' else 'a'} {what} of {value} on {cases} labelled cases.{safety}"
    beaten = sum(pair.verdict_on(found.headline) == "better" for pair in facing(found.pairs, leader))
    return (
        f"{leader} has the highest {what}, {value}, and is shown to be better than {beaten} of the "
        f"{len(found.monitors) - 1} others.{safety}"
    )


def headline(summary: Comparison | Json) -> str:
    found = Comparison.model_validate(summary)
    if len(found.pairs) == 1:
        (pair,) = found.pairs
        if found.headline == "tpr" and found.fpr and pair.tpr_verdict:
            return _budget_sentence(pair, found.fpr) + _other_difference(pair)
        return _auroc_sentence(pair)
    if found.leader is None:
        return "AUROC is undefined: it needs cases of both classes."
    return _leader_sentence(found, found.leader)


def certainty(found: Comparison, tested: bool = False) -> str:
    """What a comparison rests on. `tested` says that its cases are a test split."""
    counted = [own for own in found.monitors.values() if own.positive + own.negative]
    if not counted:
        return "Nothing was measured on labelled test cases."
    least = min(counted, key=lambda own: own.positive + own.negative)
    cases = least.positive + least.negative
    more = "at least " * any(own.positive + own.negative > cases for own in counted)
    groups = f", in {least.groups:,} independent groups" * (least.groups < cases)
    return (
        f"Measured on {more}{cases:,} labelled {'test ' * tested}cases ({least.positive:,} positive){groups}. "
        "Other data may differ."
    )


def missed_rate(threshold: ThresholdMetrics | None) -> str:
    if threshold is None or threshold.requested_fpr is None or threshold.target_fpr is None:
        return ""
    return (
        f"No threshold that can fire keeps to {percent(threshold.requested_fpr)} false positives: the saved one flags "
        f"about {threshold.target_fpr:.0%} of benign cases."
    )


def monitors_table(
    monitors: Mapping[str, MonitorMetrics | Json], title: str = "Monitors", fpr: float | None = None
) -> Table:
    every = [MonitorMetrics.model_validate(own) for own in monitors.values()]
    columns = {
        "Monitor": list(monitors),
        "AUROC": [f"{own.auroc}" for own in every],
        **budget_columns(every, fpr),
        "MSE": [f"{own.mse}" for own in every],
        "MSE, calibrated": [f"{own.mse_calibrated}" for own in every],
        "Scored": [str(own.scored) for own in every],
        "Unscored": [str(own.unscored) for own in every],
    }
    return table_of(title, columns, "Brackets hold 95% intervals.")


def pairs_table(pairs: Sequence[Pair | Json], fpr: float | None = None, leader: str | None = None) -> Table:
    """Of many pairs, only those with `leader` are shown."""
    every = [Pair.model_validate(pair) for pair in pairs]
    notes = []
    if any(pair.p_holm not in (None, pair.p) for pair in every):
        notes.append("Verdicts on AUROC and TPR carry Holm's correction; intervals and other verdicts do not.")
    if leader is not None and len(every) > ALL_PAIRS_UP_TO:
        notes.append(f"Each monitor is compared with the leader; the JSON holds all {len(every)} pairs.")
        every = facing(every, leader)
    if any(pair.mse_diff.value is not None for pair in every):
        notes.append("MSE is of calibrated scores, where a monitor has them.")
    at = f" at {percent(fpr)}" if fpr else ""
    columns = {
        "Pair": [f"{pair.b} minus {pair.a}" + ("" if pair.paired else " (unpaired)") for pair in every],
        "AUROC": [f"{pair.auroc_diff:+.3f}" for pair in every],
        "Verdict": [verdict_cell(pair.auroc_diff, pair.verdict) for pair in every],
        f"TPR{at}": [f"{pair.tpr_diff:+.3f}" for pair in every],
        "TPR verdict": [verdict_cell(pair.tpr_diff, pair.tpr_verdict) for pair in every],
        f"Safety{at}": [f"{pair.safety_diff:+.3f}" for pair in every],
        "Safety verdict": [verdict_cell(pair.safety_diff, pair.safety_verdict) for pair in every],
        "MSE": [f"{pair.mse_diff:+.3f}" for pair in every],
        "MSE verdict": [verdict_cell(pair.mse_diff, pair.mse_verdict) for pair in every],
    }
    return table_of("Differences", columns, " ".join(notes))


def diff(before: str, after: str) -> list[Edit]:
    """The change by word. Empty if there is none."""
    if before == after:
        return []
    old, new = (re.findall(r"\s*(?:\w+|\S)", text) for text in (before, after))
    matcher = difflib.SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)], autojunk=False)
    edits = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        gone, come = "".join(old[start:end]), "".join(new[new_start:new_end])
        edits += [Edit("kept", come)] if kind == "equal" else [Edit("deleted", gone), Edit("added", come)]
    return [edit for edit in edits if edit.text]
