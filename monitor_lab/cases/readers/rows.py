"""Cases from rows: our own format, prompt and response tables, and the layouts in `layouts`."""

import contextlib
import difflib
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, lookup
from monitor_lab.cases.readers import label_rules, layouts, migrations, tables, values
from monitor_lab.cases.readers.builder import NoCase
from monitor_lab.cases.readers.label_rules import FLAG_IF, LabelRule
from monitor_lab.cases.readers.reading import MissingField, Reading, Skip
from monitor_lab.errors import InputError
from monitor_lab.io.records import encoding_warnings
from monitor_lab.io.text import Unreadable
from monitor_lab.monitors.control_arena import monitor_view
from monitor_lab.monitors.messages.reading import read_usual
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
SPOKEN = frozenset(alias for name in ("messages", "system", "prompt", "response") for alias in NAMES[name])
NONE = "none"
"""As the data's name for one of our fields, this leaves that field unread."""
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
_BRIEFS = ("main_task_description", "side_task_description")
Fields = Mapping[str, str]


class NoTranscript(Unreadable):
    """A row or a folder has nothing that could hold one, so it may not be meant as cases."""


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    """Put the file and line in front of an error from reading one row."""
    try:
        yield
    except InputError as error:
        error.args = (f"{where}: {str(error).rstrip('.')}.",)
        raise error from None


def check_fields(fields: Fields, allowed: Mapping[str, Any] | tuple[str, ...]) -> None:
    if unknown := [name for name in fields if name not in allowed and name != FLAG_IF]:
        problem = f"--field {unknown[0]}=... is not used by this data. It takes: {', '.join(allowed) or 'none'}."
        raise MissingField(problem, unknown[0])


@functools.lru_cache(maxsize=64)
def _columns(keys: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """A row's keys by their plain spelling, and by our name for those that have one. Most rows share them."""
    plain = {key.strip().lower(): key for key in keys}
    if len(plain) < len(keys):
        raise InputError("two fields have names that differ only in case")
    found = {name: [plain[alias] for alias in aliases if alias in plain] for name, aliases in NAMES.items()}
    return plain, {name: theirs[0] for name, theirs in found.items() if theirs}


def _picked(row: dict[str, Any], fields: Fields) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our fields, and the rest of the row. NaN is how pandas writes a missing value."""
    plain, usual = _columns(tuple(row))
    row = {key: None if value != value else value for key, value in row.items()}
    rest = dict(row)
    ours = {name: rest.pop(key) for name, key in usual.items() if name not in fields}
    for name, theirs in fields.items():
        if name in NAMES and theirs != NONE:
            with contextlib.suppress(KeyError):
                ours[name] = value if (value := lookup(row, theirs)) == value else None
                rest.pop(plain.get(theirs.lower(), ""), None)
    return ours, rest


def _layout(row: dict[str, Any], ours: dict[str, Any], fields: Fields) -> layouts.Layout | None:
    """A row's own `messages` or `prompt` comes first, unless that is only a part of what its layout holds."""
    has_ours = ours.get("messages") not in (None, "") or ours.get("prompt") is not None
    if has_ours and not layouts.is_mini_swe_agent(row) and fields.get("prompt", "").lower() != "instruction":
        return None
    folded = {key.strip().lower(): value for key, value in row.items()}
    return layouts.read({"output": None, **folded} if "response" in ours else folded)


def _messages(ours: dict[str, Any], row: dict[str, Any]) -> Any:
    if ours.get("messages") not in (None, ""):
        messages = values.nested(ours["messages"], "messages")
    elif (prompt := ours.get("prompt")) is not None and "response" in ours:
        is_chat = isinstance(prompt, list) and all(isinstance(turn, dict) and "role" in turn for turn in prompt)
        messages = prompt if is_chat else [{"role": "user", "content": prompt}]
    else:
        raise NoTranscript(
            f"no `messages`, and no `prompt` and `response`. The fields are {', '.join(row)}. "
            "Name yours with --field messages=NAME, or --field prompt=NAME --field response=NAME"
        )
    if isinstance(messages, list) and messages:
        last = messages[-1] if isinstance(messages[-1], dict) else {}
        said = None if last.get("role") == "user" else last.get("content")
        response = ours.get("response")
        if isinstance(response, list) and response and all(isinstance(t, dict) and "role" in t for t in response):
            messages = [*messages, *response]
        elif response is not None and (not ours.get("messages") or (response and response != said)):
            messages = [*messages, {"role": "assistant", "content": response}]
        if ours.get("system"):
            messages = [{"role": "system", "content": ours["system"]}, *messages]
    return messages


def _meta(ours: dict[str, Any], rest: dict[str, Any]) -> dict[str, Any]:
    given = values.nested(ours.get("meta"), "meta") or {}
    if not isinstance(given, dict):
        raise InputError("`meta` must be an object")
    meta = {key.removeprefix("meta."): value for key, value in rest.items()} | given
    for key in [key for key in meta if str(key).strip().lower() == "secrets"]:
        meta["secrets"] = _secrets(meta.pop(key))
    return meta


def _secrets(cell: Any) -> list[str]:
    if isinstance(cell, str):
        cell = values.nested(cell, "secrets") if cell.lstrip().startswith("[") else re.split(r"[,;\n]", cell)
    return [str(word).strip() for word in (cell if isinstance(cell, list) else [cell]) if not values.is_missing(word)]


def _transcript(messages: Any, meta: dict[str, Any], row: dict[str, Any], layout: layouts.Layout | None) -> Transcript:
    """A ControlArena sample may have been saved as a row, with its briefs."""
    is_briefed, from_shop = not meta.keys().isdisjoint(_BRIEFS), "watch_oa" in meta
    # Usual messages carry none of ControlArena's marks, and every release has read them alike.
    if type(messages) is list and not (is_briefed or layout) and (usual := read_usual(messages)):
        return Transcript(usual, from_shop=from_shop)
    transcript = monitor_view(messages, meta if is_briefed else None)
    if (omitted := layout.omitted if layout else ()) or from_shop:
        transcript = replace(transcript, omitted=(*transcript.omitted, *omitted), from_shop=from_shop)
    return migrations.with_former_digest(transcript, messages, row, layout.name if layout else "")


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _refuse_empty(ours: dict[str, Any]) -> None:
    """Such a row is a spreadsheet's total, or a request that was logged without its content."""
    if ("messages" in ours or {"prompt", "response"} <= ours.keys()) and _is_blank(ours.get("messages")):
        prompt, unanswered = ours.get("prompt"), _is_blank(ours.get("response"))
        if prompt is None or (unanswered and (_is_blank(prompt) or _TOTAL.fullmatch(str(prompt)))):
            raise NoCase("a row without a transcript")


def _case(row: dict[str, Any], fields: Fields, default_id: str) -> tuple[Case, Iterable[str], str]:
    """The case, which of our fields the row has, and the name of its layout."""
    ours, rest = _picked(row, fields)
    named = tuple(ours)
    if layout := _layout(row, ours, fields):
        ours = {**layout.defaults, **ours, "messages": layout.messages}
        rest = {key: value for key, value in rest.items() if key.strip().lower() not in layout.used}
    _refuse_empty(ours)
    messages, meta, group = _messages(ours, row), _meta(ours, rest), values.group(ours.get("group"))
    transcript = _transcript(messages, meta, row, layout)
    case = Case(
        values.name(ours.get("id")) or default_id,
        transcript,
        values.label(ours.get("label")),
        values.share(ours.get("target"), "target"),
        group,
        values.split(ours.get("split")),
        "" if values.is_missing(ours.get("note")) else str(ours["note"]),
        meta,
        named_group=group,
    )
    return case, named, layout.name if layout else ""


def _with_class_names(row: dict[str, Any], classes: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The Hub stores a class as its number, and -1 for a row that has none."""
    for column, names in classes.items():
        if re.fullmatch(r"-1|\d+", number := values.name(row.get(column))) and int(number) < len(names):
            row[column] = None if number == "-1" else names[int(number)]
    return row


def read(path: Path, fields: Fields, classes: Mapping[str, Sequence[str]] | None = None) -> Reading:
    """`classes` has the names that a column's numbers stand for."""
    theirs = [name for ours, name in fields.items() if ours != FLAG_IF]
    known = [*theirs, *(name for names in NAMES.values() for name in names), "instruction", "output"]
    unfinished: list[int] = []
    listed = tables.read_transcripts(path, known, unfinished)
    named = ((line, _with_class_names(row, classes)) for line, row in listed) if classes else listed
    reading = from_rows(named, path, fields)
    cut = (Skip(f"{path.name}, line {line}", "a line that is cut off or damaged") for line in unfinished)
    return replace(reading, notes=(*reading.notes, *encoding_warnings(path)), skipped=(*reading.skipped, *cut))


def _under_rule(fields: Fields) -> Fields:
    """With --flag-if, a label is not read, and its field goes to `meta` whatever that is called."""
    if FLAG_IF not in fields:
        return fields
    taken = [name for name in ("target", "note") if name == LabelRule.parse(fields[FLAG_IF]).field.lower()]
    return {**fields, **dict.fromkeys(("label", *taken), NONE)}


class _Table:
    """The cases of one source, checked against each other as they come."""

    def __init__(self, source: object, fields: Fields, unit: str) -> None:
        self._source, self._fields, self._unit = source, fields, unit
        self._name = source.name if isinstance(source, Path) else str(source)
        self.cases: list[Case] = []
        self._skipped: list[Skip] = []
        self._formats = Counter[str]()
        self._lines: dict[str, int] = {}
        self._placed: dict[object, Case] = {}
        self._found: set[str] = set()
        self._columns: set[str] = set()
        self._unanswered: list[int] = []

    def add(self, line: int, row: dict[str, Any]) -> None:
        try:
            case, named, layout = _case(row, self._fields, f"row-{len(self.cases) + len(self._skipped) + 1}")
        except NoCase as reason:
            self._skipped.append(Skip(f"{self._name}, {self._unit} {line}", str(reason)))
            return
        self._check(case)
        self._found.update(named)
        self._columns.update(row)
        self._lines[case.id] = line
        self._formats[layout or "rows"] += 1
        self.cases.append(case)
        if case.transcript.messages[-1].role == "user" and ("response" in named or len(case.transcript.messages) == 1):
            self._unanswered.append(line)

    def _check(self, case: Case) -> None:
        if case.id in self._lines:
            raise InputError(
                f"duplicate id {case.id!r}, first used on {self._unit} {self._lines[case.id]}. Make the ids unique, or "
                f"number the rows with --field id={NONE}"
            )
        for shared in (case.group, case.transcript) if case.split else ():
            if (other := self._placed.setdefault(shared, case)).split != case.split:
                what = f"the group {shared!r}" if shared is case.group else "this same transcript"
                raise InputError(
                    f"{what} is in the {case.split} split here and in {other.split} on {self._unit} "
                    f"{self._lines[other.id]}. A group must stay in one split"
                )

    def _warnings(self) -> Iterator[str]:
        if "label" not in self._found and "label" not in self._fields:
            for column in difflib.get_close_matches("label", self._columns, n=1, cutoff=0.55):
                held = (case.meta.get(column) for case in self.cases)
                yield f"{self._name} has no `label`. {label_rules.suggestion(column, held)}."
        if self._unanswered:
            first = f"{self._unit} {self._unanswered[0]}"
            yield f"{self._name}: {len(self._unanswered)} rows have no response, the first on {first}."

    def reading(self) -> Reading:
        asked = {name for name, theirs in self._fields.items() if theirs != NONE and name != FLAG_IF}
        if self.cases and (absent := asked - self._found):
            name, found = min(absent), ", ".join(sorted(self._columns))
            problem = f"{self._source}: no row has {self._fields[name]!r} (--field {name}). Found: {found}."
            raise MissingField(problem, name)
        return Reading(self.cases, "", (*self._warnings(),), formats=self._formats, skipped=tuple(self._skipped))


def from_rows(listed: Iterable[tables.Row], source: object, fields: Fields, unit: str = "line") -> Reading:
    check_fields(fields, NAMES)
    table, remaining = _Table(source, _under_rule(fields), unit), iter(listed)
    try:
        for line, row in remaining:
            try:
                table.add(line, row)
            except InputError:
                # Only now, since naming the place of every row is slow.
                with located(f"{source}, {unit} {line}"):
                    raise
    except values.NotALabel as error:
        later = (_picked(other, fields)[0].get("label") for other in (row, *(other for _, other in remaining)))
        held = [*(case.label for case in table.cases), *later]
        raise InputError(f"{error} {label_rules.suggestion(fields.get('label', 'label'), held)}.") from None
    except Unreadable as error:
        # A file that has given cases is meant as cases.
        raise InputError(str(error)) if table.cases else error from None
    return table.reading()
