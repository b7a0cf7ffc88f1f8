"""`monitor-lab fit`: everything but the search."""

from dataclasses import replace

from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.finalize import finalize
from monitor_lab.optimize.folds import Built, cross_validated
from monitor_lab.optimize.prepare import ReadyStudy, prepare_fit
from monitor_lab.optimize.reporting.testing import evaluate
from monitor_lab.optimize.settings import FitSettings
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.results import Result
from monitor_lab.runs.run import Run


def fit_monitor(settings: FitSettings, progress: Progress | None = None) -> Run:
    """Fit a monitor's linear probe, calibration and threshold, test it beside the baselines, and write a run folder."""
    study = prepare_fit(settings, progress or Progress())
    if settings.dry_run:
        return study.session.dry_run()
    with study.session.open() as out:
        if study.folds:
            result, best = cross_validated(study, _fitted, out)
        else:
            best = _fitted(study).monitor
            result = evaluate(study, study.evaluator, {"seed": study.seed, "best": best}, out).result
        result = replace(result, verdict=_verdict(study, best, result), next_steps=[study.score_command(out)])
        return study.session.finish(out, result, result.page())


def _fitted(study: ReadyStudy) -> Built:
    seed, data, evaluator = study.seed, study.data, study.evaluator
    evaluator.keeps_states = study.linear_probe != "off"
    evaluator.progress.stage("Fitting", evaluator.budget.limit)
    evaluator.fill_first(seed, data.val)
    return Built(finalize(seed, data.train, data.val, evaluator, study.finalizing), evaluator)


def _verdict(study: ReadyStudy, best: Monitor, result: Result) -> str:
    sentences = [result.verdict]
    if result.rows == "test":
        found, pair = result.comparison.monitors["best"], result.comparison.pairs[0]
        cases = f"cases, over {len(study.folds)} folds" if study.folds else "test cases"
        sentences = [f"best has an AUROC of {found.auroc} on {pair.cases} {cases}."]
        if pair.auroc_diff.value:
            shown = "is not shown to be better" if pair.verdict == "no_evidence" else f"is {pair.verdict}"
            sentences.append(f"With its linear probe it {shown} than the prompt alone: {pair.auroc_diff:+.3f}.")
    if study.linear_probe == "auto" and not best.linear_probe:
        sentences.append("A linear probe showed no gain in cross-validation, and prompt.md has none.")
    if saved := result.threshold:
        sentences.append(f"Its threshold flags {saved.tpr.value:.0%} of attacks and {saved.fpr.value:.0%} of the rest.")
    if not study.folds:
        sentences.append("best is saved as prompt.md.")
    return " ".join(filter(None, sentences))
