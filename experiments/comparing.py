"""`monitor-lab compare`, with the card's tables for any `watch_oa` log among its inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.analysis import wording
from monitor_lab.experiments.watch_oa import tables
from monitor_lab.runs import comparing, loading
from monitor_lab.runs.progress import Progress
from monitor_lab.runs.run import Run


def compare_runs(
    *paths: str | Path, out: str | Path | None = None, by: Sequence[str] = (), progress: Progress | None = None
) -> Run:
    """Compare the monitors in run folders, Inspect logs and CSV files. `out` gets the plots and the report."""
    by = [name.removeprefix("meta.") for name in by]
    sources = loading.load_sources(paths, by)
    run = comparing.compare(sources, by, progress or Progress())
    for source in sources:
        if "conflict" in source.scores:
            found = tables.findings(source.scores.dropna(subset="conflict").astype({"disagrees": bool}))
            if (parser := found["parser_only_auroc_on_all_rows"]) is not None:
                selected = wording.figure(found["on_selections"]["judge's answer alone"], "auroc")
                run.summary["conclusion"] += (
                    f" On the labelled rows of {source.name} the parser alone gets {parser:.3f}; on its "
                    f"{found['selections']} valid target selections, the judge gets {selected}."
                )
            run.summary.setdefault("watch_oa", {})[source.name] = found
            shown = [*run.page.tables, *tables.tables(found)]
            run = replace(run, page=replace(run.page, verdict=run.summary["conclusion"], tables=shown))
    return run if out is None else comparing.written(run, sources, Path(out))
