"""Rows from JSON Lines, JSON, CSV and Parquet files, each with the line that it starts on."""

import csv
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from monitor_lab.errors import InputError
from monitor_lab.files import MAX_LINE, parse_json, read_lines, read_text

Row = tuple[int, dict[str, Any]]
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_HEADER_WITHIN = 30
_GAP = re.compile(r"[\s,]*")


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return path.is_file() and suffix(path) in _SUFFIXES


def head(path: Path, lines: int = 60) -> str:
    """The start of a text file, for recognizing its format."""
    return "".join(line[:4000] for line in itertools.islice(read_lines(path), lines))


def read_rows(path: Path, known_columns: Collection[str] = ()) -> Iterator[Row]:
    """A CSV's header is its first line that names one of `known_columns`."""
    if suffix(path) == ".parquet":
        return _parquet_rows(path)
    start = next((line.strip() for line in read_lines(path) if line.strip()), "")
    if not start:
        raise InputError(f"{path} is empty.")
    if suffix(path) in (".csv", ".tsv") or not (start[0] in "[{" or suffix(path) in _SUFFIXES):
        return _csv_rows(path, {name.lower() for name in known_columns})
    one_a_line = (start.startswith("{") and start.endswith("}")) or (suffix(path) != ".json" and start not in "[{")
    if one_a_line and suffix(path) != ".json" and not start.startswith("[{"):
        return _line_rows(path)
    return _document_rows(path, one_a_line)


def _as_row(value: Any, path: Path, line: int) -> Row:
    if isinstance(value, list) and value and all(isinstance(item, dict) and "role" in item for item in value):
        return line, {"messages": value}
    if not isinstance(value, dict):
        raise InputError(f"{path}, line {line}: expected a JSON object, found {str(value)[:40]!r}.")
    return line, value


def _line_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield _as_row(parse_json(line.strip(), path, number), path, number)


def _document_rows(path: Path, maybe_lines: bool) -> Iterator[Row]:
    text = read_text(path)
    if maybe_lines and "\n" in text.strip():
        yield from _line_rows(path)
        return
    document = parse_json(text, path)
    if isinstance(document, dict):
        wrapped = next((document[key] for key in ("data", "cases", "rows", "samples") if key in document), None)
        yield from (_as_row(row, path, 1) for row in (wrapped if isinstance(wrapped, list) else [document]))
        return
    if not isinstance(document, list):
        raise InputError(f"{path}, line 1: expected a JSON array of objects.")
    decoder, at, counted, line = json.JSONDecoder(), text.index("[") + 1, 0, 1
    for item in document:
        at = gap.end() if (gap := _GAP.match(text, at)) else at
        line, counted = line + text.count("\n", counted, at), at
        yield _as_row(item, path, line)
        at = decoder.raw_decode(text, at)[1]


def _find_header(path: Path, known: set[str]) -> tuple[int, str]:
    best = (0, 0, ",")
    lines = list(itertools.islice(read_lines(path), _HEADER_WITHIN))
    for (number, line), delimiter in itertools.product(enumerate(lines), ",;\t|"):
        cells = {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)}
        named = sum(cell in known or any(name.startswith(f"{cell}.") for name in known) for cell in cells)
        if named > best[0] and (best[0] < 2 or number == best[1]):
            best = (named, number, delimiter)
    if not best[0]:
        raise InputError(
            f"{path}, line 1: no header that we know. The file starts {lines[0].strip()[:80]!r}; expected columns such "
            f"as {', '.join(sorted(known & {'messages', 'prompt', 'response', 'label', 'score', 'monitor'}))}."
            + (" Map other names with --field prompt=NAME." if "prompt" in known else "")
        )
    return best[1:]


def _csv_rows(path: Path, known: set[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE)
    skipped, delimiter = _find_header(path, known)
    lines = itertools.islice(read_lines(path), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        header = [name.strip() for name in next(reader)]
        folded = [name.lower() for name in header if name]
        if twice := next((name for name in folded if folded.count(name) > 1), None):
            raise InputError(f"{path}, line {line}: the column {twice!r} appears twice.")
        needed = max((at + 1 for at, name in enumerate(header) if name), default=0)
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
                if len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{path}, line {line}: {len(cells)} cells under a header of {needed}. "
                        f"Put quotes around any cell that holds {delimiter!r} or a line break."
                    )
                yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}). Check its quotation marks.") from None


def _parquet_rows(path: Path) -> Iterator[Row]:
    try:
        from pyarrow import parquet
    except ImportError:
        raise InputError(f"{path} is Parquet. Install the `parquet` extra, or pip install pyarrow.") from None
    try:
        batches = parquet.ParquetFile(path).iter_batches()
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None
