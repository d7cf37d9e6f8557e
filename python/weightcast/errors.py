"""What weightcast raises. Each message names the file, the tensor and the cause."""


class Error(Exception):
    """The base class of every error that weightcast raises."""


class FormatError(Error):
    """The input is damaged, or is no model at all."""


class UnsupportedError(Error):
    """The input is sound, but weightcast or the output cannot represent it."""


class WeightError(Error, ValueError):
    """A weight cannot have the requested type: it overflows, or it is NaN."""


class UsageError(Error, ValueError):
    """An argument is wrong."""


class IoError(Error, OSError):
    """The operating system refused: a missing file, a full disk."""


class HubError(IoError):
    """The Hub refused, could not be reached, or sent something other than it promised."""
