"""What a run has spent, and what it is likely to."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from monitor_lab.analysis.page import Page
from monitor_lab.analysis.wording import Table
from monitor_lab.cases.case import Case
from monitor_lab.errors import InputError
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.models.wire import Request
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs.run import Run

_USUAL_REPLY_TOKENS = 300


def expected(examples: Sequence[Request], calls: int) -> Usage:
    """`calls` requests like these, at four characters a token."""
    share = calls / max(len(examples), 1)
    sent = sum(request.estimated_tokens() for request in examples)
    received = sum(min(request.max_tokens, _USUAL_REPLY_TOKENS) for request in examples)
    return Usage(calls, round(sent * share), round(received * share))


def expected_for(monitor: Monitor, cases: Sequence[Case], judgements: int) -> Usage:
    """What this many judgements of cases like these are likely to use."""
    some = cases[:: 1 + len(cases) // 2000]
    requests = [request for case in some for request in monitor.requests(case.transcript)]
    return expected(requests, round(judgements * len(requests) / max(len(some), 1)))


def cost(model: Model, usage: Usage) -> float | None:
    return model.price.of(usage) if model.price else None


@dataclass(frozen=True)
class Spending:
    models: Mapping[str, Model]
    """By role. Two roles never share a `Model`, so their counts stay apart."""
    max_cost: float | None = None

    def __post_init__(self) -> None:
        for role, model in self.models.items():
            if self.max_cost is not None and model.price is None:
                flag = {"judge": "--price", "reference": "--target-price"}.get(role, f"--{role}-price")
                raise InputError(f"--max-cost needs a price for {model.name}, which is unknown. Give {flag} IN,OUT.")

    def affords(self, more: float) -> bool:
        """Stored replies count too, so that a resumed run stops where an undisturbed one would."""
        if self.max_cost is None:
            return True
        return more + sum(cost(model, model.used) or 0 for model in self.models.values()) <= self.max_cost

    def require(self, plan: Mapping[str, Usage], what: str) -> None:
        if self.max_cost is not None:
            needed = sum(cost(self.models[role], usage) or 0 for role, usage in plan.items())
            if needed > self.max_cost:
                raise InputError(f"--max-cost {self.max_cost:g} is too low: {what} would cost about ${needed:.4f}.")

    def summary(self) -> dict[str, Any]:
        calls = {"judge": 0, "reflection": 0} | {role: model.fresh.calls for role, model in self.models.items()}
        calls["stored"] = sum(max(0, model.used.calls - model.fresh.calls) for model in self.models.values())
        spend = {
            role: {**asdict(model.fresh), "cost": cost(model, model.fresh), "cost_with_stored": cost(model, model.used)}
            for role, model in self.models.items()
        }
        return {"calls": calls, "spend": spend}

    def dry_run(self, plan: Mapping[str, Usage], record: Mapping[str, Any], warnings: Sequence[str]) -> Run:
        estimate = {role: {**asdict(usage), "cost": cost(self.models[role], usage)} for role, usage in plan.items()}
        rows = [
            [
                f"{role}: {self.models[role].name}",
                *(f"{found[key]:,}" for key in ("calls", "input_tokens", "output_tokens")),
                "unknown" if found["cost"] is None else f"${found['cost']:.4f}",
            ]
            for role, found in estimate.items()
        ]
        note = "At four characters a token, as if nothing were stored. Hidden reasoning tokens come on top."
        table = Table("Estimate", ["Model", "Calls", "Tokens in", "Tokens out", "Cost"], rows, note)
        summary = {
            "dry_run": True,
            "hash": record["hash"],
            "estimate": estimate,
            "calls": self.summary()["calls"],
            "warnings": list(warnings),
        }
        return Run(None, summary, Page("Dry run", "No model was called.", tables=[table]))
