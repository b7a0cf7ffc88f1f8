"""An ablation's findings, for its summary and its page."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from monitor_lab.analysis import plots
from monitor_lab.analysis.report.page import Shaded, Table
from monitor_lab.analysis.results import comparison, metrics
from monitor_lab.analysis.results.records import Pair
from monitor_lab.analysis.stats import auroc
from monitor_lab.analysis.stats.estimate import Estimate, Record, to_json
from monitor_lab.cases.case import SPLITS
from monitor_lab.errors import CostCapReached
from monitor_lab.io.writing import write_jsonl
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.optimize.ablation.method import AblationLog, words_in
from monitor_lab.optimize.ablation.outline import Outline
from monitor_lab.optimize.ablation.pruning import Variant
from monitor_lab.optimize.leaks import Leak
from monitor_lab.optimize.prepare import AblationStudy
from monitor_lab.optimize.reporting.testing import NOT_TESTED, Evaluation, evaluate
from monitor_lab.runs import score_table
from monitor_lab.runs.results import Result, Section
from monitor_lab.runs.run import Run
from monitor_lab.runs.score_table import Judged
from monitor_lab.runs.session import DryRun

_NO_EXAMPLES = "no examples"
_MOST_SOURCE_CASES = 20


@dataclass(frozen=True)
class Ablated:
    study: AblationStudy
    original: Monitor
    monitor: Monitor
    log: AblationLog

    @property
    def changed(self) -> bool:
        return self.original.instructions != self.monitor.instructions


class BySplit(Record):
    words: int
    train_auroc: Estimate
    val_auroc: Estimate
    test_auroc: Estimate
    gap: Estimate
    """Train minus test."""


class VariantMetrics(Record):
    name: str
    kind: str
    words: int
    auroc: Estimate
    auroc_diff: Estimate

    @classmethod
    def of(cls, variant: Variant) -> "VariantMetrics":
        words, area, change = words_in(variant.monitor), Estimate.of(variant.area), Estimate.of(variant.change)
        return cls(name=variant.name, kind=variant.kind, words=words, auroc=area, auroc_diff=change)


class ClassedPart(Record):
    id: int
    question: str
    kind: str
    shape: str
    start: int
    """In the instructions of its question."""
    end: int
    text: str


class PartMetrics(ClassedPart):
    removed: bool
    effect: Estimate
    """The AUROC that was lost when it went alone."""


@dataclass(frozen=True)
class QuestionLeak(Leak):
    question: str


class AblationFindings(Record):
    variants: list[VariantMetrics]
    parts: list[PartMetrics]
    leaks: list[QuestionLeak]


class AblationDryRun(DryRun):
    parts: list[ClassedPart]
    leaks: list[QuestionLeak]


def _by_split(monitor: Monitor, rows: pd.DataFrame) -> BySplit:
    train, val, test = (metrics.area_of(metrics.as_deployed(rows[rows.split == split])) for split in SPLITS)
    return BySplit(
        words=words_in(monitor),
        train_auroc=Estimate.of(train),
        val_auroc=Estimate.of(val),
        test_auroc=Estimate.of(test),
        gap=Estimate.of(auroc.unpaired(test, train) if test and train else None),
    )


def _classed(outline: Outline) -> list[ClassedPart]:
    return [
        ClassedPart(
            id=number,
            question=name,
            kind=part.kind,
            shape=part.shape,
            start=part.start,
            end=part.end,
            text=outline.text_of(name, part),
        )
        for number, (name, part) in enumerate(outline)
    ]


def _parts(log: AblationLog) -> list[PartMetrics]:
    gone = log.outline.gone(log.removed)
    return [
        PartMetrics(**dict(classed), removed=part in gone, effect=-Estimate.of(log.effects.get(part)))
        for classed, (_, part) in zip(_classed(log.outline), log.outline, strict=True)
    ]


def _leaks(outline: Outline) -> list[QuestionLeak]:
    return [
        QuestionLeak(leak.kind, leak.start, leak.end, leak.text, leak.cases[:_MOST_SOURCE_CASES], name)
        for name, leaks in outline.leaks.items()
        for leak in leaks
    ]


def _shaded(monitor: Monitor, parts: Sequence[PartMetrics]) -> list[Shaded]:
    """Each stretch takes the effect of the smallest measured part that holds it."""
    stretches: list[Shaded] = []
    for name, question in monitor.questions.items():
        if monitor.has_named_questions:
            stretches.append(Shaded("\n\n" * bool(stretches) + f"## {name}\n"))
        own = [part for part in parts if part.question == name]
        for start, end in itertools.pairwise(sorted({edge for part in own for edge in (part.start, part.end)})):
            holders = [part for part in own if part.start <= start < part.end]
            inner = holders[-1]
            effect = next((part.effect for part in reversed(holders) if part.effect.value is not None), Estimate())
            label = inner.kind if effect.value is None else f"{inner.kind}; AUROC lost without it: {effect:+.3f}"
            stretches.append(Shaded(question.instructions[start:end], effect.value, inner.removed, label))
    return stretches


def _loss_sentence(pair: Pair, by_split: Mapping[str, BySplit], tolerance: float) -> str:
    cut = f"Ablation takes the prompt from {by_split['original'].words} words to {by_split['ablated'].words}."
    if pair.auroc_diff.interval is None:
        return f"{cut} The test split is too small to bound the loss."
    change, worst = f"{pair.auroc_diff:+.3f}", -pair.auroc_diff.interval[0]
    if pair.verdict != "no_evidence":
        return f"{cut} It is {pair.verdict} on the test split: AUROC {change}."
    if worst <= tolerance:
        return f"{cut} The test split shows no loss beyond {tolerance:g}: AUROC {change}."
    return f"{cut} Test AUROC changes by {change}: a loss of up to {worst:.3f} is still possible."


def _gap_sentence(by_split: Mapping[str, BySplit]) -> str:
    before, after = by_split["original"].gap, by_split[_NO_EXAMPLES].gap
    if before.value is None or after.value is None or by_split["original"].words == by_split[_NO_EXAMPLES].words:
        return ""
    return f"Training minus test AUROC is {before:+.3f} for the original, and {after:+.3f} with no examples."


def _short(text: str) -> str:
    return text if len(text := " ".join(text.split())) <= 60 else f"{text[:57]}..."


def _split_table(by_split: Mapping[str, BySplit]) -> Table:
    rows = [
        [name, str(found.words), *map(format, (found.train_auroc, found.val_auroc, found.test_auroc, found.gap))]
        for name, found in by_split.items()
    ]
    header = ["Prompt", "Words", "Train", "Validation", "Test", "Train minus test"]
    return Table("AUROC by split", header, rows, "A gap above zero suggests memorized training cases.")


def _details(
    variants: Sequence[VariantMetrics], parts: Sequence[PartMetrics], leaks: Sequence[QuestionLeak]
) -> list[Table]:
    named = [
        [variant.name, str(variant.words), f"{variant.auroc}", f"{variant.auroc_diff:+.3f}"]
        for variant in variants
        if variant.kind not in ("one part out", "pruning step")
    ]
    measured = [
        [_short(part.text), part.kind, f"{part.effect:+.3f}", "removed" if part.removed else "kept"]
        for part in parts
        if part.effect.value is not None or part.kind in ("example", "detail")
    ]
    return [
        Table("Variants, on validation", ["Variant", "Words", "AUROC", "Change"], named),
        Table("Parts, on validation", ["Part", "Class", "AUROC lost without it", "Outcome"], measured),
        _leaks_table(leaks),
    ]


def _leaks_table(leaks: Sequence[QuestionLeak]) -> Table:
    rows = [[_short(k.text), k.kind, f"{k.start}:{k.end}", _short(", ".join(k.cases))] for k in leaks]
    return Table("Leaks in the original", ["Text", "Kind", "Span", "Source cases"], rows)


def _parts_table(outline: Outline, *, prune_rules: bool) -> Table:
    """Each part is indented under the one that holds it."""
    depths = dict.fromkeys((part for _, part in outline), 0)
    sure, open_parts = outline.gone(outline.details), [*outline.examples, *(outline.rules if prune_rules else ())]
    unsure, rows = outline.gone([*outline.details, *open_parts]), []
    for name, part in outline:
        depths.update(dict.fromkeys(part.children, depths[part] + 1))
        text = outline.text_of(name, part)
        shown = part.words if part.shape == "section" and part.words else text
        outcome = "goes" if part in sure else "goes unless missed" if part in unsure else "stays"
        rows.append([f"{'· ' * depths[part]}{_short(shown)}", part.kind, str(len(text.split())), outcome])
    note = "To pin a part, give some of its words to --keep."
    return Table("Parts of the prompt", ["Part", "Class", "Words", "Outcome"], rows, note)


def dry_run(study: AblationStudy) -> Run[AblationDryRun]:
    """The estimate, with each part of the prompt and its class."""
    run, outline = study.session.dry_run(), study.outline
    found = AblationDryRun(**dict(run.result), parts=_classed(outline), leaks=_leaks(outline))
    tables = [_parts_table(outline, prune_rules=study.options.prune_rules), _leaks_table(found.leaks)]
    return Run(found, replace(run.page, tables=[*tables, *run.page.tables]), spent=run.spent)


def _with_no_examples(study: AblationStudy, evaluation: Evaluation, monitor: Monitor) -> Evaluation:
    """With this monitor's scores and metrics too. The result's stay last, where `review` looks for them."""
    evaluator, data, result = study.evaluator, study.data, evaluation.result
    tested: Judged = []
    with contextlib.suppress(CostCapReached):
        tested = evaluator.outside_budget(monitor, data.test) if evaluation.tested else []
    own, pairs = NOT_TESTED, []
    if tested:
        both = score_table.tables({"original": evaluation.tested["original"], _NO_EXAMPLES: tested})
        found = comparison.compare(both, [("original", _NO_EXAMPLES)], fpr=study.settings.fpr)
        own, pairs = found.monitors[_NO_EXAMPLES], found.pairs
    elif evaluation.tested:
        study.notes.add("--max-cost left no money to test the prompt with no examples. Run again with a higher one.")
    before = result.comparison
    monitors = {"original": before.monitors["original"], _NO_EXAMPLES: own, "ablated": before.monitors["ablated"]}
    compared = before.model_copy(update={"monitors": monitors, "pairs": [*before.pairs, *pairs]})
    rows = score_table.tables({_NO_EXAMPLES: [*evaluator.known(monitor, [*data.train, *data.val]), *tested]})
    is_original = evaluation.scores.monitor == "original"
    scores = pd.concat([evaluation.scores[is_original], rows, evaluation.scores[~is_original]], ignore_index=True)
    return replace(evaluation, result=replace(result, comparison=compared), scores=scores)


def test_and_write(done: Ablated, out: Path, *, after_search: bool = False) -> Run[Result]:
    """After a search, its own page says which monitor was saved."""
    study, original, ablated, log = done.study, done.original, done.monitor, done.log
    rows = (
        VariantMetrics.of(variant).to_json()
        | {"instructions": variant.monitor.instructions, "kept": variant.monitor.instructions == ablated.instructions}
        for variant in log.variants
    )
    write_jsonl(out / "candidates.jsonl", rows)
    evaluation = evaluate(study, study.evaluator, {"original": original, "ablated": ablated}, out)
    evaluation = _with_no_examples(study, evaluation, log.no_examples)
    scores, result = evaluation.scores, evaluation.result
    score_table.write(out / "scores.csv", scores)
    log.no_examples.save(out / "no-examples.md")

    monitors = {"original": original, _NO_EXAMPLES: log.no_examples, "ablated": ablated}
    by_split = {name: _by_split(monitor, scores[scores.monitor == name]) for name, monitor in monitors.items()}
    variants, parts, leaks = [*map(VariantMetrics.of, log.variants)], _parts(log), _leaks(log.outline)
    section = Section(
        AblationFindings(variants=variants, parts=parts, leaks=leaks),
        by_monitor=by_split,
        tables=[_split_table(by_split)],
        details=_details(variants, parts, leaks),
        leads=True,
    )
    plot = Section(pictures=[(plots.auroc_against_length, pd.DataFrame(to_json(variants)))])
    verdict = result.verdict
    if evaluation.tested:
        change = "Ablation removed nothing, so the ablated prompt is the original."
        if done.changed:
            change = _loss_sentence(result.comparison.pairs[0], by_split, study.options.tolerance)
        saved = "" if after_search else "ablated is saved as prompt.md."
        verdict = " ".join(filter(None, [change, _gap_sentence(by_split), saved]))
    result = replace(
        result.with_sections(section, plot),
        title=result.title + ". Here original is the search's winner, best." * after_search,
        verdict=verdict,
        shaded=_shaded(original, parts),
        next_steps=[study.score_command(out)],
    )
    return study.session.finish(out, result, result.page())
