"""What every command that calls a model does around its own work: record, dry run, lock and finish."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor_lab.analysis.page import Page
from monitor_lab.monitors.models.usage import Usage
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.runs import folder
from monitor_lab.runs.progress import Notes
from monitor_lab.runs.run import Run
from monitor_lab.runs.settings.judge import JudgeSettings
from monitor_lab.runs.spending import Spending


@dataclass(frozen=True)
class Forecast:
    """What a run is expected to use, by role."""

    what: str
    """Names the least that the run can do, for when --max-cost is too low for it."""
    usual: Mapping[str, Usage]
    least: Mapping[str, Usage] | None = None
    """For a run that can stop early."""


@dataclass(frozen=True)
class Session:
    command: str
    settings: JudgeSettings
    monitor: Monitor
    spending: Spending
    notes: Notes

    def run(
        self, hashes: Mapping[str, Any], forecast: Forecast, work: Callable[[Path], tuple[dict[str, Any], Page]]
    ) -> Run:
        """Do `work` in the run's locked folder and write what it found, unless this is a dry run."""
        with contextlib.closing(self.spending):
            record = folder.describe(self.command, self.settings, self.spending.models, hashes)
            if self.settings.dry_run:
                efforts = {"judge": next(iter(self.monitor.questions.values())).effort}
                return self.spending.dry_run(forecast.usual, record, self.notes.warnings, efforts)
            self.spending.require(forecast.least or forecast.usual, forecast.what)
            with folder.claimed(record, self.monitor) as out:
                return folder.finish(out, *work(out))
