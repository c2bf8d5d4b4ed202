"""Runs that the command line and Python share."""

import fcntl
import shutil
from pathlib import Path

import adsl
import pytest
from conftest import JOB, MODEL, REPOSITORY, command, levels, train, write_job


def test_the_command_line_goes_on_from_a_run_that_python_published(sales):
    job = write_job("shop", sales, "retrain.warm_start = true\npublish.keep = 1")
    run = adsl.fit(job, data={"Sales": sales.assign(units=[9, 1, 1])}, publish=True)
    assert adsl.runs(job) == [run.id]
    query = "select shop, round(level) as level from parameters.Shop order by 1"
    assert command("query", "--config", job, "--format", "csv", query).stdout.split()[1:] == ["a,1.0", "b,9.0"]

    later = train(job)
    assert later["previous"] == run.id and later["warm_start"]
    assert adsl.runs("shop/store") == [later["run"]]
    assert levels(run) == {"a": 1, "b": 9}


def test_an_opened_run_predicts_given_its_job(sales):
    job = write_job("shop", sales)
    manifest = train(job)
    run = adsl.open("shop/store")
    assert run.manifest == manifest and levels(run) == {"a": 3, "b": 7}
    assert run.report == Path(f"shop/store/runs/{run.id}/report.html").read_text()
    with pytest.raises(adsl.Error, match="give it as `job`"):
        run.predict()
    assert run.predict(job=job)["Sales"] == adsl.open(job, run.id).predict()["Sales"] == run.outputs["Sales"]
    with pytest.warns(adsl.FitWarning, match="the model has changed"):
        run.predict(job=job, model=MODEL + "output Sales.twice = 2 * Sales.mean")


def test_the_stores_of_every_format_open():
    stores = [latest.parent for latest in (REPOSITORY / "tests/stores").rglob("latest.json")]
    runs = [adsl.open(store) for store in stores]
    assert {run.manifest["format"] for run in runs} == {1, 2}
    assert all(len(table) > 0 for run in runs for table in (*run.parameters.values(), *run.outputs.values()))


def test_a_refused_run_is_kept_and_raises(sales):
    job = {**JOB, "evaluate": {"holdout": "Sales.id == 2"}, "publish": {"max_wape": 0.1}}
    with pytest.warns(adsl.FitWarning, match="would refuse.*max_wape"):
        adsl.fit(job, MODEL, {"Sales": sales})
    with pytest.raises(adsl.Refused, match="max_wape") as caught:
        adsl.fit(job, MODEL, {"Sales": sales}, publish="kept")
    assert adsl.runs("kept") == [caught.value.run.id]
    with pytest.raises(adsl.Error, match="has no published run"):
        adsl.open("kept")


def test_a_store_that_is_locked_or_damaged_is_an_error(sales):
    run = adsl.fit(JOB, MODEL, {"Sales": sales}, publish="kept")
    with open("kept/lock") as lock, pytest.raises(adsl.Error, match="another run"):
        fcntl.flock(lock, fcntl.LOCK_EX)
        adsl.fit(run.job, publish="kept")

    opened, folder = adsl.open("kept"), Path("kept/runs") / run.id
    shutil.copy(folder / "state/shop.parquet", folder / "parameters/shop.parquet")
    with pytest.raises(adsl.Error, match="shop.parquet is damaged"):
        opened.parameters["Shop"]
    (folder / "report.html").write_text("<p>")
    with pytest.raises(adsl.Error, match="report.html is damaged"):
        opened._repr_html_()


def test_a_prediction_warns_of_a_variable_that_has_changed(sales):
    job = adsl.Job({**JOB, "vars": {"k": 1, "other": 1}}, MODEL + "output Sales.more = $k", {"Sales": sales})
    adsl.fit(job, set={"vars.k": 2, "vars.other": 2}, publish=True)
    with pytest.warns(adsl.FitWarning, match=r"`\$k` is 1, and was 2") as caught:
        adsl.open(job).predict()
    assert len(caught) == 1
