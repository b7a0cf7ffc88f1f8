"""`monitor-lab compare`, with the card's tables for any `watch_oa` log among its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.analysis import wording
from monitor_lab.experiments.watch_oa import tables
from monitor_lab.runs import comparing, loading
from monitor_lab.runs.progress import Notes, Progress
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run


def _with_watch_oa(result: Result, sources: Sequence[loading.Loaded]) -> Result:
    findings = {
        source.name: tables.findings(source.scores.dropna(subset="conflict").astype({"disagrees": bool}))
        for source in sources
        if "conflict" in source.scores
    }
    if not findings:
        return result
    verdict = result.conclusion
    for name, found in findings.items():
        if (parser := found["parser_only_auroc_on_all_rows"]) is not None:
            selected = wording.figure(found["on_selections"]["judge's answer alone"], "auroc")
            verdict += (
                f" On the labelled rows of {name} the parser alone gets {parser:.3f}; on its "
                f"{found['selections']} valid target selections, the judge gets {selected}."
            )
    shown = [table for found in findings.values() for table in tables.tables(found)]
    return replace(result.with_sections(Section({"watch_oa": findings}, tables=shown)), verdict=verdict)


def compare_runs(
    *paths: str | Path,
    out: str | Path | None = None,
    by: Sequence[str] = (),
    fpr: float | None = None,
    name: Sequence[str] | Mapping[str, str] = (),
    progress: Progress | None = None,
) -> Run:
    """Compare the monitors in run folders, Inspect logs and CSV files. `out` gets the plots, a table and the report.

    With `fpr`, the verdict is about the true-positive rate there. `name` renames monitors: "OLD=NEW", or a mapping.
    """
    notes, by = Notes(progress or Progress()), [field.removeprefix("meta.") for field in by]
    sources = loading.renamed(loading.load_sources(paths, by), name)
    result = _with_watch_oa(comparing.compare(sources, by, fpr, notes), sources)
    return comparing.finished(result, notes, None if out is None else Path(out).expanduser())
