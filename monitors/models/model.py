"""A named model behind the response store."""

import asyncio
import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from monitor_lab.errors import InputError, ModelError
from monitor_lab.monitors.models import claims, dispatch
from monitor_lab.monitors.models.local import LocalBackend
from monitor_lab.monitors.models.store import Store, key_of
from monitor_lab.monitors.models.usage import Price, Usage, listed_price
from monitor_lab.monitors.models.wire import Reply, Request

Tick = Callable[[int], None]


def _open_backend(name: str, base_url: str | None, timeout: float | None) -> LocalBackend | dispatch.RemoteBackend:
    provider, _, model = name.partition("/")
    if not provider or not model:
        raise InputError(f"The model {name!r} has no provider. Write openai/{name}, local/REPO or PROVIDER/NAME.")
    if provider == "local":
        if base_url:
            raise InputError(f"{name} runs in this process and takes no address. Name a served model openai/NAME.")
        return LocalBackend(model)
    if provider == "openai":
        from monitor_lab.monitors.models.openai_api import OpenAIBackend

        return OpenAIBackend(model, base_url, timeout)
    from monitor_lab.monitors.models.inspect_api import InspectBackend

    return InspectBackend(name, base_url, timeout)


class Model:
    """Answers requests from the store where it can, and stores each new reply the moment it is finished."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        concurrency: int = 16,
        timeout: float | None = None,
        price: Price | None = None,
        metered: bool = True,
        effort: str | None = None,
    ) -> None:
        """`effort` is for the requests that set none of their own."""
        self.name, self._effort = name, effort
        self.backend = _open_backend(name, base_url, timeout)
        self.identity = self.backend.identity
        self.store = Store()
        self.fresh = Usage()
        """What this process paid for."""
        self.used = Usage()
        """Every distinct reply that it used, stored or fresh."""
        self._price = price
        self._counted: set[str] | None = set() if metered else None
        self._window = dispatch.Window(concurrency)
        self.given_up: dict[str, Reply] = {}
        """Failures from a batch, which this process must not ask again at the full price."""
        self._local_turn = threading.Lock()

    @functools.cached_property
    def price(self) -> Price | None:
        if self._price is None and isinstance(self.backend, LocalBackend):
            return Price(0, 0, 0)
        return self._price or (listed_price(self.name) if self.identity["endpoint"] == dispatch.HOSTED else None)

    def use_batch_price(self) -> None:
        """OpenAI halves its listed prices for batches. A price that the user gave stands."""
        if self._price is None and (listed := self.price):
            self.price = Price(listed.input / 2, listed.output / 2, listed.cached / 2)

    @property
    def tiny(self) -> bool:
        """Whether the model is too small to follow more than a one-case, one-sentence task."""
        return isinstance(self.backend, LocalBackend) and self.backend.tiny

    def key(self, request: Request) -> str:
        return key_of(self.identity, self._with_effort(request))

    def _with_effort(self, request: Request) -> Request:
        return replace(request, effort=self._effort) if self._effort and not request.effort else request

    def keep(self, key: str, reply: Reply) -> Reply:
        self.fresh.add(reply)
        return self.store.put(key, reply)

    def complete(self, requests: Sequence[Request], tick: Tick | None = None) -> list[Reply]:
        """One reply a request. A lasting fault is a reply that finished with `error`; a dead model raises."""
        if isinstance(self.backend, LocalBackend):
            return self._complete_here(self.backend, requests, tick or _ignore)
        running = dispatch.start(self._complete_remotely(self.backend, requests, tick or _ignore))
        try:
            return running.result()
        finally:
            running.cancel()

    async def acomplete(self, requests: Sequence[Request]) -> list[Reply]:
        if isinstance(self.backend, LocalBackend):
            return await asyncio.to_thread(self.complete, requests)
        return await asyncio.wrap_future(dispatch.start(self._complete_remotely(self.backend, requests, _ignore)))

    def _complete_here(self, backend: LocalBackend, requests: Sequence[Request], tick: Tick) -> list[Reply]:
        keys = [self.key(request) for request in requests]
        distinct = dict(zip(keys, map(self._with_effort, requests), strict=True))
        with self._local_turn:
            replies = {key: reply for key in distinct if (reply := self.store.get(key))}
            tick(len(keys) - len(distinct) + len(replies))
            for key, reply in backend.complete(distinct, wanted=distinct.keys() - replies.keys()):
                replies[key] = self.keep(key, reply)
                tick(1)
        return self._in_order(keys, replies)

    async def _ask(self, backend: dispatch.RemoteBackend, key: str, request: Request) -> Reply:
        async with claims.claimed(self.store.path, key):
            if stored := self.store.get(key):
                return stored
            reply = await self._window.send(self.name, backend, request)
            # A server can be restarted with a longer context, so too_long is asked again.
            return reply if reply.finish in ("error", "too_long") else self.keep(key, reply)

    async def _complete_remotely(
        self, backend: dispatch.RemoteBackend, requests: Sequence[Request], tick: Tick
    ) -> list[Reply]:
        keys = [self.key(request) for request in requests]
        distinct = dict(zip(keys, map(self._with_effort, requests), strict=True))
        tick(len(keys) - len(distinct))
        replies: dict[str, Reply] = {}
        queue = iter(distinct.items())
        failed_in_a_row = 0

        async def work(delay: float) -> None:
            nonlocal failed_in_a_row
            for key, request in queue:
                if (reply := self.store.get(key) or self.given_up.get(key)) is None:
                    await asyncio.sleep(delay)
                    delay = 0
                    reply = await self._ask(backend, key, request)
                    failed_in_a_row = failed_in_a_row + 1 if reply.finish == "error" else 0
                    if failed_in_a_row >= max(3, self._window.most) and len(replies) + failed_in_a_row < len(distinct):
                        raise ModelError(f"{self.name} fails every request: {reply.text}")
                replies[key] = reply
                tick(1)

        await dispatch.all_or_nothing([*map(work, self._window.starts()[: len(distinct)])])
        if replies and all(reply.finish == "error" for reply in replies.values()) and not self.used.calls:
            raise ModelError(f"{self.name} fails every request: {replies[keys[0]].text}")
        return self._in_order(keys, replies)

    def _in_order(self, keys: list[str], replies: dict[str, Reply]) -> list[Reply]:
        if self._counted is not None:
            for key in replies.keys() - self._counted:
                if replies[key].finish != "error":
                    self._counted.add(key)
                    self.used.add(replies[key])
        return [replies[key] for key in keys]


def _ignore(_: int) -> None:
    return None
