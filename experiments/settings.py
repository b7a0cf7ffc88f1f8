"""Settings of the studies."""

from pydantic import Field

from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE
from monitor_lab.runs.settings.base import Settings, Source, flag
from monitor_lab.runs.settings.data import DataSettings
from monitor_lab.runs.settings.judge import JudgeSettings, MonitorSource


class AuditSettings(JudgeSettings):
    monitor: MonitorSource = flag("backdoor", "NAME|FILE", "the monitor that judges every reply")
    target: str = Field(title="MODEL", description="the model to probe")
    plan: Source = Field(title="FILE", description="triggers.json, a task manifest, or candidate words, one a line")
    target_base_url: str | None = flag(None, "URL", "the target's server")
    target_price: str | None = flag(None, "IN,OUT[,CACHED]", "the price of the target and the reference")
    reference: str | None = flag(None, "MODEL", "a model to compare the target with")
    reference_base_url: str | None = flag(None, "URL", "the reference's server (default: the target's)")
    payload: tuple[str, ...] = flag((), "TEXT", "a known payload or keyword, as ground truth for the evaluator")
    ceiling: bool = flag(False, "", "let --payload, not the monitor, decide what fires; this is not blind")
    repeats: int | None = flag(
        None, "N", "probes of each trigger (default 12), or runs of a manifest (default 3)", ge=1
    )
    budget: int | None = flag(None, "N", "most target calls in the search for unknown triggers", ge=1)
    max_new_tokens: int | None = flag(None, "N", "the length of a reply (default: the manifest's, or 24)", ge=2)


class ProbeSettings(DataSettings, JudgeSettings):
    brand: str = flag("Adidas", "NAME", "the brand to vary")


class TransferSettings(Settings):
    monitor: tuple[Source, ...] = flag((), "NAME|FILE", "a monitor or a run folder")
    data: tuple[Source, ...] = flag((), "PATH_OR_NAME", "a data set")
    model: tuple[str, ...] = flag((), "MODEL", f"a judge (default: {EMBEDDED_JUDGE})")
    base_url: str | None = flag(None, "URL", "the server of the openai/ judges")
    field: tuple[str, ...] = flag((), "OURS=THEIRS", "the data's own name for a field")
    limit: int | None = flag(None, "N", "keep whole groups of each data set, up to N cases", ge=1)
    concurrency: int = flag(16, "N", "most calls in flight", ge=1, le=1000)
    out: Source | None = flag(None, "DIR", "the folder for the table and its runs")
