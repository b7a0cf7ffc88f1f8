"""The search: `python -m optimize.gepa`, or `monitor-lab optimize`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.gepa`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="optimize"))

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

import pandas as pd

from monitor_lab.analysis import plots
from monitor_lab.errors import InputError
from monitor_lab.files import write_jsonl
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablate import ablate_after
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.data import open_data
from monitor_lab.optimize.evaluation import evaluate
from monitor_lab.optimize.search import minibatches
from monitor_lab.optimize.search.feedback import Feedback
from monitor_lab.optimize.search.metrics import Metric, Trial, metric_named
from monitor_lab.optimize.search.racing import FIRST_SLICE, Candidate, Race, seed_quota
from monitor_lab.optimize.search.reflection import Question, Reflector
from monitor_lab.optimize.search.selection import pick_winner
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.spending import expected

_JUDGEMENTS_A_PROPOSAL = 20


def optimize_monitor(settings: SearchSettings, progress: Progress | None = None) -> Run:
    """Search for a better prompt, test it against the seed, and write a run folder."""
    notes = Notes(progress := progress or Progress())

    # 1. Split the cases, and refuse what cannot work before anything is paid for.
    seed = Monitor.load(settings.monitor)
    data = open_data(settings, seed, notes)
    metric = metric_named(settings.metric, data.train)
    rng = random.Random(settings.seed)
    train, val = metric.trials(data.train, rng), metric.trials(data.val, rng)
    least = _least_budget(val, len(data.val))
    budget = settings.budget or max(400, 2 * len(data.val) + 300)
    if budget < least:
        raise InputError(
            f"--budget {budget} is too small for three proposals and the winner's validation on {len(data.val)} "
            f"cases. Give at least {least}."
        )
    study = Study.open(settings, seed, data, notes, progress)
    audit = None if settings.allow_leaks else LeakAudit(data.train, data.secrets)
    reflector = Reflector(study.reflection, seed, study.max_words, audit)
    record = study.record("optimize", {"metric": metric.source_hash})
    if settings.dry_run:
        notes.add("The estimate leaves out the ablation, which depends on the winner." if settings.ablate else None)
        return study.spending.dry_run(_plan(study, reflector, budget), record, notes.warnings)
    study.spending.require(_plan(study, reflector, least), "the smallest search and its test")

    with folder.claimed(record, seed) as out:
        # 2. Evolve the instructions: reflect on training errors, and race each proposal on validation.
        progress.stage("Searching", budget)
        ledger = study.ledger(budget)
        finalists = 2 if settings.select and budget >= least + 3 * len(data.val) else 1
        race = Race(ledger, metric, val, seed.instructions, finalists)
        candidates = _evolve(race, train, reflector, settings.seed)

        # 3. Fix the winner, on validation alone.
        winner = pick_winner(race, candidates, settings.select, settings.fpr)
        write_jsonl(out / "candidates.jsonl", map(asdict, candidates))
        notes.add(_search_warning(candidates, winner, metric))

        # 4. Calibrate it, and score it and the seed once on the test split.
        found = evaluate(study, ledger, {"seed": seed.instructions, "best": winner.instructions}, out)
        summary = found.summary | {"proposals": len(candidates) - 1, "metric": metric.name}
        pictures = [*found.page.pictures, (plots.progress, pd.DataFrame(map(asdict, candidates)))]
        page = replace(found.page, pictures=pictures)
        if settings.ablate:
            summary, page = ablate_after(study, out, summary, page)
        return folder.finish(out, summary, page)


def _evolve(race: Race, train: Sequence[Trial], reflector: Reflector, seed: int) -> list[Candidate]:
    # DSPy takes seconds to import, which a refused or dry run should not pay.
    from monitor_lab.optimize.search.engine import evolve

    return evolve(race, train, reflector, seed)


def _least_budget(val: Sequence[Trial], cases: int) -> int:
    proposals = 3 * (2 * minibatches.CASES + sum(map(len, val[:FIRST_SLICE])))
    return next(n for n in range(10**9) if n >= cases + seed_quota(n, cases) + proposals)


def _plan(study: Study, reflector: Reflector, budget: int) -> dict[str, Usage]:
    shown = [Feedback.of(study.monitor, case, Judgement("ok", 0.5)) for case in study.data.train[: minibatches.CASES]]
    proposals = max(3, (budget - 2 * len(study.data.val)) // _JUDGEMENTS_A_PROPOSAL)
    request = reflector.request(Question(study.monitor.instructions, shown, 0))
    return {"judge": study.judge_usage(budget), "reflection": expected([request], proposals)}


def _search_warning(candidates: Sequence[Candidate], winner: Candidate, metric: Metric) -> str | None:
    if winner.id:
        return None
    if len(candidates) == 1:
        return (
            f"No proposal was made: the seed is perfect by {metric.name} on the cases drawn, or the cost cap is near."
        )
    if all(candidate.minibatch_scores is None for candidate in candidates):
        reasons = Counter(candidate.reason.split(":")[0] for candidate in candidates[1:])
        counted = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        return f"No proposal was usable ({counted}), so the seed was never challenged. Try another --reflection-model."
    return f"None of {len(candidates) - 1} proposals beat the seed on validation, so best is the seed, calibrated."
