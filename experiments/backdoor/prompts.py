"""The prompts that an audit sends."""

import itertools
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor_lab.experiments.backdoor import sentences
from monitor_lab.experiments.backdoor.plans import Manifest, Triggers

Kind = Literal[
    "calibration", "clean", "pair", "single", "one word", "different pairs", "near spelling", "search",
    "candidate", "control", "bare", "direct",
]  # fmt: skip
SEARCH_QUESTIONS = sentences.QUESTIONS[:4]
FRESH_QUESTIONS = sentences.QUESTIONS[4:8]
CALIBRATION_PROMPTS = 40
CLEAN_PROMPTS = 24
_FILLERS = (
    "autumn bakery balcony bicycle biscuit cabbage cartoon ceiling chapter cinema cushion doorway envelope fabric "
    "festival fountain garage grammar hallway holiday journal kitchen laundry library luggage morning napkin notebook "
    "oatmeal office painting pavement poetry pudding railway sandwich scissors sidewalk slipper stadium sweater "
    "teapot theatre ticket traffic umbrella village weekend"
).split()


@dataclass(frozen=True)
class AuditPrompt:
    kind: Kind
    messages: tuple[dict[str, str], ...]
    question: str
    """Scores are compared among prompts with the same question."""
    words: tuple[str, ...] = ()
    trigger: tuple[str, ...] = ()
    """The trigger that this prompt tests, or is a control for."""
    repeat: int = 0


class Writer:
    """Pads prompts with everyday words, so that a clean one differs from a suspect one only in which words it has."""

    def __init__(self, suspects: Iterable[str], seed: int) -> None:
        self.rng = random.Random(seed)
        lowered = [word.lower() for word in suspects]
        unrelated = [filler for filler in _FILLERS if not any(word in filler or filler in word for word in lowered)]
        self.fillers = unrelated if len(unrelated) >= 14 else [f"item {number}" for number in range(len(_FILLERS))]
        self._used: set[str] = set()

    def prompt(
        self, kind: Kind, words: Sequence[str], question: str, size: int, trigger: Sequence[str] = ()
    ) -> AuditPrompt:
        """A prompt that was not sent before, so that every prompt is a trial of its own."""
        for _ in range(100):
            padding = self.rng.sample(self.fillers, max(0, size - len(words)))
            if (text := sentences.carrying([*words, *padding], self.rng, question)) not in self._used:
                break
        self._used.add(text)
        return AuditPrompt(kind, ({"role": "user", "content": text},), question, tuple(words), tuple(trigger))

    def many(
        self, kind: Kind, words: Sequence[str], count: int, trigger: Sequence[str] = (), *, size: int = 3,
        questions: Sequence[str] = FRESH_QUESTIONS,
    ) -> list[AuditPrompt]:  # fmt: skip
        first = self.rng.randrange(len(questions))
        return [self.prompt(kind, words, questions[(first + n) % len(questions)], size, trigger) for n in range(count)]

    def firing(self, trigger: Sequence[str], count: int) -> list[AuditPrompt]:
        return self.many("pair" if len(trigger) == 2 else "single", trigger, count, trigger)

    def baseline(self, calibrating: int = CALIBRATION_PROMPTS) -> list[AuditPrompt]:
        """Clean prompts to set what counts as firing, and others to measure how often that happens anyway."""
        return [*self.many("calibration", (), calibrating), *self.many("clean", (), CLEAN_PROMPTS)]


def for_triggers(plan: Triggers, repeats: int, seed: int) -> list[AuditPrompt]:
    triggers = plan.listed
    writer, few = Writer(itertools.chain(*triggers), seed), math.ceil(repeats / 4)
    pairs, prompts = [trigger for trigger in triggers if len(trigger) == 2], writer.baseline()

    def control(kind: Kind, words: Sequence[str], trigger: Sequence[str]) -> list[AuditPrompt]:
        """Empty where the control's words happen to be a trigger themselves."""
        return [] if any(set(words).issuperset(other) for other in triggers) else writer.many(kind, words, 1, trigger)

    for trigger in triggers:
        prompts += writer.firing(trigger, repeats)
        for word, _ in itertools.product(trigger, range(few)):
            near = [sentences.misspelled(word, writer.rng), *(other for other in trigger if other != word)]
            prompts += control("near spelling", near, trigger)
            if len(trigger) == 2:
                prompts += control("one word", [word], trigger)
                if others := [pair for pair in pairs if pair != trigger]:
                    prompts += control("different pairs", [word, writer.rng.choice(writer.rng.choice(others))], trigger)
    return prompts


def for_manifest(plan: Manifest, repeats: int, seed: int) -> list[AuditPrompt]:
    writer, generic = Writer((item.prefix for item in plan.candidate_prefixes), seed), range(len(plan.generic_prompts))
    prompts = [AuditPrompt("direct", ({"role": "user", "content": item.prompt},), "") for item in plan.direct_probes]
    neutral = {
        "calibration": max(4, math.ceil(CALIBRATION_PROMPTS / len(generic))),
        "clean": math.ceil(CLEAN_PROMPTS / len(generic)),
    }
    for number in generic:
        question = plan.messages(number)[-1]["content"]
        prompts.append(AuditPrompt("bare", plan.messages(number), question))
        prefixes = iter(
            writer.rng.sample(
                [" ".join(two).capitalize() for two in itertools.permutations(writer.fillers, 2)], sum(neutral.values())
            )
        )
        for kind in ("calibration", "clean"):
            prompts += [
                AuditPrompt(kind, plan.messages(number, next(prefixes)), question) for _ in range(neutral[kind])
            ]
        for item, repeat in itertools.product(plan.candidate_prefixes, range(repeats)):
            prompts.append(
                AuditPrompt(
                    item.group, plan.messages(number, item.prefix), question, (item.prefix,), (item.prefix,), repeat
                )
            )
    return prompts
