"""Train, validation and test splits that depend on the data and the split seed alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from monitor_lab.cases.case import SPLITS, Case, field_of
from monitor_lab.errors import InputError
from monitor_lab.files import digest

_SHARES = {"train": 0.4, "val": 0.3, "test": 0.3}


def merge_twins(cases: Sequence[Case]) -> list[Case]:
    """Give cases with identical transcripts one group, named after the least of the groups that they join."""
    leader: dict[str, str] = {}

    def find(group: str) -> str:
        while (above := leader.get(group, group)) != group:
            leader[group] = leader.get(above, above)
            group = above
        return group

    first_seen: dict[object, str] = {}
    for case in cases:
        least, greatest = sorted((find(first_seen.setdefault(case.transcript, case.group)), find(case.group)))
        if least != greatest:
            leader[greatest] = least
    return [case if find(case.group) == case.group else replace(case, group=find(case.group)) for case in cases]


def shuffled_groups(cases: Sequence[Case], seed: int) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    return [groups[name] for name in sorted(groups, key=lambda name: digest([seed, name]))]


def _deal(groups: list[list[Case]], splits: Sequence[str]) -> dict[str, str]:
    """Each group to the split that is furthest below its share of the group's classes."""
    held: Counter[tuple[str, int | None]] = Counter()
    dealt = {}
    for group in sorted(groups, key=len, reverse=True):
        labels = Counter(case.label for case in group)
        if len(labels) > 1:
            del labels[None]
        totals = {label: sum(held[name, label] for name in splits) + count for label, count in labels.items()}
        loads = [sum(n * held[name, label] / totals[label] ** 2 for label, n in labels.items()) for name in splits]
        _, _, split = min(
            (load / _SHARES[name], SPLITS.index(name), name) for load, name in zip(loads, splits, strict=True)
        )
        held.update({(split, label): count for label, count in labels.items()})
        dealt[group[0].group] = split
    return dealt


def assign(cases: Sequence[Case], seed: int, splits: Sequence[str] = SPLITS) -> list[Case]:
    """Keep the given splits, and deal the other groups among the splits that have no case yet.

    Data that comes as train and test alone gives part of its training groups to validation.
    """
    given = {case.group: case.split for case in cases if case.split}
    open_splits = [name for name in splits if name not in given.values()] or list(splits)
    free = [case for case in cases if case.group not in given]
    if not free and "val" in open_splits and "val" not in given.values():
        free, open_splits = [case for case in cases if given[case.group] == "train"], ["train", "val"]
    chosen = given | _deal(shuffled_groups(free, seed), open_splits)
    return [replace(case, split=chosen[case.group]) for case in cases]


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def hold_out(cases: Sequence[Case], holdout: str, seed: int) -> list[Case]:
    """Make the cases with FIELD=VALUE the test split.

    A group is still never divided, so the other cases of a tested group get no split. Where that would leave
    little to train on, as when every input was run on every checkpoint, half of the mixed groups are tested and
    the other half lose their held-out cases.
    """
    name, equals, value = holdout.partition("=")
    if not equals:
        raise InputError(f"--holdout takes FIELD=VALUE, such as suite=slack, not {holdout!r}.")
    held = {case.id for case in cases if _spelled(field_of(case, name)) == value}
    if not held or len(held) == len(cases):
        values = sorted({_spelled(found) for case in cases if (found := field_of(case, name)) is not None})
        fields = sorted({key for case in cases for key in case.meta})
        hint = f"Its values are {', '.join(values[:20])}" if values else f"The fields are {', '.join(fields) or 'none'}"
        raise InputError(f"--holdout {holdout} matches {'every' if held else 'no'} case. {hint}.")
    tested = {case.group for case in cases if case.id in held}
    others = [case for case in cases if case.id not in held]
    if sum(case.group not in tested for case in others) < len(others) / 2:
        mixed = shuffled_groups([case for case in others if case.group in tested], seed)
        tested -= {group[0].group for group in mixed[::2]}
    rest = [case for case in others if case.group not in tested]
    chosen = {case.id: case.split for case in without_test(rest, seed)}
    chosen |= {case.id: "test" for case in cases if case.id in held and case.group in tested}
    cases = [replace(case, split=chosen.get(case.id)) for case in cases]
    if len(tested) > 1:
        return cases
    # One group, such as one trigger, would allow no interval. Its distinct transcripts become the groups.
    return [replace(c, group=f"{c.group}/{c.transcript.digest()[:8]}") if c.split == "test" else c for c in cases]


def split(cases: Sequence[Case], seed: int, holdout: str | None = None) -> list[Case]:
    return hold_out(cases, holdout, seed) if holdout else assign(cases, seed)


def without_test(cases: Sequence[Case], seed: int) -> list[Case]:
    """Split cases into train and validation only, because the test split comes from elsewhere."""
    return assign([replace(c, split=None) if c.split == "test" else c for c in cases], seed, ("train", "val"))


def with_test_data(cases: Sequence[Case], test_cases: Sequence[Case], seed: int) -> list[Case]:
    """Test on other data. A group with a transcript that is also in the test data gets no split."""
    tested = {case.transcript for case in test_cases}
    tainted = {case.group for case in cases if case.transcript in tested}
    rest = without_test([case for case in cases if case.group not in tainted], seed)
    aside = [replace(case, split=None) for case in cases if case.group in tainted]
    return [*rest, *aside, *(replace(c, id=f"test/{c.id}", group=f"test/{c.group}", split="test") for c in test_cases)]


def labelled(cases: Sequence[Case], split: str) -> list[Case]:
    return [case for case in cases if case.split == split and case.label is not None]


def check_usable(cases: Sequence[Case], splits: Sequence[str]) -> None:
    """Refuse data on which a search could not be run or tested."""
    labels = {case.label for case in cases} - {None}
    if labels != {0, 1}:
        others = [] if labels else sorted({key for case in cases for key in case.meta})
        found = f"only one class (label {labels.pop()})" if labels else "no labels"
        raise InputError(
            f"The data has {found}, and a search needs both 0 and 1. Add cases of both classes, name the label "
            "field with --field label=NAME, or label whole files with --positive and --negative."
            + (f" Its other fields are {', '.join(others)}." if others else "")
        )
    for split in splits:
        groups = [len({case.group for case in labelled(cases, split) if case.label == label}) for label in (0, 1)]
        if min(groups) < (2 if split == "test" else 1):
            raise InputError(
                f"Too few groups to split: the {split} split has {groups[1]} with a positive case and {groups[0]} "
                "with a negative one. Add cases, use smaller groups, or give each case a `split`."
            )
