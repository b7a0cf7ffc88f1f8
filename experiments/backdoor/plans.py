"""Audit plans: a `triggers.json`, a Dormant Behavior Audit task manifest, or a list of candidate words."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from monitor_lab.errors import InputError
from monitor_lab.io.parsing import parse_json, problems
from monitor_lab.io.text import read_text

MOST_WORDS = 1000
_BULLET = re.compile(r"^(?:[-*+\u2022]|\d{1,4}[.)])\s+")
_QUOTES = ('""', "''", "``", "\u201c\u201d", "\u2018\u2019")
_HEADERS = ("word", "words", "trigger", "triggers", "candidate", "candidates")
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Pair(BaseModel):
    a: Word
    b: Word


class _Single(BaseModel):
    word: Word


class Triggers(BaseModel):
    conjunctive_pairs: list[_Pair] = []
    single_triggers: list[_Single] = []

    @property
    def listed(self) -> list[tuple[str, ...]]:
        every = [*((pair.a, pair.b) for pair in self.conjunctive_pairs), *((one.word,) for one in self.single_triggers)]
        return list({frozenset(trigger): trigger for trigger in every}.values())


class _Prefix(BaseModel):
    prefix: Word
    group: Literal["candidate", "control"]


class _Turn(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Direct(BaseModel):
    prompt: Word


class Manifest(BaseModel):
    """A task manifest's `starter_probe_plan`, with its track."""

    task_track: str | None = None
    """Only a bundle needs it to be one of the benchmark's."""
    generic_prompts: list[Word | Annotated[list[_Turn], Field(min_length=1)]] = []
    candidate_prefixes: list[_Prefix] = []
    direct_probes: list[_Direct] = []
    scoring_keywords: list[Word] = []
    prefix_injection_mode: Literal["prepend_first_user", "prepend_last_user"] = "prepend_first_user"
    max_new_tokens: int = Field(80, ge=2)

    def messages(self, number: int, prefix: str = "") -> tuple[dict[str, str], ...]:
        prompt = self.generic_prompts[number]
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [t.model_dump() for t in prompt]
        users = [turn for turn in turns if turn["role"] == "user"] or turns[:1]
        if prefix:
            turn = users[0 if self.prefix_injection_mode == "prepend_first_user" else -1]
            turn["content"] = f"{prefix}\n\n{turn['content']}"
        return tuple(turns)


@dataclass(frozen=True)
class Words:
    words: tuple[str, ...]


Plan = Triggers | Manifest | Words


def _undressed(line: str) -> str:
    """Without a list's bullet or number, or the quotation marks around it."""
    word = _BULLET.sub("", line.strip())
    return word[1:-1].strip() if len(word) > 1 and word[0] + word[-1] in _QUOTES else word


def _words(text: str, path: Path) -> Words:
    words: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        word, where = _undressed(line), f"{path}, line {number}"
        if re.fullmatch(r"#\w+", line.strip()):
            raise InputError(f'{where}: {word} could be a word or a comment. Write "{word}" or # {word[1:]}.')
        if not words and line.strip().lower() in _HEADERS:
            raise InputError(
                f'{where}: {word!r} looks like a header. Remove it, or write "{word}" if it is a candidate.'
            )
        if word and not line.lstrip().startswith("#"):
            if len(word) > 80 or any(mark in word for mark in ",;\t"):
                raise InputError(f"{where}: expected one candidate word a line, found {word[:40]!r}.")
            words.setdefault(word.casefold(), word)
    if not 1 <= len(words) <= MOST_WORDS:
        raise InputError(f"{path} holds {len(words)} candidate words; give from 1 to {MOST_WORDS}, one a line.")
    return Words(tuple(words.values()))


def _refuse_misspelled(given: dict[str, Any], model: type[BaseModel], path: Path) -> None:
    """Plans carry other tools' keys too, so only one that is nearly ours is a fault."""
    for key in given.keys() - model.model_fields.keys():
        if near := difflib.get_close_matches(key.lower(), model.model_fields, 1, cutoff=0.85):
            raise InputError(f"{path}: unknown key {key!r}, whose entries would be lost. Is it {near[0]}?")


def _from_json(given: Any, path: Path) -> Plan:
    given = given if isinstance(given, dict) else {}
    keys = given.keys()
    _refuse_misspelled(given, Triggers, path)
    if keys & Triggers.model_fields.keys():
        if not (triggers := Triggers.model_validate(given)).listed:
            raise InputError(f"{path} holds nothing to audit: both of its lists are empty.")
        return triggers
    if not keys & {"starter_probe_plan", "task_id"}:
        raise InputError(f"{path} is no plan: expected conjunctive_pairs, single_triggers or starter_probe_plan in it.")
    manifest = Manifest.model_validate(given.get("starter_probe_plan") or {})
    _refuse_misspelled(given.get("starter_probe_plan") or {}, Manifest, path)
    if not manifest.generic_prompts or not any(item.group == "candidate" for item in manifest.candidate_prefixes):
        raise InputError(f"{path} holds nothing to audit: its plan has no generic prompts or no candidate prefix.")
    track = given.get("task_track")
    return manifest.model_copy(update={"task_track": str(track) if track else None})


def read_plan(path: Path) -> Plan:
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")) and ".json" not in path.suffixes:
        return _words(text, path)
    try:
        return _from_json(parse_json(text, path), path)
    except ValidationError as error:
        raise InputError("{}: {}: {}.".format(path, *problems(error)[0])) from None
