"""The scored cases of a finished run or a CSV, which `review` draws from and `rates` estimates for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monitor_lab.analysis.results import metrics
from monitor_lab.cases import labels
from monitor_lab.cases.case import CORRECTED, DISPUTED, PICKED, Case, field_of
from monitor_lab.cases.history import TRAINING_SPLITS
from monitor_lab.cases.readers import rows, values
from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder, held_out, score_files, score_table
from monitor_lab.runs.score_files import Cells, read_scores, with_ids_of

NO_VALUE = "(none)"


@dataclass(frozen=True, eq=False)
class ScoredData:
    """`rows` has one for each case, with these columns:

    - `id`, `group`, `score` as delivered, and `flagged`;
    - `label` and `unsure`, as the data has them, but with no correction that a score prompted;
    - `picked`: whether the case has its label only because of a score;
    - `trained`: whether it, or its group, trained the monitor.
    """

    path: Path
    rows: pd.DataFrame
    cases: Sequence[Case] = ()
    """Those of the rows, in their order. A CSV has none."""
    columns: pd.DataFrame | None = None
    """Those of a CSV, as text."""

    def values_of(self, field: str) -> pd.Series:
        if self.columns is None:
            score_table.check_breakdown(self.cases, [field])
            found = [field_of(case, field) for case in self.cases]
        elif known := [
            name for name in self.columns if name.removeprefix("meta.") == field.lower().removeprefix("meta.")
        ]:
            found = self.columns[known[0]].tolist()
        else:
            raise InputError(f"--by {field}: {self.path} has no such column. It has {', '.join(self.columns)}.")
        return pd.Series([values.unguarded(_as_value(value)) or NO_VALUE for value in found], dtype=object)


def _as_value(value: Any) -> str:
    return str(value) if isinstance(value, dict | list) else values.name(value)


def result_rows(run: Path, cases: Sequence[Case]) -> pd.DataFrame:
    """One row a case, of the run's result: the last monitor in its scores."""
    scores = metrics.completed(with_ids_of(cases, read_scores(run / "scores.csv")))
    return metrics.once_each(scores[scores.monitor == scores.monitor.iloc[-1]])


def scoring_record(run: Path) -> dict[str, Any]:
    record = folder.read_record(run)
    if not (held_out.searched(record) or record.get("command") == "score"):
        raise InputError(f"{run} is a run of `{record.get('command')}`. Give one of score, optimize, fit or ablate.")
    return record


def of_run(run: Path) -> ScoredData:
    searched = held_out.searched(scoring_record(run))
    every = rows.read(run / "cases.jsonl", {}).cases
    scores, by_id = result_rows(run, every).reset_index(drop=True), {case.id: case for case in every}
    cases = [by_id[name] for name in scores.id]
    trained = held_out.training_ids(Monitor.load(run), every)
    trained |= {case.id for case in cases if searched and case.split in TRAINING_SPLITS}
    table = scores[["id", "group", "flagged"]].assign(
        score=metrics.delivered(scores),
        label=scores.label.mask(np.array([case.corrected for case in cases]), 1 - scores.label),
        unsure=False,
        picked=[case.picked for case in cases],
        trained=scores.id.isin(trained),
    )
    return ScoredData(run, table, cases)


def _answer_in(cells: Cells, label_in: Callable[[object], int | None]) -> Cells:
    label, reason = label_in(cells.get("label")), values.group(cells.get("reason")).lower()
    picked_as = values.group(cells.get(PICKED, cells.get(f"meta.{PICKED}")))
    return {
        "label": 1 - label if label is not None and picked_as == CORRECTED else label,
        "unsure": labels.is_unsure(cells.get("label")),
        "picked": reason in labels.FOR_THE_SCORE or picked_as not in ("", DISPUTED, CORRECTED),
    }


def of_csv(path: Path) -> ScoredData:
    """Each row is a case. Rows that share an id are one group, unless the file names groups."""
    lines = score_files.read_lines(path)
    columns = pd.DataFrame([cells for _, cells in lines], dtype=object)
    label_in = labels.label_reader(columns.get("label", ()))
    table = metrics.completed(score_files.table_of(path, lines, lambda cells: _answer_in(cells, label_in)))
    if table.monitor.nunique() > 1:
        named = ", ".join(table.monitor.unique()[:3])
        raise InputError(f"{path} has the scores of several monitors ({named}). Keep the rows of one.")
    table = table.assign(score=metrics.delivered(table), trained=table.split.isin(TRAINING_SPLITS))
    return ScoredData(path, table, columns=columns)
