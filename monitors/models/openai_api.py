"""Chat completions through the `openai` SDK, hosted or on any compatible server."""

import asyncio
import email.utils
import json
import math
import os
import re
import time
from typing import Any
from urllib.parse import urlsplit

import openai

from monitor_lab.errors import InputError, ModelError
from monitor_lab.monitors.models.dispatch import HOSTED, endpoint
from monitor_lab.monitors.models.wire import THINKING_TOKENS, TOP_LOGPROBS, Finish, PassingFault, Reply, Request

_SHORT_TIMEOUT = 25.0
_LONG_TIMEOUT = 600.0
_REASONER = re.compile(r"(ft:)?(o\d|gpt-[5-9](?!.*chat))")
TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|context)|too many tokens|(prompt|input|string) (is )?too long",
    re.IGNORECASE,
)
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refused"}


def read_completion(body: Any) -> Reply:
    """A reply from a chat completion's JSON. Raises `PassingFault` if it is not one."""
    try:
        choice = body["choices"][0]
        message, usage = choice["message"], body.get("usage") or {}
        if choice.get("finish_reason") in ("error", "abort"):
            raise ValueError
        text = message.get("refusal") or message.get("content") or ""
        tokens = [token for token in (choice.get("logprobs") or {}).get("content") or [] if token["token"].strip()]
        likeliest = (tokens[0].get("top_logprobs") or []) if tokens else []
        return Reply(
            text if isinstance(text, str) else "".join(part.get("text", "") for part in text),
            "refused" if message.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "stop"),
            tuple((str(t["token"]), float(t["logprob"])) for t in likeliest if t["logprob"] is not None),
            int(usage.get("prompt_tokens") or 0),
            int(usage.get("completion_tokens") or 0),
            int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        raise PassingFault("the server's reply holds no completion.") from None


def _was_thinking(body: dict[str, Any], reply: Reply) -> bool:
    message, usage = body["choices"][0]["message"], body.get("usage") or {}
    counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    thought = counted or message.get("reasoning_content") or message.get("reasoning")
    return reply.finish == "length" and bool(thought or reply.text.lstrip().startswith("<think"))


def _retry_after(headers: Any) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if value := headers.get(name):
            try:
                return seconds if math.isfinite(seconds := float(value) * unit) else None
            except ValueError:
                if date := email.utils.parsedate_tz(value):
                    return email.utils.mktime_tz(date) - time.time()
    return None


class OpenAIBackend:
    """Learns from a server's complaints which parameters it takes, so that new models need no list here."""

    def __init__(self, model: str, base_url: str | None, timeout: float | None) -> None:
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        self.identity = {"endpoint": endpoint(base_url), "model": model}
        hosted = self.identity["endpoint"] == HOSTED
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if hosted and not key:
            raise InputError(f"openai/{model} needs a key. Set OPENAI_API_KEY, or give --base-url for your own server.")
        if not (key.isascii() and key.isprintable()):
            raise InputError("OPENAI_API_KEY holds characters that a key cannot have. Set it again.")
        self._secrets = [secret for secret in (key, urlsplit(base_url or "").password) if secret]
        self.client = openai.AsyncOpenAI(api_key=key or "none", base_url=base_url, max_retries=0, timeout=_LONG_TIMEOUT)
        self._model, self._timeout = model, timeout
        self._thinks = bool(_REASONER.match(model))
        self._limit_name = "max_completion_tokens" if hosted or self._thinks else "max_tokens"
        self._refused = {"temperature", "logprobs"} if self._thinks else set()
        self._top_logprobs = TOP_LOGPROBS
        self._most_tokens = math.inf

    def body(self, request: Request) -> dict[str, Any]:
        limit = min(request.max_tokens + THINKING_TOKENS * self._thinks, self._most_tokens)
        body = {"model": self._model, "messages": request.messages, self._limit_name: limit}
        if "temperature" not in self._refused:
            body["temperature"] = request.temperature
        if request.logprobs and "logprobs" not in self._refused:
            body |= {"logprobs": True, "top_logprobs": self._top_logprobs}
        return body

    def scrubbed(self, text: object) -> str:
        cleaned = str(text)
        for secret in self._secrets:
            cleaned = cleaned.replace(secret, "[key]")
        return re.sub(r"\bsk-[\w*-]{6,}", "[key]", cleaned)[:500]

    async def send(self, request: Request) -> Reply:
        while True:
            sent, thought = self.body(request), self._thinks
            try:
                body = json.loads(await self._post(sent, short=request.max_tokens < 16 and not thought))
            except openai.APIStatusError as error:
                if error.status_code in (400, 422) and self._learn(error.message, sent) and self.body(request) != sent:
                    continue
                return self._failure(error)
            except (openai.APITimeoutError, TimeoutError):
                raise PassingFault(
                    "the request timed out; --timeout allows a slow server more.", crowded=True
                ) from None
            except openai.APIConnectionError as error:
                cause = self.scrubbed(repr(error.__cause__))
                where = f"cannot reach the {self.identity['endpoint']} server: {cause}."
                raise PassingFault(where, down=cause.startswith("Connect")) from None
            except (ValueError, RecursionError):
                raise PassingFault("the server's reply is not JSON.") from None
            reply = read_completion(body)
            if thought or not _was_thinking(body, reply):
                return reply
            self._thinks = True

    async def _post(self, body: dict[str, Any], *, short: bool) -> bytes:
        # The SDK's typed wrapper spends more time checking parameters than the request takes.
        call = asyncio.ensure_future(self.client.post("/chat/completions", body=body, cast_to=bytes))
        try:
            async with asyncio.timeout(self._timeout or (_SHORT_TIMEOUT if short else _LONG_TIMEOUT)):
                while not (await asyncio.wait([call], timeout=_SHORT_TIMEOUT + 5))[0]:
                    if self._timeout is None:
                        await self._check_alive()
                return call.result()
        finally:
            call.cancel()

    async def _check_alive(self) -> None:
        """A long reply is waited for only while the server still answers something."""
        try:
            await self.client.get("/models", cast_to=bytes, options={"timeout": _SHORT_TIMEOUT})
        except openai.APITimeoutError:
            raise ModelError(f"openai/{self._model} hangs. If its server is only slow, pass --timeout.") from None
        except openai.APIError:
            return

    def _learn(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Adapt later requests to a complaint about a parameter. False if it is about something else."""
        complaint = complaint.lower()
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
        if TOO_LONG.search(complaint):
            return False
        if "logprobs" in complaint and "logprobs" in sent:
            if sent["top_logprobs"] > 5:
                self._top_logprobs = 5
            else:
                self._refused.add("logprobs")
        elif "temperature" in complaint:
            self._refused.add("temperature")
        elif "max_tokens" in sent and "max_completion_tokens" in complaint:
            self._limit_name, self._thinks = "max_completion_tokens", True
        elif re.search(r"max_(completion_|output_)?tokens", complaint) and limit < 16:
            self._thinks = True
        elif re.search(r"max_(completion_)?tokens", complaint) and limit > 1024:
            self._most_tokens = limit // 2
        else:
            return False
        return True

    def _failure(self, error: openai.APIStatusError) -> Reply:
        status, cause = error.status_code, self.scrubbed(error.message)
        cause = cause if str(status) in cause else f"HTTP {status}: {cause}"
        if status in (401, 402, 403, 404, 405) or error.code == "insufficient_quota":
            check = "the model's name and --base-url" if status in (404, 405) else "OPENAI_API_KEY and its account"
            raise ModelError(f"openai/{self._model} was refused: {cause}. Check {check}.") from None
        if status == 413 or (status != 429 and TOO_LONG.search(cause)):
            return Reply(cause, "too_long")
        if error.code in ("content_filter", "content_policy_violation", "invalid_prompt"):
            return Reply(cause, "refused")
        headers = error.response.headers
        if (status in (408, 409, 429) or status >= 500) and headers.get("x-should-retry") != "false":
            raise PassingFault(f"{cause}.", wait=_retry_after(headers), crowded=status == 429) from None
        return Reply(cause, "error")
