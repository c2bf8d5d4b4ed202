"""Reads what was published, from here or from the command line."""

import os
from collections.abc import Mapping

from . import _native
from ._calls import watch
from ._job import Job, JobLike
from ._native import Error
from ._run import Run


def open(store: JobLike, run: str | None = None) -> Run:
    """Opens a store's published run, or the one with the id `run`. Each table is read when it is first used.

    `store` is a folder or `s3://bucket/prefix`, or a job that names one: a `.toml` file, a dict or a `Job`. With a
    job, the run can also predict.
    """
    job, place = _job_and_store(store)
    return Run(watch(lambda call: _native.read_run(call, place, run and str(run), None)), job, place)


def runs(store: JobLike) -> list[str]:
    """The ids of the runs that a store keeps, oldest first. `store` is as for `open`."""
    _, place = _job_and_store(store)
    return watch(lambda call: _native.run_ids(call, place))


def location(store: object) -> str:
    """It stays the same when the current folder changes."""
    if not isinstance(store, str | os.PathLike):
        raise Error(f"a store is a folder or s3://bucket/prefix, and not a {type(store).__name__}")
    path = os.fsdecode(store)
    return path if "://" in path else os.path.abspath(path)


def _job_and_store(store: JobLike) -> tuple[Job | None, str]:
    if isinstance(store, Job | Mapping) or location(store).endswith(".toml") or "\n" in location(store):
        job = Job(store)
        return job, job.store
    return None, location(store)
