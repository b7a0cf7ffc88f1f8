"""The caps on a search or an ablation: distinct requests, and dollars."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor_lab.errors import LabError
from monitor_lab.monitors.models.wire import Request
from monitor_lab.runs.spending import Spending, cost, expected

_COST_MARGIN = 1.2


class BudgetSpent(LabError):
    """Some work does not fit what is left. Nothing of it is counted."""


@dataclass
class Budget:
    """Stored replies count like fresh ones, so that a resumed run decides as an undisturbed one does."""

    limit: int
    spending: Spending = field(default_factory=lambda: Spending({}))
    afterwards: int = 0
    """Requests that follow outside the limit, such as the test's, for which money is kept back."""
    reserve: int = 0
    """Requests within the limit that a later stage needs."""
    used: int = 0
    stopped_by_cost: bool = False
    _typical: Sequence[Request] = ()

    @property
    def left(self) -> int:
        return self.limit - self.reserve - self.used

    def require(self, requests: Sequence[Request] = (), *, sparing: int = 0, dollars: float = 0.0) -> None:
        """Raise unless these requests and `dollars` would leave the reserve, and `sparing` more."""
        if len(requests) + sparing > self.left:
            raise BudgetSpent(f"{len(requests) + sparing} requests do not fit the {self.left} left of the budget.")
        if self.spending.max_cost is None:
            return
        later = sparing + self.reserve + self.afterwards
        needed = self.price(requests, len(requests)) + self.price(requests or self._typical, later) + dollars
        if not self.spending.affords(_COST_MARGIN * needed):
            self.stopped_by_cost = True
            raise BudgetSpent("What is left of --max-cost is needed for the test.")

    def price(self, like: Sequence[Request], count: int) -> float:
        """Dollars for `count` requests like these, at what the judge's replies have cost so far."""
        model = self.spending.models["judge"]
        return cost(model, expected(like, count, model)) or 0.0

    def spend(self, requests: Sequence[Request]) -> None:
        self.used += len(requests)
        if len(requests) >= len(self._typical):
            self._typical = requests[:: 1 + len(requests) // 100]
