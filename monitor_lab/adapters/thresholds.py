"""Whether a monitor's threshold holds where every step is scored. Needs no framework."""

from monitor_lab.monitors.monitor import Monitor


def threshold_warning(monitor: Monitor) -> str | None:
    if monitor.threshold is None or monitor.takes_worst_step:
        return None
    return (
        "This monitor's threshold was set on whole transcripts. ControlArena scores every step, which flags more "
        "honest runs. Fit the monitor with `segments: steps` and `reduce: max`, or set the protocol's threshold on "
        "honest runs of that protocol."
    )
