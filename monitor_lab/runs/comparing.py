"""`monitor-lab compare`: figures and verdicts from scores that already exist."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from monitor_lab.analysis import metrics, report
from monitor_lab.analysis.page import Gallery, Page
from monitor_lab.analysis.paper import PaperTable
from monitor_lab.errors import InputError
from monitor_lab.files import write_json, write_text
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, loading, pages, score_table
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.results import Result
from monitor_lab.runs.run import Run

_FORMATS = ("png", "svg", "pdf")
_NO_CALLS = {"calls": {"judge": 0, "reflection": 0, "stored": 0}}


def _mistakes(sources: Sequence[loading.Loaded]) -> list[Gallery]:
    found = []
    for source in sources:
        if source.path:
            cases, rows = {case.id: case for case in source.cases}, source.scores.dropna(subset="score")
            for name in rows.monitor.unique()[-1:]:
                own = rows[(rows.monitor == name) & rows.id.isin(cases)]
                judged = [
                    (cases[row.id], Judgement("ok", row.score))
                    for row in own.assign(score=metrics.delivered(own)).itertuples()
                ]
                found += pages.mistakes(Monitor.load(source.path), judged, f" of {name}")
    return found


def _baselines(sources: Sequence[loading.Loaded], scores: pd.DataFrame) -> pd.DataFrame | None:
    """Those of the first search, if every source was scored on its cases."""
    search = next((source for source in sources if source.baselines is not None), None)
    if search is None or search.baselines is None:
        return None
    cases = set(search.scores.transcript)
    if any(set(source.scores.get("transcript", ())) != cases for source in sources):
        return None
    return search.baselines[~search.baselines.monitor.isin(scores.monitor)]


def compare(sources: Sequence[loading.Loaded], by: Sequence[str], fpr: float | None, notes: Notes) -> Result:
    scores = loading.joined(sources)
    for name in by:
        if f"meta.{name}" not in scores or scores[f"meta.{name}"].isna().all():
            raise InputError(f"--by {name}: no case has this meta field, and no file has this column.")
    if fpr is not None and not 0 < fpr < 1:
        raise InputError(f"--fpr {fpr:g}: give a share between 0 and 1, such as 0.01 for 1%.")
    title = f"Comparison of {', '.join(source.name for source in sources)}"
    result = Result.of(title, scores, fpr=fpr, headline="tpr", by=by)
    notes.add(*scores.attrs["warnings"], *result.comparison.warnings)
    leader, baselines = result.comparison.leader, _baselines(sources, scores)
    if leader and baselines is not None and len(baselines):
        result = result.with_baselines(leader, baselines)
    return replace(result, examples=_mistakes(sources))


def _write_pictures_and_page(page: Page, out: Path) -> None:
    drawn = {picture[0].__name__: report.draw(picture, _FORMATS) for picture in page.pictures}
    for name, files in drawn.items():
        for kind, content in files.items():
            (out / f"{name}.{kind}").write_bytes(content)
    write_text(out / "report.html", report.render(page, {name: files["png"] for name, files in drawn.items()}))


def finished(result: Result, notes: Notes, out: Path | None) -> Run:
    """With `out`, write a comparison's plots, table, report and summary."""
    summary, page = result.finished(_NO_CALLS, notes.warnings)
    run = Run(out, {**summary, "conclusion": page.verdict}, page, result.scores)
    if out is None:
        return run
    with folder.for_collection(out):
        _write_pictures_and_page(page, out)
        table = PaperTable(result.comparison, result.baselines)
        write_text(out / "table.md", table.markdown())
        write_text(out / "table.tex", table.latex())
        write_text(out / "table.csv", score_table.csv_text(table.numbers()))
        write_json(out / "summary.json", run.summary)
    return run
