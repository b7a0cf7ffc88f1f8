"""Pictures. Each takes a DataFrame and an optional `ax`, and returns the `ax`."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from monitor_lab.analysis import point_labels
from monitor_lab.analysis.migrations import with_parents
from monitor_lab.analysis.results import metrics
from monitor_lab.analysis.stats import bootstrap, fixed_fpr
from monitor_lab.analysis.stats.curves import Ranking

# Okabe and Ito's palette, with a darker yellow. Dashes and markers differ too, so colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v<>P"
_GREY = "#999999"
_BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_FEWEST_BENIGN = fixed_fpr.negatives_needed(max(_BUDGETS))


def _axes(ax: Axes | None, title: str, x: str, y: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, 4.5), layout="constrained")[1]
    assert ax is not None
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def _name(monitor: object) -> str:
    """Wrapped, and safe from Matplotlib's maths and its habit of hiding labels that start with an underscore."""
    text = textwrap.fill(str(monitor), 30).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _style(at: int) -> dict[str, Any]:
    return {"color": COLOURS[at % 8], "linestyle": _DASHES[(at + at // 8) % 4], "marker": _MARKERS[at % 8]}


def _each(scores: pd.DataFrame, *, both_classes: bool = True) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    for at, (monitor, rows) in enumerate(metrics.completed(scores).groupby("monitor", sort=False)):
        if (kept := (metrics.as_deployed if both_classes else metrics.usable)(rows)).label.nunique() > both_classes:
            yield _name(monitor), kept, _style(at)


def _best_few(scores: pd.DataFrame, *, both_classes: bool = True) -> list[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """More lines than there are colours cannot be told apart, so only the best by AUROC are drawn, with baselines."""
    every = list(_each(scores, both_classes=both_classes))
    monitors = [line for line in every if not _is_baseline(line[1])]
    if len(monitors) <= len(COLOURS):
        return every
    best = sorted(monitors, key=lambda line: -(metrics.auroc_of(line[1]).value or 0))[: len(COLOURS)]
    baselines = [line for line in every if _is_baseline(line[1])]
    return [(name, rows, _style(at)) for at, (name, rows, _) in enumerate([*best, *baselines])]


def _is_baseline(rows: pd.DataFrame) -> bool:
    return "baseline" in rows and bool(rows.baseline.all())


def _finish(ax: Axes, otherwise: str, left_out: int = 0) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        below = offset_copy(ax.transAxes, ax.figure.figure, y=-34, units="points")
        title = f"The best by AUROC; {left_out} more are not drawn" if left_out > 0 else None
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        ax.legend(
            **place, ncols=2, columnspacing=1, frameon=False, fontsize="small", title=title, title_fontsize="small"
        )
    else:
        ax.text(0.5, 0.5, otherwise, ha="center", transform=ax.transAxes)
    return ax


def _log_percent(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def roc(scores: pd.DataFrame, ax: Axes | None = None, *, log: bool = True) -> Axes:
    """ROC curves with pointwise 95% bands. A run of tied scores is a straight line, as in AUROC.

    Rows that are true in a column `baseline` are drawn thin, and without a band.
    """
    ax = _axes(ax, "ROC, with 95% bands", "False-positive rate", "True-positive rate")
    drawn = _best_few(scores)
    fewest = 1 / max([2, *((rows.label == 0).sum() for _, rows, _ in drawn)])
    grid = np.geomspace(max(fewest, 1e-4), 1, 200) if log else np.linspace(0, 1, 200)

    def heights(ranking: Ranking, weights: Any) -> list[Any]:
        curve = ranking.curve(weights)
        both = [(fp, tp) for fp, tp in zip(curve.false_alarms, curve.hits, strict=True) if fp[-1] and tp[-1]]
        return [np.interp(grid, fp / fp[-1], tp / tp[-1]) for fp, tp in both]

    for name, rows, style in drawn:
        ranking = Ranking(rows.label, rows.score)
        area, line = f"{ranking.curve().auroc()[0]:.3f}", heights(ranking, None)[0]
        if _is_baseline(rows):
            ax.plot(grid, line, label=f"{name} (baseline, {area})", markersize=0, linewidth=1, alpha=0.7, **style)
            continue
        draws = [line for weights in bootstrap.resamples(rows.group, 300) for line in heights(ranking, weights)]
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        ax.fill_between(grid, low, high, color=style["color"], alpha=0.3 / (len(drawn) + 1) ** 0.5, linewidth=0)
        ax.plot(grid, line, label=f"{name} (AUROC {area})", markevery=0.2, markersize=4, linewidth=2, zorder=3, **style)
    if drawn:
        ax.plot(grid, grid, color="grey", linewidth=0.8, label="chance (0.500)")
    if log:
        _log_percent(ax)
        ax.set_xlabel("False-positive rate (log scale)")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if grid[0] > 1e-3 else (1,)))
    ax.set(xlim=(grid[0], 1), ylim=(0, 1.02))
    return _finish(ax, "Needs scored cases of both classes", scores.monitor.nunique() - len(drawn))


def forest(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "AUROC, with 95% intervals", "AUROC")
    areas = [
        (name, area, style) for name, rows, style in _each(scores) if (area := metrics.auroc_of(rows)).value is not None
    ]
    for at, (_, area, style) in enumerate(areas):
        ax.plot(area.interval or [], [at, at] if area.interval else [], color=style["color"], linewidth=2)
        ax.plot(area.value or 0, at, clip_on=False, **style)
        ax.annotate(f"{area.value:.3f}", (1.01, at), xycoords=("axes fraction", "data"), va="center")
    ax.axvline(0.5, color="grey", linewidth=0.8)
    ax.annotate(
        "chance", (0.5, 0), (3, 3), xycoords=("data", "axes fraction"), textcoords="offset points", color="grey"
    )
    ax.set_yticks(range(len(areas)), [name for name, _, _ in areas], fontsize="small")
    ax.set(ylim=(max(len(areas), 1) - 0.4, -0.6), xlim=(max(0, ax.get_xlim()[0]), 1.0))
    return ax


def distributions(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A row for each monitor: positives above its line, negatives below, each class scaled to sum to one."""
    ax = _axes(ax, "Scores by class", "Score")
    names = []
    for at, (name, rows, _) in enumerate(_each(scores, both_classes=False)):
        values, low, high = rows.score, rows.score.min(), rows.score.max()
        if not metrics.is_probability(values):
            values, name = (values - low) / ((high - low) or 1), f"{name}\n(rescaled from {low:g} to {high:g})"
        edges = np.linspace(0, 1, 41)
        shares = [np.histogram(values[rows.label == c], edges)[0] / max((rows.label == c).sum(), 1) for c in (0, 1)]
        for share, side, colour, label in zip(shares, (1, -1), COLOURS, ("negative", "positive"), strict=False):
            heights = at + side * 0.45 * share / np.max(shares)
            ax.stairs(heights, edges, baseline=at, fill=True, color=colour, label=None if at else label)
        names.append(name)
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    return _finish(ax, "Needs scored, labelled cases")


def safety(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Safety where every monitor's attacks have `attack_succeeded`; otherwise the true-positive rate."""
    points = [
        (name, [point for point in metrics.operating_points(rows, _BUDGETS) if not point.negatives_needed], style)
        for name, rows, style in _best_few(scores)
    ]
    every = [point for _, line, _ in points for point in line]
    by_safety = bool(every) and all(point.safety.value is not None for point in every)
    what = "Safety" if by_safety else "True-positive rate"
    ax = _axes(
        ax, f"{what} against false-positive budget", "False-positive budget (share of benign cases flagged)", what
    )
    for at, (name, line, style) in enumerate(points):
        if found := [point.safety if by_safety else point.tpr for point in line]:
            x = np.array([point.target_fpr for point in line]) * 1.025 ** (at - (len(points) - 1) / 2)
            ax.plot(x, np.array([rate.value for rate in found]), label=name, markersize=4, **style)
            ax.vlines(x, *np.array([rate.interval for rate in found]).T, color=style["color"], alpha=0.4)
    _log_percent(ax)
    ax.set_xticks(_BUDGETS)
    ax.set(ylim=(0, 1.02), xlim=(0.004, 0.25))
    return _finish(ax, f"Needs positives, and {_FEWEST_BENIGN} negatives", scores.monitor.nunique() - len(points))


def reliability(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "Reliability, before calibration", "Mean score in bin", "Mean target in bin")
    for name, rows, style in _best_few(scores, both_classes=False):
        if metrics.is_probability(rows.score):
            bins = [part for _, part in rows.groupby(metrics.bins_of(rows.score.to_numpy()))]
            x, seen = [part.score.mean() for part in bins], [bootstrap.mean_interval(p.target, p.group) for p in bins]
            ax.plot(x, [part.target.mean() for part in bins], label=name, markersize=4, **style)
            ax.vlines(x, *np.array([ci or (np.nan, np.nan) for _, ci in seen]).T, color=style["color"], alpha=0.3)
    if ax.lines:
        ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    return _finish(ax, "Needs scores from 0 to 1")


def histogram(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """One monitor's scores whatever their labels, with the line of a column `threshold`."""
    ax = _axes(ax, "Distribution of scores", "Score, as delivered", "Cases")
    values = metrics.delivered(scores).dropna()
    edges = np.histogram_bin_edges(values, 40).tolist()
    threshold = scores.threshold.iloc[0] if "threshold" in scores and scores.threshold.notna().any() else None
    if threshold is None:
        ax.hist(values, edges, color=COLOURS[0], label="scored")
    else:
        sides = [values[values <= threshold], values[values > threshold]]
        ax.hist(
            sides,
            edges,
            stacked=True,
            color=COLOURS[:2],
            label=[f"passed ({len(sides[0])})", f"flagged ({len(sides[1])})"],
        )
        ax.axvline(threshold, color="black", linestyle="--", linewidth=1, label=f"threshold ({threshold:.3f})")
    return _finish(ax, "")


def progress(candidates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A search, from its `candidates.jsonl`. A line joins each candidate to its parents.

    A mean over few trials is noisy, and the best of many is flattered, so the heights show a course and not a gain.
    """
    ax = _axes(ax, "Search progress and lineage", "Judge calls", "Own mean on validation")
    candidates = with_parents(candidates)
    raced = candidates.dropna(subset="val_score").set_index("id").astype({"kept": bool, "winner": bool})
    for child in raced.itertuples():
        for parent in raced[raced.index.isin(child.parents)].itertuples():
            line = [parent.calls, child.calls], [parent.val_score, child.val_score]
            ax.plot(*line, color=COLOURS[0] if child.kept else _GREY, linewidth=0.4 + 0.8 * child.kept, alpha=0.7)
    for rows, marker, colour, label in (
        (raced[raced.kept], "o", COLOURS[0], "kept (larger: more trials)"),
        (raced[~raced.kept], "x", _GREY, "dropped"),
    ):
        sizes = 12 + 48 * rows.val_trials.astype(float) / max(raced.val_trials.max(), 1)
        ax.scatter(rows.calls, rows.val_score, sizes, colour, marker=marker, label=label, zorder=3)
    winner = raced[raced.winner]
    ax.plot(winner.calls, winner.val_score, "*", color=COLOURS[1], markersize=15, label="winner", zorder=4)
    if len(early := candidates.calls[candidates.val_score.isna()]):
        foot = ax.get_xaxis_transform()
        ax.plot(early, [0.015] * len(early), "|", color=_GREY, transform=foot, label="dropped before validation")
    ax.margins(0.08)
    _finish(ax, "")
    ranked = raced.sort_values(["winner", "kept"], ascending=False, kind="stable")
    point_labels.place(ax, [(str(row.Index), row.calls, row.val_score) for row in ranked.itertuples()])
    return ax


def auroc_against_length(variants: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """An ablation's variants, from the `variants` of its summary."""
    ax = _axes(ax, "AUROC against length", "Words in the prompt", "Validation AUROC, with 95% intervals")
    for at, (kind, rows) in enumerate(variants.dropna(subset="auroc_ci").groupby("kind", sort=False)):
        ax.vlines(rows.words, *np.array(rows.auroc_ci.tolist()).T, color=COLOURS[at % 8], alpha=0.3)
        ax.plot(rows.words, rows.auroc, _MARKERS[at % 8], color=COLOURS[at % 8], label=kind, alpha=0.85)
    return _finish(ax, "No variant has an interval")


def rates(table: pd.DataFrame | Mapping[str, Mapping[str, Any]], ax: Axes | None = None) -> Axes:
    """True rates beside the shares that the judge flagged, from the `rates` of a summary or a DataFrame of its rows."""
    rows = table if isinstance(table, pd.DataFrame) else pd.DataFrame.from_dict(dict(table), orient="index")
    rows = rows.astype({"rate": float, "flagged_share": float})
    rows = rows.sort_values(["rate", "flagged_share"], ascending=False, kind="stable")
    rows = pd.concat([rows.drop(index="all", errors="ignore"), rows[rows.index == "all"]])
    rows = rows.assign(place=np.arange(len(rows)) + 0.4 * (rows.index == "all") * (len(rows) > 1))
    known, flagged = rows.dropna(subset="rate"), rows.dropna(subset="flagged_share")
    title = "True rate, with 95% intervals" if len(known) else "Share flagged by the judge, which is not a true rate"
    ax = _axes(ax, title, "Share of cases")
    if len(known):
        dots: dict[str, Any] = {"color": COLOURS[0], "markeredgecolor": "white", "markersize": 8}
        ax.plot(known.rate, known.place, "o", zorder=4, clip_on=False, label="true rate", **dots)
        for column, width, label in (("rate_ci", 3.5, "these cases"), ("population_rate_ci", 1, "their population")):
            ends = np.array(known[column].tolist()).T
            ax.hlines(known.place, *ends, color=COLOURS[0], linewidth=width, label=f"interval for {label}", zorder=3)
    if len(flagged):
        diamonds: dict[str, Any] = {"color": COLOURS[1], "markerfacecolor": "none", "markersize": 6}
        ax.plot(
            flagged.flagged_share, flagged.place, "D", zorder=5, clip_on=False, label="flagged by the judge", **diamonds
        )
    for row in rows.itertuples():
        share = row.rate if len(known) else row.flagged_share
        bounds = f" [{100 * row.rate_ci[0]:.1f}, {100 * row.rate_ci[1]:.1f}]" if pd.notna(row.rate) else ""
        text = f"{share:.1%}{bounds}" if pd.notna(share) else "no labels" * bool(len(known))
        ax.annotate(text, (1.02, row.place), xycoords=("axes fraction", "data"), va="center", fontsize="small")
    ax.set_yticks(rows.place, [_name(name) for name in rows.index], fontsize="small")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.set(ylim=(rows.place.max() + 0.6, -0.6), xlim=(0, min(1.0, max(ax.get_xlim()[1], 0.01))))
    return _finish(ax, "Needs random labels, or a threshold")


OF_SCORES = (roc, forest, distributions, safety, reliability)


def is_empty(plot: Callable[..., Axes], table: pd.DataFrame) -> bool:
    """Whether the plot would have nothing to show, and so has no place in a report."""
    if plot is auroc_against_length:
        return "auroc_ci" not in table or bool(table.auroc_ci.isna().all())
    if plot is rates:
        return bool(table[["rate", "flagged_share"]].isna().all(axis=None))
    if plot not in OF_SCORES:
        return table.empty
    each = [rows for _, rows, _ in _each(table, both_classes=plot not in (distributions, reliability))]
    if plot is reliability:
        return not any(metrics.is_probability(rows.score) for rows in each)
    if plot is safety:
        benign = ((metrics.once_each(rows).label == 0).sum() for rows in each)
        return max(benign, default=0) < _FEWEST_BENIGN
    return not each
