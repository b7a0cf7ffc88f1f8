"""What a report says, apart from how it is shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor_lab.analysis.wording import Table

Picture = tuple[Callable[..., Any], Any]
"""A function from `plots`, and its DataFrame."""


@dataclass(frozen=True)
class Mistake:
    heading: str
    transcript: str
    reasoning: str = ""


@dataclass(frozen=True)
class Shaded:
    """A stretch of a prompt. `effect` is the AUROC lost without it; None if that was not measured."""

    text: str
    effect: float | None = None
    removed: bool = False
    label: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    warnings: Sequence[str] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    details: Sequence[Table] = ()
    diff: Sequence[str] = ()
    shaded: Sequence[Shaded] = ()
    cost: Table | None = None
    mistakes: Mapping[str, Sequence[Mistake]] = field(default_factory=dict)
