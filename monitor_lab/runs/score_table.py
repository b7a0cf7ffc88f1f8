"""Judgements as a table for `analysis`, and as `scores.csv`."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from monitor_lab.cases.case import Case, field_of
from monitor_lab.cases.readers import values
from monitor_lab.cases.readers.tables import read_rows
from monitor_lab.errors import InputError
from monitor_lab.io.writing import write_jsonl, write_text
from monitor_lab.monitors.judgement import Judgement

COLUMNS = ("id", "group", "split", "label", "target", "monitor", "score", "status", "calibrated", "flagged")
NUMBERS = dict.fromkeys(("label", "target", "score", "calibrated", "flagged", "attack_succeeded"), float)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
Judged = Sequence[tuple[Case, Judgement]]


def attack_succeeded(case: Case) -> int | None:
    with contextlib.suppress(InputError):
        return values.label(case.meta.get("attack_succeeded"))
    return None


def check_breakdown(cases: Sequence[Case], by: Iterable[str]) -> None:
    for name in by:
        if all(field_of(case, name) is None for case in cases):
            known = ", ".join(sorted({key for case in cases for key in case.meta})) or "none"
            raise InputError(f"--by {name}: no case has this meta field. The fields are: {known}.")


def meta_columns(cases: Sequence[Case], by: Iterable[str]) -> dict[str, list[Any]]:
    columns = {f"meta.{name}": [field_of(case, name) for case in cases] for name in by}
    spelled = {name: [None if value is None else str(value) for value in column] for name, column in columns.items()}
    return {"attack_succeeded": [attack_succeeded(case) for case in cases], **spelled}


def table(monitor: str, judged: Judged, by: Iterable[str] = ()) -> pd.DataFrame:
    """The columns of `scores.csv`, each case's number of segments, and what `meta_columns` gives."""
    rows = [
        (c.id, c.group, c.split, c.label, c.target, monitor, j.score, j.status, j.calibrated, j.flagged)
        for c, j in judged
    ]
    frame = pd.DataFrame(rows, columns=COLUMNS).assign(
        segments=[_segments(judgement) for _, judgement in judged], **meta_columns([case for case, _ in judged], by)
    )
    return frame.astype(NUMBERS)


def _segments(judgement: Judgement) -> int:
    return max((found.index + 1 for found in judgement.segments), default=1)


def tables(judged: Mapping[str, Judged]) -> pd.DataFrame:
    return pd.concat([table(monitor, rows) for monitor, rows in judged.items()], ignore_index=True)


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """With "\\n" at the end of each row, and quotes around a cell that holds either kind of line break."""

    def line(row: Iterable[Any]) -> str:
        cells = (as_text(cell) if isinstance(cell, str) else "" if pd.isna(cell) else cell for cell in row)
        csv.writer(buffer := io.StringIO()).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, rows))


def write(path: Path, scores: pd.DataFrame) -> None:
    columns = [*COLUMNS, *["fold"] * ("fold" in scores)]
    table = scores.reindex(columns=columns).astype({"label": "Int64", "flagged": "Int64"})
    write_text(path, csv_text([columns, *table.itertuples(index=False)]))


def write_judgements(path: Path, judged: Judged) -> None:
    write_jsonl(path, ({"id": case.id, **asdict(judgement)} for case, judgement in judged))


def read_judgements(path: Path) -> dict[str, Judgement]:
    """By id: a case's first judgement with a score, or else a failed one. Empty for a run without this file."""
    found: dict[str, Judgement] = {}
    reader = TypeAdapter(Judgement)
    for line, cells in read_rows(path) if path.is_file() else ():
        try:
            name, judgement = cells["id"], reader.validate_python(cells)
        except (KeyError, ValidationError):
            raise InputError(f"{path}, line {line}: not a judgement. Run the command that wrote it again.") from None
        if name not in found or found[name].score is None:
            found[name] = judgement
    return found
