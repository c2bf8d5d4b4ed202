"""A job as an estimator of scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._commands import fit
from ._frames import Frame, as_table, fold
from ._job import Data, Job, JobLike, Model
from ._native import Error

__all__ = ["AdslRegressor"]

_VAR = "vars__"
# Numbers the rows of X, as outputs come in another order.
_ROW = "adsl_row"


class AdslRegressor(RegressorMixin, BaseEstimator):
    """Fits a job on the rows `X` of its target's table, and predicts the model's `predict` for others.

    `X` is a data frame. The target is `y`, or without that X's own column. A search can vary each of the job's
    variables, as `vars__NAME`.

    Args:
        job: As for `adsl.Job`.
        model: As for `adsl.Job`. It needs a `target` and a `predict`.
        data: Data frames for the job's other tables.
        vars: Values in place of the job's `[vars]`.
        threads: How many compute. By default one for each core.

    Attributes:
        run_: The `adsl.Run` of the last fit.
        n_features_in_: How many columns its `X` had beside the target.
    """

    def __init__(
        self,
        job: JobLike,
        model: Model | None = None,
        data: Data | None = None,
        *,
        vars: Mapping[str, object] | None = None,
        threads: int | None = None,
    ) -> None:
        self.job = job
        self.model = model
        self.data = data
        self.vars = vars
        self.threads = threads

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        variables = {_VAR + name: value for name, value in (self.vars or {}).items()}
        return {**super().get_params(deep), **(variables if deep else {})}

    def set_params(self, **params: Any) -> AdslRegressor:
        super().set_params(**{name: value for name, value in params.items() if not name.startswith(_VAR)})
        if variables := {name.removeprefix(_VAR): value for name, value in params.items() if name.startswith(_VAR)}:
            self.vars = {**(self.vars or {}), **variables}
        return self

    def fit(self, X: Frame, y: Any = None) -> AdslRegressor:
        """Rows whose target is null or NaN add nothing to the loss."""
        settings = {f"vars.{name}": value for name, value in (self.vars or {}).items()}
        job = Job(self.job, self.model, self.data, set=settings)
        _refuse_unused(job, self.vars or {})
        (table, target), _ = _columns(job)
        rows = _folded(as_table(table, X))
        if y is not None:
            targets = pa.array(_numbers(y), from_pandas=True)
            if len(targets) != len(rows):
                raise Error(f"`X` has {len(rows)} rows, and `y` has {len(targets)} values")
            rows = _without(rows, target).append_column(target, targets)
        self.run_ = fit(job, data={table: rows}, threads=self.threads, progress=False)
        self._rows = rows
        self.n_features_in_ = _without(rows, target).num_columns
        return self

    def predict(self, X: Frame) -> np.ndarray:
        """The model sees the rows of the fit beside those of `X`, whose targets are hidden, as in a backtest."""
        check_is_fitted(self, "run_")
        (table, target), (predicted_table, prediction) = _columns(self.run_.job)
        known = self.run_.manifest["tables"]
        keys = known.get(predicted_table, {}).get("key") or [_ROW]
        rows = _without(_folded(as_table(table, X)), target)
        if lacking := [name for name in self._rows.column_names if name not in (target, *rows.column_names)]:
            raise Error(f"`X` lacks the column `{lacking[0]}`, which it had in the fit")
        if predicted_table != fold(table) and (_ROW in keys or not set(keys) <= set(rows.column_names)):
            raise Error(f"the estimator needs a `predict` for each row of {table}; write it as `{table}.{prediction}`")
        rows = rows.select([name for name in self._rows.column_names if name != target])
        rows = _plain(rows).append_column(_ROW, pa.array(np.arange(len(rows))))

        history = _plain(self._rows)
        rows = _like(rows, history.schema)
        together = pa.concat_tables([history, rows], promote_options="permissive")
        history, rows = together[: len(history)], together[len(history) :]
        if own_keys := known.get(fold(table), {}).get("key"):
            is_new = pc.is_null(_matches(history, rows, own_keys))
            together = pa.concat_tables([history.filter(is_new), rows])
        outputs = _plain(self.run_.predict({table: together}, threads=self.threads)[predicted_table])
        places = _matches(rows, outputs, keys)
        return outputs[prediction].take(places).to_numpy()

    def score(self, X: Frame, y: Any = None, sample_weight: Any = None) -> float:
        """R², over the rows whose target is known."""
        from sklearn.metrics import r2_score

        predicted = self.predict(X)
        (table, target), _ = _columns(self.run_.job)
        if y is None:
            rows = _folded(as_table(table, X))
            if target not in rows.column_names:
                raise Error(f"`X` has no column `{target}` to score; give the targets as `y`")
            y = rows[target].cast(pa.float64()).to_numpy()
        y = _numbers(y)
        is_known = ~np.isnan(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_known]
        return float(r2_score(y[is_known], predicted[is_known], sample_weight=weights))


def _columns(job: Job) -> tuple[tuple[str, str], tuple[str, str]]:
    """The table and the column of the target, and of the prediction."""
    target, prediction = _native.target_and_prediction(job._source)
    if not (target and target[0] and prediction and prediction[0]):
        raise Error("the estimator needs a model with a `target Table.column` and a `predict Table.name = …`")
    table, column = target[0], fold(target[1])
    if fold(table) in job._source.queries:
        raise Error(f"`X` would take the place of {table}'s `sql`; make `X` its result, or use `adsl.backtest`")
    if (fold(table), column) in job._source.filled:
        raise Error(f"{table} fills `{column}`, so no target could be hidden; fill `X` instead, or use `adsl.backtest`")
    return (table, column), (fold(prediction[0]), fold(prediction[1]))


def _numbers(y: Any) -> np.ndarray:
    try:
        return np.asarray(y, dtype=float).ravel()
    except (TypeError, ValueError) as cause:
        raise Error(f"`y` must be numbers: {cause}") from cause


def _like(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With columns that can follow those of `schema`. Numbers may differ in kind."""
    for place, field in enumerate(rows.schema):
        wanted = schema.field(field.name).type if field.name in schema.names else field.type
        if pa.types.is_null(wanted) or all(_is_number(kind) for kind in (field.type, wanted)):
            continue
        if rows[place].null_count == len(rows):
            rows = rows.set_column(place, field.name, pa.nulls(len(rows), wanted))
        elif field.type != wanted:
            is_same_time = pa.types.is_timestamp(wanted) and getattr(field.type, "tz", "") == wanted.tz
            if not is_same_time:
                raise Error(f"`X` has `{field.name}` as {field.type}, and had it as {wanted} in the fit")
    return rows


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _refuse_unused(job: Job, variables: Mapping[str, object]) -> None:
    """A search over a misspelt variable would otherwise pick among equal fits."""
    texts = (job.model + job.text).lower()
    for name in variables:
        if f"${name.lower()}" not in texts and f"${{{name.lower()}}}" not in texts:
            raise Error(f"`vars` has `{name}`, and neither the model nor the job reads `${name}`")


def _folded(rows: pa.Table) -> pa.Table:
    return rows.rename_columns([fold(name) for name in rows.column_names])


def _without(rows: pa.Table, column: str) -> pa.Table:
    return rows.drop_columns(column) if column in rows.column_names else rows


def _plain(rows: pa.Table) -> pa.Table:
    """With one type for text and none for categories, so that two frames' rows can be put together and joined."""

    def plain(kind: pa.DataType) -> pa.DataType:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.large_string() if kind in (pa.string(), pa.string_view()) else kind

    def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_dictionary(column.type):
            return column.cast(plain(column.type))
        chunks = [chunk.dictionary.cast(plain(column.type)).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks, plain(column.type))

    return pa.table([decoded(column) for column in rows.columns], rows.column_names)


def _matches(rows: pa.Table, others: pa.Table, keys: list[str]) -> pa.ChunkedArray:
    """For each of `rows`, the place of one of `others` that has its keys, or null."""
    names = [str(place) for place in range(len(keys))]
    left, right = (table.select(keys).rename_columns(names) for table in (rows, others))
    right = right.cast(left.schema).append_column("other", pa.array(np.arange(len(right))))
    right = right.group_by(names).aggregate([("other", "min")])
    left = left.append_column("own", pa.array(np.arange(len(left))))
    return left.join(right, names, join_type="left outer").sort_by("own")["other_min"]
