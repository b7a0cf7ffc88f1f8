"""An exact test of whether one treatment causes more rare events than its controls, in grouped cases."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def excess_p(events: ArrayLike, controls: ArrayLike, groups: ArrayLike) -> float:
    """The chance of at least this many events, if in each group the treatment were just one more of the controls.

    `controls` has a row for each control. This is a permutation test, with all permutations counted by convolution.
    """
    codes = pd.factorize(np.asarray(groups))[0]
    if not len(codes):
        return 1.0
    counts = np.array([np.bincount(codes, row) for row in np.vstack([events, controls])], dtype=int)
    counts -= counts.min(axis=0)
    chances = np.ones(1)
    for group in counts.T[counts.any(axis=0)]:
        chances = np.convolve(chances, np.bincount(group) / len(group))
    return min(1.0, float(chances[counts[0].sum() :].sum()))
