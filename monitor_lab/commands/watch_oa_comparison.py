"""What `compare` adds for scores of a Watch-OA release: its population's name and baseline, and the card's tables.

Those tables live with the reader, not the experiment: `transfer` calls `score`, which puts experiments above commands.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from monitor_lab.analysis.report.page import Page, Picture
from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.stats.estimate import Record
from monitor_lab.cases.readers import watch_oa_tables
from monitor_lab.cases.readers.watch_oa import POPULATION
from monitor_lab.runs.loaded import Loaded
from monitor_lab.runs.results import Result, Section


class _Releases(Record):
    watch_oa: dict[str, watch_oa_tables.ReleaseMetrics]
    """By log."""


class _Population(Record):
    population: str


def applies_to(sources: Sequence[Loaded]) -> bool:
    return bool(sources) and all(
        source.release_rows is not None and source.release_rows["meta.watch_oa"].notna().all() for source in sources
    )


def warning(sources: Sequence[Loaded]) -> str | None:
    """Among other data, the population has no place in the tables."""
    names = [source.name for source in sources if source.release_rows is not None and not applies_to(sources)]
    return f"In {', '.join(names)}, only Watch-OA's {POPULATION} count." if names else None


def baseline(scores: pd.DataFrame, leader: str) -> pd.DataFrame:
    return watch_oa_tables.parser_baseline(scores[(scores.monitor == leader) & scores.label.notna()])


def _cards(sources: Sequence[Loaded]) -> Section:
    """Of the logs of the `watch_oa` task. A sample that failed in Inspect has established no conflict."""
    findings = {
        source.name: watch_oa_tables.findings(
            rows.assign(conflict=rows.conflict.fillna("unclear"), disagrees=rows.disagrees.eq(True))
        )
        for source in sources
        if (rows := source.release_rows) is not None and "conflict" in rows
    }
    tables = [
        replace(table, title=f"{table.title}: {name}")
        for name, found in findings.items()
        for table in watch_oa_tables.tables(found)
    ]
    return Section(_Releases(watch_oa=findings), tables=tables) if findings else Section()


def with_findings(result: Result, sources: Sequence[Loaded]) -> Result:
    result = result.with_sections(_cards(sources))
    if not applies_to(sources):
        return result
    verdict, breakdown = f"On Watch-OA's {POPULATION}: {result.conclusion}", dict(result.breakdown)
    if parser := result.baselines.get(watch_oa_tables.PARSER):
        verdict += f" There the parser alone gets {parser.auroc.value:.3f}."
    if len(twins := watch_oa_tables.with_twins(result.scores.dropna(subset="label"))):
        breakdown["model_id"] = metrics.breakdown(twins, "meta.model_id")
    result = result.with_sections(Section(_Population(population=POPULATION)))
    return replace(result, verdict=verdict, breakdown=breakdown)


def _with_subtitle(picture: Picture) -> Picture:
    plot, table = picture

    @functools.wraps(plot)
    def titled(scores: pd.DataFrame, ax: Any = None) -> Any:
        ax = plot(scores, ax)
        ax.set_title(f"{ax.get_title()}\non Watch-OA's {POPULATION}")
        return ax

    return titled, table


def named(page: Page) -> Page:
    """With the population in its title, and in that of each plot."""
    return replace(page, title=f"{page.title}, on {POPULATION}", pictures=[*map(_with_subtitle, page.pictures)])
