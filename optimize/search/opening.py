"""Opening wide: the listed views and the user's drafts, then unlike wordings, each thinned by successive halving."""

import math
from collections.abc import Sequence

from monitor_lab.cases.case import Case
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.budget import BudgetSpent
from monitor_lab.optimize.questions import asked, lead, replaced, turned_round, under_view
from monitor_lab.optimize.search.briefs import Brief
from monitor_lab.optimize.search.candidates import Candidate, Fate
from monitor_lab.optimize.search.feedback import feedback_on
from monitor_lab.optimize.search.sizes import FIRST_SLICE
from monitor_lab.optimize.search.state import Search, Task

# Of the budget that is left, at most this share goes to surveying the training split for an audit budget.
_SURVEY_SHARE = 0.25


def oriented(search: Search, candidate: Candidate, cases: Sequence[Case]) -> Candidate:
    """A tiny model cannot say which answer to its question flags, so the cases decide. That costs no call."""
    (name, question), *others = asked(candidate.monitor).items()
    if others or len(question.scale) != 2 or not (candidate.proposed and search.reflector.wording.tiny):
        return candidate
    turned = replaced(candidate.monitor, name, turned_round(question))
    search.evaluator.fill([(turned, cases)])
    better = search.scorer.merit(turned, cases) > search.scorer.merit(candidate.monitor, cases)
    return search.lineage.note(candidate, monitor=turned) if better else candidate


def _rungs(search: Search, arms: int, last: int) -> list[int]:
    """Slices that double up to `last` cases, one for each halving."""
    if not search.race:
        return [last]
    least = max(FIRST_SLICE, last // 4, search.scorer.objective.least_slice)
    halved = (last // 2**step for step in range(math.ceil(math.log2(arms)), 0, -1))
    return [*(size for size in halved if size >= least), last]


def _halve(search: Search, arms: Sequence[Candidate], *, keep: int, last: int) -> list[Candidate]:
    """The arms that were judged on `last` cases. If the budget ends first, as many as it can finish."""
    running = list(arms)
    for size in _rungs(search, len(arms), last) if arms else ():
        cases = search.val[:size]
        while running and not search.evaluator.tries([(arm.monitor, cases) for arm in running]):
            running.pop()
        running = [search.measured(oriented(search, arm, cases), cases) for arm in running]
        running.sort(key=lambda arm: -(arm.val_score or 0))
        for arm in running:
            search.lineage.note(arm, fate=Fate.THINNED, detail=f"on {size} validation cases")
        if size < last:
            running = running[: max(keep, math.ceil(len(running) / 2))]
    return [search.lineage.note(arm, fate=Fate.SURVIVED, detail="") for arm in running]


def _given(search: Search, views: Sequence[str], drafts: Sequence[Monitor]) -> list[Candidate]:
    seed, arms = search.seed, []
    starts = [seed.monitor, *(seed.monitor.with_questions(draft.questions) for draft in drafts)]
    for start in starts:
        for monitor in (start, *(under_view(start, view) for view in views)):
            if not search.lineage.like(monitor):
                arms.append(search.lineage.add(monitor, [seed], "view" if start is seed.monitor else "draft"))
    return arms


def _survey(search: Search, monitor: Monitor) -> None:
    """Find the training split's highest-scoring benign cases, of which an audit budget's feedback is made."""
    benign = [case for case in search.minibatches.train if case.label == 0]
    each = max(1, search.evaluator.cost([(monitor, benign[:10])]) / 10)
    cases = benign[: int(_SURVEY_SHARE * search.evaluator.budget.left / each)]
    if cases and search.evaluator.tries([(monitor, cases)]):
        search.minibatches.learn(monitor, cases, search.pool_cases)


def _new_wordings(search: Search, parent: Candidate) -> list[Candidate]:
    monitor, count = parent.monitor, search.sizes.wordings
    name = next(name for name, question in monitor.questions.items() if question == lead(monitor))
    batches = [[search.minibatches.train[at] for at in search.minibatches.draw()] for _ in range(min(count, 3))]
    try:
        search.evaluator.fill((monitor, cases) for cases in batches)
        for cases in batches:
            search.minibatches.learn(monitor, cases, search.pool_cases)
        shown = [feedback_on(search.scorer, monitor, name, cases, search.pool_cases) for cases in batches]
        briefs = [Brief(lead(monitor), shown[n % 3], search.next_sample + n, opening=n) for n in range(count)]
        born = search.reflect([Task(parent, name, brief) for brief in briefs])
    except BudgetSpent:
        return []
    return [candidate for candidate in born if candidate.fate is Fate.UNJUDGED]


def _ranked(search: Search, candidates: Sequence[Candidate], cases: Sequence[Case]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -search.scorer.merit(candidate.monitor, cases))


def open_wide(search: Search, views: Sequence[str], drafts: Sequence[Monitor]) -> list[Candidate]:
    """The survivors and the seed, the one to refine first.

    Scores under two views differ case by case, so telling views apart takes more cases than telling apart two
    wordings under one view. Views therefore come first, and get all the cases that the seed had.
    """
    given = _halve(search, _given(search, views, drafts), keep=1, last=search.sizes.calibration)
    first, *others = _ranked(search, [search.seed, *given], search.calibration_cases)
    if search.scorer.objective.rate:
        _survey(search, first.monitor)
    wordings = _new_wordings(search, first) if search.sizes.wordings else []
    survivors = _halve(search, wordings, keep=search.sizes.questions, last=search.sizes.pool)
    return [*_ranked(search, [first, *survivors], search.pool_cases), *others]
