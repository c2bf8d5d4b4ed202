"""The way back from the engine's few types of keys to those of a frame."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from ._frames import PERIOD, fold


def with_given_types(rows: pa.Table, keys: Mapping[str, str], given: Iterable[pa.Table]) -> pa.Table:
    """Gives each of `keys` the type of the column that it stands for, in the first `given` table that has one."""
    columns: dict[str, tuple[pa.Field, pa.ChunkedArray]] = {}
    for table in given:
        for field, column in zip(table.schema, table.columns, strict=True):
            columns.setdefault(fold(field.name), (field, column))
    for place, name in enumerate(rows.column_names):
        if keys.get(name) in columns:
            field, like = columns[keys[name]]
            if (column := _converted(rows[place], like)) is not None:
                if frequency := (field.metadata or {}).get(PERIOD):
                    column = pa.array(column.cast(pa.timestamp("us")).to_pandas().dt.to_period(frequency.decode()))
                    field = pa.field(name, column.type)
                rows = rows.set_column(place, field.with_name(name).with_nullable(True), column)
    return rows


def _converted(column: pa.ChunkedArray, like: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """`None` if a value would not survive, as when a calendar was extended beyond its type, or SQL made another."""
    import pyarrow.compute as pc

    kind = like.type
    try:
        if column.type == kind:
            return column
        if pa.types.is_dictionary(kind):
            return _in_categories(column, like)
        if pa.types.is_date(column.type) and pa.types.is_timestamp(kind) and kind.tz:
            return pc.assume_timezone(column.cast(pa.timestamp(kind.unit)), kind.tz)
        # pyarrow would want room for any integer in a decimal.
        converted = (column.cast(pa.string()) if pa.types.is_decimal(kind) else column).cast(kind)
        is_same = _is_text(kind) and _is_text(column.type) or converted.cast(column.type).equals(column)
        return converted if is_same else None
    except pa.ArrowException:
        return None


def _in_categories(column: pa.ChunkedArray, like: pa.ChunkedArray) -> pa.ChunkedArray | None:
    import pyarrow.compute as pc

    kind = like.type
    categories = pa.chunked_array([chunk.dictionary for chunk in like.chunks], kind.value_type)
    values = _converted(column, categories)
    if values is None:
        return None
    # pyarrow cannot look up views of text.
    plain = pa.large_string() if _is_text(kind.value_type) else kind.value_type
    categories = categories.cast(plain).unique()
    places = pc.index_in(values.cast(plain), categories).cast(kind.index_type)
    if places.null_count > column.null_count:
        return None
    categories = categories.cast(kind.value_type)
    chunks = [pa.DictionaryArray.from_arrays(chunk, categories, ordered=kind.ordered) for chunk in places.chunks]
    return pa.chunked_array(chunks, kind)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
