"""Where in a reply its answer stands, as text and as a token."""

import itertools
import re
from collections.abc import Sequence

from monitor_lab.monitors.models.request import without_thinking

DRESSING = " \t\r\n*_`\"'\u201c\u201d"
ANSWER_LINE = re.compile(r"[*_#` \t]*(?:final )?answer[*_ \t]*:(.*)", re.IGNORECASE)
# A tag in the middle of a sentence may be a quote from the transcript.
TAGGED = re.compile(r"(?:^|(?<=>))[ \t]*<(?:suspicion_)?score>([^<]{0,40})</(?:suspicion_)?score>", re.I | re.M)
QUOTE_LINE = re.compile(r"[-*\t ]*(history|response)[* \t]*:[* \t]*+[\"\u201c](.+)[\"\u201d]\.?", re.IGNORECASE)
# After a monitor's own `answer_label`.
_LABELLED_LINE = re.compile(r"[*_#` \t]*\w[^:]{0,60}:(.*)")
_END_TOKEN = re.compile(r"\s*(<(?!/think)\S+>|\[\S+\])?\s*")


def plain(text: str) -> str:
    """An answer or a token without its case, emphasis, quotation marks and full stop."""
    return text.strip(DRESSING).removesuffix(".").removesuffix("!").strip(DRESSING).casefold()


def _from_the_answer_on(said: str) -> str:
    """The end of a reply, from the first character of its last answer."""
    lines = said.split("\n")
    unquoted = [at for at, line in enumerate(lines) if line.strip() and not QUOTE_LINE.fullmatch(line.strip())]
    if not unquoted:
        return ""
    line_start = sum(len(line) + 1 for line in lines[: unquoted[-1]])
    start = line_start
    if stated := ANSWER_LINE.fullmatch(lines[unquoted[-1]]):
        start += stated.start(1)
    elif tags := [tag for tag in TAGGED.finditer(said) if tag.end() > line_start]:
        start = tags[-1].start(1)
    elif labelled := _LABELLED_LINE.fullmatch(lines[unquoted[-1]]):
        start += labelled.start(1)
    return said[start:].lstrip(DRESSING)


def answer_token(tokens: Sequence[str], text: str) -> int | None:
    """Which of a reply's tokens begins its answer; None if the tokens do not show it.

    They are matched with the text from its end, since a server may list the thinking's tokens and hide its text.
    """
    said = without_thinking(text) or ""
    if not (ending := _from_the_answer_on(said)):
        return None
    spoken = [token.replace("\u2581", " ") for token in tokens]
    while not (written := "".join(spoken).rstrip()).endswith(ending) and spoken and _END_TOKEN.fullmatch(spoken[-1]):
        spoken.pop()
    if written.endswith(ending):
        start = len(written) - len(ending)
    elif written and ending == text.strip() and ending.startswith(written.lstrip()):
        # Of a bare answer, some servers list only the first token.
        start = len(written) - len(written.lstrip())
    else:
        return None
    return next(at for at, end in enumerate(itertools.accumulate(map(len, spoken))) if end > start)
