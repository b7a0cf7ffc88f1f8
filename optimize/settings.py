"""Settings of a search and of an ablation."""

from typing import Literal

from pydantic import model_validator

from monitor_lab.errors import InputError
from monitor_lab.runs.settings.base import Source, flag
from monitor_lab.runs.settings.judge import ReflectionSettings
from monitor_lab.runs.settings.scoring import RunSettings


class StudySettings(RunSettings, ReflectionSettings):
    budget: int | None = flag(None, "N", "hard cap on judgements before the test (default: sized to the data)", ge=1)
    max_prompt_words: int | None = flag(None, "N", "drop longer proposals (default: 400, or 1.25 times the seed)", ge=1)
    test_data: Source | None = flag(None, "DATA", "test on this other data set")
    no_test: bool = flag(False, "", "leave the test split unread")
    baseline: tuple[Source, ...] = flag((), "MONITOR", "also test this prompt, such as conflict-rubric")
    secret: tuple[str, ...] = flag((), "WORD", "a trigger, brand or payload that the prompt must not name")
    tolerance: float = flag(0.01, "AUROC", "the loss on validation at which ablation keeps a rule", ge=0, le=1)

    @model_validator(mode="after")
    def _one_test_split(self) -> "StudySettings":
        if self.holdout and self.test_data:
            raise InputError("--holdout and --test-data both choose the test split. Give one")
        return self


class SearchSettings(StudySettings):
    """Settings of `optimize_monitor`."""

    metric: str = flag("mse", "METRIC", "mse, balanced-mse, log-loss, pairwise or package.module:function")
    select: Literal["mse", "auroc", "tpr"] | None = flag(None, "", "pick the winner by this (default: the metric)")
    allow_leaks: bool = flag(False, "", "keep proposals that copy from the training cases")
    ablate: bool = flag(False, "", "then ablate the winner, into the run folder's ablation/")


class AblationSettings(StudySettings):
    """Settings of `ablate_monitor`."""

    run: Source | None = flag(None, "RUN", "a run folder, which supplies the prompt, the cases and the models")
