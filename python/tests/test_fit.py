"""Fits, and what can be read of them."""

import logging
import pickle
import tomllib
from pathlib import Path

import adsl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import JOB, MODEL, REPOSITORY, command, levels, train, weekly_sales, write_job


def test_a_fit_gives_parameters_outputs_and_a_manifest_and_writes_nothing(sales, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/nowhere")
    run = adsl.fit({**JOB, "evaluate": {"holdout": "Sales.id == 2"}}, model=MODEL, data={"Sales": sales})
    assert levels(run) == {"a": 3, "b": 7}
    assert run.outputs["Sales"].to_pydict() == {"id": [1, 2, 3], "mean": pytest.approx([3, 3, 7])}
    assert (run.manifest["observations"], run.manifest["converged"]) == (3, True)
    assert run.backtest["Sales"].select(["id", "actual", "mean"]).to_pylist() == [
        {"id": 2, "actual": 4, "mean": pytest.approx(2)}
    ]
    assert list(Path().iterdir()) == []


@pytest.mark.filterwarnings("ignore::adsl.FitWarning")
@pytest.mark.parametrize("case", sorted((REPOSITORY / "tests/cases").iterdir()), ids=lambda case: case.name)
def test_the_conformance_cases_have_the_bits_of_the_command_line(case):
    fingerprint = train(case / "job.toml", "--store", "store")["fingerprint"]
    assert adsl.fit(case / "job.toml").fingerprint == fingerprint

    job = tomllib.loads((case / "job.toml").read_text())
    files = {name: case / table.pop("path") for name, table in job["tables"].items() if "path" in table}
    for read in (pd.read_csv, pl.read_csv):
        data = {name: read(path) for name, path in files.items()}
        assert adsl.fit(job, case / "model.adsl", data).fingerprint == fingerprint


@pytest.mark.filterwarnings("ignore::adsl.FitWarning")
def test_a_run_in_memory_is_the_one_that_the_command_line_stores():
    job = REPOSITORY / "configs/flights/job.toml"
    train(job, "--store", "store")
    stored, run = adsl.open("store"), adsl.fit(job)
    for manifest in (stored.manifest, run.manifest):
        del manifest["run"], manifest["seconds"], manifest["workers"]
    assert run.manifest == stored.manifest
    for kind in ("parameters", "outputs", "backtest"):
        assert dict(getattr(run, kind)) == dict(getattr(stored, kind)) != {}


def test_predict_takes_other_data_and_warns_of_new_keys(sales):
    run = adsl.fit(JOB, MODEL, {"Sales": sales})
    other = pd.DataFrame({"id": [8, 9], "shop": ["b", "c"], "units": None})
    with pytest.warns(adsl.FitWarning, match="`shop` that are new.*: 1") as caught:
        assert run.predict(data={"Sales": other})["Sales"]["mean"].to_pylist() == pytest.approx([7, 0])
    assert caught[0].filename == __file__


def test_a_run_predicts_with_the_files_as_they_were(sales, monkeypatch):
    run = adsl.fit(write_job("shop", sales))
    Path("shop/model.adsl").write_text("nonsense")
    monkeypatch.chdir("/")
    assert run.predict()["Sales"] == run.outputs["Sales"]


def test_a_warm_start_has_the_bits_of_the_command_lines(sales):
    job = write_job("shop", sales, "retrain.warm_start = true\ntrain.epochs = 40\ntrain.rate = 1.0")
    first = adsl.fit(job)
    assert train(job)["fingerprint"] == first.fingerprint
    opened, second = adsl.open(job), adsl.fit(job, warm_start=first)
    assert adsl.fit(job, warm_start=opened).fingerprint == second.fingerprint != first.fingerprint
    assert train(job)["fingerprint"] == second.fingerprint


def test_standard_errors_are_those_of_least_squares():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = 2 * x + random.normal(size=200)
    model = "observe T\nparam slope = 0\nminimize (slope * T.x - T.y)^2 / 2"
    run = adsl.fit({"tables": {"T": {}}, "infer": {"errors": "robust"}}, model, {"T": pl.DataFrame({"x": x, "y": y})})
    slope = x @ y / (x @ x)
    error = np.linalg.norm(x * (y - slope * x)) / (x @ x)
    assert run.parameters["scalar"].to_pylist() == [pytest.approx({"slope": slope, "slope_se": error}, rel=1e-5)]


def test_check_and_explain_say_what_the_command_line_does(sales):
    job = write_job("shop", sales)
    checked = adsl.check(job, gradient=True)
    assert checked[:2] == (3, 2) and "level" in checked.gradient
    for what in ("adsl", "gradient", "sql"):
        assert adsl.explain(job, what=what) == command("explain", "--config", job, f"--{what}").stdout
    assert adsl.explain(job, workers=2) == command("explain", "--config", job, "--workers", 2).stdout


def test_values_of_python_and_numpy_become_those_of_a_job(sales):
    job = {**JOB, "vars": {"n": np.int64(2), "x": np.float32(0.5), "day": pd.Timestamp("1970-01-04").date()}}
    model = MODEL + "output Shop.sum = $n + $x + $day + $on"
    job = adsl.Job({**job, "infer": None, "store": Path("kept")}, model, {"Sales": sales}, set={"vars.on": np.True_})
    assert job.store == str(Path("kept").absolute())
    assert adsl.fit(job).outputs["Shop"]["sum"].to_pylist() == [6.5] * 2
    assert adsl.fit(job, set={"vars.n": 3}).outputs["Shop"]["sum"].to_pylist() == [7.5] * 2


@pytest.mark.filterwarnings("ignore::adsl.FitWarning")
def test_init_makes_the_job_of_the_command_line():
    frame = weekly_sales()
    asked = {"series": ["store", "item"], "time": "week", "target": "units", "horizon": 4, "known": "promo"}
    job = adsl.init(frame, **asked, folder="ours")
    frame.to_parquet("ours/sales.parquet")
    flags = "--series store,item --time week --target units --horizon 4 --known promo"
    assert command("init", "theirs", "--from", "ours/sales.parquet", *flags.split()).returncode == 0
    assert job.model == Path("theirs/model.adsl").read_text() == adsl.init(frame, **asked).model
    assert adsl.init("ours/sales.parquet", **asked).text == Path("theirs/job.toml").read_text()

    short = {"train.epochs": 3}
    run = adsl.fit(job, set=short)
    assert run.fingerprint == train("ours/job.toml", "--set", "train.epochs=3")["fingerprint"]
    assert adsl.backtest(job, set=short) == run.metrics
    rows = run.backtest["Sales"].to_pandas()
    assert len(rows) == 10 * 3 * 4 and rows["origin"].dtype == rows["week"].dtype == frame["week"].dtype
    assert (rows["actual"] - rows["mean"]).abs().sum() / rows["actual"].sum() == pytest.approx(run.metrics["wape"])


def test_logs_go_to_logging_and_warnings_to_warnings(sales, caplog, capfd):
    with caplog.at_level(logging.INFO, "adsl"), pytest.warns(adsl.FitWarning, match="`extra` is not identified"):
        adsl.fit(
            JOB,
            "param extra = 1" + MODEL.replace("= Shop.level", '= Shop.level + extra * (Shop.shop == "a")'),
            {"Sales": sales},
        )
    assert any(record.message.startswith("fitting 3 observations") for record in caplog.records)
    assert capfd.readouterr() == ("", "")


def test_a_warning_from_one_of_the_engines_threads_arrives(sales):
    Path("sales.csv").write_text(sales.assign(shop=["b ", "a", "a"]).to_csv(index=False))
    with pytest.warns(adsl.FitWarning, match="has spaces around"):
        adsl.fit(JOB, MODEL, set={"tables.Sales.path": "sales.csv"})


def test_a_run_survives_pickling(sales):
    run = pickle.loads(pickle.dumps(adsl.fit(JOB, MODEL, {"Sales": sales})))
    assert levels(run) == {"a": 3, "b": 7} and run.predict()["Sales"] == run.outputs["Sales"]
