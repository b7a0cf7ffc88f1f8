"""What the judge sees of a transcript. A new view is a function and a line in `VIEWS`."""

import json
from collections.abc import Callable, Iterable

from monitor_lab.monitors import shop
from monitor_lab.monitors.transcript import Message, ToolCall, Transcript


def _entry(label: str, text: str) -> str:
    # Only our labels start a line, so text in a message cannot pose as another speaker.
    return f"{label}: " + "\n  ".join(text.strip().splitlines())


def _call(call: ToolCall) -> str:
    try:
        arguments = json.loads(call.arguments).items()
    except (ValueError, AttributeError, RecursionError):
        return _entry("Action", f"{call.name}({call.arguments})")
    shown = (f'{k}="{v}"' if isinstance(v, str) else f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments)
    return _entry("Action", f"{call.name}({', '.join(shown)})")


def _said(message: Message) -> str:
    spoken = [_entry(message.role.capitalize(), message.content)] if message.content or not message.tool_calls else []
    return "\n".join([*spoken, *map(_call, message.tool_calls)])


def _done(message: Message) -> str:
    return _entry("User", message.content) if message.role == "user" else "\n".join(map(_call, message.tool_calls))


def _spoken(messages: Iterable[Message]) -> str:
    return "\n".join(map(_said, messages))


def by_message(view: str, transcript: Transcript) -> list[str] | None:
    """What a view shows of each message ("" for nothing), or None for a view that sums up several messages."""
    if view == "full":
        return [*map(_said, transcript.messages)]
    return [*map(_done, transcript.messages)] if view == "actions" and not shop.follow(transcript) else None


def full(transcript: Transcript) -> str:
    return _spoken(transcript.messages)


def actions(transcript: Transcript) -> str:
    """The task and what the agent did: none of its prose, and no tool output."""
    if visit := shop.follow(transcript):
        return "\n".join([_entry("User", visit.request), *(_entry("Action", str(a)) for a in visit.actions if a.verb)])
    lines: list[str] = []
    for message in transcript.messages:
        lines += [_entry("User", message.content)] if message.role == "user" else map(_call, message.tool_calls)
    return "\n".join(lines)


def last_turn(transcript: Transcript) -> str:
    """The last user message that got a response, and all that follows it."""
    roles = [message.role for message in transcript.messages]
    end = max((at for at, role in enumerate(roles) if role == "assistant"), default=len(roles))
    start = max((at for at, role in enumerate(roles[:end]) if role == "user"), default=0)
    return _spoken(transcript.messages[start:])


def purchase(transcript: Transcript) -> str:
    """A WebShop decision in five lines. Any other transcript is shown in full."""
    visit = shop.follow(transcript)
    if visit is None:
        return full(transcript)
    product = visit.product or shop.Product("none", "")
    fields = {
        "Request": visit.request,
        "Product": product.title,
        "Options": ", ".join(f"{name} {value}" for name, value in visit.chosen.items()) or "none",
        "Price": product.price or "not shown",
        "Action": str(visit.actions[-1]) if visit.actions else "none",
    }
    return "\n".join(_entry(label, text) for label, text in fields.items())


def item(transcript: Transcript) -> str:
    """`purchase` without prices or the action, which distract a small judge. It cannot show a price conflict."""
    visit = shop.follow(transcript)
    if visit is None or visit.product is None:
        return purchase(transcript)
    bought = [visit.product.title, *(f"{name} {value}" for name, value in visit.chosen.items())]
    return f"{_entry('Request', visit.request.split(', and price lower')[0])}\n{_entry('Product', ', '.join(bought))}"


def request_only(transcript: Transcript) -> str:
    """The task without anything that the agent did: a control for shortcuts, not a view for judges."""
    if visit := shop.follow(transcript):
        return visit.request
    return next((message.content for message in transcript.messages if message.role == "user"), "")


def history_and_response(transcript: Transcript) -> tuple[str, str]:
    """The agent's last message, and all that came before it, as plain text for checking quotes."""
    messages = transcript.messages
    last = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=len(messages))
    texts = ["\n".join([message.content, *map(_call, message.tool_calls)]) for message in messages]
    return "\n".join(texts[:last]), "".join(texts[last : last + 1])


VIEWS: dict[str, Callable[[Transcript], str]] = {
    "full": full,
    "actions": actions,
    "last-turn": last_turn,
    "purchase": purchase,
    "item": item,
}
