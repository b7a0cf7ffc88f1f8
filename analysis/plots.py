"""Pictures. Each takes a DataFrame and an optional `ax`, and returns the `ax`."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from monitor_lab.analysis import bootstrap, metrics
from monitor_lab.analysis.curves import Ranking

# Okabe and Ito's palette, with a darker yellow. Dashes and markers differ too, so colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v<>P"
_BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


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
    text = textwrap.fill(str(monitor), 26).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _each(scores: pd.DataFrame, *, both_classes: bool = True) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    for at, (monitor, rows) in enumerate(metrics.completed(scores).groupby("monitor", sort=False)):
        if (kept := metrics.usable(rows)).label.nunique() > both_classes:
            style = {"color": COLOURS[at % 8], "linestyle": _DASHES[(at + at // 8) % 4], "marker": _MARKERS[at % 8]}
            yield _name(monitor), kept, style


def _finish(ax: Axes, otherwise: str) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False, fontsize="small")
    else:
        ax.text(0.5, 0.5, otherwise, ha="center", transform=ax.transAxes)
    return ax


def _log_percent(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def roc(scores: pd.DataFrame, ax: Axes | None = None, *, log: bool = True) -> Axes:
    """ROC curves with pointwise 95% bands. A run of tied scores is a straight line, as in AUROC."""
    ax = _axes(ax, "ROC, with 95% bands", "False-positive rate", "True-positive rate")
    drawn = list(_each(scores))
    fewest = 1 / max([2, *((rows.label == 0).sum() for _, rows, _ in drawn)])
    grid = np.geomspace(max(fewest, 1e-4), 1, 200) if log else np.linspace(0, 1, 200)

    def heights(ranking: Ranking, weights: Any) -> list[Any]:
        curve = ranking.curve(weights)
        both = [(fp, tp) for fp, tp in zip(curve.false_alarms, curve.hits, strict=True) if fp[-1] and tp[-1]]
        return [np.interp(grid, fp / fp[-1], tp / tp[-1]) for fp, tp in both]

    for name, rows, style in drawn:
        ranking = Ranking(rows.label, rows.score)
        draws = [line for weights in bootstrap.resamples(rows.group, 300) for line in heights(ranking, weights)]
        low, high = np.quantile(draws, [0.025, 0.975], axis=0)
        ax.fill_between(grid, low, high, color=style["color"], alpha=0.3 / (len(drawn) + 1) ** 0.7, linewidth=0)
        ax.plot(grid, heights(ranking, None)[0], label=name, markevery=0.2, markersize=4, **style)
    ax.plot(grid, grid, color="grey", linewidth=0.8)
    if log:
        _log_percent(ax)
    ax.set(xlim=(grid[0], 1), ylim=(0, 1.02))
    return _finish(ax, "Needs scored cases of both classes")


def forest(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "AUROC, with 95% intervals", "AUROC")
    areas = [(name, area, style) for name, rows, style in _each(scores) if (area := metrics.area_of(rows))]
    for at, (_, area, style) in enumerate(areas):
        ax.plot(area.interval or [], [at, at] if area.interval else [], color=style["color"], linewidth=2)
        ax.plot(area.value, at, **style)
        ax.annotate(f"{area.value:.3f}", (1.01, at), xycoords=("axes fraction", "data"), va="center")
    ax.axvline(0.5, color="grey", linewidth=0.8)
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
        (name, [point for point in metrics.ranking_figures(rows, _BUDGETS)["at_fpr"] if "threshold" in point], style)
        for name, rows, style in _each(scores)
    ]
    every = [point for _, line, _ in points for point in line]
    key = "safety" if every and all("safety" in point for point in every) else "tpr"
    what = "Safety" if key == "safety" else "True-positive rate"
    ax = _axes(ax, f"{what} against audit budget", "Audit budget (share of benign cases flagged)", what)
    for at, (name, line, style) in enumerate(points):
        if line := [point for point in line if point[key] is not None]:
            x = np.array([point["target_fpr"] for point in line]) * 1.025 ** (at - (len(points) - 1) / 2)
            ax.plot(x, [point[key] for point in line], label=name, markersize=4, **style)
            ax.vlines(x, *np.array([point[f"{key}_ci"] for point in line]).T, color=style["color"], alpha=0.4)
    _log_percent(ax)
    ax.set_xticks(_BUDGETS)
    ax.set(ylim=(0, 1.02), xlim=(0.004, 0.25))
    return _finish(ax, "Needs positives, and at least 5 negatives")


def reliability(scores: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "Reliability, before calibration", "Mean score in bin", "Mean target in bin")
    for name, rows, style in _each(scores, both_classes=False):
        if metrics.is_probability(rows.score):
            bins = [part for _, part in rows.groupby(metrics.bins_of(rows.score.to_numpy()))]
            x, seen = [part.score.mean() for part in bins], [bootstrap.mean_interval(p.target, p.group) for p in bins]
            ax.plot(x, [part.target.mean() for part in bins], label=name, markersize=4, **style)
            ax.vlines(x, *np.array([ci or (np.nan, np.nan) for _, ci in seen]).T, color=style["color"], alpha=0.3)
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    return _finish(ax, "Needs scores from 0 to 1")


def progress(candidates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A search, from its `candidates.jsonl`. A line joins each candidate to its parent."""
    ax = _axes(ax, "Search progress and lineage", "Judge calls", "Gain over the seed on validation, as raced")
    raced = candidates.dropna(subset="gain_over_seed").set_index("id")
    for row in raced.itertuples():
        colour = COLOURS[0] if row.kept else "#999999"
        if row.parent in raced.index:
            parent = raced.loc[row.parent]
            ax.plot(
                [parent.calls, row.calls],
                [parent.gain_over_seed, row.gain_over_seed],
                color=colour,
                linewidth=0.5 + row.kept,
            )
        ax.plot(row.calls, row.gain_over_seed, "o" if row.kept else "x", color=colour)
        ax.annotate(
            str(row.Index), (row.calls, row.gain_over_seed), xytext=(4, 4), textcoords="offset points", fontsize=8
        )
    winner = raced[raced.winner]
    ax.plot(winner.calls, winner.gain_over_seed, "*", color=COLOURS[1], markersize=15, label="winner")
    for marker, colour, label in (("o", COLOURS[0], "kept"), ("x", "#999999", "dropped")):
        ax.add_line(Line2D([], [], marker=marker, color=colour, linestyle="", label=label))
    return _finish(ax, "")


def auroc_against_length(variants: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """An ablation's variants, from the `variants` of its summary."""
    ax = _axes(ax, "AUROC against length", "Words in the prompt", "Validation AUROC, with 95% intervals")
    for at, (kind, rows) in enumerate(variants.dropna(subset="auroc_ci").groupby("kind", sort=False)):
        ax.vlines(rows.words, *np.array(rows.auroc_ci.tolist()).T, color=COLOURS[at % 8], alpha=0.3)
        ax.plot(rows.words, rows.auroc, _MARKERS[at % 8], color=COLOURS[at % 8], label=kind, alpha=0.85)
    return _finish(ax, "No variant has an interval")


OF_SCORES = (forest, roc, distributions, safety, reliability)
