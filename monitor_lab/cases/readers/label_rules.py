"""`--flag-if`: labels from named classes or from grades."""

import difflib
import operator
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from monitor_lab.cases.case import Case, Dataset, field_of
from monitor_lab.cases.readers import values
from monitor_lab.cases.readers.reading import MissingField, some
from monitor_lab.errors import InputError

FLAG_IF = "flag_if"
"""The rule travels to the readers under this name among the fields, since it too says where the label is."""
_RULE = re.compile(r"([^<>=!]+)(>=|<=|==?|>|<)(.+)", re.DOTALL)
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_VALUES_SHOWN = 12


class NoneFlagged(InputError):
    """No case has any of the rule's classes."""


def _grade(value: Any) -> float | None:
    try:
        return values.number(value, "grade")
    except InputError:
        return None


def _class(value: Any) -> str:
    """1, 1.0 and true are one class, and so are Refused and refused."""
    text = str(value).strip().casefold()
    grade = _grade({"true": 1, "false": 0}.get(text, text))
    return text if grade is None else f"{grade:.15g}"


def _members(value: Any) -> list[Any]:
    """A case may have several classes. `none` is a class, as in a column of harms."""
    listed = value if isinstance(value, list) else [value]
    return [item for item in listed if not values.is_missing(item) or (item and _class(item) == "none")]


@dataclass(frozen=True)
class LabelRule:
    field: str
    sign: str
    operand: str

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _RULE.fullmatch(text.strip())
        if not found or (found[2] in _COMPARISONS and _grade(found[3]) is None):
            raise InputError(
                f"--flag-if {text}: write FIELD=A,B for classes, or 'FIELD>=N' for grades, in quotes so that the "
                "shell leaves > alone."
            )
        return cls(found[1].strip(), found[2], found[3].strip())

    @property
    def classes(self) -> set[str]:
        return {_class(name) for name in self.operand.split(",") if name.strip()}

    def _label(self, value: Any, classes: set[str]) -> int | None:
        if self.sign not in _COMPARISONS:
            members = _members(value)
            return int(not classes.isdisjoint(map(_class, members))) if members or value == [] else None
        grade = values.number(value, self.field)
        return None if grade is None else int(_COMPARISONS[self.sign](grade, _grade(self.operand) or 0.0))

    def _relabelled(self, case: Case, value: Any, classes: set[str]) -> Case:
        try:
            label = self._label(value, classes)
        except InputError as error:
            raise InputError(
                f"--flag-if: in the case {case.id}, {error}. For classes, write {self.field}=A,B."
            ) from None
        # A target that came with another label is about that label. A row's own label was left unread.
        of_another_label = case.label is not None or (label is not None and case.target == 1 - label)
        return replace(case, label=label, target=None if of_another_label else case.target)

    def applied(self, dataset: Dataset) -> Dataset:
        """A case without the field is unlabelled."""
        found = [field_of(case, self.field) for case in dataset.cases]
        if found and not any(map(_members, found)):
            names = sorted({str(key) for case in dataset.cases for key in case.meta})
            problem = f"--flag-if: no case of {dataset.name} has {self.field!r}. Its fields: {some(names, 30)}."
            raise MissingField(problem, FLAG_IF)
        classes = self.classes
        cases = [self._relabelled(case, value, classes) for case, value in zip(dataset.cases, found, strict=True)]
        unused = () if self.sign in _COMPARISONS or not cases else self._unused(found, dataset.name)
        return replace(dataset, cases=cases, notes=(*dataset.notes, *unused))

    def _unused(self, found: list[Any], name: str) -> list[str]:
        """A misspelt class would pass for benign, so one that is close to another is refused."""
        held = {_class(member) for value in found for member in _members(value)}
        if not (unused := sorted(self.classes - held)):
            return []
        problem = (
            f"--flag-if: no case of {name} has {self.field}={unused[0]}. It has {some(sorted(held), _VALUES_SHOWN)}."
        )
        if held.isdisjoint(self.classes):
            raise NoneFlagged(problem)
        if any(difflib.get_close_matches(u, held - self.classes) for u in unused):
            raise InputError(problem)
        return [problem]


def suggestion(field: str, found: Iterable[Any]) -> str:
    """How to take labels from a field that holds these values."""
    counted = Counter(str(member).strip() for value in found for member in _members(value))
    if all(map(values.is_label, counted)):
        return f"Try --field label={shlex.quote(field)}"
    grades = [grade for grade in map(_grade, counted) if grade is not None]
    if len(grades) == len(counted) > 2:
        rule = shlex.quote(f"{field}>=N")
        return f"`{field}` holds grades from {min(grades):g} to {max(grades):g}. Say which to flag: --flag-if {rule}"
    names = [name[:40] for name, _ in counted.most_common()]
    return f"`{field}` holds {some(names, _VALUES_SHOWN)}. Say which to flag: --flag-if {shlex.quote(f'{field}=A,B')}"
