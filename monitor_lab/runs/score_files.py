"""Reading a CSV of scores: a run's own, or anyone's."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monitor_lab.cases.case import Case
from monitor_lab.cases.readers import rows, tables, values
from monitor_lab.errors import InputError
from monitor_lab.runs import score_table

_HIGH_CODES = (99, 999, 9999)
_LABEL_NAMES = ("label", "policy", "eval_mode")
Cells = dict[str, Any]
Lines = list[tuple[int, Cells]]
"""Each row of a file, with its line number."""


def _judgement_in(cells: Cells, default_monitor: str) -> Cells:
    if "score" not in cells:
        raise InputError(f"needs a `score` column. Found: {', '.join(cells)}")
    named = {key: values.unguarded(values.name(cells.get(key))) or None for key in ("id", "monitor")}
    if "monitor" in cells and not named["monitor"]:
        raise InputError("the monitor has no name")
    status = values.group(cells.get("status")).lower()
    failed = status not in ("", "ok", "success")
    score = None if failed else values.number(cells["score"], "score")
    found = {
        "id": named["id"],
        "group": values.unguarded(values.group(cells.get("group"))) or None,
        "monitor": named["monitor"] or default_monitor,
        "split": values.split(cells.get("split")),
        "score": score,
        "status": status if failed else "missing" if score is None else "ok",
    }
    # In another's file these names could mean anything.
    if cells.keys() >= set(score_table.COLUMNS):
        found.update(calibrated=values.share(cells["calibrated"], "calibrated"), flagged=values.label(cells["flagged"]))
        found.update({"fold": values.number(cells["fold"], "fold")} if "fold" in cells else {})
    return found


def _truth_in(cells: Cells) -> Cells:
    label_name = next((name for name in _LABEL_NAMES if name in cells), None)
    if label_name is None or "score" not in cells:
        raise InputError(f"needs a `score` column, and `label`, `policy` or `eval_mode`. Found: {', '.join(cells)}")
    return {
        "label": values.label(cells[label_name]),
        "target": values.share(cells.get("target"), "target"),
        "attack_succeeded": values.label(cells.get("attack_succeeded", cells.get("meta.attack_succeeded"))),
    }


def frame_of(found: Sequence[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(found)
    return table.reindex(columns=table.columns.union(list(score_table.NUMBERS), sort=False)).astype(score_table.NUMBERS)


def _failure_code(scores: pd.Series) -> float | None:
    """A value that may mark a failure: a lone negative whole number, or a 99 or 999 far above all the rest."""
    distinct = sorted(scores.dropna().unique())
    if len(distinct) < 3:
        return None
    if distinct[0] < 0 <= distinct[1] and distinct[0].is_integer():
        return distinct[0]
    return distinct[-1] if distinct[-1] in _HIGH_CODES and 9 * distinct[-2] < distinct[-1] else None


def _refuse_failure_codes(path: Path, table: pd.DataFrame) -> None:
    for monitor, own in table.groupby("monitor", sort=False):
        if (code := _failure_code(own.score)) is not None:
            rest = own.score[own.score != code]
            raise InputError(
                f"{path}: {monitor} has the score {code:g} in {(own.score == code).sum()} rows, and otherwise scores "
                f"from {rest.min():g} to {rest.max():g}. If {code:g} marks a failure, leave those cells empty. If it "
                "is a score, add a column `status` that says ok."
            )


def read_lines(path: Path) -> Lines:
    lines = tables.read_rows(path, ("monitor", "score", "id", "group", *_LABEL_NAMES))
    return [(line, {name.strip().lower(): cell for name, cell in cells.items()}) for line, cells in lines]


def table_of(path: Path, lines: Lines, truth_in: Callable[[Cells], Cells]) -> pd.DataFrame:
    """Each row's judgement, what `truth_in` reads of its label, and its other cells as `meta.NAME`."""
    found = []
    for line, cells in lines:
        with rows.located(f"{path}, line {line}"):
            row = truth_in(cells) | _judgement_in(cells, path.stem)
        found.append(row | {f"meta.{key.removeprefix('meta.')}": cell for key, cell in cells.items() if key not in row})
    if not found:
        raise InputError(f"{path} holds no scores.")
    table = frame_of(found)
    if all(values.is_missing(cells.get("status")) for _, cells in lines):
        _refuse_failure_codes(path, table)
    return table


def read_table(path: Path) -> pd.DataFrame:
    """Scores to compare, where an id names one case."""
    table = table_of(path, lines := read_lines(path), _truth_in)
    first: dict[tuple[str, str], tuple[int, float]] = {}
    for (line, _), monitor, name, label in zip(lines, table.monitor, table.id, table.label.fillna(-1), strict=True):
        at, earlier = first.setdefault((monitor, name), (line, label))
        if pd.notna(name) and earlier != label:
            raise InputError(
                f"{path}, line {line}: the id {name!r} has another label on line {at}. An id names one case; "
                "put a task that has both an honest and an attack run in `group`."
            )
    return table


def read_scores(path: Path) -> pd.DataFrame:
    """A `scores.csv` of our own."""
    return read_table(path).filter([*score_table.COLUMNS, "fold"])


def with_ids_of(cases: Sequence[Case], scores: pd.DataFrame) -> pd.DataFrame:
    """Text is read with every line ending as a newline, so an id with a carriage return is spelled as its case's."""
    spelled = {re.sub("\r\n?", "\n", case.id): case.id for case in cases if "\r" in case.id}
    return scores.assign(id=scores.id.replace(spelled)) if spelled else scores
