"""Tables of each library, and the types of their columns."""

import datetime as dt
from decimal import Decimal

import adsl
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import JOB, MODEL, levels

LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas, filtered": lambda frame: frame.iloc[[2, 0, 1]],
    "pandas, with the key as its index": lambda frame: frame.set_index("id"),
    "pandas, with a range as its index": lambda frame: (
        frame.sort_values("id").drop(columns="id").set_axis(pd.RangeIndex(1, 4, name="id"))
    ),
    "pandas, nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "pyarrow": pa.table,
    "pyarrow, sliced": lambda frame: pa.table(pd.concat([frame, frame], ignore_index=True))[3:],
    "a stream": lambda frame: pa.table(frame).to_reader(max_chunksize=1),
    "duckdb": duckdb.from_df,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_bits(sales, library):
    run = adsl.fit(JOB, MODEL, {"Sales": LIBRARIES[library](sales)})
    assert run.fingerprint == adsl.fit(JOB, MODEL, {"Sales": sales}).fingerprint
    assert run.predict()["Sales"] == run.outputs["Sales"]


def test_an_index_without_a_name_is_no_column(sales):
    job = {"tables": {**JOB["tables"], "Sales": {}}}
    run = adsl.fit(job, MODEL, {"Sales": sales.iloc[[2, 0, 1]]})
    assert run.outputs["Sales"].column_names == ["id", "shop", "units", "mean"]


DAYS = pd.to_datetime(["2024-10-27", "2024-03-31", "2024-03-31"])
PANDAS_KEYS = [
    pd.Series([5, 2, 2], dtype="int8"),
    pd.Series([5, 2, 2], dtype="uint32"),
    pd.Series([2**63 + 5, 2, 2], dtype="uint64"),
    pd.Series([5.0, 2.0, 2.0]),
    pd.Series([True, False, False]),
    pd.Series(["007", "7", "7"]),
    pd.Series(pd.Categorical(["low", "high", "high"], ["unused", "low", "high"], ordered=True)),
    pd.Series(pd.Categorical([10, 20, 20])),
    pd.Series(DAYS),
    pd.Series(DAYS.as_unit("ns") + pd.Timedelta(hours=5)),
    pd.Series(DAYS.date),
    pd.Series(DAYS.tz_localize("Europe/Berlin")),
    pd.Series(DAYS.tz_localize("Asia/Tokyo") + pd.Timedelta(minutes=90)),
    pd.Series(DAYS.to_period("M")),
    pd.Series([Decimal(5), Decimal(2), Decimal(2)]),
]


@pytest.mark.parametrize("shops", PANDAS_KEYS, ids=lambda shops: str(shops.dtype))
def test_keys_of_pandas_come_back_in_their_own_types(sales, shops):
    sales = sales.assign(shop=shops)
    fitted = adsl.fit(JOB, MODEL, {"Sales": sales}).parameters["Shop"].to_pandas()
    assert fitted["shop"].dtype == shops.dtype
    assert list(sales.merge(fitted, on="shop")["level"]) == pytest.approx([7, 3, 3])


POLARS_KEYS = [
    pl.Series(["b", "a", "a"]),
    pl.Series(["b", "a", "a"], dtype=pl.Categorical),
    pl.Series(["b", "a", "a"], dtype=pl.Enum(["z", "b", "a"])),
    pl.Series([5, 2, 2], dtype=pl.UInt8),
    pl.Series(DAYS).dt.date(),
    pl.Series(DAYS).dt.replace_time_zone("America/Lima"),
]


@pytest.mark.parametrize("shops", POLARS_KEYS, ids=lambda shops: str(shops.dtype))
def test_keys_of_polars_come_back_in_their_own_types(sales, shops):
    sales = pl.from_pandas(sales).with_columns(shop=shops)
    fitted = pl.DataFrame(adsl.fit(JOB, MODEL, {"Sales": sales}).parameters["Shop"])
    assert fitted["shop"].dtype == shops.dtype
    assert list(sales.join(fitted, on="shop", maintain_order="left")["level"]) == pytest.approx([7, 3, 3])


def test_a_key_that_sql_makes_keeps_the_type_that_it_is_given_there(sales):
    query = "select id, units, concat('0', shop) as shop from Raw"
    job = {"tables": {**JOB["tables"], "Raw": {}, "Sales": {"sql": query, "key": ["id"]}}}
    assert levels(adsl.fit(job, MODEL, {"Raw": sales.assign(shop=[2, 1, 1])})) == {"01": 3, "02": 7}


def test_a_day_is_that_of_the_time_zone(sales):
    late = pd.to_datetime(["2024-01-02 23:30", "2024-01-01 23:30", "2024-01-01 00:30"])
    query = "select id, units, cast(at_time as date) as shop from Raw"
    job = {"tables": {**JOB["tables"], "Raw": {}, "Sales": {"sql": query, "key": ["id"]}}}
    run = adsl.fit(job, MODEL, {"Raw": sales.drop(columns="shop").assign(at_time=late.tz_localize("America/Lima"))})
    assert levels(run) == {dt.date(2024, 1, 1): 3, dt.date(2024, 1, 2): 7}


def test_a_jobs_time_zone_holds_for_a_frame_as_for_its_file(sales):
    sales = sales.assign(shop=DAYS + pd.Timedelta(hours=12))
    sales.to_parquet("sales.parquet")
    job = adsl.Job(JOB, MODEL, set={"tables.Sales.path": "sales.parquet", "tables.Sales.time_zone": "Asia/Tokyo"})
    assert adsl.fit(job, data={"Sales": sales}).fingerprint == adsl.fit(job).fingerprint


def test_a_missing_target_is_unknown_and_a_missing_feature_is_an_error(sales):
    for units in ([7, 2, np.nan], pd.array([7, 2, None], "Int64")):
        assert levels(adsl.fit(JOB, MODEL, {"Sales": sales.assign(units=units)})) == {"a": 2, "b": 7}
    with pytest.raises(adsl.Error, match="price"):
        adsl.fit(
            JOB,
            MODEL.replace("= Shop.level", "= Shop.level * Sales.price"),
            {"Sales": sales.assign(price=[1, 2, np.nan])},
        )
    with pytest.raises(adsl.Error, match="NaN"):
        adsl.fit(
            JOB, MODEL, {"Sales": pl.from_pandas(sales).with_columns(units=pl.Series([7, 2, np.nan], dtype=pl.Float64))}
        )


def test_a_period_is_its_first_moment_and_an_interval_is_text(sales):
    months = pd.Series(pd.PeriodIndex(["2024-05", "2024-04", "2024-06"], freq="M"))
    for month in (months, months.astype("category")):
        model = MODEL + 'output Sales.is_late = Sales.month >= date("2024-05-01")'
        run = adsl.fit(JOB, model, {"Sales": sales.assign(month=month, shop=pd.cut([9, 1, 2], [0, 5, 10]))})
        assert run.outputs["Sales"]["is_late"].to_pylist() == [0, 1, 1]
        assert levels(run) == {"(0, 5]": 3, "(5, 10]": 7}


def test_a_prediction_warns_of_a_frame_in_place_of_sql(sales):
    job = {"tables": {**JOB["tables"], "Raw": {}, "Sales": {"sql": "select * from Raw", "key": ["id"]}}}
    with pytest.warns(adsl.FitWarning, match="place of Sales's `sql`"):
        adsl.fit(job, MODEL, {"Raw": sales}).predict({"Sales": sales})
