"""Calls, tokens and money."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from monitor_lab.monitors.models.backend import Completion
from monitor_lab.monitors.models.wire import SHORT_REPLY_TOKENS, Reply, Request

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_CACHE_WRITE_MARKUP = 1.25
# Fewer than prose has, so that a guessed bill errs towards the high side.
CHARACTERS_A_TOKEN = 3


@dataclass
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def add(self, reply: Reply) -> None:
        """A request that ended in an error is no call, though an earlier attempt at it may have been paid for."""
        self.calls += reply.finish != "error"
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        self.cached_tokens += reply.cached_tokens
        self.cache_write_tokens += reply.cache_write_tokens


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float

    def of(self, usage: Usage) -> float:
        uncached = usage.input_tokens - usage.cached_tokens + (_CACHE_WRITE_MARKUP - 1) * usage.cache_write_tokens
        return (uncached * self.input + usage.cached_tokens * self.cached + usage.output_tokens * self.output) / 1e6


def count_of(reported: object) -> int:
    """A token count as a server gave it; 0 for anything that cannot be one."""
    return int(reported) if isinstance(reported, int | float) and 0 <= reported < 10**9 else 0


def with_counts(request: Request, completion: Completion, limit: int) -> Reply:
    """The reply with its own token counts, or with estimates for those that the server left out."""
    reply = completion.reply
    written = len(reply.text) + len(completion.reasoning)
    if reply.finish not in ("stop", "length") or (reply.input_tokens and (reply.output_tokens > 0 or not written)):
        return reply
    sent = reply.input_tokens or request.estimated_tokens() * 4 // CHARACTERS_A_TOKEN
    may_hide_thinking = limit > max(request.max_tokens, SHORT_REPLY_TOKENS) and not completion.thought
    guessed = limit if reply.finish == "length" or may_hide_thinking else min(limit, 1 + written // CHARACTERS_A_TOKEN)
    return replace(reply, input_tokens=sent, output_tokens=reply.output_tokens or guessed, estimated=True)


def billed_with(reply: Reply, attempts: Sequence[Reply]) -> Reply:
    """`reply` with the tokens of all the attempts at it."""
    if len(attempts) == 1 and attempts[0] is reply:
        return reply
    totals: dict[str, Any] = {name: sum(getattr(attempt, name) for attempt in attempts) for name in _COUNTS}
    return replace(reply, **totals, estimated=any(attempt.estimated for attempt in attempts))


def listed_price(name: str) -> Price | None:
    """A hosted model's price in the table that ships with genai-prices, at its rate for short contexts."""
    import genai_prices

    provider, _, model = name.partition("/")

    def rate(**tokens: Any) -> float:
        usage = genai_prices.Usage(**tokens)
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price) * 1000

    try:
        return Price(rate(input_tokens=1000), rate(output_tokens=1000), rate(input_tokens=1000, cache_read_tokens=1000))
    except LookupError:
        return None
