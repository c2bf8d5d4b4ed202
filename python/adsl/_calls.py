"""Runs a native call on a thread of its own, so that the caller's is free for signals, logs, warnings and progress."""

import logging
import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from ._native import Call
from ._progress import ProgressBar

T = TypeVar("T")

_LOGGER = logging.getLogger("adsl")
_POLL_SECONDS = 0.05
# Enough, as a rule, for a stopped run to save its checkpoint and release the store.
_STOP_SECONDS = 0.6


class FitWarning(UserWarning):
    """Something looks wrong about the job, the model, the data or the fit."""

    __module__ = "adsl"


def watch(work: Callable[[Call], T], progress: bool | None = False) -> T:
    """Any exception in the caller's thread, such as that of Ctrl-C, cancels the work."""
    call, has_ended = Call(_LOGGER.isEnabledFor(logging.DEBUG)), threading.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work(call))
        except BaseException as error:  # noqa: BLE001
            errors.append(error.with_traceback(None))
        finally:
            has_ended.set()

    # No daemon, as work that was cancelled must end before the interpreter does.
    thread = threading.Thread(target=run, name="adsl", daemon=False)
    bar = ProgressBar(progress)
    try:
        thread.start()
        is_last = False
        while not is_last:
            is_last = has_ended.wait(_POLL_SECONDS)
            _relay(call, bar)
    except BaseException:
        call.cancel()
        has_ended.wait(_STOP_SECONDS)
        raise
    finally:
        bar.close()
    thread.join()
    if errors:
        raise errors.pop()
    return results.pop()


def warn(message: str) -> None:
    """Points at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def _relay(call: Call, bar: ProgressBar) -> None:
    news = call.news()
    for level, message in news["logs"]:
        bar.clear()
        if level == "WARN":
            warn(message)
        else:
            _LOGGER.log(getattr(logging, level), "%s", message)
    bar.show(news["progress"])
