"""The commands that would give a true rate, or an interval of half the width."""

import math

from monitor_lab.analysis.results.rates import Rate
from monitor_lab.commands.next_steps import FIRST_SAMPLE, command, repeated, unused
from monitor_lab.commands.rates.sample import Sample
from monitor_lab.commands.rates.settings import RatesSettings
from monitor_lab.commands.scored_data import ScoredData
from monitor_lab.monitors.deployment import judge_words
from monitor_lab.runs.judge_choice import judge_of_run


def _next_draw(data: ScoredData, sample: Sample, total: Rate, by: str | None) -> tuple[int, str | None]:
    """How many cases, from each value of which field. The forecast is for more of the same kind of sample."""
    if not total.labelled:
        return FIRST_SAMPLE, by
    field = next(iter(sample.fields), None)
    if total.unsampled:
        return FIRST_SAMPLE, field
    labelled = sample.rows.label.groupby(data.values_of(field)).count().max() if field else total.labelled
    return math.ceil((total.labels_to_halve or 0) * labelled / total.labelled), field


def _without_more_labels(data: ScoredData, total: Rate, again: str) -> str:
    if total.unsure:
        return f"settle the unsure answers, and run `{again}`"
    if not data.cases:
        return f"add the scores of new groups, label a new random sample, and run `{again}`"
    return command("score", "--monitor", data.path, "--data", "NEW_CASES", *judge_words(judge_of_run(data.path)))


def next_steps(data: ScoredData, sample: Sample, settings: RatesSettings, total: Rate) -> list[str]:
    count, field = _next_draw(data, sample, total, settings.by)
    earlier = repeated("--labels", settings.labels)
    again = ["rates", data.path, *repeated("--by", [settings.by]), *earlier, *repeated("--out", [settings.out])]
    again += [] if settings.threshold is None else [f"--threshold={settings.threshold}"]
    as_given = ["--random-labels"] * settings.random_labels
    if not count:
        return [_without_more_labels(data, total, command(*again, *as_given))]
    if not data.cases:
        rows = f"{count} {'more ' * bool(total.labelled)}rows" + (f" of each {field}" if field else "")
        return [f"label {rows}, drawn at random, and run `{command(*again, '--random-labels')}`"]
    # A new queue must not replace one that is being answered.
    out = unused(data.path / "review")
    return [
        command("review", data.path, "--random", count, *repeated("--by", [field]), *earlier, "--out", out),
        command(*again, "--labels", out / "queue.csv", *as_given),
    ]
