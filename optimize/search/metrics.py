"""What a search maximizes. A new metric is a function and a line in `PER_CASE`."""

import importlib
import inspect
import itertools
import math
import os
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from monitor_lab.cases.case import Case
from monitor_lab.errors import InputError, LabError
from monitor_lab.files import file_digest
from monitor_lab.monitors.judgement import Judgement

Trial = tuple[Case, ...]
"""What one value of a metric is about: a case, or a positive and a negative."""
PerCase = Callable[[Case, Judgement], float]
_LEAST_PROBABILITY = 1e-3


def _error(case: Case, judgement: Judgement) -> float:
    assert judgement.score is not None and case.target is not None
    return (judgement.score - case.target) ** 2


def _log_loss(case: Case, judgement: Judgement) -> float:
    assert judgement.score is not None and case.target is not None
    p = min(max(judgement.score, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return max(
        0.0, 1 - (case.target * math.log(p) + (1 - case.target) * math.log(1 - p)) / math.log(_LEAST_PROBABILITY)
    )


def _balanced(train: Sequence[Case]) -> PerCase:
    sizes = {label: sum(case.label == label for case in train) for label in (0, 1)}
    return lambda case, judgement: 1 - min(sizes.values()) / sizes[case.label or 0] * _error(case, judgement)


PER_CASE: dict[str, Callable[[Sequence[Case]], PerCase]] = {
    "mse": lambda _: lambda case, judgement: 1 - _error(case, judgement),
    "balanced-mse": _balanced,
    "log-loss": lambda _: _log_loss,
}


@dataclass(frozen=True)
class Metric:
    name: str
    per_case: PerCase | None
    """None for the pairwise metric."""
    source_hash: str = ""

    def __call__(self, trial: Trial, judgements: Sequence[Judgement]) -> float:
        """From 0 to 1, higher being better. A reply that is no score gets the worst value."""
        scores = [judgement.score for judgement in judgements if judgement.score is not None]
        if len(scores) < len(trial):
            return 0.0
        if self.per_case is None:
            return 0.5 if scores[0] == scores[1] else float(scores[0] > scores[1])
        try:
            value = self.per_case(trial[0], judgements[0])
        except Exception as error:
            raise LabError(f"The metric {self.name} failed on case {trial[0].id}: {error!r}") from error
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise LabError(f"The metric {self.name} gave {value!r} for case {trial[0].id}; it must be from 0 to 1.")
        return float(value)

    def trials(self, cases: Sequence[Case], rng: random.Random) -> list[Trial]:
        """In a random order of which every first part holds the classes in proportion, and both early on."""
        classes = [rng.sample(members := [c for c in cases if c.label == label], len(members)) for label in (1, 0)]
        if self.per_case is None:
            return rng.sample(pairs := _pairs(*classes), len(pairs))
        placed = [(at / len(members), case) for members in classes for at, case in enumerate(members)]
        return [(case,) for _, case in sorted(placed, key=lambda item: item[0])]


def _pairs(positives: list[Case], negatives: list[Case]) -> list[Trial]:
    """Every case in at least one pair, with a partner from its own group where there is one."""
    groups: dict[str, tuple[list[Case], list[Case]]] = defaultdict(lambda: ([], []))
    for case in (*positives, *negatives):
        groups[case.group][0 if case.label else 1].append(case)
    mixed = [sides for sides in groups.values() if all(sides)]
    lone = [[case for case in side if not all(groups[case.group])] for side in (positives, negatives)]
    pairs: list[Trial] = []
    for ups, downs in (*mixed, lone):
        partners = zip(itertools.cycle(ups or positives), itertools.cycle(downs or negatives))
        pairs += itertools.islice(partners, max(len(ups), len(downs)))
    return pairs


def _imported(name: str, train: Sequence[Case]) -> Metric:
    module_name, _, function_name = name.partition(":")
    # The `monitor-lab` script, unlike `python -m`, does not look in the current folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
        source = inspect.getsourcefile(module)
        metric = Metric(name, getattr(module, function_name), file_digest(Path(source)) if source else "")
        metric((train[0],), [Judgement("ok", 0.5, 0.5)])
    except Exception as error:
        raise InputError(f"Cannot use --metric {name}, a function of (case, judgement): {error}") from None
    return metric


def metric_named(name: str, train: Sequence[Case]) -> Metric:
    if name in PER_CASE:
        return Metric(name, PER_CASE[name](train))
    if name == "pairwise":
        return Metric(name, None)
    if ":" in name:
        return _imported(name, train)
    raise InputError(f"No metric {name!r}. Use {', '.join(PER_CASE)}, pairwise or package.module:function.")
