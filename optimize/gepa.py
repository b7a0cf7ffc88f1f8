"""The search: `python -m optimize.gepa`, or `monitor-lab optimize`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.gepa`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="optimize"))

from pathlib import Path

from monitor_lab.errors import CostCapReached, InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablate import ablated
from monitor_lab.optimize.finalize import finalize
from monitor_lab.optimize.folds import Built, cross_validated
from monitor_lab.optimize.prepare import SearchStudy, prepare, prepare_ablation_after
from monitor_lab.optimize.reporting.ablation_report import Ablated
from monitor_lab.optimize.reporting.search_report import test_and_write, write
from monitor_lab.optimize.search.method import search
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.run import Run


def optimize_monitor(settings: SearchSettings, progress: Progress | None = None) -> Run:
    """Search for a better monitor, test it against the seed, and write a run folder."""
    # 1. Split the cases, open the models, size the budget, and refuse what cannot work.
    study = prepare(settings, progress or Progress())
    if settings.dry_run:
        return study.session.dry_run()
    with study.session.open() as out:
        if study.folds:
            result, _ = cross_validated(study, lambda each: _in_a_fold(each, out), out, study.headline)
            return write(study, result, out)
        # 2 and 3. Search with GEPA, and finalize the winner.
        best = _searched(study)
        # 4. Under --ablate, strip it, and finalize what is left.
        lean = _ablated(study, best, out) if settings.ablate else None
        # 5. Nothing is left to decide: read the test split.
        return test_and_write(study, best, lean, out)


def _searched(study: SearchStudy) -> Monitor:
    seed, train, val, evaluator = study.seed, study.train, study.val, study.evaluator
    evaluator.progress.stage("Searching", evaluator.budget.limit)
    winner = search(seed, train, val, evaluator, study.reflector, study.objective, study.options, study.lineage)
    return finalize(winner, train, val, evaluator, study.finalizing)


def _ablated(study: SearchStudy, best: Monitor, out: Path) -> Ablated | None:
    """A search keeps its result if its ablation cannot be paid for."""
    try:
        lean = ablated(prepare_ablation_after(study, best, out))
    except (InputError, CostCapReached) as error:
        study.notes.add(f"The winner was not ablated: {error}")
        return None
    study.notes.add(*lean.study.notes.warnings)
    return lean


def _in_a_fold(study: SearchStudy, out: Path) -> Built:
    """Steps 2 to 4. What is tested is the last monitor that they make."""
    assert isinstance(study.settings, SearchSettings)
    best = _searched(study)
    if study.settings.ablate and (lean := _ablated(study, best, out)):
        return Built(lean.monitor, lean.study.evaluator, study.lineage)
    return Built(best, study.evaluator, study.lineage)
