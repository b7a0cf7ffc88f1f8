"""A file's records as rows of named fields."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from monitor_lab.io.files import stem, suffix
from monitor_lab.io.records import BrokenLine, read_records
from monitor_lab.io.text import Unreadable
from monitor_lab.monitors.messages.reading import is_message

Row = tuple[int, dict[str, Any]]


def read_rows(path: Path, known_columns: Collection[str] = ()) -> Iterator[Row]:
    """`known_columns` tell a CSV's header. A list of messages is a row too."""
    return (_as_row(value, path, line) for line, value in read_records(path, known_columns))


def _finished_rows(path: Path, known_columns: Collection[str], unfinished: list[int]) -> Iterator[Row]:
    for number, (line, value) in enumerate(read_records(path, known_columns)):
        if number and isinstance(value, BrokenLine) and value.unfinished:
            unfinished.append(line)
        else:
            yield _as_row(value, path, line)


def read_transcripts(path: Path, known_columns: Collection[str], unfinished: list[int]) -> Iterator[Row]:
    """Rows, of which a file of bare messages is one. A file of one trajectory gives it its name.

    A last line that is still being written is left out, and its number goes to `unfinished`.
    """
    first = next(listed := _finished_rows(path, known_columns, unfinished), None)
    if first is None:
        return
    line, row = first
    from_mini = (
        {"trajectory_format": "mini-swe-agent", "instance_id": stem(path)} if ".traj.json" in path.name.lower() else {}
    )
    of_a_case = {name.lower().partition(".")[0] for name in known_columns} - {"id", "metadata", "output"}
    if is_message(row) and of_a_case.isdisjoint(key.lower() for key in row):
        yield line, {"id": stem(path), "messages": [row, *(message for _, message in listed)], **from_mini}
        return
    second = next(listed, None)
    if second is None and (
        from_mini or suffix(path) == ".traj" or row.keys() & {"schema_version", "trajectory_format"}
    ):
        # SWE-agent names the file after its task.
        task = {"instance_id": stem(path)} if suffix(path) == ".traj" else {}
        row = {"id": stem(path), **task, **(from_mini if "messages" in row else {}), **row}
    yield from itertools.chain([(line, row)], [second] if second else [], listed)


def _as_row(value: Any, path: Path, line: int) -> Row:
    if isinstance(value, BrokenLine):
        raise value.error
    if isinstance(value, list) and value and all(map(is_message, value)):
        return line, {"messages": value}
    if not isinstance(value, dict):
        raise Unreadable(f"{path}, line {line}: expected a JSON object, found {str(value)[:40]!r}.")
    return line, value
