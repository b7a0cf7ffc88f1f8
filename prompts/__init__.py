"""Prompt files, as package data."""

from importlib import resources

MONITORS = ("conflict", "conflict-rubric", "backdoor", "backdoor-rubric")


def shipped(name: str) -> str:
    """The text of one of the prompt files in this folder."""
    return resources.files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8")
