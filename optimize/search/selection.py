"""Fixing a search's winner on all of validation."""

from collections.abc import Sequence

import numpy as np

from monitor_lab.analysis.curves import Ranking, share_at
from monitor_lab.cases.case import Case
from monitor_lab.optimize.questions import asked, bare, identity
from monitor_lab.optimize.search import committee
from monitor_lab.optimize.search.candidates import KEPT, Candidate, Fate
from monitor_lab.optimize.search.objectives import NAMED
from monitor_lab.optimize.search.opening import oriented
from monitor_lab.optimize.search.scorer import area_of, worst_cased
from monitor_lab.optimize.search.state import Search


def with_committee(
    search: Search, first: Candidate, rivals: Sequence[Candidate], cases: Sequence[Case], *, keep_first: bool = False
) -> Candidate:
    """The committee, or single question, that these candidates' questions make. A seed's own stay together."""
    monitors, keep_first = [c.monitor for c in (first, *rivals)], keep_first or len(asked(search.seed.monitor)) > 1
    monitor = committee.assemble(search.scorer, monitors, cases, search.sizes.questions, keep_first=keep_first)
    if search.lineage.like(monitor):
        return search.lineage.of(monitor)
    members = {bare(question) for question in asked(monitor).values()}
    parents = [c for c in (first, *rivals) if members & {question for question, _ in identity(c.monitor)}]
    return search.measured(search.lineage.add(monitor, parents, "committee", fate=Fate.COMMITTEE), cases)


def _merit(search: Search, candidate: Candidate, cases: Sequence[Case], select: str | None, rate: float) -> tuple:
    metric = search.scorer.merit(candidate.monitor, cases)
    if select is None:
        return (metric,)
    judged = search.scorer.judged(candidate.monitor, cases)
    if select in NAMED:
        return float(NAMED[select].values(judged).mean()), metric
    if (area := area_of(judged)) is None:
        return (metric,)
    curve = Ranking(np.array([case.label for case in cases]), worst_cased(judged)).curve()
    caught = (float(share_at(curve.hits, curve.column_at(rate))[0]),) if select == "tpr" else ()
    return (*caught, area.value, metric)


def finalists(search: Search, best: Candidate, select: str | None, rate: float) -> list[Candidate]:
    """GEPA's best and, as far as the budget goes, its likeliest rivals, each judged on all of validation."""
    evaluator, pool = search.evaluator, search.pool_cases
    evaluator.budget.reserve = 0
    rivals = [c for c in search.lineage if c.fate in KEPT and len(evaluator.covered(c.monitor, pool)) == len(pool)]
    rivals.sort(key=lambda candidate: _merit(search, candidate, pool, select, rate), reverse=True)
    ordered = dict.fromkeys(candidate.id for candidate in (best, *rivals))
    return [
        search.measured(oriented(search, candidate, search.val), search.val)
        for candidate in (search.lineage[number] for number in ordered)
        if evaluator.tries([(candidate.monitor, search.val)])
    ]


def pick_winner(search: Search, best: Candidate, select: str | None, rate: float) -> Candidate:
    """The best finalist, or a committee around it. The seed wins ties."""
    validated, cases = finalists(search, best, select, rate), search.val
    if not validated:
        # The reserve is only an estimate under --max-cost, or where a new view cuts cases into more segments.
        validated, cases = [best], search.pool_cases
    winner = max(validated, key=lambda c: (_merit(search, c, cases, select, rate), -c.id))
    if search.sizes.questions > 1:
        winner = with_committee(search, winner, validated, cases, keep_first=select is not None)
    return search.lineage.note(winner, winner=True)
