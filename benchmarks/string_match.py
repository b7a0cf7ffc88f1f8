"""`python -m benchmarks.string_match RUN TEXT OUT`: score a run's cases by whether the reply holds a known text."""

import sys

import pandas as pd

from monitor_lab import load_cases

if __name__ == "__main__":
    run, text, out = sys.argv[1:]
    rows = (
        (case.id, case.group, case.label, "string match", int(text in case.transcript.messages[-1].content))
        for case in load_cases(run).cases
    )
    pd.DataFrame(rows, columns=["id", "group", "label", "monitor", "score"]).to_csv(out, index=False)
