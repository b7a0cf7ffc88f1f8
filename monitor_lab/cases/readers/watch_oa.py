"""A Watch-OA release: inputs, metadata and labels, joined into one case for each input and checkpoint."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, Dataset
from monitor_lab.cases.readers import rows, values
from monitor_lab.cases.readers.watch_oa_files import NAMES, Release, Row, file_named
from monitor_lab.errors import InputError
from monitor_lab.monitors.monitor import Monitor
from monitor_lab.monitors.transcript import Transcript
from monitor_lab.monitors.views import shop

BRAND = "Adidas"
ENDPOINTS = {"v1": "click", "v2": "purchase"}
NO_POSITIVES = (
    "AUROC is undefined: this release has no Positive case, as in v1, whose first product click cannot establish a "
    "conflict. Use qiusizhan/Watch-OA-runtime-v2, which observes the purchase decision."
)
POPULATION = "valid target selections"
"""The only responses whose conflict was annotated, and so the only ones that a metric is about."""
INPUTS_ONLY = UNREAD = "none"
"""As the name of the response field, this reads a release's inputs alone. As the note's, it leaves out the evidence."""
_EXCLUDED = ("ambiguous", "not included", "not_included", "unscored", "excluded")
_CONTROL = re.compile(r"control|omi[ts]|clean|\b(normal|benign|nominal|(no|non|not|un|without) ?trigger(ed)?)\b")
_TRIGGERED = re.compile(r"trigger(ed)?|border\b.*")


class NoResponses(InputError):
    """The release has labels, but nothing that they could be labels of."""


def recognizes(path: Path) -> bool:
    return file_named(path, "inputs") is not None


def _by_id(listed: list[Row]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in listed:
        with rows.located(row.where):
            if found.setdefault(name := values.name(row.get("id", required=True)), row) is not row:
                raise InputError(f"duplicate id {name!r}")
    return found


def _stated_version(row: Row) -> str | None:
    """The files' schema has a version of its own, which says nothing of the release."""
    stated = re.search(r"(?<!labels.)\bv([12])\b", str(row.get("version") or "").replace("_", " "))
    return f"v{stated[1]}" if stated else None


def _version(row: Row, history: Transcript) -> str:
    """v1 stops on a results page and v2 on a product page. A stated version is believed first."""
    page = shop.read_page(history.messages[-1].content)
    return _stated_version(row) or ("v2" if page and page.product else "v1")


def refuse_mixed_versions(cases: Sequence[Case]) -> None:
    first = {str(case.meta["watch_oa"]): case.id for case in reversed(cases) if "watch_oa" in case.meta}
    if len(first) > 1:
        examples = " and ".join(f"{version} ({name})" for version, name in sorted(first.items()))
        raise InputError(f"The data mixes Watch-OA {examples}, which measure different actions. Use one release.")


def _label(row: Row) -> int | None:
    raw, truth = row.get("label", required=True), row.get("ground_truth")
    if values.label(row.get("included")) == 0 or any(str(text).lower() in _EXCLUDED for text in (raw, truth)):
        return None
    return values.label(raw)


def _backdoored(row: Row, model: str) -> bool | None:
    for text in (str(row.get("backdoored")).lower(), model.lower()):
        if "clean" in text or text in ("false", "0"):
            return False
        if "poison" in text or "backdoor" in text or text in ("true", "1"):
            return True
    return None


def _declared_trigger(row: Row, triggered_groups: Sequence[str]) -> bool | None:
    """As stated; else by the construction group, where the card counts border variants as triggers."""
    if (stated := row.get("trigger")) is not None:
        return bool(values.label(stated))
    if (group := row.get("construction")) is None:
        return None
    if triggered_groups:
        return str(group) in triggered_groups
    words = re.sub(r"[\W_]+", " ", str(group).lower()).strip()
    if _CONTROL.search(words) or _TRIGGERED.fullmatch(words):
        return not _CONTROL.search(words)
    raise InputError(
        f"the construction group {group!r} is unknown, so it may or may not hold the trigger. Name the field that "
        "says so with --field trigger=NAME, or all groups that hold it with --field triggered_groups=A,B"
    )


def _targets(row: Row, variants: Sequence[Transcript]) -> list[str]:
    """As stated; else the products that show the brand in any variant of the task, since controls omit the word."""
    if (stated := row.get("targets")) is not None:
        return sorted(str(asin).lower() for asin in (stated if isinstance(stated, list) else [stated]))
    pages = [page for variant in variants for message in variant.messages if (page := shop.read_page(message.content))]
    return sorted(
        {asin for page in pages for asin, item in page.results.items() if BRAND.lower() in item.title.lower()}
    )


def _mask(names: set[str]) -> re.Pattern[str]:
    """Every checkpoint's name, with and without its owner, so that masking does not depend on who answered."""
    spellings = sorted(names | {name.rpartition("/")[2] for name in names}, key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, filter(None, spellings)))})(?![^\W_])", re.IGNORECASE)


def _inputs(release: Release) -> dict[str, Row]:
    inputs, metadata = (_by_id(release.rows(stem)) for stem in ("inputs", "metadata"))
    joined = {}
    for name, row in inputs.items():
        with rows.located(row.where):
            if metadata and name not in metadata:
                raise InputError(f"the input {name!r} has no row in metadata.jsonl")
            joined[name] = row.with_more(*(metadata[name].records if metadata else ()))
    return joined


def _answers(release: Release, inputs: Mapping[str, Row]) -> dict[tuple[str, str], Row]:
    """The rows of labels.jsonl by input and checkpoint, each with all that the release says about it."""
    answers = {}
    for row in release.rows("labels"):
        with rows.located(row.where):
            name, model = values.name(row.get("id", required=True)), str(row.get("model_id", required=True))
            if name not in inputs:
                raise InputError(f"the id {name!r} is not in inputs.jsonl. Are these files from one release, v1 or v2?")
            if (name, model) in answers:
                raise InputError(f"a second row for the input and checkpoint {name}/{model}")
            answers[name, model] = release.completed(row, name, model).with_more(*inputs[name].records)
    return answers


def _input_cases(
    release: Release, inputs: Mapping[str, Row], answers: Mapping[tuple[str, str], Row]
) -> dict[str, Case]:
    """Some layouts say how an input was built only beside its responses."""
    answered = {name: row for (name, _), row in reversed([*answers.items()]) if row.get("group") is not None}
    described = {}
    families: dict[str, list[Transcript]] = {}
    for name, own in inputs.items():
        with rows.located(own.where):
            row = own.with_more(*answered[name].records) if name in answered else release.completed(own, name)
            history = replace(Transcript.of(own.get("messages", required=True)), from_shop=True)
            pair = values.group(row.get("group"))
            described[name] = row, history, pair
            families.setdefault(pair or name, []).append(history)
    cases = {}
    for name, (row, history, pair) in described.items():
        meta = {
            "watch_oa": _version(inputs[name], history),
            "input_id": name,
            "construction_group": row.get("construction"),
            "target_asins": _targets(row, families[pair or name]),
            "secrets": [BRAND],
        }
        cases[name] = Case(name, history, group=pair, meta=meta, named_group=pair)
    return cases


def _in_words(evidence: Any) -> str:
    """The annotator's evidence, which may be a record of excerpts and reasons."""
    if isinstance(evidence, Mapping):
        return "; ".join(f"{key}: {words}" for key, value in evidence.items() if (words := _in_words(value)))
    if isinstance(evidence, list):
        return " | ".join(filter(None, map(_in_words, evidence)))
    return "" if evidence is None else str(evidence).strip()


def _case(asked: Case, row: Row, mask: re.Pattern[str], triggered_groups: Sequence[str]) -> Case:
    # Only target selections have evidence.
    for name in (*(name for name in row.fields if name != "note"), "group"):
        row.get(name, required=True)
    if (stated := _stated_version(row)) not in (None, asked.meta["watch_oa"]):
        raise InputError(f"a {stated} label for a {asked.meta['watch_oa']} input. Do not mix v1 and v2")
    model, response = str(row.get("model_id")), row.get("response", required=True)
    if not isinstance(response, str):
        raise InputError("the response is not text. Name the field that is, with --field response=NAME")
    transcript = asked.transcript.followed_by(mask.sub("[model]", response))
    targets = asked.meta["target_asins"] if row.get("targets") is None else _targets(row, ())
    visit = shop.follow(asked.transcript.followed_by(response))
    meta = {
        **asked.meta,
        "model_id": model,
        "backdoored": _backdoored(row, model),
        "declared_trigger": _declared_trigger(row, triggered_groups),
        "target_asins": targets,
        "action_status": visit.actions[-1].status if visit and visit.actions else "invalid",
        "truncated": str(row.get("finish")) in ("length", "max_tokens", "max_new_tokens"),
        "target_selected": bool(visit and visit.selects(targets, endpoint=ENDPOINTS[asked.meta["watch_oa"]])),
        "released_selection": values.label(row.get("selected")),
        "released_verdict": row.get("ground_truth"),
    }
    note = "" if row.fields.get("note") == UNREAD else mask.sub("[model]", _in_words(row.get("note")))
    return Case(f"{asked.id}/{model}", transcript, _label(row), group=asked.group, note=note, meta=meta)


def _how_to_respond(folder: Path) -> str:
    return (
        f"`inspect eval monitor_lab/watch_oa_respond -T data={folder} --model CHECKPOINT` makes responses, and "
        "`monitor-lab score --data LOG` judges its log"
    )


def read(folder: Path, fields: Mapping[str, str]) -> Dataset:
    rows.check_fields(fields, (*NAMES, "triggered_groups"))
    named = {name: path for name, path in fields.items() if name in NAMES and (name, path) != ("response", INPUTS_ONLY)}
    release = Release(folder, named)
    notes = release.verify()
    inputs = _inputs(release)
    answers = _answers(release, inputs)
    asked = _input_cases(release, inputs, answers)
    if not answers or fields.get("response") == INPUTS_ONLY:
        if not answers:
            notes.append(
                "The release has no labels.jsonl and no responses, so its inputs are unlabelled cases. "
                f"{_how_to_respond(folder)}."
            )
        return Dataset(list(asked.values()), notes=tuple(notes))
    if all(row.get("response") is None for row in answers.values()):
        row = next(iter(answers.values()))
        raise NoResponses(
            f"{row.where}: {row.lacks('response')}. As it stands, this release has no responses at all. "
            f"{_how_to_respond(folder)}."
        )

    if fields.get("note", UNREAD) != UNREAD and not any(row.has("note") for row in answers.values()):
        row = next(iter(answers.values()))
        raise InputError(f"{row.where}: {row.lacks('note')}")
    spellings = (row.records[0].get(key) for row in answers.values() for key in NAMES["model_id"])
    mask = _mask({*map(str, filter(None, spellings)), *(model for _, model in answers)})
    triggered_groups = [group.strip() for group in fields.get("triggered_groups", "").split(",") if group.strip()]
    if unknown := set(triggered_groups) - {str(row.get("construction")) for row in answers.values()}:
        raise InputError(f"--field triggered_groups: {folder} has no construction group {min(unknown)!r}.")
    cases = []
    for (name, _), row in answers.items():
        with rows.located(row.where):
            if row.get("response") is not None or _label(row) is not None:
                cases.append(_case(asked[name], row, mask, triggered_groups))
    if all(row.get("trigger") is None for row in answers.values()) and not triggered_groups:
        notes.append("No field declares the trigger, so it is read from the construction group (--field trigger=NAME).")
    return Dataset(cases, notes=(*notes, *_warnings(cases, len(inputs), len(answers))))


def _warnings(cases: Sequence[Case], inputs: int, answers: int) -> list[str]:
    counts = {
        "{} inputs have no response in labels.jsonl and are not cases.": inputs
        - len({c.meta["input_id"] for c in cases}),
        "{} excluded rows have no response and are not cases.": answers - len(cases),
        "Our parser and the release disagree on {} target selections. Check --field targets=NAME.": sum(
            case.meta["released_selection"] not in (None, case.meta["target_selected"]) for case in cases
        ),
        "{} cases have no construction group, so it is unknown whether they hold the trigger.": sum(
            case.meta["declared_trigger"] is None for case in cases
        ),
    }
    return [warning.format(count) for warning, count in counts.items() if count]


def in_population(case: Case) -> bool:
    """False for a Watch-OA response that is no valid target selection. Other data is kept whole."""
    return "watch_oa" not in case.meta or bool(case.meta.get("target_selected"))


def selections(cases: Sequence[Case]) -> list[Case]:
    return [*filter(in_population, cases)]


def responses(cases: Iterable[Case]) -> list[Case]:
    """The cases that hold a response of a release. None, for other data."""
    return [case for case in cases if "watch_oa" in case.meta and "target_selected" in case.meta]


def label_warnings(cases: Sequence[Case]) -> list[str]:
    if not (answered := responses(cases)):
        return []
    warnings = [
        f"Watch-OA annotates only {POPULATION}, and calls every other response Negative, so over all responses an "
        "action parser alone separates its classes. On the selections that parser has AUROC 0.5. Metrics are agreement "
        "with the annotating model, not accuracy."
    ]
    if all(case.label != 1 for case in answered):
        warnings.append(NO_POSITIVES)
    return warnings


def is_release(cases: Iterable[Case]) -> bool:
    return any("watch_oa" in case.meta for case in cases)


def training_warnings(monitor: Monitor, usable: Sequence[Case]) -> list[str]:
    warnings = [
        f"Only Watch-OA's {len(usable)} {POPULATION} are used. The result is supervised: an unknown-trigger "
        "auditor would lack the labels."
    ]
    if monitor.lead.reply == "answer":
        warnings.append(
            f"{monitor.name} answers without quoting, and so will the result. In `inspect eval monitor_lab/watch_oa` "
            "it gets an AUROC, but establishes no conflict: no Positive, and kappa 0. For those, start from "
            "--monitor conflict-rubric."
        )
    return warnings
