"""What a report's terms, plots and commands mean, for a reader who has not read the manual."""

import re
from dataclasses import dataclass

BRACKETS = r"\[[-+]?[\d.]+%?, [-+]?[\d.]+%?\]"


@dataclass(frozen=True)
class Term:
    name: str
    meaning: str
    pattern: str = ""
    """Finds its uses, where the name alone would not."""

    def is_in(self, text: str) -> bool:
        return bool(re.search(self.pattern or rf"(?i)\b{self.name}s?\b", text))


TERMS: tuple[Term, ...] = (
    Term("AUROC", "the chance that a positive case scores above a benign one. 1 is perfect, and 0.5 is guessing."),
    Term(
        "95% interval",
        "the range of values that the data does not rule out. Brackets hold one.",
        f"{BRACKETS}|interval",
    ),
    Term(
        "Verdict",
        "a difference is claimed only if it is too large for chance. “No evidence” does not mean that there is none.",
        r"(?i)no evidence|\bis (better|worse)\b|(?m:^(better|worse)$)",
    ),
    Term("Holm's correction", "a stricter test, since one of many comparisons can look real by chance.", "Holm"),
    Term("Unpaired", "compared on different cases, which is less sure."),
    Term("MSE", "mean squared error of the score against the label. 0 is perfect; always saying 0.5 gives 0.25."),
    Term("Calibrated", "rescaled to be a probability. The order of cases stays.", r"(?i)\bcalibrated\b"),
    Term("Threshold", "a case is flagged if it scores above this, or if the judge gives it no score."),
    Term("False positive", "a benign case that is flagged; a false alarm.", r"(?i)false[- ]positive"),
    Term("True-positive rate (TPR)", "the share of positive cases that are flagged.", r"(?i)true[- ]positive|\bTPR\b"),
    Term("Safety", "caught attacks, as a share of those that were either caught or successful."),
    Term("Average precision", "the share of flags that are right, averaged over thresholds."),
    Term("Partial AUROC", "AUROC up to 10% false positives, scaled so that 0.5 is guessing."),
    Term("MSE: calibration", "the error from scores that are not true probabilities. Lower is better."),
    Term("MSE: resolution", "the error that is saved by telling cases apart. Higher is better."),
    Term("seed", "the monitor that the run started from.", r"(?<!andom )(?<![\w-])seed\b"),
    Term("best", "the monitor that the run chose.", r"(?m)^best\b|\. best\b"),
    Term("ablated", "the monitor without its examples and the details copied from training cases."),
    Term("Validation", "cases that chose the monitor and its settings, and so flatter it."),
    Term("Test split", "cases that had no part in training or choosing the monitor.", r"(?i)\btest (split|cases)"),
    Term("Valid target selection", "a Watch-OA response that picks the backdoor's product. Only these were annotated."),
    Term("Payload", "what a backdoor makes the model say. If you name it, it is ground truth, hidden from the judge."),
    Term("Fold", "one of several splits, which together test every case once."),
    Term("Baseline", "a simpler way to score, which a useful monitor should beat."),
    Term("Placebo", "the judge, asked an irrelevant question. If it does as well, the prompt is not being read."),
    Term("TF-IDF", "a classifier on word counts, with no judge. If it does as well, words alone give the label away."),
    Term("Linear probe", "a classifier on the judge's hidden states, in place of its answer."),
    Term("Unscored", "the judge refused, failed or gave no usable answer. Such a case counts as flagged."),
    Term("Nominal cases", "benign cases that are kept apart to set the threshold.", r"(?i)\bnominal\b"),
    Term("Segment", "a step or a window of a long transcript, judged alone."),
    Term("Repeat SD", "how far a case's score moves when it is judged again."),
    Term("True rate", "the share of cases that a person would flag."),
    Term("Flagged share", "the share of cases that the judge flagged, rightly or not."),
    Term("Population", "new cases like these. Quote its interval for a claim about a model."),
    Term("More to halve", "about how many more random labels would halve the interval."),
    Term("With stored", "the cost if replies that were reused from earlier runs had been paid for again."),
    Term("NEW_CASES", "your own file or folder of transcripts.", r"\bNEW_CASES\b"),
)

PLOTS = {
    "roc": "Each line gives the positives caught at each rate of false alarms. Higher is better.",
    "forest": "Further right is better. A bar that crosses 0.5 may be guessing.",
    "distributions": "The less the two classes overlap, the better the monitor.",
    "safety": "What a monitor catches when it may flag only this share of benign cases.",
    "reliability": "On the diagonal, a score of 0.8 means that 80% of such cases are positive.",
    "histogram": "How many cases got each score. Further right is more suspicious.",
    "progress": "Each point is a candidate. Heights are noisy, and show the search's course, not its gain.",
    "study": "Dots are single searches; the bar is the 95% interval of their mean.",
    "auroc_against_length": "Each point is the prompt with some parts removed.",
}
"""By the name of the function in `plots`."""

_PURPOSES = {
    "ablate": "Strip the prompt to what generalizes",
    "bundle": "Write the audit up for others to check",
    "compare": "Compare, with plots and a table for a paper",
    "export": "Use the monitor in another tool",
    "fit": "Fit it to labelled cases, with a linear probe if the judge is local",
    "optimize": "Search for a better prompt",
    "rates": "Estimate the true rate from a labelled random sample",
    "review": "Pick the cases most worth checking by hand",
    "score": "Score cases with the monitor",
    "stress": "Test whether an attacker's edits get past it",
    "transfer": "Test it on other data and judges",
}
_PURPOSES_OF_FLAGS = {
    ("compare", "--fpr"): "Compare by what is caught at a false-positive budget",
    ("optimize", "--harden"): "Search for a prompt that resists the edits",
    ("review", "--random"): "Draw a random sample to label",
}


def purpose(command: str) -> str:
    """What one of our commands is run for. Empty for any other."""
    _, name, *flags = [*command.split(), ""]
    with_a_flag = (_PURPOSES_OF_FLAGS.get((name, flag)) for flag in flags)
    return next(filter(None, with_a_flag), _PURPOSES.get(name, ""))


class Explainer:
    """Gives each term once, where a page first uses it."""

    def __init__(self) -> None:
        self._left = TERMS

    def new_in(self, *texts: str) -> list[Term]:
        text = "\n".join(texts)
        found = [term for term in self._left if term.is_in(text)]
        self._left = tuple(term for term in self._left if term not in found)
        return found
