"""Flags from a settings class, so that the command line and the Python API cannot drift apart."""

import argparse
import typing
from collections.abc import Collection
from typing import Any

from monitor_lab.runs.settings.base import Settings


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings], positional: Collection[str] = ()) -> None:
    """A flag that is not given stays absent, so the settings supply the default and do the checking."""
    for name, field in settings.model_fields.items():
        shown = f" (default: {field.default})" if field.default and not field.is_required() else ""
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": f"{field.description}{shown}"}
        if name in positional:
            parser.add_argument(name, nargs="?", metavar=field.title, **options)
            continue
        if field.annotation is bool:
            options["action"] = "store_true"
        elif typing.get_origin(field.annotation) is tuple:
            options |= {"action": "append", "metavar": field.title, "help": f"{field.description} (repeatable)"}
        elif field.title:
            options |= {"metavar": field.title, "required": field.is_required()}
        else:
            options["choices"] = typing.get_args(typing.get_args(field.annotation)[0])
        action = parser.add_argument(f"--{name.replace('_', '-')}", **options)
        if any(word in (field.title or "") for word in ("PATH", "FILE", "DIR", "DATA", "MONITOR")):
            action.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}  # type: ignore[attr-defined]
