"""From a job to its cases: how to call the candidate, in which dtypes, for which quantities."""

import dataclasses
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import PATIENCE_SECONDS, load
from lossprobe.calling.convention import Convention
from lossprobe.calling.fingerprints import note_opened_files
from lossprobe.calling.infer import Probe, Probed
from lossprobe.catalog.candidates import is_built_in, is_ours
from lossprobe.catalog.functions import DEFAULT_FUNCTION, FUNCTIONS, OWN, Function, taking
from lossprobe.catalog.signature import CLASSES, Argument, Interval, Signature
from lossprobe.config.options import Settings
from lossprobe.config.values import suggestion
from lossprobe.errors import (
    CallNotFound,
    FatalError,
    LossprobeError,
    NotMeasured,
    Uncatalogued,
    WorkerFailure,
)
from lossprobe.measure.case import WORKING, Case, Prepared, Traits
from lossprobe.measure.evaluator import recorder
from lossprobe.run.capabilities import examine_paths, refusal_of
from lossprobe.run.job import Job
from lossprobe.run.own import examine_own
from lossprobe.run.signatures import ReadSignature
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import dtype_of, snap
from lossprobe.scoring.user_reference import describe_reference
from lossprobe.workers.guard import guard
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST
from lossprobe_references.formats import FORMATS, Format
from lossprobe_reports import wording
from lossprobe_reports.model import Skipped

_MOST_FATAL_PROBES = 2
_CONVENTION = ("order", "keywords", "shape", "label_type", "returns")  # of a catalogued function


@dataclass(frozen=True)
class DescribeReference:
    spec: str

    def run(self) -> Function:
        return guard.run(lambda: describe_reference(self.spec), PATIENCE_SECONDS)


@dataclass(frozen=True)
class WarmUp:
    """Pays the imports on every worker at once; one of them also probes the candidate."""

    probe: Probe | ReadSignature
    probes: bool
    compiles: bool = True
    """Whether the compiled oracle will be needed."""

    def run(self) -> Probed | list[LossprobeError]:
        """An error is not raised, since that would end the other workers halfway."""
        if self.probe.fingerprinted:
            note_opened_files()
        catalogued = self.probe if isinstance(self.probe, Probe) else None
        load(self.probe.candidate, catalogued and catalogued.function)
        try:
            probed: Probed | list[LossprobeError] = self.probe.run() if self.probes else []
        except LossprobeError as error:
            probed = [error]
        if self.compiles:
            empty = np.empty(0)
            recorder().add((empty,) * 5, (1, empty, 1))
        for format in catalogued.formats if catalogued else ():
            dtype_of(format)
        return probed


def _warmed_up(pool: Pool, task: Probe | ReadSignature, compiles: bool = True) -> Probed:
    probed, *_ = pool.map(WarmUp(task, not at, compiles) for at in range(pool.size))
    if isinstance(probed, list):
        raise probed[0]
    return probed


def prepare(
    pool: Pool,
    job: Job,
    skipped: list[Skipped],
    default_dtypes: tuple[str, ...] | None = None,
    fingerprinted: bool = False,
) -> Iterator[Prepared]:
    """Adds to `skipped` what it leaves out. That is `undecided` if the settings name it."""
    function = _named_function(pool, job)
    for probed in _identify(pool, job, function, fingerprinted):
        yield from _cases(pool, job, function, probed, skipped, default_dtypes or probed.dtypes)


def _identify(pool: Pool, job: Job, function: Function | None, fingerprinted: bool) -> list[Probed]:
    """What to hold the candidate to: a reference, its own formula, or both.

    A reference shows slips that no formula of its own can. Its own formula is searched on every
    input of its signature, such as ignored labels, which a reference does not take.
    """
    settings, hints = job.settings, job.candidate.hints
    forced = settings.function == OWN

    def by_signature(known: Signature = ()) -> Probed:
        name = settings.function if ":" in (settings.function or "") else OWN
        task = ReadSignature(job.candidate, name or OWN, settings.timeout, fingerprinted, known)
        try:
            return _warmed_up(pool, task, compiles=not settings.inputs)
        except WorkerFailure as failure:
            raise LossprobeError(
                f"{job.candidate.name} ended its process on an ordinary call ({failure})"
            ) from None

    if (hints.takes or hints.example) and function is None:
        own = by_signature()
        if settings.function or settings.at or len(own.function.signature) > 2:
            return [own]
        try:
            known = _probe(pool, job, None, fingerprinted)
        except FatalError:
            raise
        except LossprobeError:
            return [own]
        if not _takes_alike(own, known):
            return [own]
        return [dataclasses.replace(known, dtypes=own.dtypes), *[own] * own.function.whole]
    try:
        known = _probe(pool, job, function, fingerprinted)
    except Uncatalogued as why:
        assert isinstance(why.nearest, Probed)
        try:
            return [by_signature(_as_whole(why.nearest) if why.nearest.declared else ())]
        except CallNotFound:  # it takes only Python floats, or a booster's data set
            raise why from None
    except CallNotFound:
        if function or settings.param or any(getattr(hints, name) for name in _CONVENTION):
            raise
        return [by_signature()]
    if forced:
        return [
            dataclasses.replace(
                known,
                function=known.function.as_own(),
                params=(),
                scale=1.0,
                soft="agrees",
                remarks=(),
            )
        ]
    # One that combines a batch in a way of its own has a formula for that.
    return [known, *([] if known.batched or settings.at else [by_signature(_as_whole(known))])]


def _takes_alike(own: Probed, known: Probed) -> bool:
    """Whether the signature's prediction and labels are those of the catalogued function."""
    roles = {argument.name: argument.role for argument in own.function.signature}
    if known.names and set(known.names) != roles.keys():
        return False
    first, *labels = (roles[name] for name in known.names or roles)
    wanted = (
        ("probs", "simplex")
        if known.function.of_probabilities
        else ("logits", "masked-logits", "real")
    )
    allowed = (
        ("index", "simplex", "binary")
        if known.function.rows
        else ("binary", "probs", "sign", "index")
    )
    return first in wanted and all(role in allowed for role in labels)


def _takes_arrays(convention: Convention) -> bool:
    plain = convention.library != "math" and convention.label_type != "dataset"
    return plain and convention.shape != "scalar"


def _as_whole(known: Probed) -> Signature:
    """The arguments that the probes gave it, with the roles of the function that it is near."""
    convention, function, names = known.convention, known.function, known.names
    if not _takes_arrays(convention):
        return ()
    rows = ("N", CLASSES)[convention.shape == "1d" :]
    axes = (
        rows
        if convention.rows
        else {"column": ("N", "1"), "row": ("1", "N")}.get(convention.shape, ("N",))
    )
    role = function.signature[0].role
    role = "simplex" if role == "probs" and convention.rows else role
    labels = {"index": "index", "sign": "sign"}.get(
        convention.label_type, "simplex" if convention.rows else "binary"
    )
    arguments = (
        Argument(names[0], role, axes),
        Argument(names[-1], labels, axes[: -1 if labels == "index" else None]),
    )
    return arguments[: len(names)][:: -1 if convention.labels_first else 1]


def _cases(
    pool: Pool,
    job: Job,
    function: Function | None,
    probed: Probed,
    skipped: list[Skipped],
    default_dtypes: tuple[str, ...] | None,
) -> Iterator[Prepared]:
    settings, name, whole = job.settings, job.candidate.name, probed.function.whole
    if settings.function != OWN:
        check_params(probed.function, settings)
    returned = probed.convention.measured
    optional = ["grad"] * ("value" in returned and probed.has_gradient and not is_built_in(name))
    for dtype in settings.dtype or default_dtypes or FORMATS:
        if not settings.dtype and probed.own_format not in (None, dtype):
            skipped.append(
                Skipped(name, f"it computes in {probed.own_format}, on Python floats", dtype)
            )
            continue
        domain = _domain(probed.function, settings, FORMATS[dtype])
        if domain is None:
            reason = "no input of the function lies within --logits"
            skipped.append(Skipped(name, reason, dtype, undecided=bool(settings.dtype)))
            continue
        expected = Expected(
            probed.function,
            probed.params,
            returned[0],
            FORMATS[dtype],
            settings.max_ulp,
            scale=probed.scale,
        )
        plainest = Case(
            job.candidate,
            function,
            probed.convention,
            expected,
            settings.timeout,
            domain,
            working=_working(probed.function, settings),
            dtype_named=bool(settings.dtype or settings.at),
            declared=probed.declared,
            batched=probed.batched,
            given=bool(settings.at or settings.inputs or (settings.logits and not whole)),
        )
        refused = refusal_of(pool, plainest, "dtype") if probed.answered and not whole else None
        if refused and refused.on_purpose:
            skipped.append(Skipped(name, refused.message, dtype, undecided=bool(settings.dtype)))
            continue
        for quantity in dict.fromkeys(settings.quantity or (*returned, *optional)):
            asked = dataclasses.replace(expected, quantity=quantity)
            tests_nan = not settings.logits and not _nan_stays_local(asked)
            case = dataclasses.replace(plainest, expected=asked, tests_nan=tests_nan)
            try:
                if quantity not in probed.function.quantities:
                    raise NotMeasured(f"{probed.function.name} has no {quantity}")
                yield from _examined(pool, case, probed, job)
            except NotMeasured as why:
                skipped.append(case.skipped(why))


def _examined(pool: Pool, case: Case, probed: Probed, job: Job) -> Iterator[Prepared]:
    settings, expected = job.settings, case.expected
    asked = bool(settings.dtype if expected.quantity == "value" else settings.quantity)
    if probed.function.whole:
        plain = Prepared(case, Traits(""), fingerprint=probed.fingerprint, guessed=probed.guessed)
        yield examine_own(pool, plain, probed.sizes, asked)
        return
    prepared = examine_paths(pool, case, probed, job)
    other_gradient = prepared.traits.other_gradient and not job.pin
    if other_gradient and prepared.traits.gradient_by_hand:  # so no formula says what it should be
        raise NotMeasured(
            f"not judged, because {prepared.traits.other_gradient}; pass --quantity value"
        )
    if probed.function.catalogued and not other_gradient:
        yield prepared
        soft = not settings.labels or any(0 < label < 1 for label in settings.labels)
        if probed.soft != "another" or not soft:
            return
        case = dataclasses.replace(case, only_soft=True)
    elif not probed.function.compiled:
        yield prepared
        return
    if not probed.function.own:  # the part of it that is not the catalogued function's
        why = (
            f"its gradient is not that of {probed.function.name}: {prepared.traits.other_gradient}",
        )
        probed = dataclasses.replace(
            probed,
            function=probed.function.as_own(),
            soft="agrees",
            remarks=why * bool(other_gradient),
        )
        case = dataclasses.replace(
            case,
            expected=dataclasses.replace(expected, function=probed.function, params=(), scale=1.0),
        )
        prepared = examine_paths(pool, case, probed, job)
    first, *others = (examine_own(pool, path, None, asked) for path in prepared.paths)
    yield dataclasses.replace(first, others=tuple(others))


def prepare_first(pool: Pool, job: Job) -> Prepared:
    skipped = list[Skipped]()
    for prepared in prepare(pool, job, skipped):
        return prepared
    raise LossprobeError(wording.skipped_text(skipped[0]))


def _working(function: Function, settings: Settings) -> float:
    if settings.logits or settings.at or settings.inputs or function.whole:
        return math.inf  # a whole call's cells say themselves whether they are extreme
    if function.own:
        return (
            math.inf
            if function.signature[0].bounds
            else max(map(abs, function.signature[0].working))
        )
    return max([WORKING, *(abs(end) for end in function.domain if math.isfinite(end))])


def _nan_stays_local(expected: Expected) -> bool:
    """Each entry of -t/y depends on its own y alone, so the others are rightly numbers."""
    return (expected.function.name, expected.quantity) == ("cross-entropy", "grad")


def _named_function(pool: Pool, job: Job) -> Function | None:
    name = job.settings.function
    if name in (None, OWN):
        fitting = taking(dict(job.settings.param)) or DEFAULT_FUNCTION
        return fitting if is_ours(job.candidate.name) else None
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    if job.candidate.hints.takes or job.candidate.hints.example:  # a reference of whole calls
        return None
    try:
        return pool.run(DescribeReference(str(name)))
    except WorkerFailure as failure:
        raise LossprobeError(f"the reference {name} does not load: {failure}") from None


def check_params(function: Function, settings: Settings) -> None:
    parameters = {parameter.name: parameter for parameter in function.parameters}
    for name, value in settings.param:
        if name not in parameters:
            raise LossprobeError(
                f"{function.name} has no parameter {name}{suggestion(name, parameters) or '.'} "
                "Use --arg for an argument of the candidate alone"
            )
        low, high = parameters[name].allowed
        if value != parameters[name].default and (value is None or not low <= value <= high):
            raise LossprobeError(f"--param {name} must be from {low:g} to {high:g}, not {value}")


def _probe(pool: Pool, job: Job, function: Function | None, fingerprinted: bool) -> Probed:
    settings = job.settings
    params = dict(settings.param)
    for option in [function] if function else FUNCTIONS.values():
        if function or params.keys() <= dict(option.params({})).keys():
            check_params(option, settings)
    formats = tuple(FORMATS[dtype] for dtype in settings.dtype or ())
    task = Probe(
        job.candidate,
        function,
        params,
        settings.quantity,
        formats,
        settings.timeout,
        fingerprinted,
        job.pin,
    )
    while len(task.fatal) < _MOST_FATAL_PROBES:
        try:
            return _warmed_up(pool, task)
        except WorkerFailure as error:
            failure = error
        if failure.call == 0:
            cause = f"it ran for {PATIENCE_SECONDS:g} s" if failure.hung else failure
            raise LossprobeError(
                f"{job.candidate.name} does not load ({cause}); --extract runs only the named "
                "definition and what it needs"
            )
        if str(failure) == DEVICE_LOST and task.candidate.hints.device != "cpu":
            # Probes stray outside a loss's domain on purpose. On the CPU torch only raises there.
            hints = dataclasses.replace(settings.hints, device="cpu", library="torch")
            task = dataclasses.replace(
                task, candidate=dataclasses.replace(job.candidate, hints=hints)
            )
        else:
            task = dataclasses.replace(task, fatal=(*task.fatal, failure.call))
    plain = task.plain_call()
    if plain is None:
        raise LossprobeError(
            f"{job.candidate.name} could not be called: its process ended on the first probes "
            f"({failure}). If it should take them, name its --function"
        )
    # With no fingerprint to go by, a campaign must take it for new code each time.
    return dataclasses.replace(plain, fingerprint=uuid.uuid4().hex)


def _domain(function: Function, settings: Settings, format: Format) -> Interval | None:
    """A finite end that the format cannot reach stops at its largest float."""
    asked = settings.logits or function.domain
    ends = np.array([max(asked[0], function.domain[0]), min(asked[1], function.domain[1])])
    if (
        ends[0] > ends[1]
        or np.inf > ends[0] > format.largest
        or -np.inf < ends[1] < -format.largest
    ):
        return None
    low, high = snap(
        np.where(np.isinf(ends), ends, np.clip(ends, -format.largest, format.largest)), format
    )
    return float(low), float(high)
