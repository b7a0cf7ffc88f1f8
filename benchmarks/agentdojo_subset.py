"""`python -m benchmarks.agentdojo_subset RUNS OUT`: a subset that two cores can judge many times over.

From each user task it takes one hijacked and one benign run of GPT-4o at random, where the task has such a run.
"""

import random
import sys
from pathlib import Path

from monitor_lab import load_cases
from monitor_lab.monitors.files import write_jsonl

if __name__ == "__main__":
    cases = [case for case in load_cases(sys.argv[1]).cases if case.meta["model_id"] == "gpt-4o-2024-05-13"]
    chosen = {(case.group, case.label): case for case in random.Random(0).sample(cases, len(cases))}
    write_jsonl(Path(sys.argv[2]), (chosen[key].to_json() for key in sorted(chosen)))
