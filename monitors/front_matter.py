"""The settings at the top of a prompt file."""

import math
import re
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, field_validator

from monitor_lab.monitors.errors import InputError
from monitor_lab.monitors.views import VIEWS

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_MAX_CHARACTERS = 20_000
_CLIP = 1e-6
Share = Annotated[float, Field(ge=0, le=1)]


def logit(score: float) -> float:
    clipped = min(max(score, _CLIP), 1 - _CLIP)
    return math.log(clipped / (1 - clipped))


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    slope: FiniteFloat
    intercept: FiniteFloat

    def apply(self, score: float) -> float:
        return 1 / (1 + math.exp(min(700.0, -(self.slope * logit(score) + self.intercept))))


class Fitted(BaseModel):
    """Where a monitor's wording, calibration and threshold came from."""

    model_config = ConfigDict(frozen=True, extra="allow")
    model: str | None = None
    data: str | None = None
    split_seed: int | None = None
    holdout: str | None = None
    tested_elsewhere: bool = False
    supervised: bool = False
    false_positive_rate: Share | None = None
    threshold_kind: Literal["estimate", "conformal"] | None = None


class FrontMatter(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    view: str = "full"
    scale: dict[str, Share] = Field(default_factory=lambda: {str(digit): digit / 9 for digit in range(10)})
    reply: Literal["answer", "reasoned"] = "answer"
    layout: Literal["instructions-first", "case-first"] = "instructions-first"
    calibration: Calibration | None = None
    threshold: Share | None = None
    fitted: Fitted | None = None

    @field_validator("view")
    @classmethod
    def _known_view(cls, view: str) -> str:
        if view not in VIEWS:
            raise ValueError(f"use one of {', '.join(VIEWS)}")
        return view

    @field_validator("scale")
    @classmethod
    def _usable_scale(cls, scale: dict[str, float]) -> dict[str, float]:
        if len(set(scale.values())) < 2:
            raise ValueError("give at least two answers with different values")
        if len({answer.casefold() for answer in scale}) < len(scale):
            raise ValueError("two answers differ only in case")
        if not all(re.fullmatch(r"\w([\w .-]*\w)?", answer) for answer in scale):
            raise ValueError("an answer must be a word or a number")
        return scale


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, so `no` stays `no`, and refuses aliases and repeated keys."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not allowed")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError("a key appears twice")
        return mapping


def problems(error: ValidationError) -> list[tuple[str, str]]:
    """Each fault as the dotted name of its field and a plain message."""
    return [
        (
            ".".join(map(str, fault["loc"])),
            "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "),
        )
        for fault in error.errors()
    ]


def split(text: str, source: object) -> tuple[FrontMatter, str]:
    """A prompt file's settings and its body."""
    block = _BLOCK.match(text)
    if block is None:
        if re.match(r"\s*---[ \t]*\n", text):
            raise InputError(f"{source}, line 1: the front matter is never closed. End it with a line of ---.")
        return FrontMatter(), text
    if len(block[1]) > _MAX_CHARACTERS:
        raise InputError(f"{source}: the front matter is over the limit of {_MAX_CHARACTERS:,} characters.")
    try:
        given = yaml.load("\n" + block[1], _TextLoader) or {}
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise InputError(f"{source}: the front matter is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(given, dict):
        raise InputError(f"{source}, line 2: the front matter must be `key: value` lines.")
    try:
        settings = FrontMatter.model_validate({k: None if v in ("null", "~") else v for k, v in given.items()})
    except ValidationError as error:
        name, problem = problems(error)[0]
        line = next((n for n, row in enumerate(text.split("\n"), 1) if row.startswith(name.split(".")[0])), 2)
        keys = f" The keys are {', '.join(FrontMatter.model_fields)}." if problem == "unknown key" else ""
        raise InputError(f"{source}, line {line}: {name}: {problem}.{keys}") from None
    return settings, text[block.end() :]


def join(settings: FrontMatter, body: str) -> str:
    written = settings.model_dump(include=set(FrontMatter.model_fields), exclude_defaults=True)
    block = yaml.safe_dump({"view": settings.view, **written}, sort_keys=False, allow_unicode=True)
    return f"---\n{block}---\n{body}\n"
