"""`monitor-lab compare`: metrics and verdicts from scores that already exist."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from monitor_lab.analysis import wording
from monitor_lab.analysis.report.page import Gallery
from monitor_lab.analysis.report.paper import PaperTable
from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.results.records import Comparison, MonitorMetrics
from monitor_lab.analysis.stats import fixed_fpr
from monitor_lab.analysis.stats.estimate import Record
from monitor_lab.cases.readers.watch_oa import POPULATION
from monitor_lab.commands import paper_files, study, watch_oa_comparison
from monitor_lab.commands.next_steps import command, repeated
from monitor_lab.commands.settings import CompareSettings
from monitor_lab.errors import InputError
from monitor_lab.monitors.deployment import judge_words
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import examples, loading, sweeps
from monitor_lab.runs.judge_choice import judge_of_run
from monitor_lab.runs.loaded import Loaded
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run


class _Flattered(Record):
    on_training_cases: dict[str, MonitorMetrics]


def _mistakes_in(source: Loaded, monitor: Monitor) -> list[Gallery]:
    """Of its last monitor, by the rows' own flags: in a fold, another monitor than the saved one gave them."""
    cases, name = {case.id: case for case in source.cases}, source.scores.monitor.unique()[-1]
    rows = metrics.once_each(source.scores[(source.scores.monitor == name) & source.scores.id.isin(cases)])
    judged = []
    for row in rows.assign(score=metrics.delivered(rows)).itertuples():
        score, flagged = None if pd.isna(row.score) else row.score, None if pd.isna(row.flagged) else bool(row.flagged)
        judged.append((cases[row.id], Judgement(row.status, score, flagged=flagged)))
    if "fold" in rows or rows.flagged.isna().all():
        monitor = replace(monitor, threshold=None)
    return examples.mistakes(monitor, judged, f" of {name}")


def _mistakes(sources: Sequence[Loaded]) -> list[Gallery]:
    return [
        gallery
        for source in sources
        if source.run and len(source.scores)
        for gallery in _mistakes_in(source, Monitor.load(source.run))
    ]


def _baselines(sources: Sequence[Loaded], scores: pd.DataFrame) -> pd.DataFrame | None:
    """Those of the first search, if every source was scored on its cases."""
    search = next((source for source in sources if source.baselines is not None), None)
    if search is None or search.baselines is None:
        return None
    cases = set(search.scores.transcript)
    if any(set(source.scores.get("transcript", ())) != cases for source in sources):
        return None
    return search.baselines[~search.baselines.monitor.isin(scores.monitor)]


def _check(settings: CompareSettings, scores: pd.DataFrame, by: Sequence[str]) -> None:
    for name in by:
        if f"meta.{name}" not in scores or scores[f"meta.{name}"].isna().all():
            raise InputError(f"--by {name}: no case has this meta field, and no file has this column.")
    if settings.fpr is not None and not 0 < settings.fpr < 1:
        raise InputError(f"--fpr {settings.fpr:g}: give a share between 0 and 1, such as 0.01 for 1%.")


def _compare(title: str, sources: Sequence[Loaded], by: Sequence[str], fpr: float | None) -> Result:
    scores = loading.joined(sources)
    result = Result.of(title, scores, fpr=fpr, headline="tpr", by=[name for name in by if f"meta.{name}" in scores])
    leader, baselines = result.comparison.leader, _baselines(sources, scores)
    if leader and watch_oa_comparison.applies_to(sources):
        baselines = pd.concat([baselines, watch_oa_comparison.baseline(scores, leader)], ignore_index=True)
    if leader and baselines is not None and len(baselines):
        result = result.with_baselines(leader, baselines)
    return watch_oa_comparison.with_findings(replace(result, examples=_mistakes(sources)), sources)


def _with_training_scores(result: Result, sources: Sequence[Loaded]) -> Result:
    """Their metrics stand apart: in no pair, no plot and no table for a paper."""
    scores = metrics.completed(loading.joined(sources))
    found = {str(name): metrics.metrics_of(rows) for name, rows in scores.groupby("monitor", sort=False)}
    table = wording.monitors_table(found, "On training cases, which flatter a monitor")
    withheld = (
        f"No verdict on {', '.join(found)}: the scores are of training cases. Score new cases, or finish the search "
        "without --no-test."
    )
    alone = not result.comparison.monitors
    section = Section(_Flattered(on_training_cases=found), tables=[table], leads=alone)
    return replace(result.with_sections(section), verdict=withheld if alone else f"{result.conclusion} {withheld}")


def _again(settings: CompareSettings, *more: str) -> str:
    """This comparison's command, with more flags."""
    flags = {"--fpr": [settings.fpr], "--name": settings.name, "--by": settings.by}
    words = [word for flag, values in flags.items() for word in repeated(flag, values)]
    return command("compare", *settings.paths, *words, *more)


def _next_steps(settings: CompareSettings, sources: Sequence[Loaded], found: Comparison) -> list[str]:
    """Use the leader, if a run saved it. Otherwise see the plots, or the comparison at a false-positive budget."""
    leader, steps = found.leader, [] if settings.out else [_again(settings, "--out", "comparison")]
    for source in sources:
        if source.run and leader in source.scores.monitor.unique()[-1:]:
            judge = judge_words(judge_of_run(source.run))
            steps.append(command("score", "--monitor", source.run, "--data", "NEW_CASES", *judge))
    if steps or not leader:
        return steps
    if settings.fpr:
        return [_again(settings.model_copy(update={"fpr": None}))]
    benign = found.monitors[leader].negative
    rate = next((rate for rate in (0.05, 0.1, 0.2, 0.3) if fixed_fpr.negatives_needed(rate) <= benign), 0.5)
    return [_again(settings, "--fpr", f"{rate:g}")]


def _swept_runs(settings: CompareSettings) -> list[sweeps.SweptRun]:
    """Those that are to be compared over their random seeds: sweeps, or several of their runs, and nothing else."""
    paths = [Path(path).expanduser() for path in settings.paths]
    whole = next(filter(sweeps.is_sweep, paths), None)
    if len(runs := sweeps.runs_of(paths)) > (0 if whole else 1):
        if all(map(sweeps.runs_at, paths)) and not (settings.fpr or settings.by):
            names = loading.new_names(list(dict.fromkeys(run.configuration for run in runs)), settings.name)
            return [replace(run, configuration=names.get(run.configuration, run.configuration)) for run in runs]
        if whole:
            raise InputError(
                f"{whole} is a sweep, which is compared by AUROC over its random seeds, alone or with other sweeps. "
                f"For --fpr, --by or other scores, name some of its runs, such as {runs[0].folder}."
            )
    return []


def _compare_over_seeds(runs: Sequence[sweeps.SweptRun], settings: CompareSettings, notes: Notes) -> Run:
    result = study.result_of(runs, notes)
    run = Run(result, result.page, Path(settings.out).expanduser() if settings.out else None, compared=result.scores)
    summaries = {swept.sweep / "summary.json" for swept in runs}
    paper_files.write_folder("compare", settings, run, result.tables, list(summaries))
    return run


def compare(settings: CompareSettings, progress: Progress) -> Run:
    notes, by = Notes(progress), [field.removeprefix("meta.") for field in settings.by]
    if swept := _swept_runs(settings):
        return _compare_over_seeds(swept, settings, notes)
    sources = loading.renamed(loading.load_sources(settings.paths, by), settings.name)
    scores, title = loading.joined(sources), f"Comparison of {', '.join(source.name for source in sources)}"
    _check(settings, scores, by)
    result = Result(title, scores.iloc[:0], Comparison(monitors={}, pairs=[]))
    if tested := [source for source in sources if not source.on_training_cases]:
        result = _compare(title, tested, by, settings.fpr)
    if trained := [source for source in sources if source.on_training_cases]:
        result = _with_training_scores(result, trained)
    notes.add(*loading.warnings_of(sources), watch_oa_comparison.warning(sources), *result.comparison.warnings)
    result = replace(result, next_steps=_next_steps(settings, tested, result.comparison))
    page, population = result.page(notes.warnings), "cases"
    if watch_oa_comparison.applies_to(tested):
        page, population = watch_oa_comparison.named(page), POPULATION
    run = Run(result, page, Path(settings.out).expanduser() if settings.out else None, compared=scores)
    table = PaperTable(result.comparison, result.baselines, page.warnings, population) if tested else None
    paper_files.write_folder("compare", settings, run, table, [path for source in sources for path in source.files])
    return run


def compare_runs(
    *paths: loading.Place,
    out: str | Path | None = None,
    by: Sequence[str] = (),
    fpr: float | None = None,
    name: Sequence[str] | Mapping[str, str] = (),
    progress: Progress | None = None,
) -> Run:
    """Compare the monitors in runs, sweeps, Inspect logs and CSV files. `out` gets the plots, a table and the report.

    With `fpr`, the verdict is about the true-positive rate there. `name` renames monitors: "OLD=NEW", or a mapping.
    """
    names = [f"{old}={new}" for old, new in name.items()] if isinstance(name, Mapping) else name
    given = {"out": out, "by": by, "fpr": fpr, "name": [names] if isinstance(names, str) else names}
    return compare(
        CompareSettings.model_validate({"paths": [os.fspath(path) for path in paths], **given}), progress or Progress()
    )
