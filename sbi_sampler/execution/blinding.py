"""In a blind run, only our own messages reach the log.

Late rounds follow the posterior, so any module that prints its input would unblind. Descriptors 1
and 2 are pointed at the null device, which workers and other programs inherit.
"""

import copy
import ctypes
import faulthandler
import functools
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from sbi_sampler.core.errors import SbiError

_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+)(?:[eEdD][-+]?\d+)?|[-+]?\d+[eE][-+]?\d+")
_COMMANDS = ("cosmosis", "cosmosis-sbi")

# While the channels are closed: the real "out" and "err", and what opens them again.
_console: dict[str, TextIO] = {}
_closure = ExitStack()


def without_values(text: str) -> str:
    return _DECIMAL.sub("<number>", text)


def say(*words: object, **how: Any) -> None:
    """`print`, for our own messages."""
    print(*words, **{"file": _console.get("out"), "flush": True, **how})


def say_error(text: str) -> None:
    """It may quote a module, so in a blind run it loses its numbers."""
    say(without_values(text) if _console else text, file=error_stream())


def say_traceback(error: BaseException) -> None:
    say_error("".join(traceback.format_exception(error)).rstrip())


def error_stream() -> TextIO:
    return _console.get("err", sys.stderr)


@contextmanager
def channels_closed(is_blind: bool) -> Iterator[None]:
    """A command's stay closed, as modules also print in their clean-up and as the process ends."""
    if not is_blind or _console:
        yield
        return
    _close()
    if Path(sys.argv[0]).name in _COMMANDS:
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = lambda _, error, __: say_traceback(error)
        yield
        return
    with _closure:
        try:
            yield
        except SbiError as error:
            if error.__cause__:
                say_traceback(error.__cause__)
            raise SbiError(without_values(str(error))) from None
        except (Exception, SystemExit) as error:
            say_traceback(error)
            cause = f"The run ended with {type(error).__name__}: {error}"
            raise SbiError(without_values(cause)) from None


def _close() -> None:
    _flush()
    null, real = _null(), {}
    for descriptor in (1, 2):
        real[descriptor] = _closure.enter_context(os.fdopen(os.dup(descriptor), "w", buffering=1))
        _closure.callback(os.dup2, real[descriptor].fileno(), descriptor)
        os.dup2(null.fileno(), descriptor)

    def still_open(stream: TextIO) -> TextIO:
        with suppress(AttributeError, OSError, ValueError):  # a notebook's has no descriptor
            return real.get(stream.fileno(), stream)
        return stream

    _console.update(out=still_open(sys.stdout), err=still_open(sys.stderr))
    _closure.callback(_console.clear)
    if faulthandler.is_enabled():
        faulthandler.enable(real[2], all_threads=False)
        _closure.callback(faulthandler.enable, 2, all_threads=False)

    ours = logging.getLogger("sbi_sampler")
    handlers = [copy.copy(h) if _prints(h) else h for h in _handlers_of(ours)]
    for handler in filter(_prints, handlers):
        vars(handler)["stream"] = still_open(vars(handler)["stream"])
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in filter(_prints, getattr(logger, "handlers", ())):
            _set_while_closed(handler, stream=null)
    _set_while_closed(ours, handlers=handlers, propagate=False)
    _set_while_closed(warnings, showwarning=lambda *_, **__: None)

    _closure.callback(_flush)
    _closure.enter_context(redirect_stdout(null))
    _closure.enter_context(redirect_stderr(null))


@functools.cache
def _null() -> TextIO:
    """Never closed, since a module may keep it as its `sys.stdout`."""
    return Path(os.devnull).open("w", errors="ignore")


def _set_while_closed(target: object, **values: object) -> None:
    _closure.callback(vars(target).update, {name: vars(target)[name] for name in values})
    vars(target).update(values)


def _prints(handler: logging.Handler) -> bool:
    return type(handler) is logging.StreamHandler


def _handlers_of(logger: logging.Logger) -> list[logging.Handler]:
    handlers = list(logger.handlers)
    while logger.propagate and logger.parent:
        handlers += (logger := logger.parent).handlers
    return handlers or [logging.StreamHandler(sys.stderr)]


def _flush() -> None:
    """Python's, C's and Fortran's buffers, whose text would otherwise cross the change."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    with suppress(OSError):  # only Linux lists the libraries in use
        maps = Path("/proc/self/maps").read_text(errors="replace")
        for library in set(re.findall(r"/.*/libgfortran[^/\s]*$", maps, re.MULTILINE)):
            ctypes.CDLL(library)["_gfortran_flush_i4"](None)
    ctypes.CDLL(None).fflush(None)
