"""Colour for a terminal. It is added to finished text, so that it cannot upset the layout."""

import re

_RED, _YELLOW, _GREEN, _CYAN, _MAGENTA = "1;31", "33", "32", "36", "35"
_CODES = {
    "broken": _RED,
    "wrong": _RED,
    "FAILED": _RED,
    "hazard": _YELLOW,
    "lossy": _YELLOW,
    "undecided": _MAGENTA,
    "stale": _MAGENTA,
    "accurate": _GREEN,
    "PASSED": _GREEN,
    "Best": _GREEN,
}
# A word counts as a table's cell or as a label, and not inside a sentence.
_VERDICT = re.compile(rf"(?:^|(?<=  )|(?<=[:,] ))({'|'.join(_CODES)})(?=$|  |[:,] )", re.MULTILINE)
_COMMAND = re.compile(r"(?<=  )lossprobe (?:.*\\\n)*.*")


def painted(text: str) -> str:
    text = _VERDICT.sub(lambda match: _paint(match[0], _CODES[match[0]]), text)
    return _COMMAND.sub(lambda match: _paint(match[0], _CYAN), text)


def _paint(text: str, code: str) -> str:
    return f"\x1b[{code}m{text}\x1b[0m"
