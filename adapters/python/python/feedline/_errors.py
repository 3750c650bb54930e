"""What the package raises and warns of."""

import contextlib
import pickle
import sys
import traceback
import warnings

from ._native import Error

__all__ = ["Error", "LoaderWarning", "NoLengthError", "NoSampleError", "warn"]


class LoaderWarning(UserWarning):
    """The category of all of feedline's warnings."""


class NoLengthError(Error, TypeError):
    """`len` of a run with no known end. Frameworks take a `TypeError` for that."""


class NoSampleError(Error, IndexError):
    """An index past a dataset's end."""


class WorkerTraceback(Exception):
    """The traceback of an exception in a worker process, as text."""


def warn(message: str) -> None:
    """Warns at the line of the user's code that has called the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LoaderWarning, stacklevel=level)


def pickled(error: BaseException) -> bytes:
    """An exception with its traceback, for `unpickled` in another process."""
    text = "".join(traceback.format_exception(error))
    with contextlib.suppress(Exception):
        both = pickle.dumps((error, text))
        pickle.loads(both)
        return both
    return pickle.dumps((None, text))


def unpickled(both: bytes) -> BaseException:
    """The exception, caused by its traceback; or only that, if the exception cannot be pickled."""
    error: BaseException | None
    error, text = pickle.loads(both)
    where = WorkerTraceback(f"\n{text.rstrip()}")
    if error is None:
        return where
    error.__cause__ = where
    return error
