"""The errors that the lab raises on purpose. Each message says what is wrong and what to do."""


class LabError(Exception):
    """A run failed. The command line exits with status 1."""


class InputError(LabError, ValueError):
    """Bad input or settings. The command line exits with status 2."""


class CostCapReached(LabError):
    """The next call would pass --max-cost. Whatever was paid for is stored."""


class ModelError(LabError):
    """A model is dead, or refuses every request."""
