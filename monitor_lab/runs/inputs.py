"""The monitor, cases and judge that a run's settings name."""

import random
from collections.abc import Sequence

from monitor_lab.cases.case import Case
from monitor_lab.cases.load import load_cases
from monitor_lab.cases.readers.reading import Reading
from monitor_lab.errors import InputError
from monitor_lab.monitors import views
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.views import shop
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.settings.data import DataSettings, Held

_SAMPLED = 400
# Shares of the cases in which the agent did something that the view hides whole.
_REFUSED_FROM, _WARNED_FROM = 0.5, 0.05
_FEWEST_FAR, _FAR_SHARE = 5, 0.25


def default_data(monitor: Monitor) -> str:
    return "sample-backdoor" if monitor.name.startswith("backdoor") else "sample"


def read_data(settings: DataSettings, default: str | None = None) -> Reading:
    data = settings.data.data if isinstance(settings.data, Held) else settings.data or None
    return load_cases(
        default if data is None and not (settings.positive or settings.negative) else data,
        fields=settings.fields,
        positive=settings.positive,
        negative=settings.negative,
        limit=settings.limit,
        labels=settings.labels,
        invert_labels=settings.invert_labels,
    )


def open_data(settings: DataSettings, notes: Notes, default: str | None = None) -> Reading:
    dataset = read_data(settings, default)
    notes.add(*dataset.notes)
    if dataset.synthetic:
        notes.add(f"The data ({dataset.name}) is synthetic, so its metrics say little about real agents.")
    return dataset


def view_warning(monitor: Monitor, cases: Sequence[Case]) -> str | None:
    """Refuses a monitor that would see nothing of what the agent did in half of the cases."""
    # Not every n-th, since the classes of paired data alternate.
    sampled = [case.transcript for case in random.Random(0).sample(list(cases), min(len(cases), _SAMPLED))]
    used = {question.view for question in monitor.questions.values()}
    if (for_shops := used & {"purchase", "item"}) and not all(map(shop.follow, sampled)):
        return (
            f"The view `{min(for_shops)}` is for WebShop. The judge sees cases from elsewhere in full. "
            "For chat transcripts, try --monitor backdoor."
        )
    if "actions" not in used or (unseen := sum(map(views.only_prose, sampled)) / max(1, len(sampled))) < _WARNED_FROM:
        return None
    problem = (
        f"In {unseen:.0%} of the cases the agent only writes, and calls no tool, so the view `actions` shows nothing "
        "that it did. To judge what it wrote, set `view: full` in the front matter of a copy of the monitor."
    )
    if unseen >= _REFUSED_FROM and used == {"actions"}:
        raise InputError(problem)
    return problem


def coarse_warning(judged: Judged) -> str | None:
    if any(judgement.coarse for _, judgement in judged):
        return "The judge gave no usable log-probabilities, so scores come from its sampled answer and are coarse."
    return None


def failure_warning(judged: Judged) -> str | None:
    if failed := next(((case, judgement) for case, judgement in judged if judgement.status != "ok"), None):
        case, judgement = failed
        again = " Running again retries it." if judgement.status == "error" else ""
        if any(judgement.status == "too_long" for _, judgement in judged):
            again += (
                " To judge long transcripts in parts, set `segments: windows` or `segments: steps` in the monitor's "
                "front matter, or lower its `window_tokens`; or use a judge with a longer context."
            )
        return (
            f"The first case without a score is {case.id} ({judgement.status}): {judgement.reasoning[:200]!r}.{again}"
        )
    return None


def distance_warning(judged: Judged) -> str | None:
    distances = [found.probe_distance for _, found in judged if found.probe_distance is not None]
    far = sum(distance > 1 for distance in distances)
    if far < max(_FEWEST_FAR, _FAR_SHARE * len(distances)):
        return None
    return (
        f"The hidden states of {far} of {len(distances)} cases lie farther out than 99% of the linear probe's training "
        "cases, so its scores and threshold may not hold here. Label some of these cases, and fit it again."
    )
