"""A search's test and its run folder."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.analysis import plots, wording
from monitor_lab.analysis.stats.estimate import Record
from monitor_lab.commands.next_steps import command
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.views import BLIND_TO
from monitor_lab.optimize.finalize import finalize
from monitor_lab.optimize.hardening import extra_requests
from monitor_lab.optimize.outcome import UNUSABLE, Outcome
from monitor_lab.optimize.prepare import SearchStudy
from monitor_lab.optimize.questions import in_words
from monitor_lab.optimize.reporting import ablation_report, hardening_report
from monitor_lab.optimize.reporting.ablation_report import Ablated
from monitor_lab.optimize.reporting.testing import evaluate
from monitor_lab.optimize.search.candidates import Lineage
from monitor_lab.optimize.settings import SearchSettings
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run
from monitor_lab.runs.spending import expected_for


class SearchFacts(Record):
    proposals: int
    metric: str
    questions: int


@dataclass(frozen=True)
class _NestedAblation:
    run: Run[Result]

    def to_json(self) -> dict[str, Any]:
        return {"ablation": self.run.summary}


def test_and_write(study: SearchStudy, best: Monitor, lean: Ablated | None, out: Path) -> Run[Result]:
    monitors = {"seed": study.seed, "best": best}
    result = evaluate(study, study.evaluator, monitors, out, study.headline, study.lineage).result
    if result.rows == "test" and study.lineage.winner.id == 0 and not best.linear_probe:
        result = replace(result, verdict=_seed_kept(result))
    if lean:
        best.save(out / "best.md")
        result = _with_ablation(result, study, lean)
        lean.monitor.save(out / "prompt.md")
    else:
        result = _also_saying(result, "best is saved as prompt.md.")
    if isinstance(study.settings, SearchSettings) and study.settings.harden:
        result = _also_saying(result, "On edited cases, best stands for ablated.") if lean and lean.changed else result
        result = _with_hardening(result, study, lean.monitor if lean else best)
    return write(study, result, out)


def write(study: SearchStudy, result: Result, out: Path) -> Run[Result]:
    """The tested result, with what the search tried."""
    lineage, best = study.lineage, study.lineage.winner.monitor
    candidates = [candidate.to_json() for candidate in lineage]
    write_jsonl(out / "candidates.jsonl", candidates)
    no_winner = _no_winner_warning(lineage, study.objective.name) if lineage.winner.id == 0 else None
    study.notes.add(study.reflector.shrinking_warning, no_winner, _view_warning(study.seed, best))

    about = SearchFacts(proposals=len(lineage.proposals), metric=study.objective.name, questions=len(best.asked))
    fitting = [study.fit_command(out)] * (study.judge_is_local and study.linear_probe == "off" and not study.folds)
    result = replace(
        result.with_sections(Section(about, pictures=[(plots.progress, pd.DataFrame(candidates))])),
        next_steps=[*fitting, study.score_command(out), command("review", out)],
    )
    return study.session.finish(out, result, result.page())


def _seed_kept(result: Result) -> str:
    """The two are one prompt, so no number of cases would tell them apart."""
    found, pair = result.comparison.monitors["best"], result.comparison.pairs[0]
    return (
        "No evidence of a gain: the search found no better prompt, so best has the seed's. "
        f"Its AUROC is {found.auroc} on {pair.cases} test cases."
    )


def _also_saying(result: Result, more: str) -> Result:
    return replace(result, verdict=f"{result.verdict or wording.headline(result.comparison)} {more}")


def _with_hardening(result: Result, study: SearchStudy, saved: Monitor) -> Result:
    """The seed gets all that the saved monitor got, apart from the search and the edited copies."""
    data, evaluator = study.data, study.evaluator
    seed = finalize(study.seed, data.train, data.val, evaluator, study.finalizing)
    edited = extra_requests(seed, data.test, len(saved.asked) / len(seed.asked))
    unedited = sum(expected_for(monitor, data.test, len(data.test)).calls for monitor in (seed, saved))
    evaluator.progress.stage("Testing on edited cases", edited + unedited)
    section, sentence = hardening_report.section_and_verdict(evaluator, seed, saved, data.test)
    probed = "For what follows, the seed gets a linear probe too. " if seed.linear_probe else ""
    return _also_saying(result.with_sections(section), f"{probed}{sentence}")


def _new_warnings(lean: Ablated, said: Sequence[str]) -> list[str]:
    """The ablation's, without those that the search has given of the same monitor under the name best."""
    names_of_best = "original" if lean.changed else "original|ablated|no examples"
    return [warning for warning in lean.study.notes.warnings if re.sub(names_of_best, "best", warning) not in said]


def _with_ablation(result: Result, study: SearchStudy, lean: Ablated) -> Result:
    """The ablation gets a run folder of its own, and its monitor becomes the search's result."""
    with lean.study.session.claim() as out:
        run = ablation_report.test_and_write(lean, out, after_search=True)
    study.notes.add(*_new_warnings(lean, study.notes.warnings))
    # What the ablation calls the original is this run's best.
    by_split, stripped = run.page.tables[0], run.result.scores.query("monitor == 'ablated'")
    by_split = replace(
        by_split, rows=[["best" if name == "original" else name, *rest] for name, *rest in by_split.rows]
    )
    ablation = (run.result.verdict or "").replace("is the original", "is unchanged").replace("the original", "best")
    saved = "prompt.md holds ablated, and best.md holds best."
    three = [(plots.forest, pd.concat([result.scores, stripped]))] if len(stripped) else []
    result = _also_saying(result, f"{ablation} {saved}")
    return replace(
        result.with_sections(Section(_NestedAblation(run), tables=[by_split]), Section(pictures=three, leads=True)),
        threshold=run.result.threshold,
        threshold_of="ablated",
        change=wording.diff(*in_words(study.seed, lean.monitor)),
        shaded=run.page.shaded,
    )


def _no_winner_warning(lineage: Lineage, metric: str) -> str:
    proposals = lineage.proposals
    if not proposals:
        return f"No proposal was made: the seed is perfect by {metric} on the cases drawn, or the cost cap is near."
    if any(candidate.outcome not in UNUSABLE for candidate in proposals):
        return f"None of {len(proposals)} proposals beat the seed on validation, so best has the seed's prompt."
    outcomes = Counter(candidate.outcome for candidate in proposals).most_common()
    counted = ", ".join(f"{count} {outcome.reason}" for outcome, count in outcomes)
    remedies = {Outcome.TOO_LONG: "Raise --max-prompt-words.", Outcome.LEAKS: "Try --allow-leaks --ablate."}
    remedy = remedies.get(outcomes[0][0], "Try another --reflection-model.")
    return f"No proposal was usable ({counted}), so the seed was never challenged. {remedy}"


def _view_warning(seed: Monitor, best: Monitor) -> str | None:
    """What the result cannot see, and the seed could."""
    old, new = ({question.view for question in monitor.asked.values()} for monitor in (seed, best))
    if len(new) > 1 or new <= old or (view := min(new)) not in BLIND_TO:
        return None
    return f"best uses the `{view}` view, which cannot show {BLIND_TO[view]}. To rule a view out, set --views."
