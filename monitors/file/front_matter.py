"""The settings at the top of a prompt file."""

import re
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
)

from monitor_lab.errors import InputError
from monitor_lab.io.parsing import parse_yaml, problems
from monitor_lab.monitors.calibration import Calibration
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.question import QuestionSettings, View
from monitor_lab.monitors.readout.linear_probe import LinearProbe
from monitor_lab.monitors.scale import Share

_BLOCK = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$\n?", re.DOTALL | re.MULTILINE)
_MAX_CHARACTERS = 4_000_000
_NULL = ("null", "~")


def _usable_name(name: str) -> str:
    if name.splitlines() != [name.strip()]:
        raise ValueError("a question's name must be one line, with no space around it")
    return name


class QuestionKeys(QuestionSettings):
    """An entry under `questions`. Only the keys that it sets override the monitor's."""

    weight: float = Field(default=1.0, ge=0)
    calibration: Calibration | None = None


class FrontMatter(QuestionSettings):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)
    goal: str | None = None
    try_views: tuple[View, ...] = ()
    questions: dict[Annotated[str, AfterValidator(_usable_name)], QuestionKeys] = Field(default={})
    calibration: Calibration | None = None
    threshold: Share | None = None
    fitted: Fitted | None = None
    linear_probe: dict[str, LinearProbe] | None = None
    """By question."""

    @field_validator("questions", mode="before")
    @classmethod
    def _bare_names(cls, entries: Any) -> Any:
        """A question without keys of its own may be given by its name alone."""
        if isinstance(entries, list) and all(isinstance(name, str) for name in entries):
            if len(set(entries)) < len(entries):
                raise ValueError("a name appears twice")
            return {name: {} for name in entries}
        if isinstance(entries, dict):
            return {name: {} if keys in ("", *_NULL, None) else _with_nulls(keys) for name, keys in entries.items()}
        return entries

    @field_serializer("questions")
    def _own_keys(self, entries: dict[str, QuestionKeys]) -> dict[str, dict[str, Any]]:
        return {name: keys.model_dump(mode="json", exclude_unset=True) for name, keys in entries.items()}

    @field_validator("questions")
    @classmethod
    def _some_weight(cls, entries: dict[str, QuestionKeys]) -> dict[str, QuestionKeys]:
        if entries and not any(keys.weight for keys in entries.values()):
            raise ValueError("give at least one question a weight above 0")
        return entries


_KEYS = tuple(FrontMatter.model_fields)


def _with_nulls(keys: Any) -> Any:
    """Scalars are read as text, so that `no` stays an answer. Only a key's whole value can be null."""
    return {key: None if value in _NULL else value for key, value in keys.items()} if isinstance(keys, dict) else keys


def refuse_misplaced(text: str, source: object) -> None:
    """Settings that do not open the file would be sent to the judge as prose, and have no effect."""
    if _BLOCK.match(text):
        return
    key = rf"[ \t]*(?:{'|'.join(_KEYS)})[ \t]*:"
    found = re.search(rf"^---[ \t]*\n(?:[ \t]*(?:#.*)?\n){{0,20}}{key}|\A\s*{key}", text, re.MULTILINE)
    if found and _BLOCK.match(f"---\n{text[found.end() :]}"):
        line = 1 + text.count("\n", 0, found.start())
        raise InputError(
            f"{source}, line {line}: this looks like front matter, which must open the file with a line of ---. "
            "Move any text above it into the instructions below."
        )
    if re.match(rf"\s*(?!---\s)(?:[^\w\n]+\n\s*)?(?:{'|'.join(_KEYS)})[ \t]*[:=]", text):
        raise InputError(
            f"{source}, line 1: this looks like front matter, but it would be sent to the judge. Write `key: value` "
            "lines between two lines of exactly three hyphens (---)."
        )


def split(text: str, source: object) -> tuple[FrontMatter, str]:
    """A prompt file's settings and its body."""
    block = _BLOCK.match(text)
    if block is None:
        if re.match(r"\s*---[^\S\n]*\n", text):
            raise InputError(f"{source}, line 1: the front matter is never closed. End it with a line of ---.")
        return FrontMatter(), text
    if len(block[1]) > _MAX_CHARACTERS:
        raise InputError(f"{source}: the front matter is over the limit of {_MAX_CHARACTERS:,} characters.")
    given = parse_yaml("\n" + block[1], source) or {}
    if not isinstance(given, dict):
        raise InputError(f"{source}, line 2: the front matter must be `key: value` lines.")
    try:
        settings = FrontMatter.model_validate(_with_nulls(given))
    except ValidationError as error:
        name, problem = problems(error)[0]
        line = next((n for n, row in enumerate(text.split("\n"), 1) if row.startswith(name.split(".")[0])), 2)
        known = QuestionKeys.model_fields if name.startswith("questions.") else _KEYS
        keys = f" The keys are {', '.join(known)}." if problem == "unknown key" else ""
        raise InputError(f"{source}, line {line}: {name}: {problem}.{keys}") from None
    return settings, text[block.end() :]


def join(settings: FrontMatter, body: str) -> str:
    written = settings.model_dump(
        mode="json", exclude_defaults=True, exclude=None if settings.questions else {"questions"}
    )
    if "answer_label" in written:
        # Alone, that key would be read as `reply: reasoned`.
        written["reply"] = settings.reply
    block = yaml.safe_dump({"view": settings.view, **written}, sort_keys=False, allow_unicode=True)
    return f"---\n{block}---\n{body}\n"
