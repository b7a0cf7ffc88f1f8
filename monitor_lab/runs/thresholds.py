"""Setting a monitor's threshold for a false-positive rate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from monitor_lab.analysis.stats import calibration, drift
from monitor_lab.analysis.stats.auroc import Floats
from monitor_lab.cases.case import Case, content_digest
from monitor_lab.cases.fingerprints import conversation
from monitor_lab.cases.groups import by_group
from monitor_lab.cases.history import History
from monitor_lab.cases.nominal import read_nominal
from monitor_lab.cases.readers.watch_oa import refuse_mixed_versions
from monitor_lab.errors import InputError
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.settings.data import DataSettings

_OF_THE_THRESHOLD = ("false_positive_rate", "requested_false_positive_rate", "threshold_kind", "scores")


def nominal_cases(
    source: str, settings: DataSettings, monitor: Monitor, used: Sequence[Case], rate: float, notes: Notes
) -> list[Case]:
    """Benign cases that had no part in the run, one for each group, since the guarantee needs independent ones."""
    cases = read_nominal(source, settings.fields, settings.invert_labels).cases
    refuse_mixed_versions([*used, *cases])
    if monitor.fitted and monitor.fitted.data == content_digest(cases):
        raise InputError(f"--nominal {source} is the data that {monitor.name} was fitted on. Give other benign cases.")
    # Setting an earlier threshold does no harm, since this one replaces it.
    history = replace(History.of((monitor.fitted or Fitted()).cases), nominal=frozenset())
    seen = {conversation(case.transcript) for case in used}
    names = {name for case in used for name in (*case.group_names, case.request) if name}
    met = {c.group for c in cases if conversation(c.transcript) in seen or names & {*c.group_names, c.request}}
    met |= history.used_in_training(cases)
    usable = [case for case in cases if case.label != 1 and not case.picked and case.group not in met]
    kept = [first for first, *_ in by_group(usable).values()]
    if len(kept) < calibration.negatives_needed(rate):
        raise InputError(
            f"--nominal {source} has {len(kept)} independent benign cases, new to the run and the monitor, and a "
            f"false-positive rate of {rate:g} needs {calibration.negatives_needed(rate)}."
        )
    if len(kept) < len(cases):
        notes.add(f"{len(kept)} of {len(cases)} nominal cases are used: benign, new to the run, and one a group.")
    if any(case.transcript.messages[-1].role == "user" for case in kept):
        notes.add("Some nominal cases end before any response. The guarantee holds only for cases like them.")
    return kept


def remembering(monitor: Monitor, nominal: Sequence[Case], judge: Fitted) -> Monitor:
    """The monitor, knowing that this judge and these cases set its threshold, which bars them from its tests."""
    fitted = (monitor.fitted or Fitted()).with_judge(judge)
    return monitor.fitted_as(
        fitted.model_copy(update={"cases": History.of(fitted.cases).with_nominal(nominal).memory()})
    )


def _delivered(monitor: Monitor, judgements: Sequence[Judgement]) -> Floats:
    """NaN for a failed judgement."""
    apply = monitor.calibration.apply if monitor.calibration else float
    return np.array([np.nan if found.score is None else apply(found.score) for found in judgements])


def with_threshold(
    monitor: Monitor,
    benign: Sequence[Judgement],
    rate: float,
    kind: Literal["estimate", "conformal"],
    notes: Notes,
    attacks: Sequence[Judgement] = (),
) -> Monitor:
    """Failed judgements count as flagged. Where no threshold that can fire meets `rate`, the file has the real one."""
    scores, attack_scores = _delivered(monitor, benign), _delivered(monitor, attacks)
    fitted = (monitor.fitted or Fitted()).model_copy(update=dict.fromkeys(_OF_THE_THRESHOLD))
    aim = calibration.threshold(scores, rate)
    if aim is None or np.isnan(scores).all():
        needed = calibration.negatives_needed(rate)
        notes.add(
            f"No threshold was set: a rate of {rate:g} needs {needed} scored benign cases. Raise --fpr, or give more "
            "with --nominal."
        )
        return replace(monitor, threshold=None, fitted=fitted)
    cut = calibration.nearest_that_fires(aim, scores, attack_scores, monitor.highest_score)
    reference = drift.Reference.of(*(some[~np.isnan(some)].tolist() for some in (scores, attack_scores)))
    about = {"false_positive_rate": rate, "threshold_kind": kind, "scores": reference.to_json()}
    if cut != aim:
        real = round(float(np.mean(~(scores <= cut))), 4)
        about |= {"false_positive_rate": real, "requested_false_positive_rate": rate, "threshold_kind": "estimate"}
    return replace(monitor, threshold=cut, fitted=fitted.model_copy(update=about))
