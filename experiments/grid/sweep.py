"""`monitor-lab sweep`: a grid of searches, and the study that they make."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from monitor_lab.commands import paper_files, study
from monitor_lab.errors import LabError
from monitor_lab.experiments.grid import dry_run
from monitor_lab.experiments.grid.cells import Cell, read_grid
from monitor_lab.experiments.grid.on_ray import run_on_ray
from monitor_lab.experiments.grid.parcels import Files, packed
from monitor_lab.experiments.grid.settings import SweepSettings
from monitor_lab.experiments.grid.workers import run_here
from monitor_lab.io.parsing import read_json
from monitor_lab.io.writing import write_json
from monitor_lab.optimize.gepa import optimize_monitor
from monitor_lab.runs import folder, outputs
from monitor_lab.runs.inputs import read_data
from monitor_lab.runs.progress import NestedProgress, Notes, Progress
from monitor_lab.runs.run import Run
from monitor_lab.runs.settings.judge import ReflectionSettings
from monitor_lab.runs.spent import Spent
from monitor_lab.runs.sweeps import SweptRun

_FOR_A_PAPER = (*paper_files.TABLES, *(f"{study.FIGURE}.{kind}" for kind in paper_files.FORMATS))


def _grid(settings: SweepSettings) -> list[Cell]:
    """Equal shares of --max-cost hold however many cells run at once, and favour none of them."""
    flags = ReflectionSettings.model_fields.keys() - {"out", "overwrite", "dry_run", "max_cost"}
    cells = read_grid(settings.file, {name: getattr(settings, name) for name in flags & settings.model_fields_set})
    if settings.max_cost is None:
        return cells
    share = settings.max_cost / len(cells)
    cap = {"max_cost": min(share, cells[0].settings.max_cost or share)}
    return [replace(cell, settings=cell.settings.model_copy(update=cap)) for cell in cells]


def _folder_name(cell: Cell, run_hash: str) -> str:
    readable = re.sub(r"[^\w.]+", "-", cell.configuration)[-50:].strip("-.")
    return f"{readable}-seed{cell.settings.seed}-{run_hash}"


def _is_finished(path: Path, cell: Cell) -> bool:
    """A run under `no_test` has the same folder as its tested self."""
    if not (path / "summary.json").exists():
        return False
    return cell.settings.no_test or not folder.read_record(path)["settings"].get("no_test")


def _unpack(path: Path, files: Files, scratch: Path) -> None:
    """A cell's folder appears whole or not at all."""
    for name, content in files.items():
        (file := scratch / path.name / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    path.parent.mkdir(exist_ok=True)
    shutil.rmtree(path, ignore_errors=True)
    (scratch / path.name).rename(path)


@contextlib.contextmanager
def _scratch_in(root: Path) -> Iterator[Path]:
    """Copies of the transcripts stay in the sweep's own folder, where its next run finds what a kill left."""
    shutil.rmtree(scratch := root / ".scratch", ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _run_cells(cells: Mapping[Path, Cell], settings: SweepSettings, scratch: Path, progress: Progress) -> Spent:
    """`cells` are by folder."""
    parcels = {path: packed(cell.settings) for path, cell in cells.items()}
    progress.stage("Sweeping", len(parcels))
    # One local model already uses every core.
    usual = 1 if any(parcel.runs_a_local_model for parcel in parcels.values()) else 2
    if settings.ray:
        outcomes = run_on_ray(parcels, settings.ray, settings.workers)
    else:
        outcomes = run_here(parcels, settings.workers or usual, scratch)
    spent, failures = [], []
    with contextlib.closing(outcomes):
        for path, outcome in outcomes:
            if isinstance(outcome, str):
                failures.append(f"{path.name}: {outcome}")
            else:
                _unpack(path, outcome, scratch)
                spent.append(Spent(**read_json(path / "summary.json")))
            progress.advance(1)
    if failures:
        raise LabError(f"{len(failures)} of {len(cells)} cells failed; run again to retry them. {failures[0]}")
    return Spent.total(spent)


def _early_warnings(plans: Sequence[Run]) -> list[str]:
    """Workers are silent, so what their dry runs warn of is said before any cell is paid for."""
    warnings = dict.fromkeys(warning for plan in plans for warning in plan.page.warnings)
    return [warning for warning in warnings if not warning.startswith("The estimate")]


def sweep(settings: SweepSettings, progress: Progress) -> Run:
    grid = _grid(settings)
    # A dry run of every cell finds bad input before any cell is paid for.
    plans = [optimize_monitor(cell.settings.model_copy(update={"dry_run": True}), NestedProgress()) for cell in grid]
    if settings.dry_run:
        names = (f"{cell.configuration}, seed {cell.settings.seed}" for cell in grid)
        planned = dry_run.together(dict(zip(names, plans, strict=True)))
        Notes(progress).add(*planned.page.warnings)
        return planned
    root = Path(settings.out or f"lab-runs/sweep-{Path(settings.file).stem}").expanduser()
    cells = {
        root / "cells" / _folder_name(cell, plan.result.hash): cell for cell, plan in zip(grid, plans, strict=True)
    }
    inputs = [path for given in (settings, *(cell.settings for cell in grid)) for path in outputs.inputs_of(given)]
    Notes(progress).add(*(early := _early_warnings(plans)))
    with folder.for_collection("sweep", settings, root, _FOR_A_PAPER, inputs) as guard:
        unfinished = {path: cell for path, cell in cells.items() if not _is_finished(path, cell)}
        guard.check(*(file for path in unfinished for file in folder.others_files(path)))
        progress.say(f"{len(cells)} cells, of which {len(cells) - len(unfinished)} are already finished.")
        with _scratch_in(root) as scratch:
            spent = _run_cells(unfinished, settings, scratch, progress)
        runs = [SweptRun(cell.configuration, cell.settings.seed, path) for path, cell in cells.items()]
        notes = Notes(progress, already_shown=early)
        # Workers get a clean copy of the cases, so no cell tells what was skipped or left out in reading them.
        notes.add(*read_data(grid[0].settings, default="sample").notes)
        result = study.result_of(runs, notes)
        run = Run(result, replace(result.page, cost=spent.table()), root, spent, result.scores)
        paper_files.write(guard, paper_files.files_of(run.page, result.tables))
        write_json(root / "summary.json", run.summary)
        return run
