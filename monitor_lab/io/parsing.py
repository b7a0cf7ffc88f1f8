"""JSON and YAML, read strictly, with errors that say where."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jiter
import yaml

from monitor_lab.errors import InputError
from monitor_lab.io.text import Unreadable, read_text

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_DEPTH = 100


class NotJson(Unreadable):
    """Its syntax is wrong, as when it was cut off."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"the key {next(n for n in value if names.count(n) > 1)!r} appears twice in one object")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _decoded(text: str) -> Any:
    """jiter is twice as fast. The standard library says better what is wrong, and takes half a surrogate pair."""
    try:
        return jiter.from_json(text.encode(), cache_mode="keys", catch_duplicate_keys=True)
    except ValueError:
        return _DECODER.decode(text)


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
        value = _decoded(text)
        may_be_deep = len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH
        if may_be_deep and isinstance(value, dict | list) and _too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        at = line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise NotJson(f"{source}, line {at}: not valid JSON ({error.msg}, column {error.colno}).") from None
    except RecursionError:
        raise Unreadable(f"{source}, line {line}: nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except ValueError as error:
        raise Unreadable(f"{source}, line {line}: {error}.") from None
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


def problems(error: "ValidationError") -> list[tuple[str, str]]:
    """Each fault as the dotted name of its field and a plain message."""
    return [
        (
            ".".join(map(str, fault["loc"])),
            "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "),
        )
        for fault in error.errors()
    ]
