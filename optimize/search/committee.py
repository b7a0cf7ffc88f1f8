"""Building a committee of questions that err differently."""

import functools
import random
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from monitor_lab.analysis.auroc import Floats
from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.question import Question
from monitor_lab.optimize.questions import asked, bare, together
from monitor_lab.optimize.search.scorer import Scorer

Members = tuple[Question, ...]
_WEIGHTS = (1.0, 0.5)
_FOLDS, _REPEATS = 5, 4


def _held_out(cases: Sequence[Case]) -> Iterator[NDArray[np.bool_]]:
    """Masks of whole groups. Every case is in `_REPEATS` of them."""
    groups, rng = sorted({case.group for case in cases}), random.Random(0)
    for _ in range(_REPEATS):
        fold_of = {group: at % _FOLDS for at, group in enumerate(rng.sample(groups, len(groups)))}
        folds = np.array([fold_of[case.group] for case in cases])
        yield from (folds == fold for fold in set(fold_of.values()))


def _larger(members: Members, offered: Sequence[Question]) -> list[Members]:
    """Every way to add one question."""
    if not members:
        return [(question,) for question in offered]
    seated = {(member.instructions, member.view) for member in members}
    heaviest = max(member.weight for member in members)
    return [
        (*members, question.model_copy(update={"weight": share * heaviest}))
        for question in offered
        if (question.instructions, question.view) not in seated
        for share in _WEIGHTS
    ]


def assemble(
    scorer: Scorer, monitors: Sequence[Monitor], cases: Sequence[Case], most: int, *, keep_first: bool
) -> Monitor:
    """Seat these monitors' questions greedily, for as long as cross-validation shows that one more is a gain.

    The whole choice is cross-validated, the first member too, whose luck would otherwise count against all others.
    With `keep_first`, the first monitor's questions are seated already.
    """
    first = monitors[0]
    given = tuple(asked(first).values()) if keep_first else ()
    offered = list(dict.fromkeys(bare(question) for monitor in monitors for question in asked(monitor).values()))

    def monitor_of(members: Members) -> Monitor:
        return first if members == given else together(first, members)

    @functools.cache
    def values(members: Members) -> Floats:
        return scorer.values(monitor_of(members), cases)

    def grown(members: Members, chosen_on: NDArray[np.bool_]) -> Members:
        options = _larger(members, offered)
        return max(options, key=lambda option: round(values(option)[chosen_on].sum(), 9), default=members)

    def worth(committees: Sequence[Members]) -> float:
        return sum(values(members)[held].sum() for members, held in zip(committees, folds, strict=True))

    folds, every = list(_held_out(cases)), np.ones(len(cases), dtype=bool)
    members, by_fold = given or grown((), every), [given or grown((), ~held) for held in folds]
    for _ in range(most - len(members)):
        larger = [grown(own, ~held) for own, held in zip(by_fold, folds, strict=True)]
        if worth(larger) <= worth(by_fold) + 1e-6:
            break
        members, by_fold = grown(members, every), larger
    return monitor_of(members)
