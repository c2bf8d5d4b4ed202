"""The result of a fit."""

import html
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypedDict

import pyarrow as pa

from . import _native
from ._calls import warn, watch
from ._frames import fold
from ._job import Data, Job, JobLike, Model, Settings, Size
from ._keys import with_given_types
from ._native import Error


class Contents(TypedDict):
    manifest: str
    report: str | None
    # Each with its folder in a store and its name, and with its rows if they have been read.
    tables: list[tuple[str, str, pa.Table | None]]


class Fitted(NamedTuple):
    id: str
    parameters: dict[str, pa.Table]
    state: dict[str, pa.Table]


class Tables(Mapping[str, pa.Table]):
    """Arrow tables by name, in any letter case. Their own names, and their columns', are in lower case."""

    __module__ = "adsl"

    def __init__(self, names: Iterable[str], read: Callable[[str], pa.Table]) -> None:
        self._tables: dict[str, pa.Table | None] = dict.fromkeys(names)
        self._read = read

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self:
            raise KeyError(f"there is no table {name!r}, only {list(self)}")
        if self._tables[fold(name)] is None:
            self._tables[fold(name)] = self._read(fold(name))
        return self._tables[fold(name)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and fold(name) in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<adsl.Tables {list(self)}>"


class Run:
    """A job's fits on one day's data, from `adsl.fit` or `adsl.open`. A notebook displays it as its report.

    Attributes:
        manifest: What was trained, how, and how well, as in a store's `manifest.json`.
        store: Where the run is kept, if it is.
    """

    __module__ = "adsl"

    def __init__(self, contents: Contents, job: Job | None, store: str | None) -> None:
        self.manifest: dict[str, Any] = json.loads(contents["manifest"])
        self._job = job
        self.store: str | None = store
        self._report = contents["report"]
        # It refers to nothing that refers to it, so its memory goes with the run, and waits for no collector.
        self._stored = _StoredTables(contents, self.id, store)
        self._parameters, self._outputs, self._backtest = (
            _typed(self._stored.names(kind), partial(self._stored.read, kind), self.manifest, job, kind)
            for kind in ("parameters", "outputs", "backtest")
        )

    @property
    def id(self) -> str:
        """The time of the run in UTC, which names it in a store."""
        return str(self.manifest["run"])

    @property
    def fingerprint(self) -> str:
        """A hash of every key and parameter bit."""
        return str(self.manifest["fingerprint"])

    @property
    def metrics(self) -> dict[str, Any]:
        """The backtest's scores. Without `evaluate` there are none."""
        return dict(self.manifest.get("metrics", {}))

    @property
    def job(self) -> Job:
        """The job with its model and data. A run that was opened by its store alone raises `Error`."""
        if self._job is None:
            raise Error("a store does not keep a run's job; open the run by its job file, or give it as `job`")
        return self._job

    @property
    def report(self) -> str:
        """The report, as a page of HTML."""
        if self._report is None:
            self._report = watch(lambda call: _native.read_report(call, str(self.store), self.id))
        return self._report

    @property
    def parameters(self) -> Tables:
        """Keys, then each parameter `x`, and under `infer` its standard error `x_se`. Bare ones are in `scalar`."""
        return self._parameters

    @property
    def outputs(self) -> Tables:
        """Keys, then the model's `predict` and `output` columns. Rows do not keep the order of the data."""
        return self._outputs

    @property
    def backtest(self) -> Tables:
        """The rows that the folds were scored on: keys, `origin`, `step`, `actual` and the outputs."""
        return self._backtest

    def predict(
        self,
        data: Data | None = None,
        *,
        job: JobLike | None = None,
        model: Model | None = None,
        set: Settings | None = None,
        threads: int | None = None,
        memory: Size | None = None,
    ) -> Tables:
        """The model's outputs on other data, with this run's parameters.

        Tables that `data` leaves out are those of the fit. Keys that the fit never saw take their start values, with
        a warning. `job` is by default the run's own, and the other arguments are those of `adsl.fit`.
        """
        before = Job(self.job if job is None else job)
        job = Job(before, model, data, set=set)
        for name in job.data:
            if fold(name) in job._source.queries and fold(name) not in map(fold, before.data):
                warn(f"the frame takes the place of {name}'s `sql`; to run that, give the tables that it reads instead")
        work, manifest, fitted = job._work(threads, memory), json.dumps(self.manifest), self._fitted()
        outputs = dict(watch(lambda call: _native.predict(call, work, manifest, fitted)))
        return _typed(outputs, outputs.__getitem__, self.manifest, job, "outputs")

    def __repr__(self) -> str:
        shown = {**self.manifest, "wape": self.metrics.get("wape")}
        names = ("observations", "objective", "converged", "wape")
        facts = ", ".join(f"{name}={shown[name]}" for name in names if shown.get(name) is not None)
        return f"<adsl.Run {self.id}: {facts}>"

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'

    def _fitted(self) -> Fitted:
        return Fitted(self.id, self._stored.read_all("parameters"), self._stored.read_all("state"))


class _StoredTables:
    """A run's tables as the engine made them. Those of a store are read on first use."""

    def __init__(self, contents: Contents, run: str, store: str | None) -> None:
        self._tables = {(kind, name): rows for kind, name, rows in contents["tables"]}
        self._run, self._store = run, store

    def names(self, kind: str) -> list[str]:
        return [name for own, name in self._tables if own == kind]

    def read(self, kind: str, name: str) -> pa.Table:
        if self._tables[kind, name] is None and (store := self._store) is not None:
            contents = watch(lambda call: _native.read_run(call, store, self._run, (kind, name)))
            self._tables.update(((kind, name), rows) for kind, name, rows in contents["tables"] if rows is not None)
        return self._tables[kind, name]

    def read_all(self, kind: str) -> dict[str, pa.Table]:
        return {name: self.read(kind, name) for name in self.names(kind)}


def _typed(
    names: Iterable[str], read: Callable[[str], pa.Table], manifest: dict[str, Any], job: Job | None, kind: str
) -> Tables:
    added = (manifest.get("backtest") or {}) if kind == "backtest" else {}
    return Tables(names, partial(_read_typed, read, job._tables if job else {}, added))


def _read_typed(
    read: Callable[[str], pa.Table], given: dict[str, pa.Table], added: dict[str, str], name: str
) -> pa.Table:
    """`added` names the columns that a backtest adds."""
    rows = read(name)
    # Only values are floats.
    keys = {field.name: field.name for field in rows.schema if not pa.types.is_floating(field.type)}
    keys.pop(added.get("step", ""), None)
    if origin := keys.pop(added.get("origin", ""), None):
        alike = [key for key in keys if rows[key].type == rows[origin].type]
        if len(alike) == 1 and pa.types.is_temporal(rows[origin].type):
            keys[origin] = alike[0]
    own_first = sorted(given, key=lambda table: fold(table) != name)
    return with_given_types(rows, keys, (given[table] for table in own_first))
