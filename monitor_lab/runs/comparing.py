"""`monitor-lab compare`: figures and verdicts from scores that already exist."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.analysis import report
from monitor_lab.analysis.page import Gallery
from monitor_lab.errors import InputError
from monitor_lab.files import write_json, write_text
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, loading, pages
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result
from monitor_lab.runs.run import Run

_FORMATS = ("png", "svg", "pdf")


def _mistakes(sources: Sequence[loading.Loaded]) -> list[Gallery]:
    found = []
    for source in sources:
        if source.path:
            cases, rows = {case.id: case for case in source.cases}, source.scores.dropna(subset="score")
            for name in rows.monitor.unique()[-1:]:
                own = rows[(rows.monitor == name) & rows.id.isin(cases)]
                judged = [(cases[row.id], Judgement("ok", row.score)) for row in own.itertuples()]
                found += pages.mistakes(Monitor.load(source.path), judged, f" of {name}")
    return found


def written(run: Run, sources: Sequence[loading.Loaded], out: Path) -> Run:
    """Write a comparison's plots, report and summary."""
    page = replace(run.page, mistakes=_mistakes(sources))
    with folder.for_collection(out):
        drawn = {picture[0].__name__: report.draw(picture, _FORMATS) for picture in page.pictures}
        for name, files in drawn.items():
            for kind, content in files.items():
                (out / f"{name}.{kind}").write_bytes(content)
        write_text(out / "report.html", report.render(page, {name: files["png"] for name, files in drawn.items()}))
        write_json(out / "summary.json", run.summary)
    return replace(run, folder=out)


def compare(sources: Sequence[loading.Loaded], by: Sequence[str], progress: Progress) -> Run:
    notes, scores = Notes(progress), loading.joined(sources)
    for name in by:
        if f"meta.{name}" not in scores or scores[f"meta.{name}"].isna().all():
            raise InputError(f"--by {name}: no case has this meta field, and no file has this column.")
    result = Result.of(f"Comparison of {', '.join(source.name for source in sources)}", scores, by=by)
    notes.add(*scores.attrs["warnings"], *result.comparison.warnings)
    summary, page = result.finished({"calls": {"judge": 0, "reflection": 0, "stored": 0}}, notes.warnings)
    return Run(None, {**summary, "conclusion": page.verdict}, page)
