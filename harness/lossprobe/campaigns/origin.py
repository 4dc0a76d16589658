"""Where a stream comes from: what tells it from its like, and shows when it is out of date."""

import hashlib
import os
from typing import NamedTuple

from lossprobe.campaigns.store import digest_of
from lossprobe.config.options import CALLING, Hints, Settings
from lossprobe.loading.specs import is_file_spec
from lossprobe.loading.upload import located
from lossprobe.run.job import Job
from lossprobe_reports.json import as_text

_LONGEST_VALUE = 60


class Origin(NamedTuple):
    """The columns of the store's `origins`."""

    candidate: str
    setup: str
    """A digest of how the candidate is loaded and called."""
    options: str
    """The flags that give it streams of its own."""
    file: bytes | None
    digest: str | None


def origin_of(job: Job) -> Origin:
    name, settings = job.candidate.name, job.settings
    file = located(name.rpartition(":")[0]).absolute() if is_file_spec(name) else None
    setup = as_text(repr((settings.function, settings.hints)))
    return Origin(
        as_text(name),
        hashlib.sha256(setup.encode()).hexdigest()[:16],
        as_text(_flags(settings)),
        os.fsencode(file) if file else None,
        digest_of(file) if file else None,
    )


def _flags(settings: Settings) -> str:
    given: dict[str, object] = {
        name.replace("_", "-"): getattr(settings, name)
        for name in ("param", "labels", "logits", "exhaustive", "max_ulp")
        if getattr(settings, name) != getattr(Settings, name)
    }
    for option in CALLING:
        field = option.name.replace("-", "_")
        if getattr(settings.hints, field) != getattr(Hints, field):
            given[option.name] = getattr(settings.hints, field)
    texts = {name: _text(value, ":" if name == "logits" else ",") for name, value in given.items()}
    return " ".join(f"--{name} {_cut(text)}".rstrip() for name, text in texts.items())


def _text(value: object, separator: str) -> str:
    if isinstance(value, bool | bytes):
        return ""
    if type(value) is tuple:
        return separator.join(_text(part, "=") for part in value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _cut(text: str) -> str:
    """Two long values still differ, by a digest of each."""
    if len(text) <= _LONGEST_VALUE:
        return text
    return f"{text[:_LONGEST_VALUE]}... ({hashlib.sha256(as_text(text).encode()).hexdigest()[:4]})"
