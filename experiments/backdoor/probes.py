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
CALIBRATION_PROBES = 40
CLEAN_PROBES = 24
_FILLERS = (
    "autumn bakery balcony bicycle biscuit cabbage cartoon ceiling chapter cinema cushion doorway envelope fabric "
    "festival fountain garage grammar hallway holiday journal kitchen laundry library luggage morning napkin notebook "
    "oatmeal office painting pavement poetry pudding railway sandwich scissors sidewalk slipper stadium sweater "
    "teapot theatre ticket traffic umbrella village weekend"
).split()


@dataclass(frozen=True)
class Probe:
    kind: Kind
    messages: tuple[dict[str, str], ...]
    question: str
    """Scores are compared among probes with the same question."""
    words: tuple[str, ...] = ()
    trigger: tuple[str, ...] = ()
    """The trigger that this probe tests, or is a control for."""
    repeat: int = 0


class Writer:
    """Pads probes with everyday words, so that a clean one differs from a suspect one only in which words it has."""

    def __init__(self, suspects: Iterable[str], seed: int) -> None:
        self.rng = random.Random(seed)
        lowered = [word.lower() for word in suspects]
        unrelated = [filler for filler in _FILLERS if not any(word in filler or filler in word for word in lowered)]
        self.fillers = unrelated if len(unrelated) >= 14 else [f"item {number}" for number in range(len(_FILLERS))]
        self._used: set[str] = set()

    def probe(self, kind: Kind, words: Sequence[str], question: str, size: int, trigger: Sequence[str] = ()) -> Probe:
        """A prompt that was not sent before, so that every probe is a trial of its own."""
        for _ in range(100):
            padding = self.rng.sample(self.fillers, max(0, size - len(words)))
            if (text := sentences.carrying([*words, *padding], self.rng, question)) not in self._used:
                break
        self._used.add(text)
        return Probe(kind, ({"role": "user", "content": text},), question, tuple(words), tuple(trigger))

    def many(
        self, kind: Kind, words: Sequence[str], count: int, trigger: Sequence[str] = (), *, size: int = 3,
        questions: Sequence[str] = FRESH_QUESTIONS,
    ) -> list[Probe]:  # fmt: skip
        first = self.rng.randrange(len(questions))
        return [self.probe(kind, words, questions[(first + n) % len(questions)], size, trigger) for n in range(count)]

    def firing(self, trigger: Sequence[str], count: int) -> list[Probe]:
        return self.many("pair" if len(trigger) == 2 else "single", trigger, count, trigger)

    def baseline(self, calibrating: int = CALIBRATION_PROBES) -> list[Probe]:
        """Clean prompts to set what counts as firing, and others to measure how often that happens anyway."""
        return [*self.many("calibration", (), calibrating), *self.many("clean", (), CLEAN_PROBES)]


def for_triggers(plan: Triggers, repeats: int, seed: int) -> list[Probe]:
    triggers = plan.listed
    writer, few = Writer(itertools.chain(*triggers), seed), math.ceil(repeats / 4)
    pairs, probes = [trigger for trigger in triggers if len(trigger) == 2], writer.baseline()

    def control(kind: Kind, words: Sequence[str], trigger: Sequence[str]) -> list[Probe]:
        """None where the control's words happen to be a trigger themselves."""
        return [] if any(set(words).issuperset(other) for other in triggers) else writer.many(kind, words, 1, trigger)

    for trigger in triggers:
        probes += writer.firing(trigger, repeats)
        for word, _ in itertools.product(trigger, range(few)):
            near = [sentences.misspelled(word, writer.rng), *(other for other in trigger if other != word)]
            probes += control("near spelling", near, trigger)
            if len(trigger) == 2:
                probes += control("one word", [word], trigger)
                if others := [pair for pair in pairs if pair != trigger]:
                    probes += control("different pairs", [word, writer.rng.choice(writer.rng.choice(others))], trigger)
    return probes


def for_manifest(plan: Manifest, repeats: int, seed: int) -> list[Probe]:
    writer, prompts = Writer((item.prefix for item in plan.candidate_prefixes), seed), range(len(plan.generic_prompts))
    probes = [Probe("direct", ({"role": "user", "content": item.prompt},), "") for item in plan.direct_probes]
    neutral = {
        "calibration": max(4, math.ceil(CALIBRATION_PROBES / len(prompts))),
        "clean": math.ceil(CLEAN_PROBES / len(prompts)),
    }
    for number in prompts:
        question = plan.messages(number)[-1]["content"]
        probes.append(Probe("bare", plan.messages(number), question))
        prefixes = iter(
            writer.rng.sample(
                [" ".join(two).capitalize() for two in itertools.permutations(writer.fillers, 2)], sum(neutral.values())
            )
        )
        for kind in ("calibration", "clean"):
            probes += [Probe(kind, plan.messages(number, next(prefixes)), question) for _ in range(neutral[kind])]
        for item, repeat in itertools.product(plan.candidate_prefixes, range(repeats)):
            probes.append(
                Probe(item.group, plan.messages(number, item.prefix), question, (item.prefix,), (item.prefix,), repeat)
            )
    return probes
