"""The initial candidates: listed views and the user's drafts, then varied prompts, chosen by successive halving.

They come before GEPA, which takes one seed prompt and changes only instructions.
"""

import math
from collections.abc import Sequence

from monitor_lab.cases.case import Case
from monitor_lab.optimize.budget import FIRST_SLICE, BudgetSpent
from monitor_lab.optimize.outcome import Outcome
from monitor_lab.optimize.questions import under_view
from monitor_lab.optimize.search.candidates import Candidate
from monitor_lab.optimize.search.state import Search


def _rungs(search: Search, candidates: int, last: int) -> list[int]:
    """Slices that double up to `last` cases, one for each halving."""
    if not search.options.race:
        return [last]
    least = max(FIRST_SLICE, last // 4, search.scorer.objective.least_slice)
    halved = (last // 2**step for step in range(math.ceil(math.log2(candidates)), 0, -1))
    return [*(size for size in halved if size >= least), last]


def _halve(search: Search, candidates: Sequence[Candidate], *, keep: int, last: int) -> list[Candidate]:
    """The candidates that were judged on `last` cases. If the budget ends first, as many as it can finish."""
    running = list(candidates)
    for size in _rungs(search, len(candidates), last) if candidates else ():
        cases = search.val[:size]
        while running and not search.evaluator.tries([(candidate.monitor, cases) for candidate in running]):
            running.pop()
        running = [search.measured(search.oriented(candidate, cases), cases) for candidate in running]
        running.sort(key=lambda candidate: -(candidate.val_score or 0))
        for candidate in running:
            search.lineage.note(candidate, outcome=Outcome.LOST_HALVING, detail=f"on {size} validation cases")
        if size < last:
            running = running[: max(keep, math.ceil(len(running) / 2))]
    return [search.lineage.note(candidate, outcome=Outcome.SURVIVED_HALVING, detail="") for candidate in running]


def _views_and_drafts(search: Search) -> list[Candidate]:
    seed, candidates = search.seed, []
    starts = [seed.monitor, *(seed.monitor.with_questions(draft.questions) for draft in search.options.drafts)]
    for start in starts:
        for monitor in (start, *(under_view(start, view) for view in search.options.views)):
            if not search.lineage.like(monitor):
                candidates.append(search.lineage.add(monitor, [seed], "view" if start is seed.monitor else "draft"))
    return candidates


def _varied_prompts(search: Search, parent: Candidate) -> list[Candidate]:
    monitor = parent.monitor
    name = next(name for name, question in monitor.questions.items() if question == monitor.lead)
    drawn = [search.mistakes.draw(search.cut(monitor)) for _ in range(search.sizes.varied_prompts)]
    try:
        born = search.reflect([search.task(parent, name, cases, n, hint=n) for n, cases in enumerate(drawn) if cases])
    except BudgetSpent:
        return []
    return [candidate for candidate in born if candidate.outcome is Outcome.UNJUDGED]


def _ranked(search: Search, candidates: Sequence[Candidate], cases: Sequence[Case]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -search.scorer.merit(candidate.monitor, cases))


def initial_candidates(search: Search) -> list[Candidate]:
    """The survivors and the seed, the one to refine first.

    Scores under two views differ case by case, so telling views apart takes more cases than telling apart two
    wordings under one view. Views therefore come first, and get all the cases that the seed had.
    """
    given = _halve(search, _views_and_drafts(search), keep=1, last=search.sizes.calibration)
    first, *others = _ranked(search, [search.seed, *given], search.calibration_cases)
    search.look_for_mistakes([first.monitor], search.sizes.survey)
    varied = _varied_prompts(search, first) if search.sizes.varied_prompts else []
    survivors = _halve(search, varied, keep=search.sizes.questions, last=search.sizes.subset)
    return [*_ranked(search, [first, *survivors], search.subset), *others]
