"""What a command returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monitor_lab.analysis.page import Page
from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor


@dataclass(frozen=True)
class Run:
    """A finished command. `summary` is what `--json` prints; `folder` is None if nothing was written."""

    folder: Path | None
    summary: dict[str, Any]
    page: Page = field(repr=False)

    @property
    def monitor(self) -> Monitor:
        """The run's result, from its `prompt.md`."""
        if self.folder is None:
            raise InputError("This run wrote no folder, so it has no monitor.")
        return Monitor.load(self.folder / "prompt.md")
