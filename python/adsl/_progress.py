"""A fit's progress, in a terminal or a notebook."""

import sys
import time
import warnings
from typing import Any

_QUIET_SECONDS = 0.5


class ProgressBar:
    """With `wanted` as `None`, it shows once a fit has lasted a moment, and only where somebody may be watching."""

    def __init__(self, wanted: bool | None) -> None:
        self._is_shown = _is_watched() if wanted is None else wanted
        self._shown_from = time.monotonic() + (0 if wanted else _QUIET_SECONDS)
        self._bar: Any = None
        self._latest: tuple[bool, int, int, str] = (False, 0, 0, "loading the tables")

    def show(self, progress: tuple[bool, int, int, str] | None) -> None:
        before, self._latest = self._latest, progress or self._latest
        if not self._is_shown or time.monotonic() < self._shown_from:
            return
        _, done, total, line = self._latest
        is_new = self._bar is None
        if is_new:
            self._bar = _new_bar()
        # Each fold counts from the start, and so does each finish.
        if is_new or (before[0], before[2]) != (self._latest[0], total) or done < before[1]:
            self._bar.reset(total=max(total, 1))
        self._bar.set_description_str(line, refresh=False)
        self._bar.update(done - self._bar.n)

    def clear(self) -> None:
        """Makes way for a line of the log."""
        if self._bar is not None:
            self._bar.clear()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar() -> Any:
    # Without ipywidgets it warns, and draws text, which serves as well.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    class Bar(tqdm):
        # Its thread would outlive the call.
        monitor_interval = 0

    return Bar(total=1, leave=False, mininterval=0, miniters=0, bar_format="{bar:30} {elapsed} {desc}")
