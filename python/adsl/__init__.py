"""Trains differentiable models directly on relational tables.

    run = adsl.fit("job.toml", data={"Sales": frame})
    run.parameters["Shop"], run.outputs["Sales"], run.manifest

A fit gives the same bits as `adsl-coordinator`. Bad input raises `Error`, and whatever looks wrong is a `FitWarning`.
Logs go to the logger `adsl`. The estimator for scikit-learn is in `adsl.sklearn`.
"""

from ._calls import FitWarning
from ._commands import Checked, Refused, backtest, check, explain, fit
from ._init import init
from ._job import Job
from ._native import VERSION, Error
from ._run import Run, Tables
from ._store import open, runs

__version__: str = VERSION
__all__ = [
    "Checked",
    "Error",
    "FitWarning",
    "Job",
    "Refused",
    "Run",
    "Tables",
    "backtest",
    "check",
    "explain",
    "fit",
    "init",
    "open",
    "runs",
]
