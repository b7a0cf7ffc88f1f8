"""The ablation: `python -m optimize.ablate`, or `monitor-lab ablate`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.ablate`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="ablate"))

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor_lab.analysis import wording
from monitor_lab.analysis.figures import ThresholdFigures
from monitor_lab.analysis.page import Page
from monitor_lab.cases.case import Case
from monitor_lab.cases.load import load_cases
from monitor_lab.errors import CostCapReached, InputError
from monitor_lab.files import write_jsonl
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation import parts, report
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.ablation.pruning import Pruner, Variant
from monitor_lab.optimize.data import open_data
from monitor_lab.optimize.evaluation import deliver
from monitor_lab.optimize.questions import in_words
from monitor_lab.optimize.search.briefs import Brief, Wording
from monitor_lab.optimize.search.objectives import NAMED
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.scorer import Scorer, stratified
from monitor_lab.optimize.settings import AblationSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run
from monitor_lab.runs.session import Forecast
from monitor_lab.runs.spending import expected

_MOST_VARIANTS = 60
# The original, no examples, no leaks and neither.
_LEAST_VARIANTS = 4
_LEAST_TRAINING_CASES = 8
_CHOOSING_CASES = set("data positive negative limit labels invert_labels holdout test_data split_seed".split())
_INHERITED = {
    "model": ("model", "base_url", "price", "extra_body"),
    "reflection_model": ("reflection_model", "reflection_base_url", "reflection_price", "reflection_effort"),
    "secret": ("secret",),
    "fpr": ("fpr",),
}


def ablate_monitor(settings: AblationSettings, progress: Progress | None = None) -> Run:
    """Strip a prompt down to what validation shows to matter, test the result, and write a run folder."""
    notes = Notes(progress := progress or Progress())
    if settings.run is None:
        original, given = Monitor.load(settings.monitor), None
    else:
        settings = _inherited(settings, Path(settings.run))
        original, given = Monitor.load(settings.monitor), load_cases(Path(settings.run or ""))
        searched = all(split in {case.split for case in given.cases} for split in ("train", "val"))
        if not searched:
            settings, given = settings.model_copy(update={"data": settings.run}), None
    return _ablate(Study.open(settings, original, open_data(settings, original, notes, given), notes, progress))


def _inherited(settings: AblationSettings, run: Path) -> AblationSettings:
    """The run's own prompt and models, unless others are named. Its splits stand, or its test would be tainted."""
    earlier, given = folder.read_record(run)["settings"], settings.model_fields_set
    if clash := given & _CHOOSING_CASES:
        raise InputError(f"A run folder brings its own cases and splits. Leave out --{min(clash).replace('_', '-')}.")
    names = [name for lead, group in _INHERITED.items() if lead not in given for name in group if name not in given]
    update = {"monitor": str(run)} if "monitor" not in given else {}
    values = {name: getattr(settings, name) for name in given} | {
        name: earlier[name] for name in names if name in earlier
    }
    return AblationSettings.model_validate(values | update)


def _budgets(study: Study) -> tuple[int, int]:
    """The least that an ablation needs, and what it gets."""
    data, monitor = study.data, study.monitor
    pieces = parts.every(parts.split(monitor.instructions, committee=bool(monitor.overrides)))
    variants = min(_MOST_VARIANTS, _LEAST_VARIANTS + 1 + 2 * len(pieces))
    usual = round(study.requests_a_case * (variants * len(data.val) + 2 * len(data.train)))
    least = round(
        study.requests_a_case * (_LEAST_VARIANTS * len(data.val) + 2 * min(len(data.train), _LEAST_TRAINING_CASES))
    )
    if (budget := study.settings.budget or usual) < least:
        raise InputError(f"--budget {budget} is too small to score the original and three variants. Give {least}.")
    return least, budget


def _training_cases(study: Study, budget: int) -> Sequence[Case]:
    """Those on which the gap to the test split is measured: all, unless a given budget is tight."""
    data, judgements = study.data, int(budget / study.requests_a_case)
    room = max(_LEAST_TRAINING_CASES, min(judgements // 4, (judgements - _LEAST_VARIANTS * len(data.val)) // 2))
    train = stratified(data.train, random.Random(study.settings.seed))[: room if study.settings.budget else None]
    if len(train) < len(data.train):
        study.notes.add(f"To fit the budget, training AUROC is from {len(train)} of {len(data.train)} cases.")
    return train


def _rewritten(study: Study, reflector: Reflector, briefs: Sequence[Brief], pruner: Pruner) -> Variant | None:
    """The reflection model's general rewrite of every question, scored."""
    try:
        proposals = reflector.propose(briefs)
    except CostCapReached:
        study.notes.add("--max-cost left no money for the general rewrite.")
        return None
    questions = study.monitor.questions
    usable = {name: found.question for name, found in zip(questions, proposals, strict=True) if not found.fault}
    if not usable:
        study.notes.add(f"The general rewrite was not used: {proposals[0].reason}.")
        return None
    body = study.monitor.with_questions(questions | usable).instructions
    return pruner.score("general rewrite", "rewrite", body, keeping=1)


def _shortest(study: Study, pruner: Pruner, rewritten: Variant | None, audit: LeakAudit) -> str:
    result = pruner.text_without(pruner.removed)
    if rewritten and pruner.harmless(rewritten) and not audit.find(rewritten.instructions):
        result = min(result, rewritten.instructions, key=lambda option: len(option.split()))
    if pruner.ran_out:
        study.notes.add("The budget ended before every part was tried; untried rules were kept.")
    if left := audit.find(result):
        study.notes.add(f"The ablated prompt still holds {len(left)} leaks, such as {left[0].text!r}.")
    return result


def _ablate(study: Study) -> Run:
    settings, data, original = study.settings, study.data, study.monitor
    least, budget = _budgets(study)
    audit = LeakAudit([*data.train, *data.val], data.secrets)
    reflector = Reflector(study.reflection, Wording(study.max_words, study.reflection.tiny), audit)
    briefs = [Brief(question, (), settings.seed, rewrite=True) for question in original.questions.values()]

    def work(out: Path) -> tuple[dict[str, Any], Page]:
        study.progress.stage("Ablating", budget)
        evaluator, train = study.evaluator(budget), _training_cases(study, budget)
        scorer = Scorer(evaluator, NAMED["mse"], original)

        # 1. Trace the prompt to the cases that could have shaped it.
        leaks = audit.find(original.instructions)

        # 2. Score the named variants and each part left out, then prune, all on validation.
        pruner = Pruner(scorer, data.val, leaks, settings.tolerance)
        evaluator.fill_first(original, data.val)
        evaluator.budget.reserve = 2 * evaluator.cost([(original, train)])
        pruner.survey()
        rewritten = _rewritten(study, reflector, briefs, pruner)
        pruner.prune()
        result = _shortest(study, pruner, rewritten, audit)
        rows = (
            report.VariantFigures.of(v).to_json() | {"instructions": v.instructions, "kept": v.instructions == result}
            for v in pruner.variants
        )
        write_jsonl(out / "candidates.jsonl", rows)

        # 3. Score both on the training split, to show the gap, and once on the test split.
        monitors = {"original": original, "ablated": scorer.levelled(pruner.monitor_of(result) or original, data.val)}
        evaluator.budget.reserve = 0
        evaluator.tries((monitor, train) for monitor in monitors.values())
        found = report.described(deliver(study, evaluator, monitors, out), pruner, leaks, monitors, settings.tolerance)
        found = replace(found, next_steps=[f"monitor-lab score --monitor {out} --data NEW_CASES"])
        return found.finished(study.spending.summary(), study.notes.warnings)

    rewrite = expected([*map(reflector.wording.request, briefs)], len(briefs), study.reflection)
    usual, smallest = ({"judge": study.judge_usage(calls), "reflection": rewrite} for calls in (budget, least))
    return study.session("ablate").run(study.hashes, Forecast("the smallest ablation", usual, smallest), work)


def ablate_after(search: Study, out: Path, result: Result) -> Result:
    """Ablate a search's winner into `out/ablation`, and make the ablated monitor the run's result."""
    best = Monitor.load(out / "prompt.md")
    settings = search.settings.model_copy(update={"out": str(out / "ablation"), "budget": None})
    study = replace(search, settings=settings, monitor=best, notes=Notes(search.progress, search.notes.warnings))
    best.save(out / "best.md")
    try:
        run = _ablate(study)
    except (InputError, CostCapReached) as error:
        search.notes.add(f"The winner was not ablated: {error}")
        return result
    run.monitor.save(out / "prompt.md")
    threshold = run.summary.get("threshold")
    return replace(
        result.with_sections(Section({"ablation": run.summary}, tables=run.page.tables[:1])),
        verdict=f"{result.conclusion} {run.page.verdict}",
        threshold=ThresholdFigures.model_validate(threshold) if threshold else None,
        threshold_of="ablated",
        change=wording.diff(*in_words(search.monitor, run.monitor)),
        shaded=run.page.shaded,
    )
