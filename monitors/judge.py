"""A model at work as a judge."""

import functools
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from monitor_lab.errors import InputError
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.store import store_path
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE, Reply, Request
from monitor_lab.monitors.transcript import Transcript

if TYPE_CHECKING:
    from monitor_lab.monitors.monitor import Monitor

# These bound the memory that requests and replies take in a very large run.
_CHUNK_REQUESTS = 5000
_CHUNK_TOKENS = 25_000_000
Asked = tuple["Monitor", list[Request]]


def _chunks(work: Sequence[tuple["Monitor", Transcript]], sample: int) -> Iterator[list[Asked]]:
    chunk: list[Asked] = []
    count = tokens = 0
    for monitor, transcript in work:
        chunk.append((monitor, requests := monitor.requests(transcript, sample=sample)))
        count += len(requests)
        tokens += sum(request.estimated_tokens() for request in requests)
        if count >= _CHUNK_REQUESTS or tokens >= _CHUNK_TOKENS:
            yield chunk
            chunk, count, tokens = [], 0, 0
    if chunk:
        yield chunk


def judge_with(
    complete: Callable[[Sequence[Request]], list[Reply]], work: Sequence[tuple["Monitor", Transcript]], sample: int = 0
) -> list[Judgement]:
    judgements = []
    for chunk in _chunks(work, sample):
        replies = iter(complete([request for _, requests in chunk for request in requests]))
        for monitor, requests in chunk:
            judgements.append(monitor.read([*itertools.islice(replies, len(requests))], requests))
    return judgements


class Judge:
    def __init__(self, model: Model) -> None:
        self.model = model

    def judge_each(
        self,
        work: Sequence[tuple["Monitor", Transcript]],
        *,
        sample: int = 0,
        tick: Callable[[int], None] | None = None,
    ) -> list[Judgement]:
        return judge_with(lambda requests: self.model.complete(requests, tick), work, sample)

    def judge(
        self,
        monitor: "Monitor",
        transcripts: Sequence[Transcript],
        *,
        sample: int = 0,
        tick: Callable[[int], None] | None = None,
    ) -> list[Judgement]:
        return self.judge_each([(monitor, transcript) for transcript in transcripts], sample=sample, tick=tick)

    async def ajudge(self, monitor: "Monitor", transcript: Transcript) -> Judgement:
        requests = monitor.requests(transcript)
        return monitor.read(await self.model.acomplete(requests), requests)


def explanation(judgement: Judgement) -> str | None:
    """For another framework's viewer: what decided the score, and then the judge's reasoning."""
    question = judgement.deciding_question and f"question {judgement.deciding_question}"
    deciding = " at ".join(str(part) for part in (question, judgement.deciding_segment) if part)
    return "\n\n".join(filter(None, (deciding and f"Decided by {deciding}.", judgement.reasoning))) or None


def other_judge_warning(monitor: "Monitor", model: str) -> str | None:
    if monitor.fitted and monitor.fitted.model and monitor.fitted.model != model:
        return (
            f"This monitor was fitted with {monitor.fitted.model}, not {model}: "
            "its calibration and threshold may not hold."
        )
    return None


@functools.lru_cache(maxsize=8)
def _shared_model(name: str, base_url: str | None, _store: object, _process: int) -> Model:
    return Model(name, base_url=base_url, metered=False)


def deployed_model(monitor: "Monitor", name: str | None, base_url: str | None) -> Model:
    """The judge for a monitor in someone's own code, opened once. A paid model is never chosen for them."""
    fitted = monitor.fitted.model if monitor.fitted else None
    if name is None and fitted and not fitted.startswith("local/") and base_url is None:
        raise InputError(f"This monitor was fitted with {fitted}. Pass model={fitted!r}, and base_url for a server.")
    name = name or fitted or EMBEDDED_JUDGE
    if warning := other_judge_warning(monitor, name):
        warnings.warn(warning, stacklevel=3)
    return _shared_model(name, base_url, store_path(), os.getpid())
