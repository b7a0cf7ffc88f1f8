"""What a reader gives: cases, and an account of what it read and skipped."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from monitor_lab.cases.case import Case, Dataset
from monitor_lab.errors import InputError


@dataclass(frozen=True)
class Skip:
    """A file, row or sample that gave no case."""

    name: str
    reason: str
    """The same words for all that were skipped alike, so that they can be counted."""


@dataclass(frozen=True)
class Reading(Dataset):
    formats: Mapping[str, int] = field(default_factory=dict)
    """How many cases each format gave."""
    skipped: tuple[Skip, ...] = ()


def as_reading(dataset: Dataset, format_name: str) -> Reading:
    """Under `format_name`, unless it already names its formats."""
    reading = dataset if isinstance(dataset, Reading) else Reading(dataset.cases, dataset.name, dataset.notes)
    return reading if reading.formats else replace(reading, formats={format_name: len(reading.cases)})


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def by_reason(skipped: Iterable[Skip]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for skip in skipped:
        names[skip.reason].append(skip.name)
    return names


def skip_warnings(skipped: Iterable[Skip]) -> Iterator[str]:
    for reason, names in by_reason(skipped).items():
        yield f"Skipped {len(names):,} ({reason}): {some(names)}."


def joined(parts: Mapping[str, Reading]) -> Reading:
    """Several files as one data set. If ids recur, each gets its file's name; groups that the data names are shared."""
    ids = [case.id for part in parts.values() for case in part.cases]
    recurring = len(set(ids)) < len(ids)

    def renamed(case: Case, prefix: str) -> Case:
        return replace(
            case, id=f"{prefix}/{case.id}", group=case.group if case.group_names else f"{prefix}/{case.group}"
        )

    formats = Counter[str]()
    for part in parts.values():
        formats.update(part.formats)
    return Reading(
        [renamed(case, prefix) if recurring else case for prefix, part in parts.items() for case in part.cases],
        " + ".join(part.name for part in parts.values()),
        tuple(dict.fromkeys(note for part in parts.values() for note in part.notes)),
        formats=dict(+formats),
        skipped=tuple(skip for part in parts.values() for skip in part.skipped),
    )


class MissingField(InputError):
    """The data lacks what --field or --flag-if names. `ours` is that flag's key among the fields."""

    def __init__(self, message: str, ours: str) -> None:
        super().__init__(message)
        self.ours = ours
