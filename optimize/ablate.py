"""The ablation: `python -m optimize.ablate`, or `monitor-lab ablate`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.ablate`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="ablate"))

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor_lab.analysis import wording
from monitor_lab.analysis.page import Page
from monitor_lab.cases.load import load_cases
from monitor_lab.errors import InputError
from monitor_lab.files import write_jsonl
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation import parts, report
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.ablation.pruning import Pruner
from monitor_lab.optimize.data import open_data
from monitor_lab.optimize.evaluation import evaluate
from monitor_lab.optimize.search.metrics import metric_named
from monitor_lab.optimize.search.reflection import Question, Reflector
from monitor_lab.optimize.settings import AblationSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.spending import expected

_MOST_VARIANTS = 60
# The original, no examples, no leaks and neither.
_LEAST_VARIANTS = 4
_LEAST_TRAINING_CASES = 8
_INHERITED = {
    "model": ("model", "base_url", "price"),
    "reflection_model": ("reflection_model", "reflection_base_url", "reflection_price"),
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
    if clash := given & {"data", "positive", "negative", "limit", "holdout", "test_data", "split_seed"}:
        raise InputError(f"A run folder brings its own cases and splits. Leave out --{min(clash).replace('_', '-')}.")
    names = [name for lead, group in _INHERITED.items() if lead not in given for name in group if name not in given]
    update = {"monitor": str(run)} if "monitor" not in given else {}
    values = settings.model_dump(exclude_unset=True) | {name: earlier[name] for name in names if name in earlier}
    return AblationSettings.model_validate(values | update)


def _ablate(study: Study) -> Run:
    settings, data, text = study.settings, study.data, study.monitor.instructions

    # 1. Trace the prompt to the cases that could have shaped it.
    audit = LeakAudit([*data.train, *data.val], data.secrets)
    leaks = audit.find(text)
    variants = min(_MOST_VARIANTS, _LEAST_VARIANTS + 1 + 2 * len(parts.every(parts.split(text))))
    budget = settings.budget or variants * len(data.val) + 2 * len(data.train)
    least = _LEAST_VARIANTS * len(data.val) + 2 * min(len(data.train), _LEAST_TRAINING_CASES)
    if budget < least:
        raise InputError(f"--budget {budget} is too small to score the original and three variants. Give {least}.")
    reflector, rewrite = (
        Reflector(study.reflection, study.monitor, study.max_words, audit),
        Question(text, (), settings.seed),
    )
    reflection = expected([reflector.request(rewrite)], 1)
    record = study.record("ablate", {})
    if settings.dry_run:
        plan = {"judge": study.judge_usage(budget), "reflection": reflection}
        return study.spending.dry_run(plan, record, study.notes.warnings)
    study.spending.require({"judge": study.judge_usage(least), "reflection": reflection}, "the smallest ablation")

    with folder.claimed(record, study.monitor) as out:
        study.progress.stage("Ablating", budget)
        ledger = study.ledger(budget)
        shuffled = metric_named("mse", data.train).trials(data.train, random.Random(settings.seed))
        room = max(_LEAST_TRAINING_CASES, min(budget // 4, (budget - _LEAST_VARIANTS * len(data.val)) // 2))
        train = [case for (case,) in shuffled[: room if settings.budget else None]]
        if len(train) < len(data.train):
            study.notes.add(f"To fit the budget, training AUROC is from {len(train)} of {len(data.train)} cases.")

        # 2. Score the named variants and each part left out, then prune, all on validation.
        pruner = Pruner(ledger, data.val, leaks, settings.tolerance, reserve=2 * len(train))
        pruner.survey()
        proposal = reflector.propose([rewrite])[0]
        rewritten = (
            None if proposal.fault else pruner.score("general rewrite", "rewrite", proposal.instructions, keeping=1)
        )
        study.notes.add(proposal.fault and f"The general rewrite was not used: {proposal.fault}.")
        pruner.prune()
        result = pruner.text_without(pruner.removed)
        if rewritten and pruner.harmless(rewritten) and not audit.find(rewritten.instructions):
            result = min(result, rewritten.instructions, key=lambda option: len(option.split()))
        if pruner.ran_out:
            study.notes.add("The budget ended before every part was tried; untried rules were kept.")
        if left := audit.find(result):
            study.notes.add(f"The ablated prompt still holds {len(left)} leaks, such as {left[0].text!r}.")
        rows = (
            v.to_json() | {"instructions": v.instructions, "kept": v.instructions == result} for v in pruner.variants
        )
        write_jsonl(out / "candidates.jsonl", rows)

        # 3. Score both on the training split, to show the gap, and once on the test split.
        prompts = {"original": text, "ablated": result}
        ledger.fill((instructions, case) for instructions in prompts.values() for case in train)
        found = evaluate(study, ledger, prompts, out)
        return folder.finish(out, *report.described(found, pruner, leaks, prompts, settings.tolerance))


def ablate_after(search: Study, out: Path, summary: dict[str, Any], page: Page) -> tuple[dict[str, Any], Page]:
    """Ablate a search's winner into `out/ablation`, and make the ablated monitor the run's result."""
    best = Monitor.load(out / "prompt.md")
    settings = search.settings.model_copy(update={"out": str(out / "ablation"), "budget": None})
    study = replace(search, settings=settings, monitor=best, notes=Notes(search.progress, search.notes.warnings))
    best.save(out / "best.md")
    try:
        run = _ablate(study)
    except InputError as error:
        search.notes.add(f"The winner was not ablated: {error}")
        return summary, page
    run.monitor.save(out / "prompt.md")
    summary = summary | search.spending.summary() | {"ablation": run.summary}
    verdict = f"{page.verdict} {run.page.verdict}"
    tables, cost = [*page.tables, run.page.tables[0]], wording.cost_table(summary["spend"])
    return summary, replace(page, verdict=verdict, tables=tables, shaded=run.page.shaded, cost=cost)
