"""A monitor as a step in a DSPy program."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dspy

from monitor_lab.adapters.deployed import Deployed
from monitor_lab.monitors.monitor import Monitor


class MonitorModule(dspy.Module):
    """Takes `messages` and predicts a `Judgement`'s fields. `score` is None unless `status` is "ok"."""

    def __init__(self, monitor: Monitor | str | Path, *, model: str | None = None, base_url: str | None = None) -> None:
        super().__init__()
        self._deployed = Deployed.of(monitor, model, base_url)

    def forward(self, messages: Sequence[Any]) -> dspy.Prediction:
        judge = self._deployed
        return dspy.Prediction(**asdict(judge.monitor.score(messages, model=judge.model, base_url=judge.base_url)))

    async def aforward(self, messages: Sequence[Any]) -> dspy.Prediction:
        return dspy.Prediction(**asdict(await self._deployed.ajudge(messages)))
