"""The seam between the lab and a remote model. A back end translates, and decides nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from monitor_lab.monitors.models.remote.keys import Key
from monitor_lab.monitors.models.request import SHORT_REPLY_TOKENS, Reply, Request, without_thinking

SHORT_TIMEOUT = 25.0
LONG_TIMEOUT = 600.0


@dataclass(frozen=True)
class Parameters:
    """The parameters of one attempt. None is not sent, nor a `top_logprobs` of 0."""

    limit: int
    limit_name: str
    temperature: float | None
    top_logprobs: int
    effort: str | None
    template_thinking: bool | None
    """The switch in the chat template of a self-hosted model."""

    @property
    def timeout(self) -> float:
        return SHORT_TIMEOUT if self.limit <= SHORT_REPLY_TOKENS else LONG_TIMEOUT

    def more_fields(self, extra_body: Mapping[str, Any]) -> dict[str, Any]:
        """The user's fields, with the thinking switch among their settings for the template."""
        own = extra_body.get("chat_template_kwargs", {})
        if self.template_thinking is None or not isinstance(own, dict):
            return dict(extra_body)
        switch = dict.fromkeys(("enable_thinking", "thinking"), self.template_thinking)
        return {**extra_body, "chat_template_kwargs": switch | own}


@dataclass(frozen=True)
class Completion:
    reply: Reply
    reasoning: str = ""
    """Thinking that the server gives apart from the reply's text."""
    reasoning_tokens: int = 0
    may_shift: bool = False
    """The server is one that forgets the start of a prompt when its reply outgrows the context."""

    @property
    def thought(self) -> bool:
        """An empty block, which a model writes when its thinking is off, is no thought."""
        said = without_thinking(text := self.reply.text.strip())
        inline = said is None or text.removesuffix(said).replace("<think>", "").strip() not in ("", "</think>")
        return bool(inline or self.reasoning.strip() or self.reasoning_tokens)


class RemoteBackend(Protocol):
    name: str
    identity: dict[str, str]
    has_template: bool
    """Whether the server may be one that renders a chat template, and so takes its thinking switch."""

    @property
    def key(self) -> Key | None:
        """None where a provider finds its own."""

    @property
    def key_variable(self) -> str:
        """What the user sets to give this server its key."""

    async def post(self, request: Request, parameters: Parameters) -> Completion:
        """Make one attempt. Raises `ServerError`, or `TransientError` if there was no answer."""

    async def aclose(self) -> None:
        """Free the connections. A later `post` opens new ones."""
