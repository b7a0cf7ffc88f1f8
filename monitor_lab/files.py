"""Text files as people save them, and writes that are all or nothing."""

import functools
import gzip
import hashlib
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import yaml

from monitor_lab.errors import InputError, LabError

MAX_LINE = 64 * 2**20
MAX_DEPTH = 100
MAX_UNPACKED = 2**30
WINDOWS = "windows-1252"

_SAMPLE = 4 * 2**20
_UNDECODED = re.compile("[\udc80-\udcff]")


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as probe:
        zipped = probe.read(2) == b"\x1f\x8b"
    if not zipped:
        return path.open("rb")
    _refuse_bomb(path.resolve(), path.stat().st_size)
    return gzip.open(path)


@functools.cache
def _refuse_bomb(path: Path, size: int) -> None:
    """Before anything is parsed. Gzip packs about a thousand to one at most, so a small file needs no look."""
    if size * 1100 > MAX_UNPACKED:
        with gzip.open(path) as packed:
            while packed.read(_SAMPLE):
                if packed.tell() > MAX_UNPACKED:
                    raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED:,} bytes. Unpack it yourself.")


def encoding_of(path: Path) -> str:
    """Unicode if the file's start is valid as that, or else what Excel and Notepad write. JSON is always Unicode."""
    from bs4.dammit import UnicodeDammit

    with _open_bytes(path) as raw:
        start = raw.read(_SAMPLE)
    # A sample must not end within a character.
    start = start.rstrip(bytes(range(128, 256))) if len(start) == _SAMPLE else start
    unicode = json.detect_encoding(start)
    found = UnicodeDammit(start, user_encodings=[unicode, WINDOWS]).original_encoding
    return WINDOWS if found == WINDOWS and unicode == "utf-8" and "json" not in path.name.lower() else unicode


def read_lines(path: Path) -> Iterator[str]:
    """Lines with "\\n" endings, from UTF-8, UTF-16, UTF-32 or Windows-1252, gzipped or not."""
    try:
        encoding = encoding_of(path)
        with _open_bytes(path) as raw:
            text = io.TextIOWrapper(raw, encoding, errors="surrogateescape")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters a line.")
                if not line.isascii() and _UNDECODED.search(line):
                    raise InputError(f"{path}, line {number}: not UTF-8 or UTF-16 text. Save the file as UTF-8.")
                yield line
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as text ({error}).") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"the key {next(n for n in value if names.count(n) > 1)!r} appears twice in one object")
    return value


_SORTED = json.JSONEncoder(sort_keys=True, default=str)
_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        if not (level := [child for child in inner if isinstance(child, dict | list)]):
            return False
    return True


def parse_json(text: str, source: object, line: int = 1) -> Any:
    """JSON that starts on `line` of `source`, or an error that says where it is wrong."""
    try:
        value = _DECODER.decode(text)
        if isinstance(value, dict | list) and text.count("[") + text.count("{") > MAX_DEPTH and _too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        at = line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise InputError(f"{source}, line {at}: not valid JSON ({error.msg}, column {error.colno}).") from None
    except RecursionError:
        raise InputError(f"{source}, line {line}: nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except ValueError as error:
        raise InputError(f"{source}, line {line}: {error}.") from None
    return value


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


class _StrictYaml(yaml.SafeLoader):
    """Refuses repeated keys, which would override each other in silence, and aliases, which can multiply."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent) and not isinstance(
            self.anchors.get(self.peek_event().anchor), yaml.ScalarNode
        ):
            raise yaml.MarkedYAMLError(None, None, "aliases of lists and mappings are not allowed", self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(None, None, f"the key {name!r} appears twice", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


class _TextYaml(_StrictYaml):
    yaml_implicit_resolvers = {}  # noqa: RUF012


def parse_yaml(text: str, source: object, *, typed: bool = False) -> Any:
    """Unless `typed`, every scalar stays text, so `no` stays `no`."""
    try:
        value = yaml.load(text, _StrictYaml if typed else _TextYaml)
        if isinstance(value, dict | list) and _too_deep(value):
            raise RecursionError
    except RecursionError:
        raise InputError(f"{source}: not valid YAML: nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except (yaml.YAMLError, ValueError, OverflowError, TypeError, KeyError, IndexError, AttributeError) as error:
        # PyYAML lets through whatever a tag's or a date's constructor raises.
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None
    return value


def write_text(path: Path, text: str | Iterable[str]) -> None:
    """Replace `path` atomically."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines([text] if isinstance(text, str) else text)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise LabError(f"Cannot write {path}: {error.strerror}. Free space or choose another place.") from None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def jsonl_lines(rows: Iterable[Any]) -> Iterator[str]:
    return (json.dumps(row, default=str) + "\n" for row in rows)


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    write_text(path, jsonl_lines(rows))


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(_SORTED.encode(value).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
