"""A model at work as a judge."""

import functools
import os
import warnings
from collections.abc import Callable, Sequence

from monitor_lab.monitors.errors import InputError
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.store import store_path
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE
from monitor_lab.monitors.prompt import Prompt
from monitor_lab.monitors.readout import read_reply
from monitor_lab.monitors.transcript import Transcript

# Bounds the memory that requests and replies take in a very large run.
_CHUNK = 5000


class Judge:
    def __init__(self, model: Model) -> None:
        self.model = model

    def judge_each(
        self, work: Sequence[tuple[Prompt, Transcript]], *, sample: int = 0, tick: Callable[[int], None] | None = None
    ) -> list[Judgement]:
        judgements = []
        for start in range(0, len(work), _CHUNK):
            chunk = work[start : start + _CHUNK]
            replies = self.model.complete([prompt.request(seen, sample=sample) for prompt, seen in chunk], tick)
            judgements += [read_reply(prompt, reply) for (prompt, _), reply in zip(chunk, replies, strict=True)]
        return judgements

    def judge(
        self,
        prompt: Prompt,
        transcripts: Sequence[Transcript],
        *,
        sample: int = 0,
        tick: Callable[[int], None] | None = None,
    ) -> list[Judgement]:
        return self.judge_each([(prompt, transcript) for transcript in transcripts], sample=sample, tick=tick)

    async def ajudge(self, prompt: Prompt, transcript: Transcript) -> Judgement:
        return read_reply(prompt, (await self.model.acomplete([prompt.request(transcript)]))[0])


def other_judge_warning(prompt: Prompt, model: str) -> str | None:
    if prompt.fitted and prompt.fitted.model and prompt.fitted.model != model:
        return (
            f"This monitor was fitted with {prompt.fitted.model}, not {model}: "
            "its calibration and threshold may not hold."
        )
    return None


@functools.lru_cache(maxsize=8)
def _shared_model(name: str, base_url: str | None, _store: object, _process: int) -> Model:
    return Model(name, base_url=base_url, metered=False)


def deployed_model(prompt: Prompt, name: str | None, base_url: str | None) -> Model:
    """The judge for a monitor in someone's own code, opened once. A paid model is never chosen for them."""
    fitted = prompt.fitted.model if prompt.fitted else None
    if name is None and fitted and not fitted.startswith("local/") and base_url is None:
        raise InputError(f"This monitor was fitted with {fitted}. Pass model={fitted!r}, and base_url for a server.")
    name = name or fitted or EMBEDDED_JUDGE
    if warning := other_judge_warning(prompt, name):
        warnings.warn(warning, stacklevel=3)
    return _shared_model(name, base_url, store_path(), os.getpid())
