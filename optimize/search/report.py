"""What a search says of itself, beyond the figures of its test."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from monitor_lab.analysis import plots
from monitor_lab.analysis.page import Table
from monitor_lab.analysis.records import Record
from monitor_lab.monitors.views import BLIND_TO
from monitor_lab.optimize.evaluation import Delivery
from monitor_lab.optimize.questions import alone, asked, flagging, lead, passing
from monitor_lab.optimize.search import committee
from monitor_lab.optimize.search.candidates import UNUSABLE, Candidate, Fate
from monitor_lab.optimize.search.kinds import worse_kinds
from monitor_lab.optimize.search.scorer import area_of
from monitor_lab.optimize.search.state import Search
from monitor_lab.optimize.study import Study
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.spending import cost, expected_for

_FORECAST_QUESTIONS = 3


class CommitteeForecast(Record):
    """From the candidates that were judged anyway, on validation."""

    questions: int
    cases: int
    auroc_gain: float
    requests_a_case: float
    cost_a_case: float | None


def below_chance_warning(search: Search) -> str | None:
    scored = [
        pair
        for pair in search.scorer.judged(search.seed.monitor, search.calibration_cases)
        if pair[1].score is not None
    ]
    area = area_of(scored)
    if area is None or area.value >= 0.5:
        return None
    question = lead(search.seed.monitor)
    sure = "" if area.interval and area.interval[1] < 0.5 else ", though that may be noise"
    return (
        f"The seed ranks validation cases below chance (AUROC {area.value:.3f}){sure}. Check that label 1 means "
        f'"flag", and that "{flagging(question)}", not "{passing(question)}", should flag a case. A small judge may '
        "need the question put the other way round."
    )


def _no_winner_warning(search: Search) -> str:
    proposals = search.lineage.proposals
    if not proposals:
        return (
            f"No proposal was made: the seed is perfect by {search.scorer.objective.name} on the cases drawn, or the "
            "cost cap is near."
        )
    if any(candidate.fate not in UNUSABLE for candidate in proposals):
        return f"None of {len(proposals)} proposals beat the seed on validation, so best is the seed, calibrated."
    fates = Counter(candidate.fate for candidate in proposals).most_common()
    counted = ", ".join(f"{count} {fate.value}" for fate, count in fates)
    remedies = {Fate.TOO_LONG: "Raise --max-prompt-words.", Fate.LEAKS: "Try --allow-leaks --ablate."}
    remedy = remedies.get(fates[0][0], "Try another --reflection-model.")
    return f"No proposal was usable ({counted}), so the seed was never challenged. {remedy}"


def _view_warning(search: Search, winner: Candidate) -> str | None:
    """What the result cannot see, and the seed could."""
    old, new = ({question.view for question in asked(c.monitor).values()} for c in (search.seed, winner))
    if len(new) > 1 or new <= old or (view := min(new)) not in BLIND_TO:
        return None
    return f"best uses the `{view}` view, which cannot show {BLIND_TO[view]}. To rule a view out, set --views."


def warnings(search: Search, winner: Candidate) -> list[str | None]:
    no_winner = _no_winner_warning(search) if winner.id == 0 else None
    return [search.reflector.shrinking_warning, no_winner, _view_warning(search, winner)]


def _committee_forecast(study: Study, search: Search, winner: Candidate) -> CommitteeForecast:
    scorer, cases = search.scorer, search.pool_cases
    usable = (c.monitor for c in search.lineage if c.fate not in UNUSABLE)
    rivals = [monitor for monitor in usable if len(search.evaluator.covered(monitor, cases)) == len(cases)]
    monitor = committee.assemble(scorer, [winner.monitor, *rivals], cases, _FORECAST_QUESTIONS, keep_first=False)
    old, new = (area_of(scorer.judged(option, cases)) for option in (alone(lead(winner.monitor)), monitor))
    usage = expected_for(monitor, cases, len(cases), study.judge.model)
    dollars = cost(study.judge.model, usage)
    return CommitteeForecast(
        questions=len(asked(monitor)),
        cases=len(cases),
        auroc_gain=new.value - old.value if old and new else 0.0,
        requests_a_case=usage.calls / len(cases),
        cost_a_case=None if dollars is None else dollars / len(cases),
    )


def _committee_section(found: CommitteeForecast) -> Section:
    dollars = "unknown" if found.cost_a_case is None else f"${found.cost_a_case:.6f}"
    row = [str(found.questions), f"{found.auroc_gain:+.3f}", f"{found.requests_a_case:g}", dollars]
    note = f"On {found.cases} validation cases that also chose the members, so it flatters. --questions 3 tests it."
    if found.questions == 1:
        note = (
            f"No candidate judged here adds a cross-validated gain on {found.cases} validation cases. --questions 3 "
            "searches for some, and each one that joins adds this much to the cost of a case."
        )
    header = ["Questions", "Change in AUROC", "Requests a case", "Cost a case"]
    return Section({"committee_forecast": found}, tables=[Table("What a committee might add", header, [row], note)])


def _kinds_section(study: Study, delivery: Delivery) -> Section:
    found = worse_kinds(*delivery.tested.values())
    if found:
        named = "; ".join(f"{kind.field}={kind.value} (AUROC {kind.auroc_diff:+.3f})" for kind in found)
        study.notes.add(f"best ranks some kinds of test case worse than seed does: {named}.")
    rows = [[kind.field, kind.value, str(kind.cases), f"{kind.auroc_diff:+.3f}"] for kind in found]
    note = "Every meta field with few values is looked at, without correction, so one kind in forty shows up by chance."
    table = Table("Kinds of case that got worse", ["Field", "Value", "Cases", "Change in AUROC"], rows, note)
    return Section({"worse_kinds": found}, tables=[table])


def described(delivery: Delivery, study: Study, search: Search, winner: Candidate, out: Path) -> Result:
    lineage = pd.DataFrame([candidate.to_json() for candidate in search.lineage])
    about = {"proposals": len(search.lineage.proposals), "metric": search.scorer.objective.name}
    sections = [Section(about | {"questions": len(asked(winner.monitor))}, pictures=[(plots.progress, lineage)])]
    if delivery.tested:
        sections.append(_kinds_section(study, delivery))
    if search.sizes.questions == 1:
        sections.append(_committee_section(_committee_forecast(study, search, winner)))
    next_steps = [f"monitor-lab review {out}", f"monitor-lab score --monitor {out} --data NEW_CASES"]
    return replace(delivery.result.with_sections(*sections), next_steps=next_steps)
