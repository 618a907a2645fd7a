"""Errors that a user can act on."""

import builtins
import signal

UNTRUSTED_STATUS = 3  # the exit status when everything was written, but the result is in doubt


class SbiError(Exception):
    """A problem with the user's input or run. Its message names the cause and the fix."""


_OF_THE_MACHINE = (OSError, ImportError, EOFError)
_OF_THE_SET_UP = (NameError, AttributeError, KeyError, SyntaxError, UnicodeError, MemoryError)
_OF_OTHER_PACKAGES = ("UnpicklingError", "BadZipFile", "TimeoutExpired", "OperationalError")
_NOT_RUNNABLE = (126, 127)  # a shell's statuses


def blames_the_set_up(error: BaseException) -> bool:
    """Whether `error` is a fault of the machine or the set-up, and says nothing of the model."""
    status = getattr(error, "returncode", None)
    return (
        names_a_set_up_error(type(error).__name__)
        or isinstance(error, _OF_THE_MACHINE + _OF_THE_SET_UP)
        or (isinstance(status, int) and (status in _NOT_RUNNABLE or status == -signal.SIGKILL))
        # A model may well fail while it handles a KeyError, as after a miss in its cache.
        or isinstance(error.__context__, _OF_THE_MACHINE)
        or any(map(blames_the_set_up, filter(None, _wrapped_in(error))))
    )


def names_a_set_up_error(name: str) -> bool:
    kind = getattr(builtins, name, object)
    is_built_in = isinstance(kind, type) and issubclass(kind, _OF_THE_MACHINE + _OF_THE_SET_UP)
    return is_built_in or name in _OF_OTHER_PACKAGES


def _wrapped_in(error: BaseException) -> list[BaseException | None]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return [error.__cause__ if error.__cause__ is not error else None, *members]
