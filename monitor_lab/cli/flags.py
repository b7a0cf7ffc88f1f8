"""Flags from a settings class, so that the command line and the Python API cannot drift apart.

pydantic-settings does not fit: it splits a value at its commas.
"""

import argparse
import typing
from collections.abc import Collection
from typing import Any

from pydantic.fields import FieldInfo

from monitor_lab.runs.settings.base import Settings, takes_a_path
from monitor_lab.runs.settings.data import DataSettings
from monitor_lab.runs.settings.judge import JudgeSettings, ReflectionSettings
from monitor_lab.runs.settings.scoring import RunSettings

_FIRST = "run data monitor model base_url reflection_model budget max_cost dry_run out overwrite".split()
_GROUPS: dict[str, type[Settings]] = {
    "reading the data": DataSettings,
    "the judge and its cost": JudgeSettings,
    "the reflection model": ReflectionSettings,
    "splits, threshold and metrics": RunSettings,
}
_START, _OWN = "start with these", "more for this command"
_UNGROUPED_UP_TO = 12


def _group_of(name: str, settings: type[Settings]) -> str:
    """A flag stands with the others of the class that declares it."""
    if name in _FIRST:
        return _START
    declaring = (title for title, base in _GROUPS.items() if issubclass(settings, base) and name in base.model_fields)
    return next(declaring, _OWN)


def _repeats(field: FieldInfo) -> bool:
    marks = field.json_schema_extra
    return typing.get_origin(field.annotation) is tuple or (isinstance(marks, dict) and bool(marks.get("repeatable")))


def _options(field: FieldInfo) -> dict[str, Any]:
    """A flag that is not given stays absent, so the settings supply the default and do the checking."""
    shown = f" (default: {field.default})" if field.default and not field.is_required() else ""
    described = f"{field.description}{' (repeatable)' if _repeats(field) else shown}".replace("%", "%%")
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": described}
    if field.annotation is bool:
        return options | {"action": "store_true"}
    if _repeats(field):
        return options | {"action": "append", "metavar": field.title}
    if field.title:
        return options | {"metavar": field.title, "required": field.is_required()}
    is_optional = typing.get_origin(field.annotation) is not typing.Literal
    choices = typing.get_args(typing.get_args(field.annotation)[0] if is_optional else field.annotation)
    return options | {"choices": choices, "required": field.is_required()}


def _add_positional(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    options = {key: _options(field)[key] for key in ("default", "help", "metavar")}
    if _repeats(field):
        parser.add_argument(name, nargs="*", action="extend", **options)
        parser.add_argument(f"--{name}", action="append", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    else:
        parser.add_argument(name, nargs=None if field.is_required() else "?", **options)


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings], positional: Collection[str] = ()) -> None:
    fields = settings.model_fields
    names, groups = sorted(fields, key=lambda name: name == "overwrite"), {}
    if len(fields) > _UNGROUPED_UP_TO:
        names.sort(key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST))
        groups = {title: parser.add_argument_group(title) for title in (_START, _OWN, *_GROUPS)}
        given = (("{}" if fields[name].is_required() else "[{}]").format(fields[name].title) for name in positional)
        parser.usage = " ".join(["%(prog)s", *given, "[options]"])
    for name in names:
        if name in positional:
            _add_positional(parser, name, fields[name])
            continue
        group = groups.get(_group_of(name, settings), parser)
        action = group.add_argument(f"--{name.replace('_', '-')}", **_options(fields[name]))
        if takes_a_path(fields[name]):
            action.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}  # type: ignore[attr-defined]
