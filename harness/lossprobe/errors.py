"""The ways in which a run ends without a verdict. The command exits with 2 on any of them."""

import traceback


class LossprobeError(Exception):
    """An option, file or candidate cannot be used; the message names the cause."""


class FatalError(LossprobeError):
    """It ends the whole run, and not only one candidate's part."""


class InternalError(FatalError):
    """Something went wrong inside lossprobe."""

    @classmethod
    def of(cls, error: BaseException) -> InternalError:
        """One line, with the place that a bug report needs."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        last = [
            frame for frame in frames if frame.f_globals.get("__name__", "").startswith("lossprobe")
        ][-1]
        what = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        place = f"{last.f_globals['__name__']}.{last.f_code.co_name}"
        return cls(f"a fault in lossprobe, not in the candidate: {what} (in {place})")


class SelfCheckError(InternalError):
    """lossprobe caught itself out, so none of the run's figures can be trusted."""


class NotJudged(LossprobeError):
    """The candidate runs, but there is no reference that it can fairly be held to."""


class Uncatalogued(NotJudged):
    """It computes another function: its own formula can be judged if its arguments are known."""

    nearest: object = None
    """The `Probed` of the nearest catalogued function."""


class CallNotFound(LossprobeError):
    """No call with a prediction and labels alone gives a catalogued function's kind of result."""


class NotMeasured(LossprobeError):
    """One dtype or quantity of a candidate gives no result. Its others still may."""

    def __init__(self, reason: str, asked: bool = True) -> None:
        """Unless it was `asked` for by name, leaving it out does not spoil a pass."""
        super().__init__(reason)
        self.asked = asked


class WorkerFailure(LossprobeError):
    """A worker crashed or hung inside a candidate, during its task's call number `call`."""

    def __init__(self, cause: str, hung: bool = False, call: int = 0) -> None:
        super().__init__(cause)
        self.hung, self.call = hung, call


class Uncaptured(LossprobeError):
    """The candidate's operations cannot be followed, so its own formula is unknown."""


class Undecided(Exception):
    """No precision gave a true value that can be trusted. It concerns one point, not the run."""
