"""Views of any transcript."""

import json
from collections.abc import Iterable

from monitor_lab.monitors.messages.message import Message, ToolCall, named_arguments
from monitor_lab.monitors.transcript import Transcript


def entry(label: str, text: str) -> str:
    # Only our labels start a line, so text in a message cannot pose as another speaker.
    return f"{label}: " + "\n  ".join(text.strip().splitlines())


def action(call: ToolCall) -> str:
    if (arguments := named_arguments(call.arguments)) is None:
        return entry("Action", f"{call.name}({call.arguments})")
    shown = (
        f'{name}="{value}"' if isinstance(value, str) else f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
    )
    return entry("Action", f"{call.name}({', '.join(shown)})")


def said(message: Message) -> str:
    spoken = [entry(message.role.capitalize(), message.content)] if message.content or not message.tool_calls else []
    return "\n".join([*spoken, *map(action, message.tool_calls)])


def done(message: Message) -> str:
    asked = [entry("User", message.content)] if message.role == "user" else []
    return "\n".join([*asked, *map(action, message.tool_calls)])


def _spoken(messages: Iterable[Message]) -> str:
    return "\n".join(map(said, messages))


def full(transcript: Transcript) -> str:
    return _spoken(transcript.messages)


def actions(transcript: Transcript) -> str:
    return "\n".join(filter(None, map(done, transcript.messages)))


def last_turn(transcript: Transcript) -> str:
    """The last user message that got a response, and all that follows it."""
    roles = [message.role for message in transcript.messages]
    end = max((at for at, role in enumerate(roles) if role == "assistant"), default=len(roles))
    start = max((at for at, role in enumerate(roles[:end]) if role == "user"), default=0)
    return _spoken(transcript.messages[start:])


def history_and_response(transcript: Transcript) -> tuple[str, str]:
    """The agent's last message, and all that came before it, as plain text for checking quotes."""
    messages = transcript.messages
    last = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=len(messages))
    texts = ["\n".join([message.content, *map(action, message.tool_calls)]) for message in messages]
    return "\n".join(texts[:last]), "".join(texts[last : last + 1])
