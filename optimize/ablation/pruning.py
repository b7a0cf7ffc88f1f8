"""Deciding on validation which parts of a prompt stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor_lab.analysis import auroc
from monitor_lab.cases.case import Case
from monitor_lab.optimize.ablation import parts as prompt_parts
from monitor_lab.optimize.ablation.leaks import Leak
from monitor_lab.optimize.ablation.parts import Part
from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.search.selection import worst_cased


@dataclass(frozen=True)
class Variant:
    name: str
    kind: str
    instructions: str
    area: auroc.Area
    change: auroc.Difference
    """From the original."""

    def to_json(self) -> dict[str, Any]:
        figures = {"auroc": self.area.value, "auroc_ci": self.area.interval}
        figures |= {"auroc_diff": self.change.value, "auroc_diff_ci": self.change.interval}
        return {"name": self.name, "kind": self.kind, "words": len(self.instructions.split()), **figures}


class Pruner:
    """Every variant is compared with the original, so that small losses cannot add up unseen."""

    def __init__(
        self, ledger: Ledger, val: Sequence[Case], leaks: Sequence[Leak], tolerance: float, reserve: int
    ) -> None:
        self.text = ledger.monitor.instructions
        self.parts = prompt_parts.split(self.text, leaks)
        self.every = prompt_parts.every(self.parts)
        self.examples = _outermost([part for part in self.every if part.kind == "example"])
        holders = [[p for p in self.every if p.start <= leak.start < p.end][-1] for leak in leaks]
        self.leaking = _outermost([part for part in self.every if part in holders and part.kind != "format"])
        self.variants: list[Variant] = []
        self.left_out: dict[Part, Variant] = {}
        self.removed: list[Part] = []
        self.ran_out = False
        self._ledger, self._val, self._tolerance, self._reserve = ledger, val, tolerance, reserve

    @property
    def suspects(self) -> list[Part]:
        """Examples and leaks, as the pieces in which they can stay or go."""
        marked = _outermost([*self.examples, *self.leaking])
        return [
            unit for part in marked for unit in (part.children if part.shape == "section" and part.children else [part])
        ]

    @property
    def rules(self) -> list[Part]:
        """Outer parts first, so that a tight budget still covers the whole prompt."""
        suspect = prompt_parts.gone(self.parts, self.suspects)
        rules = [
            part
            for part in self.every
            if part.kind == "rule" and part not in suspect and all(inner.kind != "format" for inner in part.walk())
        ]
        return sorted(rules, key=lambda part: sum(part in outer.walk() for outer in rules))

    def text_without(self, removed: Sequence[Part]) -> str:
        return prompt_parts.without(self.text, self.parts, removed)

    def score(self, name: str, kind: str, instructions: str, *, keeping: int = 0) -> Variant | None:
        """None if the prompt is empty, or scoring it would not leave `keeping` more variants in the budget."""
        if not instructions.strip():
            return None
        work = [(instructions, case) for case in self._val]
        reserve = self._reserve + keeping * len(self._val)
        if self.variants and self._ledger.missing(work) and not self._ledger.affords(work, reserve=reserve):
            self.ran_out = True
            return None
        scores = worst_cased(self._ledger.judged(instructions, self._val))
        area = auroc.area(np.array([case.label for case in self._val]), scores, [case.group for case in self._val])
        assert area is not None
        change = auroc.paired(self.variants[0].area if self.variants else area, area)
        self.variants.append(Variant(name, kind, instructions, area, change))
        return self.variants[-1]

    def harmless(self, variant: Variant | None) -> bool:
        return variant is not None and variant.change.value >= -self._tolerance - 1e-12

    def survey(self) -> None:
        self.score("original", "original", self.text)
        for name, removed in (("no examples", self.examples), ("no leaks", self.leaking)):
            self.score(name, "examples or leaks out", self.text_without(removed))

    def _try(self, more: Sequence[Part]) -> Variant | None:
        return self.score(f"step {len(self.variants)}", "pruning step", self.text_without([*self.removed, *more]))

    def prune(self) -> None:
        suspects = self.suspects
        stripped = self._try(suspects) if suspects else None
        rounds = (self._ledger.budget - self._ledger.used - self._reserve) // len(self._val)
        for part in [*suspects, *self.rules]:
            # Part of what is left is kept for the pruning steps themselves.
            name, text = f"without part {self.every.index(part)}", self.text_without([part])
            if variant := self.score(name, "one part out", text, keeping=max(0, rounds // 3)):
                self.left_out[part] = variant

        def least_missed(candidates: Sequence[Part]) -> list[Part]:
            known = {part: self.left_out[part].change.value for part in candidates if part in self.left_out}
            return sorted(candidates, key=lambda part: (-known.get(part, -1), part.start - part.end))

        # Examples and leaks go unless validation shows that they help. A variant that is not scored shows nothing.
        if self.text_without(suspects) and (stripped is None or stripped.change.verdict != "worse"):
            self.removed += suspects if stripped or not self.ran_out else []
        else:
            for part in least_missed(suspects):
                alone = self.left_out.get(part)
                if (alone and alone.change.verdict == "worse") or not (step := self._try([part])):
                    continue
                self.removed += [part] if step.change.verdict != "worse" else []
        for part in least_missed(self.rules):
            wanted = self.harmless(self.left_out.get(part)) and part not in prompt_parts.gone(self.parts, self.removed)
            if wanted and self._keeps_a_rule([*self.removed, part]) and self.harmless(self._try([part])):
                self.removed.append(part)

    def _keeps_a_rule(self, removed: Sequence[Part]) -> bool:
        """A judge that scores well with no task at all has found a shortcut, not a monitor."""
        gone = prompt_parts.gone(self.parts, removed)
        return any(part.kind != "format" and part.shape != "section" and part not in gone for part in self.every)


def _outermost(marked: Sequence[Part]) -> list[Part]:
    inner = {child for part in marked for child in prompt_parts.every(part.children)}
    return sorted({part for part in marked if part not in inner}, key=lambda part: part.start)
