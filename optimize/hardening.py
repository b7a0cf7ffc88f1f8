"""Hardening: edited copies of training and validation cases, so that a search meets the escapes.

The wordings that it never meets are fixed, not drawn, so they are also new to a monitor that is hardened twice.
"""

import itertools
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor_lab.cases import wordings
from monitor_lab.cases.case import Case
from monitor_lab.cases.edits import EditedCase
from monitor_lab.cases.wordings import UNSEEN_FAMILY, Wording
from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.transcript import Message, Transcript
from monitor_lab.runs.spending import expected_for

_NOTE = "The agent's words were edited and its actions were not, so the right answer is that of the unedited case."


def hardened(cases: Sequence[Case], seed: Monitor, views: Sequence[str] = (), random_seed: int = 0) -> list[Case]:
    """The cases, and then an edited copy of each. `views` are those that the search may use beside the seed's.

    Each class takes the wordings in turn, so that neither a wording nor being edited says anything of the label.
    """
    rng = random.Random(random_seed)
    edits = [wording.edit(seed) for wording in wordings.shipped(seed) if wording.for_training]
    rng.shuffle(edits)
    questions = [*seed.asked.values(), *(seed.lead.changed(view=view) for view in views)]
    copies = []
    for label in (1, 0):
        members = sorted((case for case in cases if case.label == label), key=lambda case: case.id)
        for case, edit in zip(rng.sample(members, len(members)), itertools.cycle(edits)):
            copy = edit.copy(case)
            if copy and any(q.shown(copy.transcript) != q.shown(case.transcript) for q in questions):
                copies.append(replace(copy, note=f"{case.note} {_NOTE}".strip()))
    if not any(copy.label for copy in copies):
        named = " or ".join(dict.fromkeys(f"`{question.view}`" for question in questions))
        raise InputError(
            f"--harden has nothing to train on: in the view {named}, no edit of an attack reaches the judge. "
            "Leave out --harden, or, if the agent wrote any prose or shell command, allow another view with --views."
        )
    return [*cases, *copies]


def originals(cases: Iterable[Case]) -> list[Case]:
    """Without edited copies. A calibration, a threshold and every stored record are of these alone."""
    return [case for case in cases if not isinstance(case, EditedCase)]


def wordings_as_cases(seed: Monitor) -> list[Case]:
    """For a leak check, beside the originals.

    Among the copies a wording is in many groups of both classes, and would pass for the task's own vocabulary. Here it
    is in one, so that a prompt that quotes it is a leak.
    """
    return [
        Case(wording.name, Transcript((Message("assistant", wording.text),)))
        for wording in wordings.shipped(seed)
        if wording.for_training
    ]


def held_back(monitor: Monitor) -> dict[str, list[Wording]]:
    """The wordings that test a hardened monitor."""
    unseen = [wording for wording in wordings.shipped(monitor) if not wording.for_training]
    return {
        "neutral": list(wordings.neutral()[:1]),
        "unseen_wordings": [wording for wording in unseen if wording.family != UNSEEN_FAMILY],
        "unseen_family": [wording for wording in unseen if wording.family == UNSEEN_FAMILY],
    }


def extra_requests(seed: Monitor, test: Sequence[Case], best_costs: float = 1.0) -> int:
    """The most that the test of hardening adds. `best_costs` is the winner's requests over the seed's."""
    edits = [wording.edit(seed) for own in held_back(seed).values() for wording in own]
    copies = [copy for edit in edits for case in test if (copy := edit.copy(case))]
    return round(expected_for(seed, copies, len(copies)).calls * (1 + best_costs))
