"""How a search divides its budget."""

from dataclasses import dataclass

from monitor_lab.errors import InputError

MINIBATCH = 4
FIRST_SLICE = 8
PROPOSALS_A_ROUND = 3
"""Fixed, since results may not depend on --concurrency."""
_LEAST_POOL = 2 * FIRST_SLICE
# Choosing a committee takes more cases than telling whether one rewrite helps.
_BUDGET_PER_POOL_CASE, _BUDGET_PER_COMMITTEE_CASE = 18, 12
_BUDGET_PER_WORDING = 120
_MOST_WORDINGS = 12


@dataclass(frozen=True)
class Demands:
    """What a search is asked to do."""

    validation: int
    requests_a_case: float = 1.0
    """Of the seed, over all its questions, segments and samples."""
    seed_questions: int = 1
    questions: int = 1
    starts: int = 0
    """Views and drafts, apart from the seed."""
    whole_validation: bool = False
    """Whether candidates are compared on all of validation, as a rate or --no-race needs."""
    tiny_reflection: bool = False
    free_calls: bool = False

    @property
    def added_questions(self) -> int:
        return max(0, self.questions - self.seed_questions)

    @property
    def least_budget(self) -> int:
        """The seed's calibration, three proposals and the winner's validation."""
        calibration = self.validation if self.whole_validation else min(self.validation, _LEAST_POOL)
        proposals = PROPOSALS_A_ROUND * (2 * MINIBATCH + min(self.validation, FIRST_SLICE))
        return round(self.requests_a_case * (calibration + proposals + self.validation))

    @property
    def usual_budget(self) -> int:
        passes = 2 + 6 * self.whole_validation + self.starts + 2 * max(self.added_questions, 2 * self.free_calls)
        return round(self.requests_a_case * max(400, passes * self.validation + 300))


@dataclass(frozen=True)
class Sizes:
    budget: int
    pool: int
    """The validation cases on which GEPA compares its candidates."""
    calibration: int
    """The validation cases on which both the seed and the winner are calibrated."""
    reserve: int
    """The requests kept back to judge the finalists on the rest of validation."""
    requests_a_question: float
    questions: int
    wordings: int
    """New wordings in the opening."""
    proposals: int
    """The most in all. One that is dropped unjudged costs no budget, but it does cost time."""


def sizes_for(demands: Demands, budget: int | None) -> Sizes:
    budget, cases = budget or demands.usual_budget, demands.validation
    if budget < demands.least_budget:
        raise InputError(
            f"--budget {budget} is too small for three proposals and the winner's validation on {cases} cases. "
            f"Give at least {demands.least_budget}."
        )
    judgements = int(budget / demands.requests_a_case)
    spare = int((budget - demands.least_budget) / demands.requests_a_case)
    added = min(demands.added_questions, spare // (2 * cases))
    affordable = judgements // (_BUDGET_PER_COMMITTEE_CASE if added else _BUDGET_PER_POOL_CASE)
    pool = cases if demands.whole_validation else min(cases, max(_LEAST_POOL, affordable))
    return Sizes(
        budget,
        pool,
        calibration=min(cases, max(pool, judgements - 2 * cases - 150)),
        reserve=round(demands.requests_a_case * (cases - pool) * (1 + added / demands.seed_questions)),
        requests_a_question=demands.requests_a_case / demands.seed_questions,
        questions=min(demands.questions, demands.seed_questions + added),
        wordings=min(_MOST_WORDINGS, spare // _BUDGET_PER_WORDING * (1 + demands.tiny_reflection) + 2 * added),
        proposals=max(PROPOSALS_A_ROUND, judgements // (36 if demands.tiny_reflection else 4)),
    )
