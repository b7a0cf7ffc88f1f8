"""The records of JSON Lines, JSON, CSV, Excel and Parquet files, each with the line that it starts on."""

import csv
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor_lab.errors import InputError
from monitor_lab.io import workbooks
from monitor_lab.io.files import TABLES, suffix
from monitor_lab.io.parsing import NotJson, parse_json
from monitor_lab.io.text import MAX_LINE, Unreadable, encoding_of, read_lines, read_text

Record = tuple[int, Any]
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_HEADER_WITHIN = 30
_BETWEEN_OBJECTS = re.compile(r"(?<=\n\})\n(?=\s*\{\n)")
_GAP = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class BrokenLine:
    """Stands for a line of JSON Lines that is not JSON. Its reader decides whether the file is still of use."""

    error: NotJson
    unfinished: bool
    """Whether the file ends within it, as one that is still being written does."""


def read_records(path: Path, known_columns: Collection[str] = ()) -> Iterator[Record]:
    """A CSV's header is the first line that names two of `known_columns`, or else one."""
    if suffix(path) == ".parquet":
        return _parquet_rows(path)
    if suffix(path) in _WORKBOOKS:
        return _workbook_rows(path, {name.lower() for name in known_columns})
    start = next((line.strip() for line in read_lines(path) if line.strip()), "")
    if not start:
        raise Unreadable(f"{path} is empty.")
    if suffix(path) in (".csv", ".tsv") or not (start[0] in "[{" or suffix(path) in TABLES):
        return _csv_rows(path, {name.lower() for name in known_columns})
    is_document = suffix(path) in (".json", ".traj")
    one_a_line = (start.startswith("{") and start.endswith("}")) or (not is_document and start not in "[{")
    if one_a_line and not is_document and not start.startswith("[{"):
        return _line_rows(path)
    return _document_rows(path, one_a_line)


def encoding_warnings(path: Path) -> list[str]:
    if suffix(path) in (".parquet", *_WORKBOOKS) or (encoding := encoding_of(path)).startswith("utf"):
        return []
    return [f"{path.name} is not UTF-8, and was read as {encoding.title()}. If it is neither, save it as UTF-8."]


def _line_rows(path: Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path), 1):
        if text := line.strip():
            try:
                yield number, parse_json(text, path, number)
            except NotJson as error:
                yield number, BrokenLine(error, unfinished=not line.endswith("\n"))


def _document_rows(path: Path, maybe_lines: bool) -> Iterator[Record]:
    text = read_text(path)
    if maybe_lines and "\n" in text.strip():
        yield from _line_rows(path)
        return
    # As ConsoleSpanExporter and jq print them: indented objects, one after another.
    if text.lstrip().startswith("{") and len(printed := _BETWEEN_OBJECTS.split(text)) > 1:
        starts = itertools.accumulate((one.count("\n") + 1 for one in printed), initial=1)
        yield from ((line, parse_json(one, path, line)) for line, one in zip(starts, printed, strict=False))
        return
    document = parse_json(text, path)
    if isinstance(document, dict):
        wrapped: Any = next((document[key] for key in ("data", "cases", "rows", "samples") if key in document), [])
        is_row = not (wrapped and isinstance(wrapped, list)) or "messages" in document
        yield from ((1, row) for row in ([document] if is_row else wrapped))
        return
    if not isinstance(document, list):
        raise Unreadable(f"{path}, line 1: expected a JSON array of objects.")
    decoder, at, counted, line = json.JSONDecoder(), text.index("[") + 1, 0, 1
    for item in document:
        at = gap.end() if (gap := _GAP.match(text, at)) else at
        line, counted = line + text.count("\n", counted, at), at
        yield line, item
        at = decoder.raw_decode(text, at)[1]


def _find_header(lines: Iterable[tuple[int, Sequence[str], str]], known: set[str]) -> tuple[int, str] | None:
    """Among ways to cut the first lines into cells, the one that names the most known columns."""
    best = (0, 0, ",")
    for number, cells, delimiter in lines:
        names = {cell.strip().strip('"').strip().lower() for cell in cells}
        named = sum(cell in known or any(name.startswith(f"{cell}.") for name in known) for cell in names)
        if named > best[0] and (best[0] < 2 or number == best[1]):
            best = (named, number, delimiter)
    return best[1:] if best[0] else None


def _no_header(path: Path, start: str, known: set[str]) -> Unreadable:
    return Unreadable(
        f"{path}, line 1: no header that we know. The file starts {start.strip()[:80]!r}; expected columns such "
        f"as {', '.join(sorted(known & {'messages', 'prompt', 'response', 'label', 'score', 'monitor', 'id'}))}."
        + (" Map other names with --field prompt=NAME." if "prompt" in known else "")
    )


def _under_header(path: Path, records: Iterator[tuple[int, list[str]]], remedy: str) -> Iterator[Record]:
    line, header = next(records)
    header = [name.strip() for name in header]
    folded = [name.lower() for name in header if name]
    if twice := next((name for name in folded if folded.count(name) > 1), None):
        raise InputError(f"{path}, line {line}: the column {twice!r} appears twice.")
    needed = max((at + 1 for at, name in enumerate(header) if name), default=0)
    for line, cells in records:
        if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
            if len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {needed}. {remedy}")
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _csv_rows(path: Path, known: set[str]) -> Iterator[Record]:
    first = list(itertools.islice(read_lines(path), _HEADER_WITHIN))
    cut = [(at, line.split(mark), mark) for at, line in enumerate(first) for mark in ",;\t|"]
    quotes_before = [0, *itertools.accumulate(line.count('"') for line in first)]
    # A line inside a quoted cell is no header, unless a title's stray quote makes every line look so.
    found = _find_header((way for way in cut if quotes_before[way[0]] % 2 == 0), known) or _find_header(cut, known)
    if found is None:
        raise _no_header(path, first[0], known)
    skipped, delimiter = found
    # Spaces after a delimiter are padding only where the header has them too. Elsewhere they may be code's indent.
    records = _records(path, skipped, delimiter, padded=f"{delimiter} " in first[skipped])
    yield from _under_header(path, records, f"Put quotes around any cell that holds {delimiter!r} or a line break.")


def _records(path: Path, skipped: int, delimiter: str, *, padded: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_LINE)
    lines = itertools.islice(read_lines(path), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=padded)
    line = skipped + 1
    try:
        for cells in reader:
            if delimiter == "\t" and _swallowed_rows(cells):
                raise csv.Error("a quotation mark opens a cell that runs over lines which look like whole rows")
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check its quotation marks.") from None


def _swallowed_rows(cells: list[str]) -> bool:
    """TSV is often written without quoting, where a cell may simply start with a quotation mark."""
    lines = [line for line in "\t".join(cells).split("\n") if line]
    return len(lines) > 1 and len(cells) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines)


def _workbook_rows(path: Path, known: set[str]) -> Iterator[Record]:
    sheets = workbooks.read_sheets(path)
    headers = {
        name: found[0]
        for name, sheet in sheets.items()
        if (found := _find_header(((at, cells, "") for at, cells in enumerate(sheet[:_HEADER_WITHIN])), known))
    }
    if not headers:
        raise _no_header(path, " ".join(next((row for sheet in sheets.values() for row in sheet), [])), known)
    if len(headers) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(headers)} could each be the data. Save one as its own file."
        )
    ((name, skipped),) = headers.items()
    width = len(sheets[name][skipped])
    records = ((at, cells + [""] * (width - len(cells))) for at, cells in enumerate(sheets[name], 1) if at > skipped)
    yield from _under_header(path, records, "Give every column a name.")


def _parquet_rows(path: Path) -> Iterator[Record]:
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError(f"{path} is Parquet. Install the `parquet` extra, or pip install pyarrow.") from None
    try:
        batches = parquet.ParquetFile(path).iter_batches()
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (OSError, ValueError) as error:
        raise Unreadable(f"{path}: not a readable Parquet file ({error}).") from None
