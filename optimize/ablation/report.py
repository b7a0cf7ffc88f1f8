"""An ablation's findings, for its summary and its page."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from monitor_lab.analysis import auroc, metrics, plots, wording
from monitor_lab.analysis.page import Page, Shaded
from monitor_lab.cases.case import SPLITS
from monitor_lab.optimize.ablation import parts as prompt_parts
from monitor_lab.optimize.ablation.leaks import Leak
from monitor_lab.optimize.ablation.pruning import Pruner
from monitor_lab.optimize.evaluation import Evaluation


def _by_split(rows: pd.DataFrame) -> dict[str, Any]:
    areas = {split: metrics.area_of(metrics.usable(rows[rows.split == split])) for split in SPLITS}
    figures: dict[str, Any] = {}
    for split, area in areas.items():
        figures |= {f"{split}_auroc": area and area.value, f"{split}_auroc_ci": area and area.interval}
    gap = auroc.unpaired(test, train) if (test := areas["test"]) and (train := areas["train"]) else None
    return figures | {"gap": gap and gap.value, "gap_ci": gap and gap.interval}


def _parts(pruner: Pruner) -> list[dict[str, Any]]:
    gone, rows = prompt_parts.gone(pruner.parts, pruner.removed), []
    for number, part in enumerate(pruner.every):
        change = pruner.left_out[part].change if part in pruner.left_out else None
        row: dict[str, Any] = {
            "id": number,
            "kind": part.kind,
            "shape": part.shape,
            "start": part.start,
            "end": part.end,
        }
        row |= {"text": pruner.text[part.start : part.end], "removed": part in gone, "effect": change and -change.value}
        rows.append(row | {"effect_ci": change and change.interval and (-change.interval[1], -change.interval[0])})
    return rows


def _shaded(text: str, parts: Sequence[Mapping[str, Any]]) -> list[Shaded]:
    """Each stretch takes the effect of the smallest measured part that holds it."""
    cuts, stretches = sorted({part[edge] for part in parts for edge in ("start", "end")}), []
    for start, end in itertools.pairwise(cuts):
        holders = [part for part in parts if part["start"] <= start < part["end"]]
        measured = next((part for part in reversed(holders) if part["effect"] is not None), holders[-1])
        label = f"{holders[-1]['kind']}; AUROC lost without it: {wording.figure(measured, 'effect', '+.3f')}"
        stretches.append(Shaded(text[start:end], measured["effect"], holders[-1]["removed"], label))
    return stretches


def _loss_sentence(pair: Mapping[str, Any], words: Mapping[str, int], tolerance: float, changed: bool) -> str:
    if not changed:
        return "Ablation removed nothing, so the ablated prompt is the original."
    cut = f"Ablation takes the prompt from {words['original']} words to {words['ablated']}."
    if pair["auroc_diff_ci"] is None:
        return f"{cut} The test split is too small to bound the loss."
    change, worst = wording.figure(pair, "auroc_diff", "+.3f"), -pair["auroc_diff_ci"][0]
    if pair["verdict"] != "no_evidence":
        return f"{cut} It is {pair['verdict']} on the test split: AUROC {change}."
    if worst <= tolerance:
        return f"{cut} The test split shows no loss beyond {tolerance:g}: AUROC {change}."
    return f"{cut} Test AUROC changes by {change}: a loss of up to {worst:.3f} is still possible."


def _short(text: str) -> str:
    return text if len(text := " ".join(text.split())) <= 60 else f"{text[:57]}..."


def _tables(summary: Mapping[str, Any]) -> tuple[wording.Table, list[wording.Table]]:
    columns = ("train_auroc", "val_auroc", "test_auroc", "gap")
    splits = [
        [name, str(m["words"]), *(wording.figure(m, c) for c in columns)] for name, m in summary["monitors"].items()
    ]
    variants = [
        [v["name"], str(v["words"]), wording.figure(v, "auroc"), wording.figure(v, "auroc_diff", "+.3f")]
        for v in summary["variants"]
        if v["kind"] not in ("one part out", "pruning step")
    ]
    parts = [
        [_short(p["text"]), p["kind"], wording.figure(p, "effect", "+.3f"), "removed" if p["removed"] else "kept"]
        for p in summary["parts"]
        if p["effect"] is not None
    ]
    leaks = [
        [_short(k["text"]), k["kind"], f"{k['start']}:{k['end']}", _short(", ".join(k["cases"]))]
        for k in summary["leaks"]
    ]
    header = ["Prompt", "Words", "Train", "Validation", "Test", "Train minus test"]
    return wording.Table("AUROC by split", header, splits, "A gap above zero suggests memorized training cases."), [
        wording.Table("Variants, on validation", ["Variant", "Words", "AUROC", "Change"], variants),
        wording.Table("Parts, on validation", ["Part", "Class", "AUROC lost without it", "Fate"], parts),
        wording.Table("Leaks in the original", ["Text", "Kind", "Span", "Source cases"], leaks),
    ]


def described(
    found: Evaluation, pruner: Pruner, leaks: Sequence[Leak], prompts: Mapping[str, str], tolerance: float
) -> tuple[dict[str, Any], Page]:
    words = {name: len(text.split()) for name, text in prompts.items()}
    monitors = {
        name: figures | {"words": words[name]} | _by_split(found.scores[found.scores.monitor == name])
        for name, figures in found.summary["monitors"].items()
    }
    variants = [variant.to_json() for variant in pruner.variants]
    summary: dict[str, Any] = found.summary | {"monitors": monitors, "variants": variants, "parts": _parts(pruner)}
    summary |= {"leaks": [asdict(leak) | {"cases": leak.cases[:20]} for leak in leaks]}
    changed = prompts["original"] != prompts["ablated"]
    verdict = _loss_sentence(summary["pairs"][0], words, tolerance, changed) if summary["pairs"] else found.page.verdict
    by_split, details = _tables(summary)
    return summary, replace(
        found.page,
        verdict=verdict,
        tables=[by_split, *found.page.tables],
        details=[*details, *found.page.details],
        pictures=[(plots.auroc_against_length, pd.DataFrame(variants)), *found.page.pictures],
        shaded=_shaded(pruner.text, summary["parts"]),
    )
