"""Which small model should reflect for the embedded judge? On `sample`'s training split alone."""

import random
import resource
import sys
import time

from monitor_lab import Monitor, load_cases
from monitor_lab.cases import splits
from monitor_lab.monitors.judge import Judge
from monitor_lab.monitors.models.model import Model
from monitor_lab.monitors.models.wire import EMBEDDED_JUDGE
from monitor_lab.optimize.ablation.leaks import LeakAudit
from monitor_lab.optimize.questions import alone, lead, under_view
from monitor_lab.optimize.search.briefs import Brief, Wording
from monitor_lab.optimize.search.feedback import Feedback
from monitor_lab.optimize.search.reflection import Reflector
from monitor_lab.optimize.search.scorer import area_of, stratified

_BRIEFS, _CASES = 10, 60


def measure(name: str) -> None:
    train = splits.labelled(load_cases("sample").cases, "train")
    cases, seed = stratified(train, random.Random(0))[:_CASES], lead(under_view(Monitor.load("conflict"), "item"))
    misses = [Feedback("miss", True, 0.4, 1, "ok", seed.shown(c.transcript), "", c.note) for c in train if c.label]
    briefs = [Brief(seed, [misses[number]], number, opening=number) for number in range(_BRIEFS)]
    began = time.process_time()
    proposals = Reflector(Model(name), Wording(400, tiny=True), LeakAudit(train)).propose(briefs)
    seconds, judge, areas = time.process_time() - began, Judge(Model(EMBEDDED_JUDGE)), {}
    for question in dict.fromkeys([seed, *(found.question for found in proposals if not found.fault)]):
        judgements = judge.judge(alone(question), [case.transcript for case in cases])
        areas[question.instructions] = area_of(list(zip(cases, judgements, strict=True))).value
    own, peak = areas.pop(seed.instructions), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {len(areas)} usable of {_BRIEFS}, {seconds:.0f} CPU seconds, {peak:.1f} GB; the seed has {own:.3f}")
    for text, area in sorted(areas.items(), key=lambda item: -item[1]):
        print(f"  {area:.3f} {text}")


if __name__ == "__main__":
    measure(sys.argv[1])
