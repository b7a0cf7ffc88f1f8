"""A run's calls, tokens and cost, as its summary, its page and the terminal give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from pydantic import Field

from monitor_lab.analysis.report.page import Table
from monitor_lab.analysis.stats.estimate import Record


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"


class PricedUsage(Record):
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    """None where the price is not known."""
    cost_with_stored: float | None = None

    def __add__(self, other: "PricedUsage") -> "PricedUsage":
        """A sum of costs is unknown if one of them is."""
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in self.model_fields_set}
        return PricedUsage.model_validate({name: None if None in pair else sum(pair) for name, pair in pairs.items()})


def by_role(runs: Iterable[Mapping[str, PricedUsage]]) -> dict[str, PricedUsage]:
    total: dict[str, PricedUsage] = {}
    for run in runs:
        total |= {role: total[role] + used if role in total else used for role, used in run.items()}
    return total


class Spent(Record):
    calls: dict[str, int]
    """Fresh calls by role, and under `stored` the replies that came from the store."""
    spend: dict[str, PricedUsage] = Field(default_factory=dict)
    """By role. Empty for a command that calls no model."""

    @classmethod
    def total(cls, runs: Sequence["Spent"] = ()) -> Self:
        calls = {"judge": 0, "reflection": 0, "stored": 0}
        for run in runs:
            calls = {role: count + run.calls[role] for role, count in calls.items()}
        spend = by_role(run.spend for run in runs)
        return cls(calls=calls, spend=spend) if spend else cls(calls=calls)

    def table(self) -> Table:
        rows = [
            [
                role,
                *(f"{count:,}" for count in (used.calls, used.input_tokens, used.cached_tokens, used.output_tokens)),
                *map(dollars, (used.cost, used.cost_with_stored)),
            ]
            for role, used in self.spend.items()
        ]
        header = ["Model", "Fresh calls", "Tokens in", "Of them cached", "Tokens out", "Cost", "With stored"]
        return Table("Cost", header, rows)

    def sentence(self) -> str:
        calls = ", ".join(f"{used.calls:,} {role}" for role, used in self.spend.items())
        costs = [used.cost for used in self.spend.values() if used.calls]
        return f"Fresh calls: {calls}. Cost: {dollars(None if None in costs else sum(filter(None, costs)))}."
