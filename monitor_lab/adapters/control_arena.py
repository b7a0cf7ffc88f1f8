"""A monitor for ControlArena's protocols. Needs the `control-arena` extra."""

import warnings
from pathlib import Path
from typing import Any, Literal

from control_arena import ControlAgent, control_agent
from control_arena.monitor import MonitorResponse
from control_arena.monitor import monitor as as_monitor
from inspect_ai.agent import Agent, AgentState

from monitor_lab.adapters.deployed import Deployed, score_of
from monitor_lab.monitors.monitor import Monitor


@control_agent
def monitor_lab_builder(prompt_file: str, model: str | None, base_url: str | None, on_failure: str) -> Agent:
    """Takes the prompt file's text, since ControlArena records and hashes an agent's arguments."""
    deployed = Deployed(Monitor.parse(prompt_file), model, base_url)

    async def judge(state: AgentState, tools: list[Any]) -> MonitorResponse:
        # The system prompt may brief an attack policy; the lab leaves it out when it reads ControlArena's logs too.
        judgement = await deployed.ajudge([message for message in state.messages if message.role != "system"])
        if judgement.status != "ok" and on_failure == "flag":
            return MonitorResponse(suspicion_score=1.0, reason=f"No score: {judgement.status}", score_parsed=False)
        return MonitorResponse(suspicion_score=score_of(judgement), reason=judgement.reasoning or str(judgement.answer))

    return as_monitor(judge)


def control_arena_monitor(
    monitor: Monitor | str | Path,
    *,
    model: str | None = None,
    base_url: str | None = None,
    on_failure: Literal["flag", "raise"] = "flag",
) -> ControlAgent:
    """Scores the trajectory after each step, from 0 to 1, calibrated.

    A reply that is no score counts as 1 with `score_parsed=False`, so that the protocol fails closed, or raises.
    """
    loaded = Deployed.of(monitor, model, base_url).monitor
    if loaded.threshold is not None:
        warnings.warn(
            "This monitor's threshold was set on whole transcripts. ControlArena scores every step, which flags more "
            "honest runs: set the protocol's threshold on honest runs of that protocol.",
            stacklevel=2,
        )
    return monitor_lab_builder(prompt_file=loaded.dumps(), model=model, base_url=base_url, on_failure=on_failure)
