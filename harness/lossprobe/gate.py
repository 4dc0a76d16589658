"""Which findings fail a run."""

from lossprobe.options import Settings
from lossprobe_reports.model import VERDICTS, Finding, Result


def failing_findings(result: Result, settings: Settings) -> list[Finding]:
    threshold = VERDICTS.index(settings.fail_on)
    return [
        each
        for each in result.findings
        if VERDICTS.index(each.verdict) >= threshold or (each.is_note and settings.strict)
    ]
