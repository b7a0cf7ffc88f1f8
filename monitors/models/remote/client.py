"""Asking a remote model until its reply can be trusted, and learning on the way how it wants to be asked.

The retries are not the SDK's, because the limiter must hear of each 429, and empty replies must be retried too.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field, fields, replace

from monitor_lab.io.digests import digest
from monitor_lab.monitors.models.remote import checks
from monitor_lab.monitors.models.remote.addresses import HOSTED
from monitor_lab.monitors.models.remote.backend import Completion, Parameters, RemoteBackend
from monitor_lab.monitors.models.remote.capabilities import Capabilities, Changes, assumed, changes_for
from monitor_lab.monitors.models.remote.errors import AttemptError, Kind, ServerError
from monitor_lab.monitors.models.remote.token_counts import billed_with, with_counts
from monitor_lab.monitors.models.request import Reply, Request
from monitor_lab.monitors.models.store import Store

Attempt = Callable[[], Awaitable[Completion]]
Retrying = Callable[[Attempt], Awaitable[Completion]]

_LEAST_ROOM = 256
_PADDING_TOKENS = 40
_OVERFLOW = re.compile(r"(?:context length (?:of|is)|limit) (\d+)\D.*?requested\D{0,12}(\d+)", re.IGNORECASE)


@dataclass
class Bill:
    """The attempts at one request that have been paid for so far."""

    attempts: list[Reply] = field(default_factory=list)
    is_over_cap: Callable[[], bool] = lambda: False


class Client:
    """`retrying` repeats an attempt after a transient error. What is learned goes into `store` and `known`."""

    def __init__(
        self,
        backend: RemoteBackend,
        retrying: Retrying,
        store: Store | None = None,
        known: dict[str | None, Capabilities] | None = None,
    ) -> None:
        self.backend, self.retrying, self._store = backend, retrying, store
        self._capabilities = {} if known is None else known
        self.may_cut = backend.identity["endpoint"] != HOSTED
        """The providers' own services refuse a prompt that does not fit."""
        self.context: int | None = None
        """What prompt and limit may come to together. Not stored: a server can be restarted with more."""
        self.longest_prompt = 0
        """The most tokens that a server which shifts its context was seen to hold."""

    def _key(self, effort: str | None) -> str:
        return digest([self.backend.identity, effort])

    def assumed(self, effort: str | None, *, cautious: bool = False) -> Capabilities:
        identity, has_template = self.backend.identity, self.backend.has_template
        model, hosted = identity["model"].removeprefix("openai/"), identity["endpoint"] == HOSTED
        return assumed(model, effort, hosted=hosted, has_template=has_template, cautious=cautious)

    def capabilities(self, effort: str | None) -> Capabilities:
        if effort not in self._capabilities:
            stored = self._store.capabilities(self._key(effort)) if self._store else {}
            known = {field.name: stored[field.name] for field in fields(Capabilities) if field.name in stored}
            self._capabilities[effort] = replace(self.assumed(effort), **known)
        return self._capabilities[effort]

    def learn(self, effort: str | None, changes: Changes) -> None:
        if (learned := replace(self.capabilities(effort), **changes)) != self.capabilities(effort):
            self._capabilities[effort] = learned
            if self._store:
                self._store.put_capabilities(self._key(effort), asdict(learned))

    async def ask(self, request: Request, bill: Bill | None = None) -> Reply:
        """The reply, with the tokens of every attempt that was paid for. A dead model raises `ModelError`."""
        bill = bill or Bill()
        return billed_with(await _Exchange(self, request, bill).settled(), bill.attempts)


def shows_thinking(completion: Completion) -> Changes:
    return {"thinks": True, "thinking_tokens": completion.reply.output_tokens}


class _Exchange:
    """All the attempts at one request."""

    def __init__(self, client: Client, request: Request, bill: Bill) -> None:
        self._client, self._request, self._bill = client, request, bill

    @property
    def _capabilities(self) -> Capabilities:
        return self._client.capabilities(self._request.effort)

    async def settled(self) -> Reply:
        request = self._request
        found, sent = await self._accepted(request)
        if found.reply.finish not in ("stop", "length"):
            return found.reply
        if self._may_want_room(found, sent):
            found = await self._with_room(found)
        elif found.thought and not self._capabilities.thinking_tokens:
            self._client.learn(request.effort, shows_thinking(found))
        if self._client.may_cut and checks.may_be_cut(request, found.reply) and await self._was_cut(found.reply):
            cause = f"The server cut the prompt to {found.reply.input_tokens} tokens. {checks.CUT_REMEDY}"
            return Reply(cause, "too_long")
        if found.may_shift and checks.may_have_shifted(found.reply):
            return await self._unless_shifted(found.reply)
        return found.reply

    def _may_want_room(self, found: Completion, sent: Parameters) -> bool:
        request, reply = self._request, found.reply
        had_room = request.token_limit or sent.limit > max(request.max_tokens, self._capabilities.least_tokens)
        if had_room or reply.finish != "length" or checks.is_answer(request, reply.text):
            return False
        unsure = checks.may_be_thinking(request, reply) and not self._capabilities.rambles
        return found.thought or checks.is_unsaid(reply) or unsure

    async def _with_room(self, first: Completion) -> Completion:
        second, _ = await self._accepted(self._request, room=True)
        if second.reply.finish not in ("stop", "length"):
            return second
        # Prose that fills all the room may be a block that the template opened, so it teaches nothing.
        if first.thought or second.thought or checks.is_unsaid(first.reply):
            self._client.learn(
                self._request.effort, {} if self._capabilities.thinking_tokens else shows_thinking(second)
            )
            return second
        if second.reply.finish == "stop" or second.reply.output_tokens <= first.reply.output_tokens:
            self._client.learn(self._request.effort, {"rambles": True})
        return first

    async def _was_cut(self, reply: Reply) -> bool:
        """A server that counts no more tokens for a longer prompt has cut them both."""
        longer, _ = await self._accepted(checks.padded(self._request, _PADDING_TOKENS))
        return longer.reply.finish in ("stop", "length") and longer.reply.input_tokens == reply.input_tokens

    async def _unless_shifted(self, reply: Reply) -> Reply:
        """Such a server does not say when it shifts. It did if it cannot take a prompt as long as prompt and reply."""
        total = reply.input_tokens + reply.output_tokens
        if total <= self._client.longest_prompt:
            return reply
        longer, _ = await self._accepted(checks.padded(self._request, reply.output_tokens))
        if longer.reply.finish == "error":
            return longer.reply
        if not checks.is_counted_whole(longer.reply, total):
            return Reply(f"Prompt and reply, {total} tokens, outgrew the context. {checks.CUT_REMEDY}", "too_long")
        self._client.longest_prompt = max(total, self._client.longest_prompt)
        return reply

    async def _accepted(self, request: Request, *, room: bool = False) -> tuple[Completion, Parameters]:
        """Adapt to the server's errors until it answers. Only changes that led to an answer are learned."""
        changes: Changes = {}
        fitted: int | None = None
        while True:
            capabilities = replace(self._capabilities, **changes) if changes else self._capabilities
            most = fitted or self._known_room(request)
            parameters = capabilities.parameters(request, room=room, fitted=most)
            try:
                found = await self._paid_for(request, parameters)
            except ServerError as error:
                if error.kind is Kind.TOO_LONG and (fitted := _smaller_limit(str(error), request, parameters.limit)):
                    continue
                more = changes_for(error, parameters)
                changed = replace(capabilities, **more).parameters(request, room=room, fitted=most)
                if changed != parameters and not more.items() <= changes.items():
                    changes |= more
                    continue
                if error.kind is Kind.PERMANENT or (error.kind is Kind.FORBIDDEN and not self._capabilities.answered):
                    raise error.as_error(self._client.backend.name, self._client.backend.key_variable) from None
                return self._billed(request, Completion(error.as_reply()), parameters), parameters
            if found.reply.finish != "error" and (changes or not self._capabilities.answered):
                self._client.learn(request.effort, changes | {"answered": True})
            if found.reply.finish != "error" and fitted:
                self._client.context = fitted + _generous_count(request)
            return found, parameters

    def _known_room(self, request: Request) -> int | None:
        """None where the guess leaves little, so that the server is the one to say what fits."""
        room = self._client.context - _generous_count(request) if self._client.context else 0
        return room if room >= request.max_tokens + 4 * _LEAST_ROOM else None

    async def _paid_for(self, request: Request, parameters: Parameters) -> Completion:
        async def attempt() -> Completion:
            try:
                return await self._client.backend.post(request, parameters)
            except AttemptError as error:
                if error.billed and error.billed.input_tokens:
                    self._bill.attempts.append(error.billed)
                    if self._bill.is_over_cap():
                        return Completion(Reply(str(error), "error"))
                if isinstance(error, ServerError) and error.kind is Kind.TRANSIENT:
                    raise error.as_transient() from None
                raise

        return self._billed(request, await self._client.retrying(attempt), parameters)

    def _billed(self, request: Request, found: Completion, parameters: Parameters) -> Completion:
        self._bill.attempts.append(reply := with_counts(request, found, parameters.limit))
        return replace(found, reply=reply)


def _generous_count(request: Request) -> int:
    return request.estimated_tokens() * 3 // 2


def _smaller_limit(message: str, request: Request, limit: int) -> int | None:
    """For a server that counts the limit against its context. Room to think gives way; room to answer does not."""
    least = request.max_tokens + (0 if request.token_limit or not request.short else _LEAST_ROOM)
    counts = _OVERFLOW.search(message)
    if counts and (excess := int(counts[2]) - int(counts[1])) > 0:
        return limit - excess if limit - excess >= least else None
    return max(least, limit // 2) if limit > least else None
