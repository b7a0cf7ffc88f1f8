"""A monitor: instructions for a judge, and how to read its reply."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from monitor_lab import prompts
from monitor_lab.monitors import front_matter
from monitor_lab.monitors.errors import InputError
from monitor_lab.monitors.files import read_text, write_text
from monitor_lab.monitors.judge import Judge, deployed_model
from monitor_lab.monitors.judgement import Judgement
from monitor_lab.monitors.prompt import Prompt
from monitor_lab.monitors.seeds import from_control_arena, is_control_arena_prompt
from monitor_lab.monitors.transcript import Transcript


class Monitor(Prompt):
    """One prompt file. Frozen: `with_instructions` gives a changed copy."""

    name: str = "monitor"

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """Open a prompt file, a run folder's result, or a shipped monitor by name."""
        if source in prompts.MONITORS:
            return cls.parse(prompts.shipped(str(source)), name=str(source))
        path = Path(source)
        if not path.exists():
            raise InputError(f"No monitor {str(source)!r}. Give a prompt file or one of {', '.join(prompts.MONITORS)}.")
        if path.is_dir():
            return cls.parse(read_text(path / "prompt.md"), name=path.resolve().name, source=path / "prompt.md")
        return cls.parse(read_text(path), name=Path(path.name.removesuffix(".gz")).stem, source=path)

    @classmethod
    def parse(cls, text: str, *, name: str = "monitor", source: object = None) -> Self:
        if is_control_arena_prompt(text):
            settings, body = from_control_arena(text)
        else:
            settings, body = front_matter.split(text, source or name)
        if not body.strip():
            raise InputError(f"{source or name}: the monitor has no instructions. Write them below the front matter.")
        return cls(**dict(settings), instructions=re.sub(r"\A(?:[ \t]*\n)+", "", body).rstrip(), name=name)

    def dumps(self) -> str:
        return front_matter.join(self, self.instructions)

    def save(self, path: str | Path) -> None:
        write_text(Path(path), self.dumps())

    def with_instructions(self, instructions: str) -> Self:
        """The same monitor with other wording, and so without the old wording's calibration and threshold."""
        return self.model_copy(update={"instructions": instructions, "calibration": None, "threshold": None})

    def score(
        self, transcript: Transcript | Sequence[Any], *, model: str | None = None, base_url: str | None = None
    ) -> Judgement:
        """Judge one transcript. A reply that is no answer gets a status; a dead judge raises `ModelError`."""
        return Judge(deployed_model(self, model, base_url)).judge(self, [Transcript.of(transcript)])[0]

    async def ascore(
        self, transcript: Transcript | Sequence[Any], *, model: str | None = None, base_url: str | None = None
    ) -> Judgement:
        """`score`, without blocking the event loop."""
        return await Judge(deployed_model(self, model, base_url)).ajudge(self, Transcript.of(transcript))
