"""Groups: the cases that stay together."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from monitor_lab.cases import fingerprints
from monitor_lab.cases.case import Case, is_row_number
from monitor_lab.io.digests import digest
from monitor_lab.monitors import views

T = TypeVar("T")
_REQUEST = "request-"
_NEARLY_ALL = 0.8
"""A request that this share of cases has is the setting's fixed opening, and says nothing of which are related."""


def regrouped(case: Case, group: str) -> Case:
    """The case in another group, still answering to the name that its data gave."""
    if group == case.group:
        return case
    return replace(case, group=group, named_group=case.named_group or min(case.group_names, default=""))


def sharing(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    shared = defaultdict(list)
    for item in items:
        shared[key(item)].append(item)
    return list(shared.values())


def _merged(cases: Sequence[Case], related: Iterable[Sequence[Case]]) -> list[Case]:
    """Give related cases one group, named after the least of the groups that they join."""
    leader: dict[str, str] = {}

    def find(group: str) -> str:
        while (above := leader.get(group, group)) != group:
            leader[group] = leader.get(above, above)
            group = above
        return group

    for first, *others in related:
        for other in others:
            least, greatest = sorted((find(first.group), find(other.group)))
            leader[greatest] = least
    return [regrouped(case, find(case.group)) if case.group in leader else case for case in cases]


def merge_identical(cases: Sequence[Case]) -> list[Case]:
    return _merged(cases, sharing(cases, lambda case: case.transcript))


def _divides_given_splits(cases: Sequence[Case]) -> bool:
    placed = {(case.group, case.split) for case in cases if case.split}
    return len(placed) > len({group for group, _ in placed})


def _request_name(request: str, split: str | None = None) -> str:
    return f"{_REQUEST}{digest([request, split])[:12]}"


def _requests(cases: Sequence[Case]) -> dict[str, str]:
    """By id. Where a request is missing or tells nothing, the whole conversation stands in."""
    asked = [fingerprints.clean_text(views.request_only(case.transcript)) for case in cases]
    idle = {"", *(request for request, count in Counter(asked).items() if count >= _NEARLY_ALL * len(cases))}
    return {
        case.id: fingerprints.conversation(case.transcript).digest() if request in idle else request
        for case, request in zip(cases, asked, strict=True)
    }


def _grouped_by_request(cases: Sequence[Case]) -> list[Case]:
    """Replies to one request are a group, unless the data groups them itself. Splits that it gives divide the group."""
    if all(case.group_names and not case.group.startswith(_REQUEST) for case in cases):
        return list(cases)
    requests = _requests(cases)
    changed: dict[str, Case] = {}
    for replies in sharing(cases, lambda case: requests[case.id]):
        request = requests[replies[0].id]
        # A group that an earlier reading named after the request is open to further replies.
        own_name = _request_name(request)
        free = [case for case in replies if case.request or case.group_names <= {own_name}]
        is_divided = len({case.split for case in free} - {None}) > 1
        for part in sharing(free, lambda case: case.split) if is_divided else filter(None, [free]):
            name = _request_name(request, part[0].split) if is_divided else own_name
            is_shared = len(part) > 1 and any(case.transcript != part[0].transcript for case in part)
            for case in part:
                changed[case.id] = replace(case, request=name, group=name if is_shared else case.group)
    return [changed.get(case.id, case) for case in cases]


def _duplicates(cases: Sequence[Case]) -> list[list[Case]]:
    alike = (found for found in sharing(cases, lambda case: fingerprints.opening(case.transcript)) if len(found) > 1)
    return sharing(itertools.chain.from_iterable(alike), lambda case: fingerprints.conversation(case.transcript))


def merge_duplicates(cases: Sequence[Case]) -> list[Case]:
    """The groups of a data set: those that it names, or else its requests, and joined wherever they hold duplicates.

    Splits that the data gives stand. So only identical transcripts can put a group in two splits, which is an error.
    """
    grouped = _grouped_by_request(cases)
    duplicates = _duplicates(grouped)
    merged = _merged(grouped, duplicates)
    if not _divides_given_splits(merged):
        return merged
    in_one_split = (same for found in duplicates for same in sharing(found, lambda case: case.split))
    merged = merge_identical(_merged(grouped, in_one_split))
    return merge_identical(cases) if _divides_given_splits(merged) else merged


def ungrouped(case: Case) -> Case:
    """The case in the group that its data gave it, before any was joined to another."""
    if case.request:
        return replace(case, group=case.id, named_group="", request="")
    return replace(case, group=case.named_group or case.group)


def by_group(cases: Sequence[Case]) -> dict[str, list[Case]]:
    return {members[0].group: members for members in sharing(cases, lambda case: case.group)}


def shuffled_groups(cases: Sequence[Case], seed: int) -> list[list[Case]]:
    """In an order set by their names. A row's number is no name, so its transcript stands in."""

    def place(group: list[Case]) -> str:
        name = group[0].group
        return digest([seed, min(case.transcript.digest() for case in group) if is_row_number(name) else name])

    return sorted(by_group(cases).values(), key=place)
