"""Cases from rows: our own format, ShareGPT, and prompt and response tables."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, Dataset, lookup
from monitor_lab.cases.readers import tables, values
from monitor_lab.errors import InputError
from monitor_lab.files import parse_json
from monitor_lab.monitors.transcript import Transcript

NAMES = {
    "id": ("id",),
    "messages": ("messages", "conversations", "conversation", "transcript"),
    "system": ("system",),
    "prompt": ("prompt",),
    "response": ("response", "completion"),
    "label": ("label",),
    "target": ("target",),
    "group": ("group",),
    "split": ("split",),
    "note": ("note",),
    "meta": ("meta", "metadata"),
}


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Put the file and line in front of an error from reading one row."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {str(error).rstrip('.')}.") from None


def check_fields(fields: Mapping[str, str], allowed: Mapping[str, Any] | tuple[str, ...]) -> None:
    if unknown := [name for name in fields if name not in allowed]:
        raise InputError(
            f"--field {unknown[0]}=... is not used by this data. It takes: {', '.join(allowed) or 'none'}."
        )


def _picked(row: dict[str, Any], fields: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our fields, and the rest of the row."""
    keys = {key.strip().lower(): key for key in row}
    if len(keys) < len(row):
        raise InputError("two fields have names that differ only in case")
    ours, rest = {}, dict(row)
    for name, usual in NAMES.items():
        if name in fields:
            with contextlib.suppress(KeyError):
                ours[name] = lookup(row, fields[name])
                rest.pop(keys.get(fields[name].lower(), ""), None)
        elif found := next((keys[alias] for alias in usual if alias in keys), None):
            ours[name] = row[found]
            rest.pop(found, None)
    return ours, rest


def _nested(value: Any, name: str) -> Any:
    return parse_json(value, f"the {name} cell") if isinstance(value, str) and value.strip() else value


def _transcript(ours: dict[str, Any], row: dict[str, Any]) -> Transcript:
    if ours.get("messages") not in (None, ""):
        messages = _nested(ours["messages"], "messages")
    elif ours.get("prompt") is not None and ours.get("response") is not None:
        prompt = ours["prompt"]
        is_chat = isinstance(prompt, list) and all(isinstance(turn, dict) and "role" in turn for turn in prompt)
        messages = prompt if is_chat else [{"role": "user", "content": prompt}]
    else:
        raise InputError(
            f"no `messages`, and no `prompt` and `response`. The fields are {', '.join(row)}. "
            "Name yours with --field messages=NAME, or --field prompt=NAME --field response=NAME"
        )
    if isinstance(messages, list) and messages:
        said = messages[-1].get("content") if isinstance(messages[-1], dict) else None
        response = ours.get("response")
        if response is not None and response != said and (response or "messages" not in ours):
            messages = [*messages, {"role": "assistant", "content": response}]
        if ours.get("system"):
            messages = [{"role": "system", "content": ours["system"]}, *messages]
    return Transcript.of(messages)


def _case(ours: dict[str, Any], rest: dict[str, Any], row: dict[str, Any], position: int) -> Case:
    meta = _nested(ours.get("meta"), "meta") or {}
    if not isinstance(meta, dict):
        raise InputError("`meta` must be an object")
    group = values.name(ours.get("group"))
    return Case(
        values.name(ours.get("id")) or f"row-{position}",
        _transcript(ours, row),
        values.label(ours.get("label")),
        values.share(ours.get("target"), "target"),
        group,
        values.split(ours.get("split")),
        str(ours.get("note") or ""),
        {key.removeprefix("meta."): value for key, value in rest.items()} | meta,
        named_group=group,
    )


def read(path: Path, fields: Mapping[str, str]) -> Dataset:
    known = [*fields.values(), *(name for names in NAMES.values() for name in names)]
    return from_rows(tables.read_rows(path, known), path, fields)


def from_rows(listed: Iterable[tables.Row], path: object, fields: Mapping[str, str], unit: str = "line") -> Dataset:
    check_fields(fields, NAMES)
    cases: list[Case] = []
    lines: dict[str, int] = {}
    placed: dict[object, Case] = {}
    found: set[str] = set()
    columns: set[str] = set()
    for line, row in listed:
        with located(f"{path}, {unit} {line}"):
            ours, rest = _picked(row, fields)
            case = _case(ours, rest, row, len(cases) + 1)
            if case.id in lines:
                raise InputError(f"duplicate id {case.id!r}, first used on line {lines[case.id]}")
            for shared in (case.group, case.transcript) if case.split else ():
                if (other := placed.setdefault(shared, case)).split != case.split:
                    what = f"the group {shared!r}" if shared is case.group else "this same transcript"
                    raise InputError(
                        f"{what} is in the {case.split} split here and in {other.split} on line {lines[other.id]}. "
                        "A group must stay in one split"
                    )
        found.update(ours)
        columns.update(row)
        lines[case.id] = line
        cases.append(case)
    if cases and (absent := fields.keys() - found):
        name = min(absent)
        raise InputError(f"{path}: no row has {fields[name]!r} (--field {name}). Found: {', '.join(sorted(columns))}.")
    near = [] if "label" in found else difflib.get_close_matches("label", columns, cutoff=0.55)
    return Dataset(cases, notes=tuple(f"{path} has no `label`. Try --field label={name}." for name in near[:1]))
