"""SARIF 2.1.0, for code scanning: each finding that can hurt, at its source line."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from lossprobe_reports import wording
from lossprobe_reports.model import Finding, Result, Run

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def _location(*places: str) -> list[dict[str, Any]]:
    """The first that lies in the repository, if any does. A notebook's cell has no line in it."""
    parsed = (re.fullmatch(r"(.+\.(?:py|ipynb))(\[cell \d+\])?(?::(\d+))?", it) for it in places)
    found = [match for match in parsed if match]
    found.sort(key=lambda it: it[1].startswith(("/", "..")) or "site-packages" in it[1])
    return [
        {
            "physicalLocation": {
                "artifactLocation": {"uri": quote(PurePath(file).as_posix(), errors="replace")},
                "region": {"startLine": 1 if cell else int(line or 1)},
            }
        }
        for file, cell, line in (match.groups() for match in found[:1])
    ]


def _text(text: str) -> dict[str, str]:
    """In a message, brackets would make a link and braces a placeholder."""
    return {"text": re.sub(r"([\[\]\\])", r"\\\1", text).replace("{", "{{").replace("}", "}}")}


def _result(run: Run, result: Result, finding: Finding) -> dict[str, Any]:
    causes = finding.diagnosis.causes if finding.diagnosis else []
    own = run.places.get(result.candidate, result.candidate.rpartition(":")[0])
    # Only a line in the loss's own file is sure to be in the repository.
    blamed = [it.place for it in causes if PurePath(it.place).name.partition(":")[0] in own]
    lines = [
        f"{wording.title(result)} {wording.statement(finding, result)}.",
        wording.evidence(finding, result),
        *(f"{cause.cause}: {cause.reason}" for cause in causes[:1]),
        finding.replay,
    ]
    identity = "\n".join(
        [result.candidate, finding.kind, finding.reach, *(it.code for it in causes[:1])]
    )
    return {
        "ruleId": finding.kind,
        "level": "error"
        if result.failures and finding.sets_verdict
        else "warning"
        if finding.sets_verdict
        else "note",
        "message": _text("\n".join(lines)),
        "locations": _location(*blamed[:1], own),
        "partialFingerprints": {
            "lossprobe/v1": hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        },
    }


def _results(run: Run) -> Iterator[dict[str, Any]]:
    """Lost digits only where they fail the gate; a fault once, whatever the dtypes and labels."""
    seen = set()
    for result in sorted(run.results, key=lambda result: not result.failures):
        gated = bool(result.failures) and result.verdict == "lossy"
        for finding in result.findings:
            harmful = finding.sets_verdict and (gated or finding.verdict != "lossy")
            if harmful or finding.is_hazard:
                entry = _result(run, result, finding)
                if (key := entry["partialFingerprints"]["lossprobe/v1"]) not in seen:
                    seen.add(key)
                    yield entry


def render(run: Run) -> str:
    results = [*_results(run)]
    rules = [
        {"id": kind, "shortDescription": {"text": f"The loss {wording.meaning(kind)}."}}
        for kind in sorted({result["ruleId"] for result in results})
    ]
    notifications = [
        {"level": "error", "message": _text(wording.skipped_text(skipped))}
        for skipped in run.unjudged
    ]
    invocation = {
        "executionSuccessful": not notifications,
        "toolExecutionNotifications": notifications,
    }
    driver = {"name": "lossprobe", "version": run.environment.get("lossprobe", "0"), "rules": rules}
    body = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [body]}, indent=1) + "\n"
