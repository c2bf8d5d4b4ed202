import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]

JOB = {"tables": {"Sales": {"key": ["id"]}, "Shop": {"by": "Sales", "key": ["shop"]}}}
MODEL = """
observe Sales
target Sales.units
param Shop.level = 0
predict Sales.mean = Shop.level
minimize (Sales.mean - Sales.units)^2
"""


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::adsl.FitWarning")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sales():
    return pd.DataFrame({"id": [3, 1, 2], "shop": ["b", "a", "a"], "units": [7, 2, 4]})


def weekly_sales(weeks=80):
    random = np.random.default_rng(1)
    frame = pd.MultiIndex.from_product(
        [["north", "south"], range(5), pd.date_range("2024-01-01", periods=weeks, freq="7D")],
        names=["store", "item", "week"],
    ).to_frame(index=False)
    frame["promo"] = random.random(len(frame)) < 0.2
    frame["units"] = random.poisson((5 + 3 * frame["item"]) * np.where(frame["promo"], 2, 1))
    return frame


def write_job(folder, sales, more=""):
    """The job that the command line would run."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    sales.to_parquet(folder / "sales.parquet")
    (folder / "model.adsl").write_text(MODEL)
    tables = 'tables.Sales = { path = "sales.parquet", key = ["id"] }\ntables.Shop = { by = "Sales", key = ["shop"] }'
    (folder / "job.toml").write_text(f'model = "model.adsl"\n{tables}\n{more}')
    return folder / "job.toml"


def command(*words):
    """Runs adsl-coordinator, whose path is in COORDINATOR."""
    return subprocess.run([os.environ["COORDINATOR"], *map(str, words)], capture_output=True, text=True, check=False)


def train(job, *words):
    outcome = command("--config", job, "--json", *words)
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def levels(run):
    return pytest.approx(dict(zip(*run.parameters["Shop"].to_pydict().values(), strict=True)), abs=1e-4)
