"""The commands that a report suggests, made from a finding's replay so that they call alike."""

import re

from lossprobe_reports.model import Finding

_CHECK = "lossprobe check "
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_GATING = {"--strict", "--fail-on"}
_NARROWING = {"--at", "--batch", "--layout", "--dtype", "--quantity"}


def parts(command: str) -> list[str]:
    """The command with its candidate, then each option with its value. Python stays whole."""
    if command.startswith("lossprobe."):
        return [command]
    found = [""]
    for word in _WORD.findall(command):
        if word.startswith("--"):
            found.append(word)
        else:
            found[-1] = f"{found[-1]} {word}".lstrip()
    return found


def _as(name: str, replay: str, dropped: set[str]) -> str:
    kept = (part for part in parts(replay) if re.split("[ =]", part)[0] not in dropped)
    return " ".join(kept).replace(_CHECK, f"lossprobe {name} ", 1)


def explain(finding: Finding) -> str:
    if finding.replay.startswith(_CHECK):
        return _as("explain", finding.replay, _GATING)
    return finding.replay.replace("lossprobe.check(", "lossprobe.explain(", 1)


def fix(finding: Finding) -> str:
    """Empty for a closure or a lambda, which has no file to patch."""
    if finding.replay.startswith(_CHECK):
        return _as("fix", finding.replay, _GATING | _NARROWING)
    return ""
