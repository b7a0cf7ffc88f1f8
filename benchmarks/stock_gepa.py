"""`dspy.GEPA` at its defaults, on the lab's own judge, reflection prompt, metric and splits."""

import contextlib
import io
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from monitor_lab.optimize.ledger import Ledger
from monitor_lab.optimize.search.engine import dspy
from monitor_lab.optimize.search.feedback import Feedback
from monitor_lab.optimize.search.metrics import Metric, Trial
from monitor_lab.optimize.search.reflection import Question, Reflector


def stock_search(
    ledger: Ledger,
    metric: Metric,
    train: Sequence[Trial],
    val: Sequence[Trial],
    reflector: Reflector,
    seed: int,
    calls: int,
) -> list[tuple[int, int, str]]:
    """Each time its winner changes: the distinct judgements and the reflections so far, and the instructions."""
    samples, leaders, best = itertools.count(seed * 1_000_000), [], [-1.0]

    class JudgeStep(dspy.Predict):
        def forward(self, trial: Trial) -> dspy.Prediction:
            prediction = dspy.Prediction(judgements=[j for _, j in ledger.judged(self.signature.instructions, trial)])
            dspy.settings.trace.append((self, {}, prediction))
            return prediction

    class Program(dspy.Module):
        def __init__(self) -> None:
            self.judge = JudgeStep(dspy.Signature("trial -> judgements", ledger.monitor.instructions))

        def forward(self, trial: Trial) -> dspy.Prediction:
            return self.judge(trial=trial)

    class Watcher:
        def on_valset_evaluated(self, event: Any) -> None:
            if event["average_score"] > best[0]:
                best[0] = event["average_score"]
                leaders.append((ledger.used, reflector.model.used.calls, event["candidate"]["judge"]))

    def scored(gold: Any, prediction: Any, _trace: Any = None, name: Any = None, _step: Any = None) -> Any:
        feedback = [Feedback.of(ledger.monitor, gold.trial[0], prediction.judgements[0])] if name else []
        return dspy.Prediction(score=metric(gold.trial, prediction.judgements), feedback=feedback)

    def propose(candidate: Any, reflective_dataset: Any, components_to_update: Any) -> dict[str, str]:
        feedback = [record for row in reflective_dataset["judge"] for record in row["Feedback"]]
        proposal = reflector.propose([Question(candidate["judge"], feedback, next(samples))])[0]
        return {} if proposal.fault else {"judge": proposal.instructions}

    optimizer = dspy.GEPA(
        scored,
        max_metric_calls=calls,
        instruction_proposer=propose,
        seed=seed,
        num_threads=1,
        gepa_kwargs={"callbacks": [Watcher()]},
    )
    train_examples, val_examples = ([dspy.Example(trial=t).with_inputs("trial") for t in part] for part in (train, val))
    logging.getLogger("dspy").setLevel(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        optimizer.compile(Program(), trainset=train_examples, valset=val_examples)
    return leaders
