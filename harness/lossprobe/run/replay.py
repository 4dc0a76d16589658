"""The one-line command that reproduces a finding."""

import shlex

from lossprobe.catalog.candidates import is_ours
from lossprobe.config import witnesses
from lossprobe.config.options import CALLING, Hints, Settings
from lossprobe.measure.case import Case
from lossprobe.scoring.floats import step
from lossprobe.scoring.kinds import Kind
from lossprobe_reports import numbers
from lossprobe_reports.model import VERDICT_OF_KIND, Witness

Flag = tuple[str, str | None]


def replay_command(case: Case, settings: Settings, kind: Kind, witness: Witness) -> str:
    inputs = _point_flags(case, kind, witness) if witness.alone else _whole_run_flags(settings)
    flags = [*_case_flags(case, settings), *inputs]
    verdict = VERDICT_OF_KIND[kind.label]
    if verdict == "accurate":
        flags.append(("strict", None))
    elif verdict == "lossy":
        flags.append(("fail-on", "lossy"))
    name = case.candidate.name
    if case.candidate.pickled is not None and ":" not in name:  # a closure or a lambda
        keywords: dict[str, object] = {}
        for flag, value in flags:
            repeated = [given for other, given in flags if other == flag]
            keywords[flag.replace("-", "_")] = (
                True if value is None else value if len(repeated) == 1 else repeated
            )
        arguments = (f"{key}={value!r}" for key, value in keywords.items())
        return f"lossprobe.check({', '.join([name, *arguments])})"
    words = (
        f"--{flag}"
        if value is None
        else f"--{flag}{'=' if flag in ('at', 'logits') else ' '}{shlex.quote(value)}"
        for flag, value in flags
    )
    return " ".join(["lossprobe check", shlex.quote(name), *words])


def _case_flags(case: Case, settings: Settings) -> list[Flag]:
    expected = case.expected
    flags: list[Flag] = [("dtype", expected.format.name)]
    guessed = [pair for pair in expected.params if pair not in expected.function.params({})]
    # Where the probes chose these unaided they will again.
    declared = case.declared and not is_ours(case.candidate.name)
    if settings.function or declared or expected.function.name != "bce-logits":
        flags.append(("function", expected.function.name))
        if case.convention.label_type == "sign" and not settings.hints.label_type:
            flags.append(("label-type", "sign"))
    if expected.function.whole or (
        expected.function.own and not expected.function.labelled and not case.declared
    ):
        flags += [("takes", text) for text in expected.function.takes]
        flags += [("arg", f"{name}={code}") for name, code in case.convention.extras]
        if not settings.hints.library and (
            settings.hints.example or case.convention.library == "numpy"
        ):
            flags.append(("library", case.convention.library))
    if case.convention.negated and not expected.function.labelled:
        flags.append(("log-likelihood", None))
    flags += [
        ("param", f"{name}={value!r}") for name, value in dict((*guessed, *settings.param)).items()
    ]
    if expected.quantity != "value" or case.convention.library not in ("numpy", "math"):
        flags.append(("quantity", expected.quantity))
    for option in CALLING:
        field = option.name.replace("-", "_")
        value = getattr(settings.hints, field)
        if field in ("takes", "example"):
            continue
        if option.repeatable:
            flags += [(option.name, f"{name}={code}") for name, code in value]
        elif value != getattr(Hints, field):
            flags.append(
                (
                    option.name,
                    None if value is True else value if isinstance(value, str) else ",".join(value),
                )
            )
    for name in ("max_ulp", "timeout"):
        if getattr(settings, name) != getattr(Settings, name):
            flags.append(
                (name.replace("_", "-"), f"{getattr(settings, name)!r}".removesuffix(".0"))
            )
    return flags


def _whole_run_flags(settings: Settings) -> list[Flag]:
    values = {
        "labels": ",".join(map(repr, settings.labels or ())),
        "logits": ":".join(map(repr, settings.logits or ())),
        "inputs": settings.inputs,
        "points": settings.points,
        "seed": settings.seed,
    }
    flags: list[Flag] = [(name, str(value)) for name, value in values.items() if value]
    return flags + [("exhaustive", None)] * settings.exhaustive


def _point_flags(case: Case, kind: Kind, witness: Witness) -> list[Flag]:
    format = case.expected.format
    texts = witnesses.at_text(witness, format.name).split(",")
    if kind in (Kind.NON_MONOTONIC, Kind.LAYOUT_DEPENDENT):  # it takes two calls to show these
        low = step(float.fromhex(str(witness.inputs[0])), -int(kind == Kind.NON_MONOTONIC), format)
        span = f"{numbers.shortest(float(low), format.name)}:{texts[0]}"
        return [("logits", span), *(("labels", text) for text in texts[1:])]
    flags: list[Flag] = [("at", ",".join(texts))]
    if witness.batch is not None:
        flags.append(("batch", str(witness.batch)))
    if witness.layout[0] > 1:
        flags.append(("layout", ":".join(map(str, witness.layout))))
    return flags
