"""Which reader reads what. A new format is a line in `READERS`, or for an agent's log in `logs/formats.py`."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.readers import agentdojo, hub, in_memory, inspect_logs, rows, scout, watch_oa, webshop
from monitor_lab.cases.readers.logs import formats
from monitor_lab.cases.readers.reading import Reading, Skip, as_reading, joined, skip_warnings, some
from monitor_lab.cases.readers.rows import Fields
from monitor_lab.cases.synthetic import chats, purchases, releases
from monitor_lab.errors import InputError
from monitor_lab.io import files
from monitor_lab.io.text import Unreadable

NAMED: dict[str, Callable[[], Dataset]] = {
    "sample": purchases.with_fresh_test,
    "sample-backdoor": chats.dataset,
    "sample-watch-oa": releases.dataset,
    "webshop": webshop.download,
}


@dataclass(frozen=True)
class Reader:
    name: str
    recognizes: Callable[[Path], bool]
    read: Callable[[Any, Fields], Dataset]
    joins_files: bool = False
    """Whether it takes all its files of one folder together."""


def _read_run(path: Path, fields: Fields) -> Dataset:
    """A run writes every case's group, also where that was only its id."""
    dataset = rows.read(path / "cases.jsonl", fields)
    return replace(dataset, cases=[replace(case, named_group="") for case in dataset.cases], formats={})


# The first that recognizes a path reads it. Other folders are read file by file, and other files as logs or tables.
READERS = (
    Reader("run folder", lambda path: (path / "run.json").is_file(), _read_run),
    Reader("Watch-OA", watch_oa.recognizes, watch_oa.read),
    Reader("Scout", scout.recognizes, scout.read),
    Reader("AgentDojo", agentdojo.recognizes, agentdojo.read, joins_files=True),
    Reader("Inspect", inspect_logs.recognizes, inspect_logs.read, joins_files=True),
    Reader("WebShop", webshop.recognizes, webshop.read),
)


def _joint_reader_of(file: Path, fields: Fields) -> Reader | formats.Format | None:
    joining = (reader for reader in READERS if reader.joins_files and reader.recognizes(file))
    return next(joining, None) or formats.format_of(file, fields)


def _read_together(reader: Reader | formats.Format, paths: Sequence[Path], root: Path, fields: Fields) -> Reading:
    if isinstance(reader, Reader):
        return as_reading(reader.read(paths, fields), reader.name)
    return formats.read(reader, paths, root, fields)


def _read_table(file: Path, fields: Fields, classes: Mapping[str, Sequence[str]]) -> Reading:
    in_file = hub.class_names_in(file) if files.suffix(file) == ".parquet" else {}
    return rows.read(file, fields, {**classes, **in_file})


def _read_files(folder: Path, contents: hub.Contents, fields: Fields) -> Reading:
    """A file that holds no cases, or cannot be parsed at all, is skipped and named. A wrong row still stops us."""
    parts, by_reader, skipped, causes = {}, defaultdict(list), list(contents.skipped), []
    for file, split in contents.splits.items():
        name = str(file.relative_to(folder))
        try:
            if reader := _joint_reader_of(file, fields):
                by_reader[reader, split].append(file)
            elif files.is_table(file) and not file.name.startswith("dataset_info"):
                parts[name] = hub.with_split(_read_table(file, fields, contents.classes), split, fields)
            else:
                skipped.append(Skip(name, "a file of another kind"))
        except Unreadable as error:
            causes.append(str(error))
            is_other = isinstance(error, rows.NoTranscript)
            skipped.append(Skip(name, "a file without transcripts" if is_other else "an empty or unreadable file"))
    together = {
        str(paths[0].relative_to(folder)): hub.with_split(_read_together(reader, paths, folder, fields), split, fields)
        for (reader, split), paths in by_reader.items()
    }
    if not (parts or together):
        said = " ".join([*skip_warnings(skipped), *causes[:1]])
        raise rows.NoTranscript(f"{folder} holds no file of cases. {said} See docs/data.md for the formats.")
    reading = joined(together | parts)
    return replace(reading, skipped=(*skipped, *reading.skipped))


def _read_hub(folder: Path, inside: str, name: str, fields: Fields) -> Reading:
    """A repository may also hold one of our own kinds of data, such as a Watch-OA release or logs."""
    path = folder / inside
    has_tables = any(map(files.is_table, files.visible_files(path))) if path.is_dir() else not path.exists()
    if any(reader.recognizes(path) for reader in READERS) or not (has_tables or files.is_table(path)):
        return _read_path(path, fields, card=False)
    root = path if path.is_dir() and not hub.has_card(folder) else folder
    return hub.without_leaks(_read_files(root, hub.contents(root, inside if root == folder else "", name), fields))


def _read_path(path: Path, fields: Fields, *, card: bool = True) -> Reading:
    if reader := next((reader for reader in READERS if reader.recognizes(path)), None):
        return as_reading(reader.read([path] if reader.joins_files else path, fields), reader.name)
    if card and hub.has_card(path):
        return _read_hub(path, "", path.name, fields)
    if path.is_dir():
        return _read_files(path, hub.Contents(dict.fromkeys(files.visible_files(path))), fields)
    if not path.is_file():
        raise InputError(f"No data at {path}. Give a file, a folder, hf:OWNER/NAME, or one of {', '.join(NAMED)}.")
    form = formats.format_of(path, fields)
    return formats.read(form, [path], path.parent, fields) if form else _read_table(path, fields, {})


def listed(data: Any) -> list[Any]:
    """One source or several, as a list. A list of cases or of rows is one source."""
    if isinstance(data, list | tuple) and not any(isinstance(item, Case | Mapping) for item in data):
        return list(data)
    return [] if data is None else [data]


def _read(source: Any, fields: Fields) -> Reading:
    if not isinstance(source, str | os.PathLike):
        return as_reading(in_memory.read(source, fields), "given in Python")
    path = Path(source).expanduser()
    if isinstance(source, str) and source in NAMED:
        return replace(as_reading(NAMED[source](), source), name=source)
    if isinstance(source, str) and not path.exists() and hub.recognizes(source):
        return replace(_read_hub(*hub.download(source), source, fields), name=source)
    return replace(_read_path(path, fields), name=path.resolve().name)


def read_all(sources: Sequence[Any], fields: Fields) -> list[Reading]:
    places = [str(Path(source).expanduser().resolve()) for source in sources if isinstance(source, str | os.PathLike)]
    if twice := sorted({Path(place).name for place in places if places.count(place) > 1}):
        raise InputError(f"{some(twice)} is given twice, which would count its cases twice. Give it once.")
    return [_read(source, fields) for source in sources]
