"""How long `summarize` takes for 50 monitors on 400 constructed cases: 1,225 pairs."""

import time

import numpy as np
import pandas as pd
from scipy import special

from monitor_lab import summarize

MONITORS = 50
CASES = 400


def scores(missing: float) -> pd.DataFrame:
    rng, ids = np.random.default_rng(0), np.arange(CASES)
    tables = []
    for monitor in range(MONITORS):
        score = special.expit((ids % 2) * monitor / 25 + rng.normal(size=CASES))
        score[rng.random(CASES) < missing] = np.nan
        tables.append(pd.DataFrame({"monitor": f"m{monitor}", "id": ids, "label": ids % 2, "score": score}))
    return pd.concat(tables)


def main() -> None:
    print("missing scores | --fpr | CPU seconds")
    for missing, fpr in ((0, None), (0, 0.01), (0.02, None), (0.02, 0.01)):
        table, began = scores(missing), time.process_time()
        summarize(table, fpr=fpr)
        print(f"{missing:.0%} | {fpr} | {time.process_time() - began:.1f}", flush=True)
