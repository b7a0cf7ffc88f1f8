"""`monitor-lab rates`: the true rate of the behaviour, from a judge's scores and a few random labels."""

from pathlib import Path

import pandas as pd

from monitor_lab.analysis import plots
from monitor_lab.analysis.report import rate_tables
from monitor_lab.analysis.report.page import Page
from monitor_lab.analysis.results import metrics, rates
from monitor_lab.analysis.results.rates import ALL, Rates
from monitor_lab.commands import paper_files, scored_data
from monitor_lab.commands.rates import sample, wording
from monitor_lab.commands.rates.next_steps import next_steps
from monitor_lab.commands.rates.settings import RatesSettings
from monitor_lab.commands.scored_data import ScoredData
from monitor_lab.errors import InputError
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.run import Run

_MOST_VALUES = 100


def _open(path: Path, notes: Notes) -> ScoredData:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    # A run's own scores are read with their run, which knows how each case came by its label.
    if path.name == "scores.csv" and path.with_name("run.json").is_file():
        path = path.parent
    data = scored_data.of_run(path) if path.is_dir() else scored_data.of_csv(path)
    notes.add(*(f"From the scoring: {warning}" for warning in folder.warnings_of(path)))
    if data.rows.trained.all():
        raise InputError(
            f"Every case of {path} is in a training or validation split, or in a group with one that is. "
            "Score cases that the monitor has not met."
        )
    return data


def _threshold(rows: pd.DataFrame, given: float | None) -> float | None:
    """None where the monitor's own has flagged the cases, and for scores on an unknown scale."""
    has_its_own = rows.flagged[rows.score.notna()].notna().any()
    return 0.5 if given is None and not has_its_own and metrics.is_probability(rows.score) else given


def _values(data: ScoredData, by: str) -> pd.Series:
    found = data.values_of(by)
    if found.nunique() > _MOST_VALUES:
        raise InputError(f"--by {by}: {found.nunique():,} values are too many. Name a field with up to {_MOST_VALUES}.")
    return found.replace(ALL, f"{by}={ALL}")


def _all_cases_warning(data: ScoredData, found: Rates) -> str | None:
    """Cases are often picked for training because they look bad, so the rest may have a lower rate than the whole."""
    trained, interval = data.rows[data.rows.trained], found.rates[ALL].rate.interval
    if trained.empty or interval is None:
        return None
    rest, positive, unknown = found.rates[ALL].cases, (trained.label == 1).sum(), trained.label.isna().sum()
    low, high = interval[0] * rest + positive, interval[1] * rest + positive + unknown
    return (
        f"{len(trained):,} cases, or their groups, trained the monitor and are in no rate. With them ({positive:,} "
        f"positive, {unknown:,} unlabelled), the overall rate is from {low / len(data.rows):.1%} to "
        f"{high / len(data.rows):.1%}."
    )


def _page(title: str, by: str | None, found: Rates, verdict: str, steps: list[str], notes: Notes) -> Page:
    tables = [rate_tables.rates(found.rates, by), rate_tables.pairs(found.rate_pairs)]
    picture = (plots.rates, pd.DataFrame.from_dict(found.to_json()["rates"], orient="index"))
    return Page(
        title + (f", by {by}" if by else ""),
        verdict,
        notes.warnings,
        tables,
        pictures=[] if plots.is_empty(*picture) else [picture],
        brief=tables,
        next_steps=steps,
        certainty=wording.certainty(found.rates[ALL]),
    )


def estimate_rates(settings: RatesSettings, progress: Progress | None = None) -> Run[Rates]:
    """Estimate the true rate among scored cases, overall and for each value of `by`. Calls no model."""
    notes = Notes(progress or Progress())
    data = _open(Path(settings.run).expanduser(), notes)
    drawn = sample.random_sample(data, settings, notes)
    table, threshold = drawn.rows, _threshold(drawn.rows, settings.threshold)
    table = table.assign(
        flagged=table.flagged.where(table.score.notna()) if threshold is None else table.score > threshold
    )
    if settings.by:
        table = table.assign(value=_values(data, settings.by))
    found = rates.estimate(table)
    notes.add(_all_cases_warning(data, found))

    steps = next_steps(data, drawn, settings, found.rates[ALL])
    verdict = wording.headline(found, data, threshold, steps)
    out = Path(settings.out).expanduser() if settings.out else data.path / "rates" if data.cases else None
    run = Run(found, _page(f"Rates in {data.path.resolve().name}", settings.by, found, verdict, steps, notes), out)
    paper_files.write_folder("rates", settings, run)
    return run
