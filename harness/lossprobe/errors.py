"""The ways in which a run ends without a verdict. The command exits with 2 on any of them."""


class LossprobeError(Exception):
    """An option, file or candidate cannot be used; the message names the cause."""


class FatalError(LossprobeError):
    """It ends the whole run, and not only one candidate's part."""


class InternalError(FatalError):
    """lossprobe caught itself out, so none of the run's figures can be trusted."""
