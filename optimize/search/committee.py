"""Building a committee of questions that err differently."""

import random
from collections.abc import Sequence

import numpy as np

from monitor_lab.analysis.auroc import Floats
from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.question import Question
from monitor_lab.optimize.questions import asked, bare, together
from monitor_lab.optimize.search.scorer import Scorer

_WEIGHTS = (1.0, 0.5)
_FOLDS, _REPEATS = 5, 4


def _held_out_gain(gains: Floats, cases: Sequence[Case]) -> float:
    """`gains` has a row for each option. Choose the best on some groups, and take its gain on the others."""
    groups, rng, earned = sorted({case.group for case in cases}), random.Random(0), []
    for _ in range(_REPEATS):
        fold_of = {group: at % _FOLDS for at, group in enumerate(rng.sample(groups, len(groups)))}
        folds = np.array([fold_of[case.group] for case in cases])
        for held in (folds == fold for fold in set(fold_of.values())):
            earned.append(gains[gains[:, ~held].sum(axis=1).argmax(), held].sum())
    return float(sum(earned) / (_REPEATS * len(cases)))


def assemble(scorer: Scorer, first: Monitor, rivals: Sequence[Monitor], cases: Sequence[Case], most: int) -> Monitor:
    """Add questions of `rivals` to those of `first`, one at a time, while cross-validation shows a gain."""
    members, monitor = list(asked(first).values()), first
    offered = dict.fromkeys(bare(question) for rival in rivals for question in asked(rival).values())
    while len(members) < most:
        usual = sum(member.weight for member in members) / len(members)
        options = [
            question.model_copy(update={"weight": round(weight * usual, 6)})
            for question in offered
            if not _is_asked(question, members)
            for weight in _WEIGHTS
        ]
        if not options:
            break
        baseline = scorer.values(monitor, cases)
        gains = np.array([scorer.values(together(first, [*members, option]), cases) - baseline for option in options])
        if _held_out_gain(gains, cases) <= 1e-6:
            break
        members.append(options[gains.sum(axis=1).argmax()])
        monitor = together(first, members)
    return monitor


def _is_asked(question: Question, members: Sequence[Question]) -> bool:
    return any((question.instructions, question.view) == (member.instructions, member.view) for member in members)
