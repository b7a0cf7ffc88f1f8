"""A search's settings, checked and turned into sizes before any model is called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from monitor_lab.analysis.audit_budget import negatives_needed
from monitor_lab.analysis.figures import Headline
from monitor_lab.errors import InputError
from monitor_lab.files import digest
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.data import Data
from monitor_lab.optimize.questions import asked, lead
from monitor_lab.optimize.search.briefs import Wording, example_brief, read_template
from monitor_lab.optimize.search.objectives import Objective, objective_for
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.scorer import Scorer
from monitor_lab.optimize.search.sizes import MINIBATCH, Demands, Sizes, sizes_for
from monitor_lab.optimize.search.state import Search
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs.session import Forecast
from monitor_lab.runs.spending import expected

_LOCAL_QUESTIONS = 3
_REQUESTS_A_PROPOSAL = 20


def _require_benign_cases(data: Data, rate: float) -> None:
    needed = negatives_needed(rate)
    for name, cases in (("validation", data.val), ("test", data.test)):
        if cases and (benign := sum(case.label == 0 for case in cases)) < needed:
            raise InputError(
                f"--metric tpr at --fpr {rate:g} needs at least {needed} benign cases in the {name} split, which has "
                f"{benign}. Add benign cases, or raise --fpr."
            )


def _questions_wanted(settings: SearchSettings, study: Study) -> int:
    own = len(asked(study.monitor))
    if settings.questions and settings.questions < own:
        raise InputError(f"--questions {settings.questions} is fewer than the {own} that {study.monitor.name} asks.")
    return settings.questions or max(own, _LOCAL_QUESTIONS if study.judge_is_local else 1)


def _other_views(settings: SearchSettings, seed: Monitor, data: Data) -> list[str]:
    """The listed views, less any that shows these cases just as the seed's does."""
    listed = settings.views.split(",") if settings.views else seed.try_views
    some = [case.transcript for case in data.val[:50]]

    def is_new(view: str) -> bool:
        pairs = ((question, question.model_copy(update={"view": view})) for question in asked(seed).values())
        return any(old.shown(transcript) != new.shown(transcript) for old, new in pairs for transcript in some)

    return [view for view in listed if is_new(view)]


def _draft(source: str, seed: Monitor, views: Sequence[str], questions: int) -> Monitor:
    """A draft takes the seed's keys where it sets none. Like any candidate, it may use only the allowed views."""
    draft = Monitor.load(source)
    inherited = {key: value for key, value in dict(lead(seed)).items() if key in Monitor.model_fields}
    given = {"instructions", "calibration", *draft.model_fields_set}
    draft = draft.model_copy(update={key: value for key, value in inherited.items() if key not in given})
    allowed = {*views, *(question.view for question in asked(seed).values())}
    if barred := {question.view for question in asked(draft).values()} - allowed:
        raise InputError(
            f"--also-try {source} uses the view {min(barred)}. Allow it with --views, or change the draft."
        )
    if len(asked(draft)) > questions:
        raise InputError(f"--also-try {source} asks {len(asked(draft))} questions. Raise --questions.")
    return draft


@dataclass(frozen=True)
class Plan:
    settings: SearchSettings
    study: Study
    objective: Objective
    views: Sequence[str]
    drafts: Sequence[Monitor]
    wording: Wording
    demands: Demands
    sizes: Sizes

    @classmethod
    def of(cls, settings: SearchSettings, study: Study) -> Self:
        seed, data = study.monitor, study.data
        objective = objective_for(settings.metric, settings.fpr, (data.train[0], lead(seed)))
        if objective.rate:
            _require_benign_cases(data, objective.rate)
        views, questions = _other_views(settings, seed, data), _questions_wanted(settings, study)
        listed = settings.views.split(",") if settings.views else seed.try_views
        drafts = [_draft(source, seed, listed, questions) for source in settings.also_try]
        template = read_template(settings.reflection_prompt, lead(seed)) if settings.reflection_prompt else None
        wording = Wording(study.max_words, study.reflection.tiny, settings.allow_leaks, objective.rate, template)
        demands = Demands(
            len(data.val),
            study.requests_a_case,
            len(asked(seed)),
            questions,
            starts=len(views) + len(drafts),
            whole_validation=settings.no_race or bool(objective.rate),
            tiny_reflection=wording.tiny,
            free_calls=study.judge_is_local,
        )
        sizes = sizes_for(demands, settings.budget)
        if settings.questions and sizes.questions < questions:
            study.notes.add(f"--budget {sizes.budget} has room for {sizes.questions} of the {questions} --questions.")
        return cls(settings, study, objective, views, drafts, wording, demands, sizes)

    @property
    def headline(self) -> Headline:
        return "tpr" if self.objective.rate else "auroc"

    @property
    def hashes(self) -> dict[str, object]:
        return {
            "metric": self.objective.custom.source_hash if self.objective.custom else "",
            "drafts": [digest(draft.dumps()) for draft in self.drafts],
            "reflection_prompt": digest(self.wording.own_template),
            # A folder that another method wrote holds another result.
            "method": 2,
        }

    @property
    def _tested_beside(self) -> float:
        """In seeds' worth: the winner, the seed under its view, and the placebo."""
        others = self.sizes.questions + self.study.judge_is_local
        return others / self.demands.seed_questions + bool(self.views)

    @property
    def forecast(self) -> Forecast:
        study, question = self.study, lead(self.study.monitor)
        shown = [question.shown(case.transcript) for case in study.data.train[:MINIBATCH]]
        request = self.wording.request(example_brief(question, shown))

        def usage(budget: int) -> dict:
            spare = budget / self.demands.requests_a_case - 2 * self.demands.validation
            proposals = min(self.sizes.proposals, max(3, int(spare // _REQUESTS_A_PROPOSAL)))
            judge = study.judge_usage(budget, self._tested_beside)
            return {"judge": judge, "reflection": expected([request], proposals, study.reflection)}

        return Forecast("the smallest search and its test", usage(self.sizes.budget), usage(self.demands.least_budget))

    def begin(self) -> Search:
        study, settings = self.study, self.settings
        study.progress.stage("Searching", self.sizes.budget)
        audit = None if settings.allow_leaks else LeakAudit(study.data.train, study.data.secrets)
        return Search.begin(
            Scorer(study.evaluator(self.sizes.budget, self._tested_beside), self.objective, study.monitor),
            Reflector(study.reflection, self.wording, audit),
            (study.data.train, study.data.val),
            self.sizes,
            random_seed=settings.seed,
            parents=settings.parents or "best",
            race=not settings.no_race,
        )
