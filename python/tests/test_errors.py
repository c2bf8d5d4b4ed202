"""Bad input."""

import pickle

import adsl
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import JOB, MODEL, command, write_job


def test_an_error_has_the_message_of_the_command_line(sales):
    job = write_job("shop", sales)
    job.with_name("model.adsl").write_text(MODEL.replace("- Sales.units", "- Sales.unit"))
    with pytest.raises(adsl.Error, match=r"\^\^\^\^") as caught:
        adsl.fit(job)
    assert f"error: {caught.value}\n" == command("--config", job).stderr
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def failing_stream():
    def batches():
        raise OSError("the disk is gone")
        yield

    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sales: sales.drop(columns="units"), "units"),
        (lambda sales: sales.drop(columns="id"), "Sales.*`id`"),
        (lambda sales: sales.assign(id=1), "id = 1"),
        (lambda sales: sales.iloc[:0], "no rows"),
        (lambda sales: sales.assign(Units=1), "units"),
        (lambda sales: sales.assign(shop=["a", 1, 2.5]), "table Sales.*column shop"),
        (lambda sales: sales.assign(units=[[1], [2], [3]]), "units"),
        (lambda sales: sales["units"], "table Sales: cannot read its pandas.Series"),
        (lambda sales: sales.to_dict(), "table Sales: it is given a dict, which is no table"),
        (lambda sales: np.zeros((3, 3)), "numpy.ndarray, which is no table"),
        (lambda sales: "sales.csv", "str, which is no table"),
        (lambda sales: None, "NoneType, which is no table"),
        (lambda sales: pl.DataFrame, "no table"),
        (lambda sales: pl.from_pandas(sales).lazy(), "collect"),
        (lambda sales: pd.DataFrame(), "Sales"),
        (lambda sales: failing_stream(), "the disk is gone"),
    ],
)
def test_a_bad_table_is_named(sales, change, message):
    with pytest.raises(adsl.Error, match=f"(?s){message}"):
        adsl.fit(JOB, MODEL, {"Sales": change(sales)})


def holding_itself():
    job = dict(JOB)
    job["vars"] = job
    return job


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"job": {**JOB, "train": {"epoch": 3}}}, "unknown key `train.epoch`.*`epochs`"),
        ({"job": {**JOB, "train": {"epochs": {3}}}}, "`train.epochs` cannot be a set"),
        ({"job": {**JOB, "train": {"seed": 2**70}}}, "`train.seed` is too large"),
        ({"job": {**JOB, "vars": {1: 2}}}, "`vars.1` is a key"),
        ({"job": {"tables": {"Sales": pd.DataFrame()}}}, "rows in `data`"),
        ({"job": holding_itself()}, "nested too deeply"),
        ({"job": "missing.toml"}, "cannot read the job file missing.toml"),
        ({"job": 7}, "the job is a int"),
        ({"model": None}, "the job has no model"),
        ({"model": "missing.adsl"}, "cannot read the model"),
        ({"model": "minimize " + "(" * 100_000}, "deep"),
        ({"data": None}, "table Sales: say where its rows come from"),
        ({"data": {"Sale": pd.DataFrame({"id": [1]})}}, "no table `Sale`.*`Sales`"),
        ({"data": pd.DataFrame({"id": [1]})}, "`data` must be a dict"),
        ({"threads": 0}, "`threads`"),
        ({"memory": "plenty"}, "`memory`"),
        ({"warm_start": "store"}, "`warm_start`"),
        ({"publish": 3}, "a store is a folder"),
    ],
)
def test_a_bad_argument_is_named(sales, arguments, message):
    with pytest.raises(adsl.Error, match=f"(?s){message}"):
        adsl.fit(**{"job": JOB, "model": MODEL, "data": {"Sales": sales}, **arguments})


def test_a_message_has_nothing_that_a_terminal_would_act_on(sales):
    with pytest.raises(adsl.Error) as caught:
        adsl.fit(JOB, MODEL, {"\x1b[2J": sales})
    assert "\x1b" not in str(caught.value)
