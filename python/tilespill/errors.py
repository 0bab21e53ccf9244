"""One exception for each failing ts_status, and those of the Python side."""

__all__ = [
    "ArgumentError",
    "CallbackError",
    "CancelledError",
    "DeviceError",
    "Error",
    "FileError",
    "InternalError",
    "LibraryError",
    "MemoryWarning",
    "MismatchError",
    "OutOfMemoryError",
    "RankError",
    "UnsupportedError",
]


class Error(Exception):
    """The base of tilespill's exceptions."""


class ArgumentError(Error, ValueError):
    """The call was refused before anything was written."""


class OutOfMemoryError(Error, MemoryError):
    """A budget is too small, or the system refused memory."""


class DeviceError(Error, RuntimeError):
    """A device is missing, failed, or stopped answering."""


class FileError(Error, OSError):
    """A file cannot be read or written, or is malformed."""


class CancelledError(Error):
    """The call was asked to stop."""


class InternalError(Error, RuntimeError):
    """A bug in tilespill."""


class CallbackError(Error, RuntimeError):
    """A callback of a custom operation failed."""


class RankError(Error, RuntimeError):
    """Another rank is dead or silent, and the job must end."""


class UnsupportedError(Error, RuntimeError):
    """PyTorch can do this, but not through a tiled call."""


class MismatchError(Error, AssertionError):
    """`tilespill.check` found that the tiled module differs from the untiled one."""


class LibraryError(Error, OSError):
    """The shared library is missing, does not load, or has the wrong version."""


class MemoryWarning(RuntimeWarning):
    """Memory grows from step to step, or the host's limit is near."""
