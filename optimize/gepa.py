"""The search: `python -m optimize.gepa`, or `monitor-lab optimize`."""

if __name__ == "__main__":
    if not __package__:
        raise SystemExit("Run this as `python -m optimize.gepa`: as a script, it would hide the gepa package.")
    from monitor_lab.cli import main

    raise SystemExit(main(command="optimize"))

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monitor_lab.analysis.page import Page
from monitor_lab.files import write_jsonl
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablate import ablate_after
from monitor_lab.optimize.data import open_data
from monitor_lab.optimize.evaluation import deliver
from monitor_lab.optimize.search import report
from monitor_lab.optimize.search.candidates import Candidate
from monitor_lab.optimize.search.opening import open_wide
from monitor_lab.optimize.search.plan import Plan
from monitor_lab.optimize.search.selection import pick_winner, with_committee
from monitor_lab.optimize.search.state import Search
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.optimize.study import Study
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run


def find_winner(
    search: Search,
    views: Sequence[str] = (),
    drafts: Sequence[Monitor] = (),
    select: str | None = None,
    rate: float = 0.05,
) -> Candidate:
    """The method itself, on training and validation cases alone."""
    # DSPy takes seconds to import, which a refused or dry run should not pay.
    from monitor_lab.optimize.search.evolution import evolve

    # 1. Open wide: views, drafts and unlike wordings, thinned by successive halving.
    start, *others = open_wide(search, views, drafts)

    # 2. Seat a committee of those that err differently, if one is allowed and cross-validation shows a gain.
    if search.sizes.questions > 1:
        start = with_committee(search, start, others, search.pool_cases)

    # 3. Let GEPA refine it: reflect on training cases, race the proposals, and merge questions.
    best = evolve(search, start)

    # 4. Judge GEPA's best and its rivals on all of validation, and fix the winner.
    return pick_winner(search, best, select, rate)


def optimize_monitor(settings: SearchSettings, progress: Progress | None = None) -> Run:
    """Search for a better monitor, test it against the seed, and write a run folder."""
    notes = Notes(progress := progress or Progress())

    # Split the cases, and refuse what cannot work before anything is paid for.
    seed = Monitor.load(settings.monitor)
    study = Study.open(settings, seed, open_data(settings, seed, notes), notes, progress)
    plan = Plan.of(settings, study)
    if settings.dry_run and settings.ablate:
        notes.add("The estimate leaves out the ablation, which depends on the winner.")

    def work(out: Path) -> tuple[dict[str, Any], Page]:
        search = plan.begin()
        notes.add(report.below_chance_warning(search))
        winner = find_winner(search, plan.views, plan.drafts, settings.select, settings.fpr)
        write_jsonl(out / "candidates.jsonl", (candidate.to_json() for candidate in search.lineage))
        notes.add(*report.warnings(search, winner))

        # Calibrate the seed and the winner on the same cases, and score both once on the test split.
        best = search.scorer.levelled(winner.monitor, search.evaluator.covered(winner.monitor, search.val))
        delivery = deliver(study, search.evaluator, {"seed": seed, "best": best}, out, plan.headline)
        result = report.described(delivery, study, search, winner, out)
        if settings.ablate:
            result = ablate_after(study, out, result)
        return result.finished(study.spending.summary(), notes.warnings)

    return study.session("optimize").run(study.hashes | plan.hashes, plan.forecast, work)
