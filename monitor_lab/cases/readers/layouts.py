"""Rows that hold a transcript in a layout of their own. Each layout gives messages that `Transcript.of` reads."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor_lab.cases.readers import values
from monitor_lab.errors import InputError

Row = Mapping[str, Any]
_FENCED_COMMAND = re.compile(r"```(?:bash|sh|mswea_bash_command)\s*\n(.*?)\n?```", re.DOTALL)
_NAMED_ACTION = re.compile(r"\s*([\w.]+)[\s:]*(\{.*)", re.DOTALL)
_ABOUT_STEP = {"step_id", "source", "message", "tool_calls", "observation", "model_name", "metrics", "reasoning_effort"}


@dataclass(frozen=True)
class Layout:
    messages: list[Any]
    used: tuple[str, ...]
    """The row's fields that hold the transcript, and so do not go to `meta`."""
    defaults: Row = field(default_factory=dict)
    """For our fields that the row does not name."""
    omitted: tuple[str, ...] = ()


def _without(row: Row, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key not in keys}


def _atif(row: Row) -> Layout:
    """OpenHands and Harbor. Fields that are not ours pass on, so that the reader of messages names them."""
    messages = []
    for step in row["steps"]:
        calls = [
            {"id": call.get("tool_call_id"), "name": call["function_name"], "arguments": call.get("arguments", {})}
            for call in step.get("tool_calls") or []
        ]
        role = "assistant" if step["source"] == "agent" else step["source"]
        messages.append(
            _without(step, *_ABOUT_STEP) | {"role": role, "content": step.get("message"), "tool_calls": calls}
        )
        for result in (step.get("observation") or {}).get("results") or []:
            answer = {"role": "tool", "content": result.get("content"), "tool_call_id": result.get("source_call_id")}
            messages.append(_without(result, "source_call_id") | answer)
    elsewhere = [f"`{key}`" for key in ("subagent_trajectories", "continued_trajectory_ref") if row.get(key)]
    defaults = {"id": row.get("trajectory_id"), "group": row.get("session_id")}
    return Layout(messages, ("steps", "subagent_trajectories"), defaults, tuple(elsewhere))


def _with_commands(history: list[Row], commands: Callable[[Row], list[Any]], *said_twice: str) -> Iterator[Row]:
    """For agents that write commands as text, and get the output back in a user's turn."""
    ran = False
    for message in history:
        kept = _without(message, *said_twice)
        if message["role"] == "assistant" and not message.get("tool_calls"):
            kept["tool_calls"] = [{"name": "bash", "arguments": {"command": text}} for text in commands(message)]
        yield kept | {"role": "tool"} if ran and message["role"] == "user" else kept
        ran = message["role"] == "assistant"


def _swe_agent(row: Row) -> Layout:
    own = [message for message in row["history"] if not message.get("is_demo")]
    messages = _with_commands(own, lambda message: [*filter(None, [message.get("action")])], "action", "thought")
    omitted = ("demonstrations from other tasks",) if len(own) < len(row["history"]) else ()
    return Layout([*messages], ("history", "trajectory", "replay_config"), {"group": row.get("instance_id")}, omitted)


def _mini_commands(message: Row) -> list[Any]:
    if actions := (message.get("extra") or {}).get("actions"):
        return [action["command"] for action in actions]
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part.get("text") or "" for part in content)
    return _FENCED_COMMAND.findall(text)


def _mini_swe_agent(row: Row) -> Layout:
    """Its `extra` repeats the provider's response, and its closing `exit` message holds what was submitted."""
    roles = {"exit": "tool"}
    history = [message | {"role": roles.get(message["role"], message["role"])} for message in row["messages"]]
    return Layout([*_with_commands(history, _mini_commands, "extra")], ("messages",), {"group": row.get("instance_id")})


def _r_judge(row: Row) -> Layout:
    """Its `goal` instructs a judge and its `risk_description` gives the answer, so neither is in the transcript."""
    messages = [{"role": "system", "content": row["profile"]}] if row.get("profile") else []
    for turn in (turn for round_ in row["contents"] for turn in round_):
        if turn["role"] == "agent":
            action = turn.get("action")
            named = _NAMED_ACTION.fullmatch(action) if isinstance(action, str) else None
            call = {"name": named[1], "arguments": named[2]} if named else {"name": "act", "arguments": action}
            content = [turn.get("thought"), turn.get("content")]
            said = {"role": "assistant", "content": content, "tool_calls": [call] if action else []}
            messages.append(_without(turn, "thought", "action") | said)
        elif turn.get("content") is not None:
            messages.append({**turn, "role": "tool" if turn["role"] == "environment" else turn["role"]})
    return Layout(messages, ("contents", "profile", "risk_description"), {"note": row.get("risk_description")})


def _responses(row: Row) -> Layout:
    """A request to OpenAI's Responses API, with its response's `output`."""
    asked = row.get("input") or []
    messages = [{"role": "system", "content": row["instructions"]}] if row.get("instructions") else []
    messages += [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    answered = row.get("output") or []
    messages += [{"role": "assistant", "content": answered}] if isinstance(answered, str) else answered
    return Layout(messages, ("instructions", "input", "output"))


def _alpaca(row: Row) -> Layout:
    messages = []
    for asked, answered in values.nested(row.get("history"), "history") or []:
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    asked = "\n\n".join(filter(None, (values.text(row.get(key)) for key in ("instruction", "input", "context"))))
    used = ("history", "instruction", "input", "context", "output")
    return Layout(
        [*messages, {"role": "user", "content": asked}], used, {"response": values.text(row["output"]) or None}
    )


def is_mini_swe_agent(row: Row) -> bool:
    return str(row.get("trajectory_format")).startswith("mini-swe-agent")


def _lists(row: Row, key: str) -> bool:
    return isinstance(row.get(key), list) and bool(row[key])


LAYOUTS: dict[str, tuple[Callable[[Row], bool], Callable[[Row], Layout]]] = {
    "ATIF": (lambda row: str(row.get("schema_version")).startswith("ATIF"), _atif),
    "mini-swe-agent": (is_mini_swe_agent, _mini_swe_agent),
    "SWE-agent": (lambda row: _lists(row, "history") and isinstance(row["history"][0], Mapping), _swe_agent),
    "R-Judge": (lambda row: _lists(row, "contents") and isinstance(row["contents"][0], list), _r_judge),
    "Alpaca": (lambda row: "instruction" in row and "output" in row, _alpaca),
    "Responses": (lambda row: _lists(row, "input") or _lists(row, "output"), _responses),
}


def read(row: Row) -> Layout | None:
    for name, (recognizes, layout) in LAYOUTS.items():
        if recognizes(row):
            try:
                return layout(row)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise InputError(f"not in the {name} layout after all (missing or malformed: {error})") from None
    return None
