"""The runs of a sweep as one result, for `sweep` and `compare`: ranked on validation, and tested over seeds."""

import re
import shlex
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.analysis import study_plot
from monitor_lab.analysis.report.cells import table_of
from monitor_lab.analysis.report.page import Page, Table
from monitor_lab.analysis.report.study_tables import StudyTables
from monitor_lab.analysis.results import study
from monitor_lab.analysis.results.records import MonitorMetrics
from monitor_lab.analysis.stats import auroc
from monitor_lab.analysis.stats.estimate import Estimate, Record
from monitor_lab.cases.readers.watch_oa import POPULATION
from monitor_lab.cases.readers.watch_oa_tables import PARSER
from monitor_lab.commands.next_steps import command
from monitor_lab.io.parsing import read_json
from monitor_lab.monitors.deployment import judge_words
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, loading
from monitor_lab.runs.loaded import Loaded
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.sweeps import SweptRun

FIGURE = study_plot.study.__name__
_MOST_OWN_WARNINGS = 3


class CellMetrics(Record):
    """Of one run's saved monitor."""

    configuration: str
    seed: int
    run: str
    val_auroc: float | None
    test_auroc: float | None
    test_mse: float | None


class Ranked(Record):
    """One configuration's means and standard deviations over its random seeds."""

    configuration: str
    seeds: int
    chosen: str
    """The run that is best on validation."""
    val_auroc: float | None
    val_auroc_seed_sd: float | None
    test_auroc: float | None
    test_auroc_seed_sd: float | None
    test_mse: float | None
    test_mse_seed_sd: float | None


class Ranking(Record):
    ranking: list[Ranked]
    cells: list[CellMetrics]


@dataclass(frozen=True, eq=False)
class SweepResult:
    ranking: Ranking
    tables: StudyTables | None
    """None where there is no test."""
    page: Page
    scores: pd.DataFrame

    def to_json(self) -> dict[str, Any]:
        return (self.tables.found.to_json() if self.tables else {"monitors": {}, "pairs": []}) | self.ranking.to_json()


def _cell_metrics(run: SweptRun, saved: str) -> CellMetrics:
    scores, summary = loading.scores_in(run.folder), read_json(run.folder / "summary.json")
    validated = scores[(scores.monitor == saved) & (scores.split == "val") & scores.label.notna()]
    tested = MonitorMetrics(**(summary if saved in summary["monitors"] else summary["ablation"])["monitors"][saved])
    return CellMetrics(
        configuration=run.configuration,
        seed=run.seed,
        run=f"cells/{run.folder.name}",
        # With every missing score at its worst, so that failing on hard cases cannot help.
        val_auroc=auroc.with_unscored(validated.label, validated.score, best=False),
        test_auroc=tested.auroc.value,
        test_mse=tested.delivered_mse.value,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _ranked(own: Sequence[CellMetrics]) -> Ranked:
    spreads: dict[str, Any] = {}
    for metric in ("val_auroc", "test_auroc", "test_mse"):
        values = [value for cell in own if (value := getattr(cell, metric)) is not None]
        spreads[metric] = _mean(values)
        spreads[f"{metric}_seed_sd"] = statistics.stdev(values) if len(values) > 1 else None
    chosen = max(own, key=lambda cell: cell.val_auroc or 0).run
    return Ranked(configuration=own[0].configuration, seeds=len(own), chosen=chosen, **spreads)


def _ranking(runs: Sequence[SweptRun], saved: str) -> Ranking:
    """Runs without a validation split of their own keep the grid's order: the test decides nothing."""
    cells = [_cell_metrics(run, saved) for run in runs]
    names = dict.fromkeys(cell.configuration for cell in cells)
    rows = (_ranked([cell for cell in cells if cell.configuration == name]) for name in names)
    return Ranking(ranking=sorted(rows, key=lambda row: -(row.val_auroc or 0)), cells=cells)


def _ranking_table(ranking: Sequence[Ranked], varied: str, saved: str) -> Table:
    def spread(mean: float | None, deviation: float | None) -> str:
        return f"{Estimate(mean)}" + ("" if deviation is None else f" (sd {deviation:.3f})")

    columns = {
        varied: [row.configuration for row in ranking],
        "Seeds": [str(row.seeds) for row in ranking],
        "Validation AUROC": [spread(row.val_auroc, row.val_auroc_seed_sd) for row in ranking],
        "Test AUROC": [spread(row.test_auroc, row.test_auroc_seed_sd) for row in ranking],
        "Test MSE": [spread(row.test_mse, row.test_mse_seed_sd) for row in ranking],
        "Best run": [row.chosen for row in ranking],
    }
    note = (
        f"Of the {study.PROMPTS[saved]} monitor, which each run saved as prompt.md: means over random seeds, and the "
        "standard deviation (sd) between them. Validation chose the prompts, so it flatters them."
    )
    return table_of("Ranked on validation", columns, note)


def _ablations(runs: Sequence[SweptRun]) -> dict[str, list[Any]]:
    """Their summaries, by configuration."""
    ablations: dict[str, list[Any]] = {}
    for run in runs:
        if found := read_json(run.folder / "summary.json").get("ablation"):
            ablations.setdefault(run.configuration, []).append(found)
    return ablations


def _with_examples(ablations: Sequence[Any]) -> int:
    """How many left an example in their prompt."""
    return sum(any(part["kind"] == "example" and not part["removed"] for part in own["parts"]) for own in ablations)


def _ablation_table(ablations: Mapping[str, Sequence[Any]], varied: str) -> Table:
    def change(own: Sequence[Any], key: str, style: str) -> str:
        means = (_mean([*found["monitors"].values()][side][key] for found in own) for side in (0, -1))
        return " to ".join(format(Estimate(mean), style) for mean in means)

    rows = [
        [name, change(own, "words", ".0f"), change(own, "gap", "+.3f"), f"{_with_examples(own)} of {len(own)}"]
        for name, own in ablations.items()
    ]
    note = "Means, from optimized to stripped. Training AUROC above test AUROC suggests memorized cases."
    header = [varied, "Words", "Training minus test AUROC", "Runs where examples stayed"]
    return Table("What stripping changed", header, rows, note)


def _varied(records: Sequence[dict[str, Any]]) -> str:
    """What differs between the configurations."""
    settings = {
        "seed prompt": {record["hashes"]["prompt"] for record in records},
        "metric": {record["settings"]["metric"] for record in records},
        "judge": {record["settings"]["model"] for record in records},
    }
    return (", ".join(name for name, values in settings.items() if len(values) > 1) or "metric").capitalize()


def _in_a_studys_words(warning: str) -> str:
    """A run's warning, with its monitors named as this page names them."""
    return re.sub(r"(?<![Tt]he )(?<!not )\b(best|ablated)\b(?!\.md)", lambda name: study.PROMPTS[name[1]], warning)


def _warnings(sources: Sequence[Loaded], scores: pd.DataFrame, found: study.Study | None) -> list[str]:
    """Those that every run has are about the data or the judge."""
    counted = Counter(_in_a_studys_words(said) for source in sources for said in dict.fromkeys(source.warnings))
    shared = [warning for warning, runs in counted.items() if runs == len(sources)]
    of_some = counted.most_common()[len(shared) :]
    more = [f"In {runs} of the {len(sources)} runs: {warning}" for warning, runs in of_some]
    if len(more) > _MOST_OWN_WARNINGS:
        more[_MOST_OWN_WARNINGS:] = [f"The runs' own reports have {len(more) - _MOST_OWN_WARNINGS} more."]
    if found is None:
        return [*shared, *more]
    prompts = scores[scores.monitor.isin(study.PROMPTS) & scores.label.notna()]
    if unscored := int(prompts.score.isna().sum()):
        more.append(f"{unscored} of {len(prompts)} test judgements have no score, and count as flagged.")
    if found.cases < prompts.id.nunique():
        more.append(f"The runs were tested on different cases, and are compared on the {found.cases} that all have.")
    if found.saved != "ablated" and (scores.monitor == "ablated").any():
        more.append("Some runs were not ablated, so no stripped prompt is shown. Their reports say why.")
    if (fewest := min(len(each.by_seed) for each in found.monitors.values())) == 2:
        more.append("Two random seeds say little of their spread, so intervals are wide. A third narrows them most.")
    elif fewest == 1:
        more.append("With one random seed, a verdict is about that run alone. Add `seeds: [0, 1, 2]`.")
    return [*shared, *more]


def _next_steps(winner: Path, *, on_a_release: bool) -> list[str]:
    judge = Monitor.load(winner).fitted or Fitted()
    steps = [command("score", "--monitor", winner, "--data", "NEW_CASES", *judge_words(judge))]
    if on_a_release:
        task = ["inspect", "eval", "monitor_lab/watch_oa", "-T", f"data={winner}", "-T", f"monitor={winner}"]
        # Inspect's own `openai/` would send OPENAI_API_KEY to any server that it is pointed at.
        model = judge.model or "MODEL"
        task += ["--model", model if model.startswith("local/") else f"lab/{model}"]
        task += ["--model-base-url", judge.base_url] if judge.base_url else []
        steps.insert(0, f"Judge its test split blind in Inspect, for the card's table: `{shlex.join(task)}`")
    return steps


def _scores(runs: Sequence[SweptRun], sources: Sequence[Loaded]) -> pd.DataFrame:
    tables = [
        table.assign(configuration=run.configuration, random_seed=run.seed)
        for run, source in zip(runs, sources, strict=True)
        for table in (source.scores, source.baselines)
        if table is not None
    ]
    return pd.concat(tables, ignore_index=True)


def _place(ranking: Sequence[Ranked]) -> str:
    """Of the leader, as the start of a sentence."""
    first, *others = ranking
    if first.val_auroc is None:
        return f"With no validation split to rank on, {first.configuration} is the reference"
    tied = ", ".join(row.configuration for row in others if row.val_auroc == first.val_auroc)
    return f"{first.configuration} ranks first on validation" + f" (tied with {tied})" * bool(tied)


def result_of(runs: Sequence[SweptRun], notes: Notes) -> SweepResult:
    sources, records = [loading.read_run(run.folder) for run in runs], [folder.read_record(run.folder) for run in runs]
    scores, varied = _scores(runs, sources), _varied(records)
    saved, is_tested = study.prompts_of_every_run(scores)[-1], not any(source.on_training_cases for source in sources)
    ranking, found = _ranking(runs, saved), study.over_seeds(scores) if is_tested else None
    notes.add(*_warnings(sources, scores, found))

    first, on_a_release = ranking.ranking[0], all(source.release_rows is not None for source in sources)
    winner = next(run.folder for run in runs if f"cells/{run.folder.name}" == first.chosen)
    ablations = _ablations(runs)
    shown = [_ranking_table(ranking.ranking, varied, saved), _ablation_table(ablations, varied)]
    tables, pictures = None, []
    finding = "The runs share no test cases." if is_tested else "Not every run was tested, so no gain is claimed."
    if found:
        cases = f"{found.cases} {POPULATION if on_a_release else 'cases'}"
        at_chance = PARSER if on_a_release else None
        stayed = {name: _with_examples(own) for name, own in ablations.items() if saved == "ablated"}
        tables = StudyTables(found, first.configuration, varied, cases, notes.warnings, at_chance, stayed)
        finding, shown = tables.finding(), [*tables.on_page(), *shown]
        pictures = [(study_plot.study, study_plot.table_of(found, varied=varied, cases=cases, at_chance=at_chance))]
    its_run = "Its first run" if first.val_auroc is None else "The run to take"
    judges = ", ".join(dict.fromkeys(record["settings"]["model"] for record in records))
    page = Page(
        f"Sweep of {len(runs)} searches, judged by {judges}",
        f"{_place(ranking.ranking)}{tables.standing() if tables else '.'} {finding} {its_run} is {winner}.",
        notes.warnings,
        shown,
        pictures,
        brief=[shown[0], tables.steps()] if tables else shown[:1],
        next_steps=_next_steps(winner, on_a_release=on_a_release),
        certainty=tables.certainty() if tables else "Validation chose these prompts, so it flatters them.",
    )
    return SweepResult(ranking, tables, page, scores)
