"""A user's own metric: a function of (case, judgement), or one written for `dspy.GEPA`."""

import functools
import inspect
import itertools
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, SupportsFloat

from monitor_lab.cases.case import Case
from monitor_lab.errors import InputError, LabError
from monitor_lab.io.digests import digest, file_digest
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.question import Question


def metric_name(metric: str | Callable[..., Any]) -> str:
    if isinstance(metric, str):
        return metric
    named: Any = metric if hasattr(metric, "__qualname__") else type(metric)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class Verdict:
    value: float
    feedback: str


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


def _constants(values: Iterable[Any]) -> list[Any]:
    """Other objects have no text that stays the same from one process to the next."""
    return [value for value in values if isinstance(value, str | int | float)]


def _hash_of(function: Callable[..., Any]) -> str:
    """Of its file or, as in a notebook, of its code, and of the numbers and names that are bound to it."""
    if isinstance(function, functools.partial):
        bound = _constants([*function.args, *itertools.chain(*function.keywords.items())])
        return digest([metric_name(function.func), _hash_of(function.func), bound])
    if (code := getattr(function, "__code__", None)) is None:
        own = _constants(getattr(function, "__dict__", {}).values())
        return digest(own) if own else ""
    compiled = digest([code.co_code.hex(), code.co_names, [c for c in code.co_consts if not inspect.iscode(c)]])
    source = file_digest(Path(code.co_filename)) if Path(code.co_filename).is_file() else compiled
    if function.__qualname__ == code.co_name != "<lambda>":
        return source
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return digest([source, code.co_firstlineno, code.co_code.hex(), _constants([*code.co_consts, *enclosed])])


@dataclass(frozen=True)
class CustomMetric:
    name: str
    function: Callable[..., Any]
    for_gepa: bool

    @classmethod
    def checked(cls, metric: str | Callable[..., Any], case: Case, question: Question) -> Self:
        # The `monitor-lab` script, unlike `python -m`, does not look in the current folder.
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            function = pkgutil.resolve_name(metric) if isinstance(metric, str) else metric
            gepas_names = "pred_name" in inspect.signature(function).parameters
            custom = cls(
                metric_name(metric), function, gepas_names or (_takes(function, 5) and not _takes(function, 2))
            )
            custom(case, Judgement("ok", 0.5, 0.5, answer=next(iter(question.scale))))
        except Exception as error:
            raise InputError(
                f"Cannot use --metric {metric_name(metric)}, a function of (case, judgement) or of GEPA's five "
                f"arguments: {error}"
            ) from None
        return custom

    @property
    def source_hash(self) -> str:
        return _hash_of(self.function)

    def _call(self, case: Case, judgement: Judgement) -> Any:
        if not self.for_gepa:
            return self.function(case, judgement)
        from monitor_lab.optimize.program import dspy

        gold = dspy.Example(**case.to_json() | {"note": case.note, "meta": dict(case.meta)}).with_inputs("messages")
        return self.function(gold, dspy.Prediction(**asdict(judgement)), None, None, None)

    def __call__(self, case: Case, judgement: Judgement) -> Verdict:
        try:
            said = self._call(case, judgement)
        except Exception as error:
            raise LabError(f"The metric {self.name} failed on case {case.id}: {error!r}") from error
        if isinstance(said, Mapping):
            value, feedback = said.get("score"), said.get("feedback")
        else:
            value, feedback = getattr(said, "score", said), getattr(said, "feedback", None)
        if not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
            raise LabError(f"The metric {self.name} gave {value!r} for case {case.id}; it must be from 0 to 1.")
        return Verdict(float(value), str(feedback or ""))
