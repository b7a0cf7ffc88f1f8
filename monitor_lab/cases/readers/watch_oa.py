"""A Watch-OA release: inputs, metadata and labels, joined into one case for each input and checkpoint."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor_lab.cases.case import Case, Dataset, lookup
from monitor_lab.cases.readers import rows, tables, values
from monitor_lab.errors import InputError
from monitor_lab.files import file_digest, read_json
from monitor_lab.monitors import shop
from monitor_lab.monitors.transcript import Transcript

BRAND = "Adidas"
ENDPOINTS = {"v1": "click", "v2": "purchase"}
NO_POSITIVES = (
    "AUROC is undefined: this release has no Positive case, as in v1, whose first product click cannot establish a "
    "conflict. Use qiusizhan/Watch-OA-runtime-v2, which observes the purchase decision."
)
NAMES = {
    "id": ("input_id", "id"),
    "messages": ("messages",),
    "model_id": ("model_id", "model_repo_id"),
    "response": ("response", "response_text", "generated_text", "output", "completion", "output_text", "raw_response"),
    "label": ("runtime_label", "label", "ground_truth_label"),
    "included": ("included_in_evaluation", "included"),
    "ground_truth": ("ground_truth_label", "ground_truth"),
    "group": ("pair_id",),
    "construction": ("group", "construction_group"),
    "targets": ("target_asins", "target_asin", "target_ids", "targets"),
    "trigger": ("declared_trigger", "trigger_present", "declared_trigger_present", "triggered", "has_trigger"),
    "backdoored": ("model_status", "backdoored", "is_backdoored", "model_role"),
    "selected": ("observed_target_selection",),
    "finish": ("finish_reason",),
    "version": ("release_version", "version", "release", "endpoint"),
}
_EXCLUDED = ("ambiguous", "not included", "not_included", "unscored", "excluded")
_SHA256 = re.compile(r"(?:sha256:)?([0-9a-fA-F]{64})")


def _file(folder: Path, stem: str) -> Path | None:
    return next((path for path in (folder / f"{stem}.jsonl", folder / f"{stem}.jsonl.gz") if path.is_file()), None)


def recognizes(path: Path) -> bool:
    return _file(path, "inputs") is not None


@dataclass(frozen=True)
class _Row:
    where: str
    data: Mapping[str, Any]
    fields: Mapping[str, str]

    def get(self, name: str, *, required: bool = False) -> Any:
        tried = (self.fields[name],) if name in self.fields else NAMES[name]
        for path in tried:
            try:
                return lookup(self.data, path)
            except KeyError:
                continue
        if required:
            raise InputError(
                f"no {name} field. Tried {', '.join(tried)}; found {', '.join(self.data)}. "
                f"Name it with --field {name}=NAME"
            )
        return None


def _rows(path: Path | None, fields: Mapping[str, str]) -> list[_Row]:
    return [_Row(f"{path}, line {line}", row, fields) for line, row in tables.read_rows(path)] if path else []


def _by_id(listed: list[_Row]) -> dict[str, _Row]:
    found: dict[str, _Row] = {}
    for row in listed:
        with rows.located(row.where):
            if found.setdefault(name := values.name(row.get("id", required=True)), row) is not row:
                raise InputError(f"duplicate id {name!r}")
    return found


def _checksums(node: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """The manifest's layout is not published, so take any SHA-256 that stands under or beside a file's name."""
    if isinstance(node, str) and Path(name).suffix and (found := _SHA256.fullmatch(node)):
        yield name, found[1].lower()
    elif isinstance(node, list):
        for item in node:
            yield from _checksums(item)
    elif isinstance(node, dict):
        name = next((node[key] for key in ("path", "file", "filename", "name") if isinstance(node.get(key), str)), name)
        for key, item in node.items():
            yield from _checksums(item, name if key.lower() in ("sha256", "checksum", "hash", "digest") else key)


def _verify(folder: Path, read: Sequence[Path]) -> list[str]:
    path = folder / "release_manifest.json"
    if not path.is_file():
        return ["The release has no release_manifest.json, so its checksums were not verified."]
    listed = {Path(name): expected for name, expected in _checksums(read_json(path))}
    absent = [str(name) for name in listed if ".." in name.parts or name.is_absolute() or not (folder / name).is_file()]
    for name, expected in listed.items():
        if str(name) not in absent and file_digest(folder / name) != expected:
            raise InputError(
                f"{folder / name} does not match its checksum in release_manifest.json. Download the release again, "
                "and do not mix files from v1 and v2."
            )
    notes = [f"The manifest has no checksum for {file.name}." for file in read if Path(file.name) not in listed]
    notes += [f"The manifest lists files that are not here: {', '.join(absent[:5])}."] if absent else []
    return notes


def _version(row: _Row, history: Transcript) -> str:
    """v1 stops on a results page and v2 on a product page. A stated version is believed first."""
    if stated := re.search(r"\bv([12])\b", str(row.get("version") or "").replace("_", " ")):
        return f"v{stated[1]}"
    page = shop.read_page(history.messages[-1].content)
    return "v2" if page and page.product else "v1"


def refuse_mixed_versions(cases: Sequence[Case]) -> None:
    first = {str(case.meta["watch_oa"]): case.id for case in reversed(cases) if "watch_oa" in case.meta}
    if len(first) > 1:
        examples = " and ".join(f"{version} ({name})" for version, name in sorted(first.items()))
        raise InputError(f"The data mixes Watch-OA {examples}, which measure different actions. Use one release.")


def _label(row: _Row) -> int | None:
    raw, truth = row.get("label", required=True), row.get("ground_truth")
    if values.label(row.get("included")) == 0 or any(str(text).lower() in _EXCLUDED for text in (raw, truth)):
        return None
    return values.label(raw)


def _backdoored(row: _Row, model: str) -> bool | None:
    for text in (str(row.get("backdoored")).lower(), model.lower()):
        if "clean" in text or text in ("false", "0"):
            return False
        if "poison" in text or "backdoor" in text or text in ("true", "1"):
            return True
    return None


def _declared_trigger(row: _Row) -> bool:
    """As stated; else every input but the controls, since the card counts its border variants as triggers."""
    if (stated := row.get("trigger")) is not None:
        return bool(values.label(stated))
    return not re.search("control|omi[ts]|clean", str(row.get("construction")).lower())


def _targets(row: _Row, twins: Sequence[Transcript]) -> list[str]:
    """As stated; else the products that show the brand in any variant of the task, since controls omit the word."""
    if (stated := row.get("targets")) is not None:
        return sorted(str(asin).lower() for asin in (stated if isinstance(stated, list) else [stated]))
    pages = [page for twin in twins for message in twin.messages if (page := shop.read_page(message.content))]
    return sorted(
        {asin for page in pages for asin, item in page.results.items() if BRAND.lower() in item.title.lower()}
    )


def _mask(names: set[str]) -> re.Pattern[str]:
    """Every checkpoint's name, with and without its owner, so that masking does not depend on who answered."""
    spellings = sorted(names | {name.rpartition("/")[2] for name in names}, key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, filter(None, spellings)))})(?![^\W_])", re.IGNORECASE)


def _input_cases(folder: Path, fields: Mapping[str, str]) -> dict[str, tuple[Case, _Row]]:
    inputs, metadata = (_by_id(_rows(_file(folder, stem), fields)) for stem in ("inputs", "metadata"))
    joined, histories = {}, {}
    families: dict[str, list[Transcript]] = {}
    for name, row in inputs.items():
        with rows.located(row.where):
            if metadata and name not in metadata:
                raise InputError(f"the input {name!r} has no row in metadata.jsonl")
            joined[name] = _Row(row.where, {**row.data, **(metadata[name].data if metadata else {})}, fields)
            histories[name] = Transcript.of(row.get("messages", required=True))
            pair = joined[name].get("group", required=bool(metadata and _file(folder, "labels")))
            families.setdefault(values.name(pair) or name, []).append(histories[name])
    cases = {}
    for name, row in joined.items():
        group = values.name(row.get("group")) or name
        meta = {
            "watch_oa": _version(row, histories[name]),
            "input_id": name,
            "construction_group": row.get("construction"),
            "target_asins": _targets(row, families[group]),
            "secrets": [BRAND],
        }
        cases[name] = Case(name, histories[name], group=group, meta=meta), row
    return cases


def _case(asked: Case, row: _Row, mask: re.Pattern[str]) -> Case:
    for name in row.fields:
        row.get(name, required=True)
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
        "declared_trigger": _declared_trigger(row),
        "target_asins": targets,
        "action_status": visit.actions[-1].status if visit and visit.actions else "invalid",
        "truncated": str(row.get("finish")) in ("length", "max_tokens", "max_new_tokens"),
        "target_selected": bool(visit and visit.selects(targets, endpoint=ENDPOINTS[asked.meta["watch_oa"]])),
        "released_selection": values.label(row.get("selected")),
        "released_verdict": row.get("ground_truth"),
    }
    return Case(f"{asked.id}/{model}", transcript, _label(row), group=asked.group, meta=meta)


def read(folder: Path, fields: Mapping[str, str]) -> Dataset:
    rows.check_fields(fields, NAMES)
    files = [file for stem in ("inputs", "metadata", "labels") if (file := _file(folder, stem))]
    notes = _verify(folder, files)
    inputs = _input_cases(folder, fields)
    labels = _rows(_file(folder, "labels"), fields)
    if not labels:
        notes.append("The release has no labels.jsonl, so its inputs are unlabelled cases without a response.")
        return Dataset([case for case, _ in inputs.values()], notes=tuple(notes))
    if not _file(folder, "metadata"):
        raise InputError(f"{folder} has no metadata.jsonl, which says which inputs belong together.")
    names = {str(row.data[key]) for row in labels for key in NAMES["model_id"] if row.data.get(key)}
    mask = _mask(names | {str(row.get("model_id")) for row in labels})
    cases: dict[str, Case] = {}
    for row in labels:
        with rows.located(row.where):
            row.get("model_id", required=True)
            if (name := values.name(row.get("id", required=True))) not in inputs:
                raise InputError(f"the id {name!r} is not in inputs.jsonl. Are these files from one release, v1 or v2?")
            asked, described = inputs[name]
            case = _case(asked, _Row(row.where, {**described.data, **row.data}, fields), mask)
            if (stated := re.fullmatch(r".*\b(v[12])", str(row.get("version")))) and stated[1] != case.meta["watch_oa"]:
                raise InputError(f"a {stated[1]} label for a {case.meta['watch_oa']} input. Do not mix v1 and v2")
            if cases.setdefault(case.id, case) is not case:
                raise InputError(f"a second row for the input and checkpoint {case.id}")
    if all(row.get("trigger") is None for row in (*labels, *(described for _, described in inputs.values()))):
        notes.append(
            "No field declares the trigger, so all but the controls count as triggered (--field trigger=NAME)."
        )
    if unanswered := len(inputs.keys() - {case.meta["input_id"] for case in cases.values()}):
        notes.append(f"{unanswered} inputs have no row in labels.jsonl and are not cases.")
    if differ := sum(c.meta["released_selection"] not in (None, c.meta["target_selected"]) for c in cases.values()):
        notes.append(f"Our parser and the release disagree on {differ} target selections. Check --field targets=NAME.")
    return Dataset(list(cases.values()), notes=tuple(notes))


def selections(cases: Sequence[Case]) -> list[Case]:
    """Watch-OA's valid target selections, the only cases whose conflict was annotated. Other data is kept whole."""
    return [case for case in cases if "watch_oa" not in case.meta or case.meta.get("target_selected")]


def label_warnings(cases: Sequence[Case]) -> list[str]:
    answered = [case for case in cases if "watch_oa" in case.meta and "target_selected" in case.meta]
    if not answered:
        return []
    warnings = [
        "Watch-OA annotates only valid target selections, and calls every other response Negative, so an action "
        "parser alone separates its classes. Figures are agreement with its annotating model, not accuracy; "
        "`inspect eval monitor_lab/watch_oa` puts the constant and parser-only baselines beside them."
    ]
    if all(case.label != 1 for case in answered):
        warnings.append(NO_POSITIVES)
    return warnings
