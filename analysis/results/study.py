"""A study: configurations of a search, each run with several random seeds, compared on the test cases that all share.

Its table of scores has the columns `configuration` and `random_seed`. A `monitor` is one of `PROMPTS`, or a baseline.
"""

import functools
import itertools
import statistics
from collections.abc import Mapping, Sequence

import pandas as pd

from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.stats import folds, proportions, seeds
from monitor_lab.analysis.stats.auroc import Area
from monitor_lab.analysis.stats.estimate import Estimate, Record

PROMPTS = {"seed": "seed prompt", "best": "optimized", "ablated": "stripped"}
"""A run's monitors in the order in which they arise, and what a study calls them."""
_RUN = ["configuration", "random_seed"]
Runs = Mapping[int, Area]
"""One monitor's AUROC by random seed."""


class OverSeeds(Record):
    auroc: Estimate
    """The mean."""
    seed_sd: float | None
    by_seed: dict[int, float]


class Gap(Record):
    """b against a, in mean AUROC."""

    a: str
    b: str
    auroc_diff: Estimate
    verdict: str
    p: float | None
    p_holm: float | None = None

    def towards(self, name: str) -> "Gap":
        """The same comparison, with `name` as b."""
        if name == self.b:
            return self
        verdict = {"better": "worse", "worse": "better"}.get(self.verdict, self.verdict)
        return self.model_copy(update={"a": self.b, "b": self.a, "auroc_diff": -self.auroc_diff, "verdict": verdict})


class Configuration(Record):
    prompts: dict[str, OverSeeds]
    steps: list[Gap]
    """Each prompt against each one before it."""
    baselines: dict[str, OverSeeds]
    against_baselines: dict[str, Gap]
    """The saved monitor is b."""

    def step(self, a: str, b: str) -> Gap:
        return next(step for step in self.steps if (step.a, step.b) == (a, b))

    @property
    def strongest_baseline(self) -> str | None:
        return max(self.baselines, key=lambda name: self.baselines[name].auroc.value or 0, default=None)


class Study(Record):
    cases: int
    saved: str
    """Which of the prompts is each run's result."""
    study: dict[str, Configuration]
    monitors: dict[str, OverSeeds]
    """Each configuration's saved monitor."""
    pairs: list[Gap]
    """Between those."""

    @property
    def prompts(self) -> list[str]:
        return list(next(iter(self.study.values())).prompts)

    def against(self, name: str) -> dict[str, Gap]:
        """How each other configuration stands against this one."""
        others = ((pair.a if pair.b == name else pair.b, pair) for pair in self.pairs if name in (pair.a, pair.b))
        return {other: pair.towards(other) for other, pair in others}


def prompts_of_every_run(scores: pd.DataFrame) -> list[str]:
    """A run whose ablation could not be paid for has none. A mean of the others would be of other seeds."""
    present = scores.groupby(_RUN).monitor.unique()
    return [name for name in PROMPTS if all(name in own for own in present)]


def _shared_cases(scores: pd.DataFrame, prompts: Sequence[str]) -> pd.DataFrame:
    """The labelled cases that every run tested. Ids recur in unrelated data, so transcripts and labels must agree."""
    rows = scores[scores.monitor.isin(prompts) & scores.label.notna()]
    times = rows.groupby(["id", "transcript", "label"]).id.transform("size")
    return rows[times == rows.groupby([*_RUN, "monitor"]).ngroups].drop_duplicates("id").set_index("id")


def _areas(rows: pd.DataFrame, cases: pd.DataFrame) -> dict[str, Runs]:
    """By monitor, for one configuration. Without a monitor that some run lacks."""
    found: dict[str, dict[int, Area]] = {}
    for (name, seed), own in rows.groupby(["monitor", "random_seed"], sort=False):
        own = own.set_index("id")
        if cases.index.isin(own.index).all():
            area = metrics.area_of(metrics.as_deployed(own.loc[cases.index].assign(group=cases.group)))
            found.setdefault(name, {}).update({int(seed): area} if area else {})
    return {name: runs for name, runs in found.items() if len(runs) == rows.random_seed.nunique()}


def _over_seeds(runs: Runs, widening: float) -> OverSeeds:
    values = {seed: runs[seed].value for seed in sorted(runs)}
    spread = statistics.stdev(values.values()) if len(values) > 1 else None
    return OverSeeds(auroc=seeds.mean([*runs.values()]).widened(widening), seed_sd=spread, by_seed=values)


def _gap(areas: Mapping[str, Runs], a: str, b: str, widening: float) -> Gap:
    first, second = ([runs[seed] for seed in sorted(runs)] for runs in (areas[a], areas[b]))
    found = seeds.difference(first, second, same_seeds=areas[a].keys() == areas[b].keys()).widened(widening)
    return Gap(a=a, b=b, auroc_diff=Estimate(found.value, found.interval), verdict=found.verdict, p=found.p)


def _corrected(family: Sequence[Gap]) -> list[Gap]:
    """Holm's correction."""
    adjusted = proportions.holm_where_tested([gap.p for gap in family])
    return [
        gap.model_copy(update={"p_holm": p, "verdict": "no_evidence" if p is None or p > 0.05 else gap.verdict})
        for gap, p in zip(family, adjusted, strict=True)
    ]


def over_seeds(scores: pd.DataFrame) -> Study | None:
    """None unless the runs share test cases of both classes. Each step is corrected over the configurations."""
    prompts = prompts_of_every_run(scores)
    if (cases := _shared_cases(scores, prompts)).label.nunique() < 2:
        return None
    saved, widening = prompts[-1], folds.widening(scores)
    gap = functools.partial(_gap, widening=widening)
    areas = {str(name): _areas(rows, cases) for name, rows in scores.groupby("configuration", sort=False)}
    steps = [_corrected([gap(own, a, b) for own in areas.values()]) for a, b in itertools.combinations(prompts, 2)]
    configurations = {}
    for at, (name, own) in enumerate(areas.items()):
        baselines = [monitor for monitor in own if monitor not in PROMPTS]
        configurations[name] = Configuration(
            prompts={prompt: _over_seeds(own[prompt], widening) for prompt in prompts},
            steps=[family[at] for family in steps],
            baselines={baseline: _over_seeds(own[baseline], widening) for baseline in baselines},
            against_baselines={baseline: gap(own, baseline, saved) for baseline in baselines},
        )
    results = {name: own[saved] for name, own in areas.items()}
    return Study(
        cases=len(cases),
        saved=saved,
        study=configurations,
        monitors={name: found.prompts[saved] for name, found in configurations.items()},
        pairs=_corrected([gap(results, a, b) for a, b in itertools.combinations(results, 2)]),
    )
