"""Data frames as Arrow tables."""

import re
from typing import Protocol

import pyarrow as pa

from ._native import Error

# The key of a field's metadata that has the frequency of the periods which its timestamps stand for.
PERIOD = b"adsl.period"


class Frame(Protocol):
    """A table of pandas, Polars, pyarrow or DuckDB, or any other that gives an Arrow C stream."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def fold(name: str) -> str:
    """The form in which the names of tables and columns are compared."""
    return name.strip().lower()


def as_table(name: str, frame: Frame) -> pa.Table:
    kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__qualname__}".removeprefix("builtins.")
    if isinstance(frame, type) or not hasattr(frame, "__arrow_c_stream__"):
        advice = (
            "call its `collect()`" if hasattr(frame, "collect") else "give one of pandas, Polars, pyarrow or DuckDB"
        )
        raise Error(f"table {name}: it is given a {kind}, which is no table with `__arrow_c_stream__`; {advice}")
    try:
        table = pa.RecordBatchReader.from_stream(frame).read_all()
    except Exception as cause:
        said = "; ".join(map(str, cause.args)) or type(cause).__name__
        raise Error(
            f"table {name}: cannot read its {kind} as an Arrow table: {said}\neach column needs one type that Arrow has, even if it is not used"
        ) from cause
    return _with_plain_values(_with_named_index(table) if hasattr(frame, "iloc") else table).replace_schema_metadata()


def _with_named_index(table: pa.Table) -> pa.Table:
    """An index of pandas is a column if it has a name. pyarrow instead makes one of every index but a range."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            if re.fullmatch(r"__index_level_\d+__", index) and index in table.column_names:
                table = table.drop_columns(index)
        elif index["name"] is not None and str(index["name"]) not in table.column_names:
            rows = pa.array(range(index["start"], index["stop"], index["step"]), pa.int64())
            table = table.append_column(str(index["name"]), rows)
    return table


def _with_plain_values(table: pa.Table) -> pa.Table:
    """pandas gives Arrow a period as its ordinal, which would pass for a number, and an interval as a struct."""
    for place, field in enumerate(table.schema):
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        name = getattr(kind, "extension_name", None)
        if name not in ("pandas.period", "pandas.interval"):
            continue
        chunks = [chunk if chunk.type == kind else chunk.dictionary_decode() for chunk in table[place].chunks]
        values = pa.chunked_array(chunks, kind).to_pandas()
        if name == "pandas.period":
            column, metadata = pa.array(values.dt.to_timestamp()), {PERIOD: kind.freq}
        else:
            column, metadata = pa.array(values.astype(str).where(values.notna()), pa.string()), None
        table = table.set_column(place, pa.field(field.name, column.type, metadata=metadata), column)
    return table
