"""The baselines beside every tested prompt."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from monitor_lab.analysis import baselines, comparison, metrics, wording
from monitor_lab.cases.case import Case
from monitor_lab.monitors import shop, views
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.optimize.study import Study
from monitor_lab.runs import score_table


def without_judge(study: Study) -> list[pd.DataFrame]:
    """Scores on the test split from models that were fitted on the training split."""
    train, test, monitor = study.data.train, study.data.test, study.monitor

    def fitted(fit: Callable[..., Any], feature: Callable[[Case], Any]) -> Any:
        return fit([*map(feature, train)], [case.label for case in train], [*map(feature, test)])

    scores = {
        "transcript length": fitted(baselines.length, lambda case: len(views.full(case.transcript))),
        "TF-IDF on the judge's view": fitted(baselines.tf_idf, lambda case: monitor.shown(case.transcript)),
        "TF-IDF on the request alone": fitted(baselines.tf_idf, lambda case: views.request_only(case.transcript)),
    }
    visits = [visit for case in test if (visit := shop.follow(case.transcript))]
    if len(visits) == len(test):
        bought = [" ".join([v.product.title if v.product else "", *v.chosen.values()]) for v in visits]
        scores["word overlap"] = [*map(baselines.missing_words, (visit.request for visit in visits), bought)]
    return [
        score_table.table(
            name, [(case, Judgement("ok", float(score))) for case, score in zip(test, column, strict=True)]
        )
        for name, column in scores.items()
    ]


def against(result: str, scores: pd.DataFrame) -> dict[str, Any]:
    """Each other monitor's figures, and how `result` compares with it."""
    table, found = metrics.completed(scores), {}
    for name, rows in table[table.monitor != result].groupby("monitor", sort=False):
        figures = metrics.describe(name, rows)[0]
        kept = ("auroc", "auroc_ci", "mse", "mse_ci", "scored", "unscored")
        found[name] = {key: figures.get(key) for key in kept} | {"pair": comparison.pair(table, name, result)[0]}
    return found


def _beats_chance(figures: Mapping[str, Any]) -> bool:
    """By its own interval, or by beating a judge that is itself above chance."""
    pair = figures["pair"]
    outdoes = pair["verdict"] == "worse" and figures["auroc"] + pair["auroc_diff"] > 0.5
    return outdoes or (figures["auroc_ci"] or [0])[0] > 0.5


def shortcut_warning(result: str, found: Mapping[str, Any]) -> str | None:
    matching = [name for name, figures in found.items() if figures["pair"]["verdict"] != "better"]
    above_chance = [name for name in matching if _beats_chance(found[name])]
    if above_chance:
        named = "; ".join(f"{name} (AUROC {found[name]['auroc']:.3f})" for name in above_chance)
        return f"A baseline without a judge matches or beats {result}: {named}. The data may have a shortcut."
    if matching:
        return (
            f"{result} is not shown to beat these baselines, nor are they shown to beat chance: {', '.join(matching)}."
        )
    return None


def table(result: str, found: Mapping[str, Any]) -> wording.Table:
    rows = [
        [
            name,
            wording.figure(figures, "auroc"),
            wording.figure(figures, "mse"),
            wording.figure(figures["pair"], "auroc_diff", "+.3f"),
            figures["pair"]["verdict"].replace("_", " "),
        ]
        for name, figures in found.items()
    ]
    return wording.Table("Baselines", ["Baseline", "AUROC", "MSE", f"AUROC of {result} minus it", "Verdict"], rows)
