"""The estimator."""

import pickle

import adsl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from adsl.sklearn import AdslRegressor
from conftest import JOB, MODEL
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

RIDGE = """
observe T
target T.y
param a = 0
param b = 0
predict T.fitted = a * T.u + b * T.v
minimize (T.fitted - T.y)^2
penalize $alpha * (a^2 + b^2)
"""
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def points():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(30, 2)), columns=["U", "v"])
    return frame, frame["U"].to_numpy() + 2 * random.normal(size=30)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_search_over_a_variable_agrees_with_ridge(points, convert):
    (X, y), alphas = points, [0.1, 10.0, 1000.0]
    ours = AdslRegressor({"tables": {"T": {}}, "vars": {"alpha": 1.0}}, RIDGE)
    ours = GridSearchCV(ours, {"vars__alpha": alphas}, cv=FOLDS, error_score="raise").fit(convert(X), y)
    theirs = GridSearchCV(Ridge(fit_intercept=False), {"alpha": alphas}, cv=FOLDS).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"], abs=1e-5)
    assert ours.predict(convert(X)) == pytest.approx(theirs.predict(X), abs=1e-5)


def test_the_target_may_be_in_the_frame_and_folds_may_run_in_other_processes(points):
    (X, y), estimator = points, AdslRegressor({"tables": {"T": {"key": ["id"]}}}, RIDGE, vars={"alpha": 2})
    frame = X.assign(y=y, id=[f"row {-row}" for row in range(30)])
    expected = cross_val_score(Ridge(2, fit_intercept=False), X, y, cv=FOLDS)
    assert cross_val_score(estimator, frame, cv=FOLDS, n_jobs=2, error_score="raise") == pytest.approx(
        expected, abs=1e-5
    )


def test_predictions_keep_the_order_of_the_rows(sales):
    sales = sales.astype({"shop": "category"})
    estimator = pickle.loads(pickle.dumps(AdslRegressor(JOB, MODEL).fit(sales)))
    assert estimator.predict(sales) == pytest.approx([7, 3, 3])
    assert estimator.predict(pl.DataFrame({"id": [9, 1], "shop": ["a", "b"]})) == pytest.approx([3, 7])


def test_a_forecast_sees_the_rows_of_the_fit_and_none_of_its_own_targets():
    job = {"tables": {"Sales": {"key": ["shop", "day"]}, "Shop": {"by": "Sales", "key": ["shop"]}}}
    model = """
        observe Shop
        target Sales.units
        param step = 0
        predict Sales.mean = (lag(Sales.units, 1) ?? 0) + step
        minimize sum((Sales.mean - Sales.units)^2)"""
    frame = pd.DataFrame({"shop": 1, "day": range(7), "units": [2, 4, 6, 8, 10, 50, 60]})
    assert AdslRegressor(job, model).fit(frame[:5]).predict(frame[5:]) == pytest.approx([12, 2])


def test_misuse_is_named(sales):
    estimator = AdslRegressor(JOB, MODEL)
    with pytest.raises(NotFittedError):
        estimator.predict(sales)
    with pytest.raises(adsl.Error, match=r"reads `\$rate`"):
        clone(estimator).set_params(vars__rate=1).fit(sales)
    with pytest.raises(adsl.Error, match="`y` has 2 values"):
        estimator.fit(sales, [1, 2])
    with pytest.raises(adsl.Error, match="lacks the column `shop`"):
        estimator.fit(sales).predict(sales[["id"]])
    with pytest.raises(adsl.Error, match="needs a model with"):
        AdslRegressor(JOB, MODEL.replace("predict ", "")).fit(sales)
    with pytest.raises(adsl.Error, match="`y` must be numbers"):
        estimator.fit(sales, ["a", "b", "c"])
    with pytest.raises(adsl.Error, match="`shop` as int64"):
        estimator.fit(sales).predict(sales.assign(shop=1))
    assert len(estimator.fit(sales.assign(note="x")).predict(sales.assign(note=np.nan))) == 3


@pytest.mark.parametrize(("key", "value"), [("fill.units", 0), ("sql", "select 1")])
def test_a_job_in_which_x_would_mean_something_else_is_refused(sales, key, value):
    with pytest.raises(adsl.Error, match="adsl.backtest"):
        AdslRegressor(adsl.Job(JOB, MODEL, set={f"tables.Sales.{key}": value})).fit(sales)
