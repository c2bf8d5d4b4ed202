"""A job with its model and its data."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Union

import pyarrow as pa

from . import _native
from ._frames import Frame, as_table, fold
from ._native import Error

JobLike = Union["Job", Mapping[str, Any], str, os.PathLike[str]]
Model = str | os.PathLike[str]
Data = Mapping[str, Frame]
Settings = Mapping[str, object]
Size = int | str


class Source(NamedTuple):
    """The texts of a job and of its model, with what messages call each, and the job's overrides."""

    text: str
    file: Path
    origin: str
    keys: list[str]
    model: str
    model_origin: Path
    store: str
    queries: list[str]
    filled: list[tuple[str, str]]


class Work(NamedTuple):
    source: Source
    tables: list[tuple[str, pa.Table]]
    threads: int | None
    memory: str | None
    device: str


class Job:
    """A job, its model and its data frames. It never changes, and its files are read once, as it is made.

    Every function that takes a job also takes these arguments, so make one only to use it several times.

    Args:
        job: A job file's path; its content, as a dict or as several lines of TOML; or another `Job` to start from.
            Paths in a dict or a text are relative to the current folder.
        model: A model's text, or the path of an `.adsl` file, in place of the one that the job names.
        data: Data frames by the names of the job's tables, in place of their sources.
        set: Values by the job's dotted keys, as in `{"train.epochs": 3}`. `None` removes a key.
    """

    __module__ = "adsl"
    _source: Source
    _tables: dict[str, pa.Table]

    def __init__(
        self, job: JobLike, model: Model | None = None, data: Data | None = None, *, set: Settings | None = None
    ) -> None:
        settings = dict(_named("set", set))
        if isinstance(model, os.PathLike) or isinstance(model, str) and model.endswith(".adsl") and "\n" not in model:
            settings["model"], model = os.path.abspath(model), None
        elif not isinstance(model, str | None):
            raise Error(f"`model` is a {type(model).__name__}; give a model's text, or its file's path")
        self._source = _locate(job, settings, model)

        given = _named("data", data)
        replaced = [fold(name) for name in given]
        for name in given:
            if replaced.count(fold(name)) > 1:
                raise Error(f"`data` has `{name}` twice; letter case does not tell names apart")
        earlier = job._tables if isinstance(job, Job) else {}
        self._tables = {name: table for name, table in earlier.items() if fold(name) not in replaced}
        self._tables.update((name, as_table(name, frame)) for name, frame in given.items())

    @property
    def text(self) -> str:
        """The job as TOML, without what `set` overrides."""
        return self._source.text

    @property
    def model(self) -> str:
        """The model's text."""
        return self._source.model

    @property
    def data(self) -> Mapping[str, pa.Table]:
        """The data frames that were given, as Arrow tables."""
        return MappingProxyType(self._tables)

    @property
    def store(self) -> str:
        """Where its runs are published."""
        return self._source.store

    def __repr__(self) -> str:
        return f"<adsl.Job from {self._source.origin}, with data for {list(self._tables)}>"

    def _work(self, threads: int | None, memory: Size | None, device: str = "cpu") -> Work:
        threads = None if threads is None else at_least_one("threads", threads)
        return Work(
            self._source, list(self._tables.items()), threads, None if memory is None else str(memory), str(device)
        )


def at_least_one(name: str, count: Any) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or not 1 <= count < 2**16:
        raise Error(f"`{name}` must be a whole number from 1 to 65535, and not {count!r}")
    return int(count)


def _named(argument: str, entries: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if entries is None:
        return {}
    if not isinstance(entries, Mapping) or not all(isinstance(name, str) for name in entries):
        example = '{"Sales": frame}' if argument == "data" else '{"train.epochs": 3}'
        raise Error(f"`{argument}` must be a dict by name, as in {argument}={example}")
    return entries


def _locate(job: JobLike, settings: Settings, model: str | None) -> Source:
    keys = [_native.assignment(key, value) for key, value in settings.items()]
    if isinstance(job, Job):
        earlier = job._source
        keeps_model = model is None and "model" not in settings
        source = Source(**_native.locate(earlier, earlier.keys + keys, earlier.model if keeps_model else model))
        return source._replace(model_origin=earlier.model_origin) if keeps_model else source
    if isinstance(job, Mapping):
        if model is None and job.get("model") is None and "model" not in settings:
            raise Error("the job has no model; give its text as `model`")
        return Source(**_native.locate(_native.document(job), keys, model))
    if not isinstance(job, str | os.PathLike):
        raise Error(f"the job is a {type(job).__name__}; give a job file's path, or its content as a dict")
    return Source(**_native.locate(job if isinstance(job, str) and "\n" in job else Path(job), keys, model))
