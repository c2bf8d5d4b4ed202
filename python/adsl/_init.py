"""Writes a job and a model that forecast a table of sales."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from . import _native
from ._calls import watch
from ._frames import Frame, as_table
from ._job import Job, Settings, at_least_one
from ._native import Error

# Where a job that was made from a frame looks for it, when it is not given one.
_FRAME_FILE = "sales.parquet"


def init(
    sales: Frame | str | os.PathLike[str],
    *,
    time: str,
    target: str,
    horizon: int,
    series: str | Sequence[str] = (),
    known: str | Sequence[str] = (),
    missing: Literal["unknown", "zero"] = "unknown",
    every: Literal["hour", "day", "week", "month", "quarter", "year", "step"] | None = None,
    read: Settings | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> Job:
    """Measures a table of sales, and makes a job and a commented model that forecast it, as `init --from` does.

    Args:
        sales: A data frame, or a file's path, with a row for each series and time. The job calls it `Raw`.
        time: The column of dates, timestamps or numbers of periods.
        target: The column to forecast.
        horizon: How many periods to forecast.
        series: The columns that tell series apart. By default there is one series.
        known: Columns that are known ahead of time, such as prices. Future rows have them, and no target.
        missing: What the target is where the table has no row.
        every: The period by which to sum the rows, such as order lines.
        read: Keys of the table in the job, as in `{"date_format": "%d/%m/%Y"}`.
        folder: Where to write `job.toml` and `model.adsl`. No file is replaced. A frame is not written: the command
            line looks for it in `sales.parquet` there.
    """
    if missing not in ("unknown", "zero"):
        raise Error(f'`missing` is "unknown" or "zero", and not {missing!r}')
    if isinstance(sales, str | os.PathLike):
        path, rows = os.fsdecode(sales), None
    else:
        path, rows = _FRAME_FILE, as_table("Raw", sales)
    asked = {
        "path": path,
        "rows": rows,
        "reading": [_native.assignment(key, value) for key, value in (read or {}).items()],
        "series": _names(series),
        "time": str(time),
        "target": str(target),
        "known": _names(known),
        "horizon": at_least_one("horizon", horizon),
        "missing_is_zero": missing == "zero",
        "every": every and str(every),
    }
    made, name = watch(lambda call: _native.init(call, asked, None if folder is None else Path(folder)))
    job, model = made if isinstance(made, tuple) else (made, None)
    return Job(job, model, {} if rows is None else {name: rows})


def _names(columns: object) -> list[str]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return [str(column) for column in columns]
    return [] if columns is None else [str(columns)]
