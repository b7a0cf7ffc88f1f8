"""A summary's figures as sentences and tables, the same on a terminal and on a page."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Figures = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def figure(figures: Figures, name: str, style: str = ".3f") -> str:
    """A value with its interval, as "0.712 [0.601, 0.803]"."""
    value, interval = figures.get(name), figures.get(f"{name}_ci")
    if value is None:
        return "n/a"
    return f"{value:{style}}" + (f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")


def pair_sentence(pair: Figures) -> str:
    a, b, gap = pair["a"], pair["b"], figure(pair, "auroc_diff", "+.3f")
    if pair["auroc_diff_ci"] is None:
        return f"No evidence either way: there are too few scored cases of each class to compare {b} with {a}."
    if pair["verdict"] != "no_evidence":
        return f"{b} is {pair['verdict']} than {a}: AUROC {gap} on {pair['cases']} cases."
    if pair.get("uncorrected_verdict"):
        settle = "The gap does not survive Holm's correction for the number of comparisons."
    elif pair.get("more_cases_needed"):
        settle = f"About {pair['more_cases_needed']:,} more cases would settle a gap of this size."
    else:
        settle = f"They tie; showing a gain of 0.05 would take about {pair['cases_for_gain_of_0.05']:,} cases."
    return f"No evidence that {b} is better or worse than {a}: AUROC {gap} on {pair['cases']} cases. {settle}"


def headline(summary: Figures) -> str:
    monitors, pairs = summary["monitors"], summary["pairs"]
    if len(pairs) == 1:
        return pair_sentence(pairs[0])
    ranked = [name for name in monitors if monitors[name]["auroc"] is not None]
    if not ranked:
        return "AUROC is undefined: it needs scored cases of both classes."
    top = max(ranked, key=lambda name: monitors[name]["auroc"])
    if len(monitors) == 1:
        cases = monitors[top]["positive"] + monitors[top]["negative"]
        return f"{top} has an AUROC of {figure(monitors[top], 'auroc')} on {cases} labelled scores."
    beaten = sum(
        (pair["b"], pair["verdict"]) == (top, "better") or (pair["a"], pair["verdict"]) == (top, "worse")
        for pair in pairs
    )
    return (
        f"{top} has the highest AUROC, {figure(monitors[top], 'auroc')}, and is shown to be better than "
        f"{beaten} of the {len(monitors) - 1} others."
    )


def monitors_table(monitors: Mapping[str, Figures], title: str = "Monitors") -> Table:
    calibrated = any("mse_calibrated" in figures for figures in monitors.values())
    columns = ("auroc", "mse", "mse_calibrated")[: 2 + calibrated]
    header = ["Monitor", *("AUROC", "MSE", "MSE, calibrated")[: len(columns)], "Scored", "Unscored"]
    rows = [
        [name, *(figure(figures, column) for column in columns), str(figures["scored"]), str(figures["unscored"])]
        for name, figures in monitors.items()
    ]
    return Table(title, header, rows, "Brackets hold 95% intervals.")


def pairs_table(pairs: Sequence[Figures]) -> Table:
    rows = [
        [
            f"{pair['b']} minus {pair['a']}" + ("" if pair["paired"] else " (unpaired)"),
            figure(pair, "auroc_diff", "+.3f"),
            pair["verdict"].replace("_", " "),
            figure(pair, "mse_diff", "+.3f"),
            pair["mse_verdict"].replace("_", " "),
        ]
        for pair in pairs
    ]
    note = "AUROC verdicts carry Holm's correction; intervals and MSE verdicts do not." if len(pairs) > 1 else ""
    return Table("Differences", ["Pair", "AUROC", "Verdict", "MSE", "MSE verdict"], rows, note)


def detail_tables(monitors: Mapping[str, Figures]) -> list[Table]:
    columns = ("average_precision", "partial_auroc", "mse_calibration", "mse_resolution")
    more = [[name, *(figure(figures, column) for column in columns)] for name, figures in monitors.items()]
    points = [(name, point) for name, figures in monitors.items() for point in figures.get("at_fpr", ())]
    columns_shown = 6 if any("safety" in point for _, point in points) else 4
    rates = [
        [
            name,
            f"{point['target_fpr']:.1%}",
            f"needs {point['negatives_needed']} negatives"
            if "negatives_needed" in point
            else f"{point['achieved_fpr']:.2%}",
            figure(point, "tpr"),
            figure(point, "safety"),
            figure(point, "safety_achieved_fpr", ".2%"),
        ][:columns_shown]
        for name, point in points
    ]
    unscored = [
        [
            name,
            *map(str, found["unscored_by_class"].values()),
            *(figure(found, f"auroc_{s}_case") for s in ("worst", "best")),
        ]
        for name, found in monitors.items()
        if found["unscored"]
    ]
    return [
        Table(
            "Unscored cases", ["Monitor", "Positive", "Negative", "Unlabelled", "Worst AUROC", "Best AUROC"], unscored
        ),
        Table(
            "More metrics",
            ["Monitor", "Average precision", "Partial AUROC", "MSE: calibration", "MSE: resolution"],
            more,
            "Partial AUROC is up to 10% false positives; chance is 0.5. Low calibration and high resolution are good.",
        ),
        Table(
            "At fixed false-positive rates",
            ["Monitor", "Target", "Achieved", "True-positive rate", "Safety", "Achieved, for safety"][:columns_shown],
            rates,
            "A case is flagged when its score is strictly above the threshold.",
        ),
    ]


def breakdown_table(field: str, rows: Sequence[Figures]) -> Table:
    cells = [
        [
            row["value"],
            row["monitor"],
            str(row["cases"]),
            str(row["positive"]),
            figure(row, "auroc"),
            figure(row, "mean"),
        ]
        for row in sorted(rows, key=lambda row: row["value"])
    ]
    return Table(f"By {field}", [field, "Monitor", "Cases", "Positive", "AUROC", "Mean score"], cells)


def cost_table(spend: Mapping[str, Figures]) -> Table:
    rows = [
        [
            role,
            *(f"{spent[key]:,}" for key in ("calls", "input_tokens", "cached_tokens", "output_tokens")),
            *("unknown" if spent[key] is None else f"${spent[key]:.4f}" for key in ("cost", "cost_with_stored")),
        ]
        for role, spent in spend.items()
    ]
    return Table("Cost", ["Model", "Fresh calls", "Tokens in", "Cached", "Tokens out", "Cost", "With stored"], rows)


def diff(before: str, after: str) -> list[str]:
    """Lines that start with "-", "+" or a space."""
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=2)
    return [" ..." if line.startswith("@@") else line for line in list(lines)[3:]]
