"""A command's monitor and judge, which must belong together."""

import json
from pathlib import Path
from typing import TypeVar

from monitor_lab.monitors.deployment import JudgeOptions, refit_command
from monitor_lab.monitors.file.fitted import Fitted
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.remote.redaction import safe_extra_body
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.servers import server_of
from monitor_lab.runs.settings.judge import JudgeSettings

S = TypeVar("S", bound=JudgeSettings)


def _options(settings: JudgeSettings) -> JudgeOptions:
    model = settings.model if "model" in settings.model_fields_set else None
    return JudgeOptions(model, settings.base_url, json.loads(settings.extra_body) if settings.extra_body else None)


def monitor_and_judge(settings: S, notes: Notes) -> tuple[S, Monitor]:
    """The settings with the monitor's own judge where they name none, and the monitor as it holds under theirs."""
    return with_own_judge(settings, Monitor.load(settings.monitor), notes)


def with_own_judge(settings: S, monitor: Monitor, notes: Notes) -> tuple[S, Monitor]:
    options = _options(settings).completed(monitor.fitted)
    extra_body = json.dumps(options.extra_body) if options.extra_body else None
    settings = settings.model_copy(update={"model": options.model, "extra_body": extra_body})
    return settings, for_judge(monitor, options.record(options.open()), notes) if monitor.is_fitted else monitor


def record_of(settings: JudgeSettings, model: Model) -> Fitted:
    """What a prompt file keeps of a run's judge."""
    return _options(settings).record(model)


def judge_of_run(run: Path) -> Fitted:
    """The judge that a run asked, and where. The monitor that it scored may record none, or another."""
    record = folder.read_record(run, finished=False)
    body = safe_extra_body(json.loads(record["settings"].get("extra_body") or "{}"))
    server = server_of(record, "judge") if "judge" in record["models"] else None
    return Fitted(model=record["settings"].get("model"), base_url=server, extra_body=body or None)


def for_judge(monitor: Monitor, judge: Fitted, notes: Notes) -> Monitor:
    """Without a calibration and threshold that belong to another judge or text."""
    if (cause := monitor.misfit(judge)) is None:
        return monitor
    notes.add(f"{monitor.name} is used without its {monitor.fitted_parts}: {cause}. To refit: {refit_command(judge)}")
    return monitor.unfitted()
