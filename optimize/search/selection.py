"""Picking a search's winner on validation."""

import math
from collections.abc import Sequence

import numpy as np

from monitor_lab.analysis import auroc
from monitor_lab.analysis.curves import Ranking, share_at
from monitor_lab.cases.case import Case
from monitor_lab.optimize.search.metrics import PER_CASE
from monitor_lab.optimize.search.racing import Candidate, Race
from monitor_lab.runs.score_table import Judged


def worst_cased(judged: Judged) -> list[float]:
    """Scores, with each missing one as wrong as it can be, so that a prompt cannot win by failing on hard cases."""
    return [(-1.0 if case.label else 2.0) if found.score is None else found.score for case, found in judged]


def _merit(race: Race, text: str, cases: Sequence[Case], select: str | None, rate: float) -> tuple[float, ...]:
    judged = race.ledger.known(text, cases)
    ids = {case.id for case, _ in judged}
    trials = [trial for trial in race.trials if all(case.id in ids for case in trial)]
    metric = float(race.values(text, trials).mean()) if trials else -math.inf
    labels, scores = [case.label for case, _ in judged], worst_cased(judged)
    area = auroc.area(np.array(labels), scores)
    if select is None or area is None:
        return (metric,)
    if select == "mse":
        errors = [1.0 if j.score is None else (j.score - (case.target or 0)) ** 2 for case, j in judged]
        return (-float(np.mean(errors)), metric)
    curve = Ranking(np.array(labels), scores).curve()
    caught = (float(share_at(curve.hits, curve.column_at(rate))[0]),) if select == "tpr" else ()
    return (*caught, area.value, metric)


def _ranks_worse(race: Race, candidate: Candidate, seed: Candidate) -> bool:
    """Whether validation shows a lower AUROC than the seed's.

    A prompt can lower its error merely by drawing its scores towards the base rate. Calibration does that for free,
    but cannot restore a ranking, so such a prompt would be delivered as the worse monitor.
    """
    cases = [case for case, _ in race.ledger.known(seed.instructions, race.cases)]
    labels, groups = np.array([case.label for case in cases]), [case.group for case in cases]
    old, new = (
        auroc.area(labels, worst_cased(race.ledger.known(c.instructions, cases)), groups) for c in (seed, candidate)
    )
    worse = old is not None and new is not None and auroc.paired(old, new).verdict == "worse"
    if worse:
        candidate.reason += "; passed over, since it ranks validation cases worse than the seed"
    return worse


def pick_winner(race: Race, candidates: Sequence[Candidate], select: str | None, rate: float) -> Candidate:
    """Validate the incumbent in full and, as far as the budget goes, its likeliest rivals. The seed wins ties."""
    ledger, seed = race.ledger, candidates[0]
    incumbent = next(candidate for candidate in reversed(candidates) if candidate.kept)
    ledger.judged(incumbent.instructions, race.cases)
    ledger.judged(seed.instructions, race.seed_cases)

    def lead(candidate: Candidate) -> float:
        """Over the incumbent, on the cases that the candidate has had, and discounted if those are few."""
        cases = [case for case, _ in ledger.known(candidate.instructions, race.cases)]
        own, other = (_merit(race, c.instructions, cases, select, rate)[0] for c in (candidate, incumbent))
        return (own - other) * math.sqrt(len(cases))

    raced = {c.instructions: c for c in sorted(candidates, key=lambda c: c.kept) if c.val_trials or c is seed}
    finalists = [incumbent]
    for rival in sorted((c for c in raced.values() if c is not incumbent), key=lead, reverse=True):
        work = [(rival.instructions, case) for case in race.cases]
        if not ledger.missing(work) or (lead(rival) > 0 and ledger.affords(work)):
            ledger.fill(work)
            finalists.append(rival)
    for finalist in finalists:
        finalist.val_trials = len(race.trials)
        finalist.val_score = float(race.values(finalist.instructions, race.trials).mean())
    if select is None and race.metric.name in PER_CASE:
        finalists = [finalist for finalist in finalists if not _ranks_worse(race, finalist, seed)] or [seed]
    winner = max(finalists, key=lambda c: (_merit(race, c.instructions, race.cases, select, rate), c is seed))
    if not winner.kept:
        winner.reason += f", but best by {select or race.metric.name} on all of validation"
    winner.kept = winner.winner = True
    return winner
