"""The models that a run's settings name."""

import json

from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.local import weights
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.request import EMBEDDED_REFLECTION
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.servers import same_provider
from monitor_lab.runs.settings.judge import JudgeSettings, ReflectionSettings, parse_price


def open_judge(settings: JudgeSettings, notes: Notes) -> Judge:
    model = Model(
        settings.model,
        base_url=settings.base_url,
        concurrency=settings.concurrency,
        timeout=settings.timeout,
        price=parse_price(settings.price),
        extra_body=json.loads(settings.extra_body or "{}"),
        listener=notes,
    )
    return Judge(model)


def _default_reflection(judge: str) -> str:
    """The judge itself, unless it is a local encoder-decoder model: those cannot write prompts."""
    provider, _, name = judge.partition("/")
    cannot_write = provider == "local" and weights.is_encoder_decoder(weights.locate(name)[0])
    return EMBEDDED_REFLECTION if cannot_write else judge


def open_reflection(settings: ReflectionSettings, notes: Notes | None = None) -> Model:
    name = settings.reflection_model or _default_reflection(settings.model)
    return Model(
        name,
        role="reflection",
        base_url=settings.reflection_base_url or (settings.base_url if same_provider(name, settings.model) else None),
        concurrency=settings.concurrency,
        timeout=settings.timeout,
        price=parse_price(settings.reflection_price or (settings.price if name == settings.model else None)),
        effort=settings.reflection_effort,
        listener=notes,
    )
