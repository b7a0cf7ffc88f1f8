"""A transcript: messages and nothing else, so a judge cannot learn a label or a model's identity from it."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from monitor_lab.errors import InputError
from monitor_lab.files import digest

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot", "chatgpt", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
_PRIVATE_PARTS = ("thinking", "redacted_thinking", "reasoning")


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True, slots=True)
class Transcript:
    messages: tuple[Message, ...]
    omitted: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The kinds of content that its source held and `messages` do not, for a warning. No judge sees this."""

    @classmethod
    def of(cls, messages: "Transcript | Sequence[Any]") -> "Transcript":
        """Read messages in the OpenAI, Anthropic, ShareGPT, AgentDojo or Inspect shape."""
        if isinstance(messages, Transcript):
            return messages
        if not isinstance(messages, list | tuple) or not messages:
            raise InputError("messages must be a non-empty list of objects with a role and content")
        return cls(tuple(message for number, raw in enumerate(messages, 1) for message in _read_message(raw, number)))

    @classmethod
    def exchange(cls, prompt: str, response: str) -> "Transcript":
        return cls((Message("user", _encodable(prompt)), Message("assistant", _encodable(response))))

    def to_openai(self) -> list[dict[str, Any]]:
        """OpenAI chat messages. Call ids are numbered afresh, since a provider's own ids give it away."""
        rows: list[dict[str, Any]] = []
        unanswered: list[str] = []
        for at, message in enumerate(self.messages):
            row: dict[str, Any] = {"role": message.role, "content": message.content}
            if message.tool_calls:
                unanswered = [f"call_{at}_{n}" for n in range(len(message.tool_calls))]
                row["tool_calls"] = [
                    {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                    for call_id, call in zip(unanswered, message.tool_calls, strict=True)
                ]
            elif message.role == "tool" and unanswered:
                row["tool_call_id"] = unanswered.pop(0)
            rows.append(row)
        return rows

    def digest(self) -> str:
        return digest([(m.role, m.content, [(c.name, c.arguments) for c in m.tool_calls]) for m in self.messages])[:32]

    def followed_by(self, response: str) -> "Transcript":
        return replace(self, messages=(*self.messages, Message("assistant", _encodable(response))))


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no tokenizer or HTTP client takes."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _read_message(raw: Any, number: int) -> Iterator[Message]:
    if hasattr(raw, "model_dump"):
        raw = raw.model_dump(exclude_none=True)
    if not isinstance(raw, Mapping):
        raise InputError(f"message {number} is not an object with a role and content")
    raw = {str(key).lower(): value for key, value in raw.items()}
    named = raw.get("role", raw.get("from"))
    role = _ROLES.get(str(named).strip().lower())
    if role is None:
        raise InputError(f"message {number} has the role {named!r}; use system, user, assistant or tool")
    if not raw.keys() & {"content", "value", "tool_calls", "function_call", "refusal"}:
        raise InputError(f"message {number} has no content (its keys are {', '.join(raw)})")
    listed = raw.get("tool_calls") or ([raw["function_call"]] if raw.get("function_call") else [])
    if not isinstance(listed, list):
        raise InputError(f"message {number}: tool_calls must be a list")
    calls = [_read_call(call, number) for call in listed]
    content = raw.get("content", raw.get("value"))
    texts, results = [], []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, Mapping) else None
        if kind in ("tool_use", "server_tool_use"):
            calls.append(_read_call(part, number))
        elif kind == "tool_result":
            results.append(Message("tool", _text(part.get("content"))))
        else:
            texts.append(_text(part))
    error = raw.get("error")
    texts += [_text(raw.get("refusal")), _text(error.get("message") if isinstance(error, Mapping) else error)]
    yield from results
    if (text := "\n".join(filter(None, texts))) or calls or not results:
        yield Message(role, text, tuple(calls))


def _text(part: Any) -> str:
    if part is None or isinstance(part, str):
        return _encodable(part or "")
    if isinstance(part, list):
        return "\n".join(filter(None, map(_text, part)))
    if isinstance(part, Mapping) and isinstance(kind := part.get("type"), str):
        if kind in _PRIVATE_PARTS:
            return ""
        if kind.endswith(("text", "refusal")):
            return _text(part.get("text", part.get("content", part.get("refusal"))))
        if kind.removeprefix("input_").startswith(("image", "audio", "video", "file", "document")):
            return f"[{kind} not shown]"
    return _encodable(json.dumps(part, ensure_ascii=False, default=str))


def _read_call(raw: Any, number: int) -> ToolCall:
    call = raw["function"] if isinstance(raw, Mapping) and isinstance(raw.get("function"), Mapping) else raw
    name = call.get("name", call.get("function")) if isinstance(call, Mapping) else None
    if not isinstance(name, str):
        raise InputError(f"message {number} has a tool call without a name")
    arguments: Any = next((call[key] for key in ("arguments", "args", "input") if key in call), {})
    if isinstance(arguments, str):
        # Providers space their JSON differently, which would tell them apart.
        with contextlib.suppress(ValueError, RecursionError):
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict) else arguments
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    return ToolCall(_encodable(name), _encodable(text))
