"""The two ways in which a run ends without a verdict. The command exits with 2 on either."""


class LossprobeError(Exception):
    """An option, file or candidate cannot be used; the message names the cause."""


class InternalError(LossprobeError):
    """lossprobe caught itself out, so none of the run's figures can be trusted."""
