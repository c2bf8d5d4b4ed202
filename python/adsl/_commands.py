"""What can be done with a job. `job`, `model`, `data` and `set` are always as for `Job`."""

import json
import os
from typing import Any, Literal, NamedTuple

from . import _native
from ._calls import warn, watch
from ._job import Data, Job, JobLike, Model, Settings, Size, at_least_one
from ._native import Error
from ._run import Run
from ._store import location


class Refused(Error):
    """A gate kept a run from being published. The store keeps it all the same.

    Attributes:
        run: The run that was refused.
    """

    __module__ = "adsl"
    run: Run


class Checked(NamedTuple):
    """What `check` found.

    Attributes:
        observations: How many a fit would train on.
        parameter_values: How many it would fit.
        gradient: The gradient beside finite differences, as a table for people, if that was asked for.
    """

    observations: int
    parameter_values: int
    gradient: str | None


def fit(
    job: JobLike,
    model: Model | None = None,
    data: Data | None = None,
    *,
    set: Settings | None = None,
    warm_start: Run | None = None,
    publish: bool | str | os.PathLike[str] = False,
    threads: int | None = None,
    memory: Size | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    progress: bool | None = None,
) -> Run:
    """Backtests the model if the job has `evaluate`, and fits it.

    Args:
        job: A job file's path; its content, as a dict or as several lines of TOML; or a `Job`.
        model: A model's text, or the path of an `.adsl` file, in place of the one that the job names.
        data: Data frames by the names of the job's tables, in place of their sources.
        set: Values by the job's dotted keys, as in `{"train.epochs": 3}`. `None` removes a key.
        warm_start: A run whose parameters the fit starts from, matched by key.
        publish: `True` to publish the run to the job's store as the command line does, or another store's path.
            Otherwise no store is read or written.
        threads: How many compute. By default one for each core. The results do not depend on it.
        memory: How much the fit may take before it spills to disk, in bytes or as in `"2GiB"`.
        device: What runs the epochs: the CPU, or an NVIDIA GPU. The results do not depend on it.
        progress: Whether to show a bar. By default a longer fit does, in a terminal or a notebook.

    Raises:
        Error: The job, the model or the data is wrong, or the store cannot be used.
        Refused: The run was to be published, and a gate refused it.
    """
    job = Job(job, model, data, set=set)
    work = job._work(threads, memory, device)
    if not isinstance(warm_start, Run | None):
        raise Error(f"`warm_start` is a {type(warm_start).__name__}; give a run, from `adsl.fit` or `adsl.open`")
    if not publish:
        previous = warm_start._fitted() if warm_start else None
        run = Run(watch(lambda call: _native.fit(call, work, previous), progress), job, None)
        for reason in run.manifest["refused"]:
            warn(f"a gate would refuse to publish this run: {reason}")
        return run

    if warm_start:
        raise Error("a published run can start only from its store's latest; set `retrain.warm_start` in the job")
    store = job.store if publish is True else location(publish)
    contents, refusal = watch(lambda call: _native.publish(call, work, store), progress)
    run = Run(contents, job, store)
    if refusal:
        refused = Refused(refusal)
        refused.run = run
        raise refused
    return run


def backtest(
    job: JobLike,
    model: Model | None = None,
    data: Data | None = None,
    *,
    set: Settings | None = None,
    threads: int | None = None,
    memory: Size | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    progress: bool | None = None,
) -> dict[str, Any]:
    """Fits and scores the folds of the job's `evaluate`, with no final fit. The arguments are those of `fit`."""
    work = Job(job, model, data, set=set)._work(threads, memory, device)
    return dict(json.loads(watch(lambda call: _native.backtest(call, work), progress)))


def check(
    job: JobLike,
    model: Model | None = None,
    data: Data | None = None,
    *,
    gradient: bool = False,
    set: Settings | None = None,
    threads: int | None = None,
    memory: Size | None = None,
) -> Checked:
    """Validates the job, the model, the schemas and the keys, without training.

    With `gradient` it also compares the gradient with finite differences. The other arguments are those of `fit`.
    """
    work = Job(job, model, data, set=set)._work(threads, memory)
    return Checked(*watch(lambda call: _native.check(call, work, bool(gradient))))


def explain(
    job: JobLike,
    model: Model | None = None,
    data: Data | None = None,
    *,
    what: Literal["plan", "adsl", "gradient", "sql"] = "plan",
    workers: int = 1,
    set: Settings | None = None,
    threads: int | None = None,
    memory: Size | None = None,
) -> str:
    """Describes the fit, without training: its plan, its Adsl programs, or its gradient as formulas or as SQL.

    The plan tells what each of `workers` would read, hold and exchange. The other arguments are those of `fit`.
    """
    work, workers = Job(job, model, data, set=set)._work(threads, memory), at_least_one("workers", workers)
    return watch(lambda call: _native.explain(call, work, str(what), workers))
