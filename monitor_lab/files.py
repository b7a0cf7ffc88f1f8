"""Text files as people save them, and writes that are all or nothing."""

import codecs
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

from monitor_lab.errors import InputError, LabError

MAX_LINE = 64 * 2**20
MAX_DEPTH = 100

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")


def _encoding(head: bytes) -> str:
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    if len(head) >= 4 and head[1] == head[3] == 0 and head[0]:
        return "utf-16-le"
    if len(head) >= 4 and head[0] == head[2] == 0 and head[1]:
        return "utf-16-be"
    return "utf-8-sig"


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as probe:
        zipped = probe.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def read_lines(path: Path) -> Iterator[str]:
    """Lines with "\\n" endings, from UTF-8, UTF-16 or UTF-32, gzipped or not."""
    try:
        with _open_bytes(path) as raw:
            encoding = _encoding(raw.read(4))
            raw.seek(0)
            text = io.TextIOWrapper(raw, encoding, errors="surrogateescape" if encoding == "utf-8-sig" else "strict")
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
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
