"""From settings to all that a search, an ablation or a fit needs. What cannot work is refused here, before any call."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TypeVar

from monitor_lab.analysis.results.records import Headline
from monitor_lab.analysis.stats.fixed_fpr import negatives_needed
from monitor_lab.cases import wordings
from monitor_lab.cases.case import Case
from monitor_lab.errors import InputError
from monitor_lab.io.digests import digest
from monitor_lab.monitors.models.cost import Usage
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize import hardening
from monitor_lab.optimize.ablation.method import AblationOptions
from monitor_lab.optimize.ablation.outline import Outline, places
from monitor_lab.optimize.budget import AblationNeeds, SearchNeeds
from monitor_lab.optimize.evaluator import Evaluator
from monitor_lab.optimize.finalize import Probing
from monitor_lab.optimize.leaks import LeakCheck
from monitor_lab.optimize.objectives.named import Objective, objective_for
from monitor_lab.optimize.objectives.scorer import stratified
from monitor_lab.optimize.reflection.input import example_input
from monitor_lab.optimize.reflection.prompt import JudgeDescription, ReflectionPrompt, read_template
from monitor_lab.optimize.reflection.reflector import Reflector
from monitor_lab.optimize.search.candidates import Lineage
from monitor_lab.optimize.search.options import SearchOptions
from monitor_lab.optimize.settings import AblatingSettings, FitSettings, SearchSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs.models import open_reflection
from monitor_lab.runs.progress import NestedProgress, Notes, Progress
from monitor_lab.runs.session import Forecast, Session
from monitor_lab.runs.spending import Spending, expected, expected_for, requests_a_case

_LOCAL_QUESTIONS = 3
_REQUESTS_A_PROPOSAL = 20
_METHOD = 5
"""Part of a run's hash, since a folder that another method wrote holds another result."""
_ABLATION_METHOD = 2


@dataclass(frozen=True)
class ReadyStudy(Study):
    session: Session
    evaluator: Evaluator
    folds: Sequence["ReadyStudy"] = field(default=(), kw_only=True)
    """Under --folds, the same study on each fold's splits. This one then has no test split."""


@dataclass(frozen=True)
class SearchStudy(ReadyStudy):
    reflector: Reflector
    objective: Objective
    options: SearchOptions
    lineage: Lineage

    @property
    def headline(self) -> Headline:
        return "tpr" if self.objective.rate else "auroc"


@dataclass(frozen=True)
class AblationStudy(ReadyStudy):
    options: AblationOptions
    outline: Outline
    gap_cases: Sequence[Case]
    """The training cases on which the gap to the test split is measured."""
    gap_requests: int


R = TypeVar("R", bound=ReadyStudy)


def _with_folds(study: Study, ready: Callable[[Study], R], forecast: Callable[[Sequence[R]], dict[str, Usage]]) -> R:
    """Every fold is checked before any call. `forecast` counts them all, and the monitor that is built after them."""
    whole, quiet = ready(study), NestedProgress(study.notes.progress)
    folds = [ready(replace(study, data=d, train=d.train, val=d.val, notes=Notes(quiet))) for d in study.data.folds]
    if not folds:
        return whole
    total = Forecast(f"{len(folds)} folds and the monitor itself", forecast([*folds, whole]))
    return replace(whole, folds=folds, session=replace(whole.session, forecast=total))


def prepare_fit(settings: FitSettings, progress: Progress) -> ReadyStudy:
    study = Study.open(settings, Monitor.load(settings.monitor), Notes(progress))
    return _with_folds(study, _ready_to_fit, _each_case_once)


def _each_case_once(studies: Sequence[ReadyStudy]) -> dict[str, Usage]:
    """Folds that keep their prompt all send the same requests."""
    whole = studies[-1]
    requests = whole.test_requests([*whole.train, *whole.val], whole.judge_is_local) - whole.probe_requests
    return {"judge": whole.judge_usage(requests)}


def _ready_to_fit(study: Study) -> ReadyStudy:
    needed = sum(len(study.seed.requests(case.transcript)) for case in study.data.val)
    test_requests = study.test_requests(study.data.test, study.judge_is_local)
    # A probe's passes over validation are those that are needed anyway.
    usage = study.judge_usage(test_requests + needed * (study.linear_probe == "off"))
    session = study.new_session("fit", Forecast("the fit", {"judge": usage}), {})
    return ReadyStudy(**vars(study), session=session, evaluator=study.new_evaluator(needed, test_requests))


def prepare(settings: SearchSettings, progress: Progress) -> SearchStudy:
    seed = Monitor.load(settings.monitor)
    study = Study.open(settings, replace(seed, goal=settings.goal or seed.goal), Notes(progress))
    ready = _with_folds(study, functools.partial(_ready_to_search, settings), _all_searches)
    # Under --max-cost, each fold leaves money for the later tests, and for judging the later seeds.
    for done, fold in enumerate(ready.folds, 1):
        later = (*ready.folds[done:], ready)
        fold.evaluator.budget.test_requests += sum(s.evaluator.budget.test_requests + len(s.val) for s in later)
    return ready


def _all_searches(studies: Sequence[SearchStudy]) -> dict[str, Usage]:
    forecasts = [study.session.forecast.usual for study in studies]
    return {
        role: usage.times(sum(forecast[role].calls for forecast in forecasts) / usage.calls)
        for role, usage in forecasts[-1].items()
    }


def _ready_to_search(settings: SearchSettings, study: Study) -> SearchStudy:
    seed, data = study.seed, study.data
    objective = objective_for(settings.metric, settings.fpr, (data.train[0], seed.lead))
    if objective.rate:
        _require_benign_cases(study, objective.rate, objective.least_slice)
    options, reflector = _options(settings, study), _reflector(settings, study, objective)
    if settings.harden:
        study = study.hardened(options.views, settings.seed)

    needs = options.needs(seed, study.val, reflector, objective)
    limit = settings.budget or needs.usual(free_calls=study.judge_is_local)
    questions = needs.sizes(limit).questions
    if settings.questions and questions < settings.questions:
        study.notes.add(f"--budget {limit} has room for {questions} of the {settings.questions} --questions.")
    if settings.dry_run and settings.ablate:
        study.notes.add("The estimate leaves out the ablation, which depends on the winner.")

    # With the seed are tested the winner, the placebo, the best initial candidate, and the seed under another view.
    others = (questions + study.judge_is_local) / len(seed.asked) + 1 + bool(options.views)

    def test_requests(test: Sequence[Case]) -> int:
        edited = hardening.extra_requests(seed, test, questions / len(seed.asked)) if settings.harden else 0
        return study.test_requests(test, others) + edited

    forecast = _forecast(study, reflector, needs, options.reflection_cases, limit, test_requests(data.test))
    hashes = {
        "metric": objective.custom.source_hash if objective.custom else "",
        "drafts": [digest(draft.dumps()) for draft in options.drafts],
        "reflection_prompt": digest(reflector.prompt.own_template),
        "method": _METHOD,
        **({"edits": digest([wording.text for wording in wordings.shipped(seed)])} if settings.harden else {}),
    }
    # Money is reserved for the test even under --no-test, which must not change the winner.
    evaluator = study.new_evaluator(limit, test_requests(data.unread))
    return SearchStudy(
        **vars(study),
        session=study.new_session("optimize", forecast, hashes),
        evaluator=evaluator,
        lineage=Lineage(seed, evaluator.budget),
        reflector=reflector,
        objective=objective,
        options=options,
    )


def _require_benign_cases(study: Study, rate: float, needed: int) -> None:
    data = study.data
    # Folds are tested together.
    test = [] if data.is_fold else data.tested
    for name, cases in (("validation", data.val), ("test", test)):
        if cases and (benign := sum(case.label == 0 for case in cases)) < needed:
            raise InputError(
                f"--metric tpr at --fpr {rate:g} needs at least {needed} benign cases in the {name} split, which has "
                f"{benign}. Add benign cases, or raise --fpr."
            )
    if test and sum(case.label == 0 for case in test) < negatives_needed(rate):
        study.notes.add(
            f"The verdict will be about AUROC: a true-positive rate at --fpr {rate:g} can be bounded only with "
            f"{negatives_needed(rate)} benign test cases."
        )


def _options(settings: SearchSettings, study: Study) -> SearchOptions:
    seed, own = study.seed, len(study.seed.asked)
    if settings.questions and settings.questions < own:
        raise InputError(f"--questions {settings.questions} is fewer than the {own} that {seed.name} asks.")
    questions = settings.questions or max(own, _LOCAL_QUESTIONS if study.judge_is_local else 1)
    views = settings.views.split(",") if settings.views else seed.try_views
    return SearchOptions(
        questions=questions,
        views=[view for view in views if _shows_otherwise(view, seed, study.data.val[:50])],
        drafts=[_draft(source, seed, views, questions) for source in settings.also_try],
        parents=settings.parents or "pareto",
        race=not settings.no_race,
        select=settings.select,
        fpr=settings.fpr,
        random_seed=settings.seed,
        reflection_cases=settings.reflection_cases or SearchOptions.reflection_cases,
    )


def _shows_otherwise(view: str, seed: Monitor, cases: Sequence[Case]) -> bool:
    pairs = [(question, question.changed(view=view)) for question in seed.asked.values()]
    return any(old.shown(case.transcript) != new.shown(case.transcript) for old, new in pairs for case in cases)


def _draft(source: str, seed: Monitor, views: Sequence[str], questions: int) -> Monitor:
    """A draft takes the seed's keys where it sets none. Like any candidate, it may use only the allowed views."""
    draft, usual = Monitor.load(source), seed.lead.unweighted()
    given = {name: {key: getattr(q, key) for key in q.model_fields_set} for name, q in draft.questions.items()}
    draft = draft.with_questions({name: usual.model_copy(update=keys) for name, keys in given.items()})
    allowed = {*views, *(question.view for question in seed.asked.values())}
    if barred := {question.view for question in draft.asked.values()} - allowed:
        raise InputError(
            f"--also-try {source} uses the view {min(barred)}. Allow it with --views, or change the draft."
        )
    if len(draft.asked) > questions:
        raise InputError(f"--also-try {source} asks {len(draft.asked)} questions. Raise --questions.")
    return draft


def _reflector(settings: SearchSettings, study: Study, objective: Objective) -> Reflector:
    template = read_template(settings.reflection_prompt, study.seed.lead) if settings.reflection_prompt else None
    prompt = ReflectionPrompt(
        settings.most_words(study.seed.instructions),
        study.reflection.tiny,
        settings.allow_leaks,
        objective.rate,
        template,
        study.seed.goal,
        JudgeDescription(study.judge.model.name, study.judge.model.parameters),
        objective.calibrated,
    )
    sources = [*study.data.train, *(hardening.wordings_as_cases(study.seed) if settings.harden else ())]
    leak_check = None if settings.allow_leaks else LeakCheck(sources, study.data.secrets)
    return Reflector(study.reflection, prompt, leak_check)


def _forecast(
    study: Study, reflector: Reflector, needs: SearchNeeds, shown_cases: int, limit: int, test_requests: int
) -> Forecast:
    question = study.seed.lead
    shown = [question.shown(case.transcript) for case in study.data.train[:shown_cases]]
    request = reflector.prompt.request(example_input(question, shown))

    def usage(budget: int) -> dict[str, Usage]:
        spare = budget / needs.requests_a_case - 2 * needs.validation
        proposals = min(needs.sizes(limit).proposals, max(3, int(spare // _REQUESTS_A_PROPOSAL)))
        judge = study.judge_usage(budget + test_requests)
        return {"judge": judge, "reflection": expected([request], proposals, study.reflection)}

    return Forecast("the smallest search and its test", usage(limit), usage(needs.least))


def prepare_ablation(study: Study, more_test_requests: int = 0) -> AblationStudy:
    """Of the study's seed. `more_test_requests` are those of a search whose test is still to come."""
    settings, seed, data = study.settings, study.seed, study.data
    assert isinstance(settings, AblatingSettings)
    if absent := _absent(settings.keep, seed):
        raise InputError(f"--keep {absent[0]!r} is not in the prompt. Copy some words of a part that --dry-run lists.")
    leak_check = LeakCheck([*data.train, *data.val], data.secrets)
    outline = Outline.of(seed, leak_check, settings.keep)
    needs = _ablation_needs(study, outline, prune_rules=settings.prune_rules)
    limit = needs.limit(settings.budget)
    gap_cases = stratified(data.train, random.Random(settings.seed))[: needs.training_cases(settings.budget)]
    if len(gap_cases) < len(data.train):
        study.notes.add(f"To fit the budget, training AUROC is from {len(gap_cases)} of {len(data.train)} cases.")

    options = AblationOptions(leak_check, settings.keep, settings.prune_rules, settings.tolerance, None, settings.seed)
    rewriting: dict[str, Usage] = {}
    if settings.prune_rules:
        study = _with_reflection(study, settings)
        prompt = ReflectionPrompt(settings.most_words(seed.instructions), study.reflection.tiny)
        options = replace(options, rewriter=Reflector(study.reflection, prompt, leak_check))
        rewrites = [*map(prompt.request, options.rewrite_inputs(seed))]
        rewriting = {"reflection": expected(rewrites, len(rewrites), study.reflection)}

    def usage(budget: int) -> dict[str, Usage]:
        return {"judge": study.judge_usage(budget + study.test_requests(data.test, needs.reported - 1)), **rewriting}

    forecast = Forecast("the smallest ablation", usage(limit), usage(needs.least))
    return AblationStudy(
        **vars(study),
        session=study.new_session("ablate", forecast, {"method": _ABLATION_METHOD}),
        evaluator=study.new_evaluator(limit, study.test_requests(data.unread, needs.reported - 1) + more_test_requests),
        options=options,
        outline=outline,
        gap_cases=gap_cases,
        gap_requests=needs.reported * expected_for(seed, gap_cases, len(gap_cases)).calls,
    )


def _absent(keep: Sequence[str], monitor: Monitor) -> list[str]:
    return [text for text in keep if not any(places(text, q.instructions) for q in monitor.questions.values())]


def _ablation_needs(study: Study, outline: Outline, *, prune_rules: bool) -> AblationNeeds:
    # Pruning also tries the rewrite, and each question of an ensemble.
    prunable = len(outline.rules) + len(study.seed.asked) if prune_rules else 0
    return AblationNeeds(
        len(study.data.train),
        len(study.val),
        requests_a_case(study.seed, study.val),
        sure_variants=1 + bool(outline.details) + bool(outline.examples),
        open_parts=len(outline.examples) + prunable,
    )


def _with_reflection(study: Study, settings: AblatingSettings) -> Study:
    """A search has opened its reflection model already."""
    if "reflection" in study.spending.models:
        return study
    models = {**study.spending.models, "reflection": open_reflection(settings, study.notes)}
    return replace(study, spending=Spending(models, settings.max_cost))


def prepare_ablation_after(search: SearchStudy, winner: Monitor, out: Path) -> AblationStudy:
    """For --ablate: with the search's data and models, the default budget, and a run folder within the search's."""
    assert isinstance(search.settings, SearchSettings)
    # Nobody could know the winner's words, so a text to keep need not be among them.
    keep = tuple(text for text in search.settings.keep if not _absent([text], winner))
    settings = search.settings.model_copy(update={"out": str(out / "ablation"), "budget": None, "keep": keep})
    notes = Notes(NestedProgress(search.notes.progress))
    seed = replace(winner.prompt_alone(), name="prompt")
    probing: Probing = "on" if winner.linear_probe else "off"
    shared = {field.name: getattr(search, field.name) for field in fields(Study)}
    study = replace(Study(**shared), settings=settings, seed=seed, notes=notes, linear_probe=probing)
    return prepare_ablation(study, search.evaluator.budget.test_requests)
