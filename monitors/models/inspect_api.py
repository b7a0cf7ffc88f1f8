"""Any of Inspect's model providers."""

import os
import re
from collections.abc import Sequence
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    Logprob,
    Logprobs,
    Model,
    ModelOutput,
    ModelUsage,
    TopLogprob,
    get_model,
)
from pydantic import TypeAdapter

from monitor_lab.errors import InputError, ModelError
from monitor_lab.monitors.models.dispatch import endpoint
from monitor_lab.monitors.models.wire import THINKING_TOKENS, TOP_LOGPROBS, Finish, PassingFault, Reply, Request

_MESSAGES = TypeAdapter(list[ChatMessage])
_FINISHES: dict[str, Finish] = {"max_tokens": "length", "model_length": "too_long", "content_filter": "refused"}


def chat_messages(messages: Sequence[dict[str, Any]]) -> list[ChatMessage]:
    return _MESSAGES.validate_python([{"role": row["role"], "content": row["content"]} for row in messages])


def _reply(output: ModelOutput) -> Reply:
    if not output.choices:
        return Reply(output.error or "the reply holds no completion.", "error")
    choice, usage = output.choices[0], output.usage
    tokens = [token for token in (choice.logprobs.content if choice.logprobs else []) if token.token.strip()]
    cached = (usage.input_tokens_cache_read or 0) if usage else 0
    return Reply(
        choice.message.text,
        _FINISHES.get(choice.stop_reason, "stop"),
        tuple((top.token, top.logprob) for top in (tokens[0].top_logprobs or [])) if tokens else (),
        usage.input_tokens + cached if usage else 0,
        usage.output_tokens if usage else 0,
        cached,
    )


def _safe(error: Exception) -> str:
    """An error's cause on one line, without any key from the environment."""
    text = " ".join(str(error.__cause__ or error).split())
    for name, value in os.environ.items():
        if re.search("KEY|TOKEN|SECRET", name) and len(value) > 7:
            text = text.replace(value, "[key]")
    return text[-400:]


async def ask(model: Model, request: Request, *, max_retries: int = 4, timeout: float | None = None) -> Reply:
    """Send a request through Inspect, whose own default is to retry for ever."""
    config = GenerateConfig(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        logprobs=request.logprobs or None,
        top_logprobs=TOP_LOGPROBS if request.logprobs else None,
        max_retries=max_retries,
        attempt_timeout=int(timeout or 600),
    )
    roomy = config.merge(GenerateConfig(max_tokens=request.max_tokens + THINKING_TOKENS))
    messages = chat_messages(request.messages)
    try:
        reply = _reply(await model.generate(messages, config=config))
    except Exception as error:
        # Reasoning models refuse a limit that leaves them no room to think.
        if not re.search(r"max_\w*tokens", str(error.__cause__ or error)) or request.max_tokens >= 16:
            raise
        reply = Reply("", "length")
    if reply.finish == "length" and reply.text.strip() in ("", "<think>") and not reply.top_logprobs:
        return _reply(await model.generate(messages, config=roomy))
    return reply


class InspectBackend:
    def __init__(self, name: str, base_url: str | None, timeout: float | None) -> None:
        try:
            self._model = get_model(name, base_url=base_url, config=GenerateConfig(max_connections=1024))
        except Exception as error:
            raise InputError(f"Cannot open {name} through Inspect: {_safe(error)}") from None
        self.identity = {"endpoint": endpoint(base_url or self._model.api.base_url), "model": name}
        self._timeout = timeout

    async def send(self, request: Request) -> Reply:
        try:
            timeout = self._timeout or (25 if request.max_tokens < 16 else None)
            return await ask(self._model, request, max_retries=0, timeout=timeout)
        except Exception as error:
            status = getattr(error.__cause__ or error, "status_code", None)
            if status in (401, 402, 403, 404):
                raise ModelError(f"{self.identity['model']} was refused: {_safe(error)}") from None
            raise PassingFault(_safe(error), crowded=status == 429) from None


def as_output(model: str, reply: Reply) -> ModelOutput:
    stop_reason: Any = {finish: reason for reason, finish in _FINISHES.items()}.get(reply.finish, "stop")
    output = ModelOutput.from_content(model, reply.text, stop_reason)
    if listed := [TopLogprob(token=token, logprob=logprob) for token, logprob in reply.top_logprobs]:
        first = Logprob(token=reply.text or listed[0].token, logprob=listed[0].logprob, top_logprobs=listed)
        output.choices[0].logprobs = Logprobs(content=[first])
    total = reply.input_tokens + reply.output_tokens
    output.usage = ModelUsage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, total_tokens=total)
    return output
