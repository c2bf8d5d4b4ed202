"""Time to the optimum, beside SciPy's L-BFGS on a compiled JAX gradient: python optimum.py BINARY ORANGE_JUICE_DIR

The folder has Dominick's orange juice sales as `sales.parquet`, and the `job.toml` whose model is restated below. The
data are not ours to ship. A side has arrived once it is within 0.01% of the objective at which Adsl stops.
Prints one JSON line. Loading and JAX's compile time are left out.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow.parquet as pq
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

HOLDOUT_FROM, NEAR, PATIENCE_SECONDS = 149, 1e-4, 90
KEYS = {"brand": ["brand"], "store": ["store"], "week": ["week"], "listing": ["store", "brand"]}
KEYS |= {"brand_week": ["brand", "week"], "shelf": ["store", "week"]}
# A parameter's key, and the weight of its squares in the penalty.
PARAMETERS = {
    "brand_level": ("brand", 0.0),
    "store_level": ("store", 0.5),
    "listing_level": ("listing", 5.0),
    "week_level": ("week", 50.0),
    "brand_week_level": ("brand_week", 500.0),
    "brand_elasticity": ("brand", 0.5),
    "store_elasticity": ("store", 50.0),
    "deal_lift": ("brand", 0.5),
    "feature_lift": ("brand", 0.5),
    "pull": ("brand", 50.0),
}


def problem(folder: Path) -> tuple[Callable[[jax.Array], jax.Array], jax.Array]:
    table = pq.read_table(folder / "sales.parquet", filters=[("week", "<", HOLDOUT_FROM)])
    sales = {name: table[name].to_numpy() for name in table.column_names}
    ranks = {name: np.unique(sales[name], return_inverse=True)[1] for name in ("store", "brand", "week")}
    rows = {
        key: np.unique(np.stack([ranks[name] for name in names]), axis=1, return_inverse=True)[1].ravel()
        for key, names in KEYS.items()
    }
    units, price, brands = sales["units"].astype(float), np.log(sales["price"] / 2.5), rows["brand"].max() + 1
    shelves = np.zeros((rows["shelf"].max() + 1, brands))
    shelves[rows["shelf"], rows["brand"]] = price
    recency, constant = 0.5 ** ((HOLDOUT_FROM - 1 - sales["week"]) / 26), jax.scipy.special.gammaln(units + 1)
    start = {name: np.zeros(rows[key].max() + 1) for name, (key, _) in PARAMETERS.items()}
    start["pull"] = np.zeros((brands, brands))
    start["brand_level"] = np.log(np.bincount(rows["brand"], units) / np.bincount(rows["brand"]))
    point, unravel = ravel_pytree(start)

    def objective(point: jax.Array) -> jax.Array:
        tables = unravel(point)
        seen = {name: tables[name][rows[key]] for name, (key, _) in PARAMETERS.items()}
        log_mean = (
            sum(value for name, value in seen.items() if name.endswith("level"))
            + (seen["brand_elasticity"] + seen["store_elasticity"]) * price
            + (seen["pull"] * shelves[rows["shelf"]]).sum(1)
            + seen["deal_lift"] * sales["deal"]
            + seen["feature_lift"] * sales["feature"]
        )
        penalty = sum(weight * (tables[name] ** 2).sum() for name, (_, weight) in PARAMETERS.items())
        return (recency * (jnp.exp(log_mean) - units * log_mean + constant)).sum() + penalty

    return objective, point


def peer(folder: Path, goal: float) -> list[tuple[float, float]]:
    """The time and the objective of each pass, until the goal is reached."""
    objective, start = problem(folder)
    compiled = jax.jit(jax.value_and_grad(objective)).lower(start).compile()
    trace: list[tuple[float, float]] = []
    started = time.perf_counter()

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = compiled(point)
        trace.append((time.perf_counter() - started, float(value)))
        return float(value), np.asarray(gradient)

    def stop(_: np.ndarray) -> None:
        if trace[-1][1] <= goal or trace[-1][0] > PATIENCE_SECONDS:
            raise StopIteration

    options = {"maxiter": 10**6, "maxfun": 10**6, "ftol": 0, "gtol": 0}
    minimize(evaluate, np.asarray(start), jac=True, method="L-BFGS-B", callback=stop, options=options)
    return trace


def ours(binary: str, folder: Path, *flags: str) -> dict:
    with tempfile.TemporaryDirectory() as store:
        command = [binary, "--config", str(folder / "job.toml"), "--store", store, "--json", *flags]
        return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def main(binary: str, folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    whole = ours(binary, folder)
    goal = whole["objective"] * (1 + NEAR)
    passes = 1 + next(place for place, objective in enumerate(whole["objectives"]) if objective <= goal)
    near, trace = ours(binary, folder, "--set", f"train.finish={passes}"), peer(folder, goal)
    figures = {
        "adsl_to_its_end": {"seconds": whole["seconds"]["train"], "passes": whole["passes"]},
        "adsl": {"seconds": near["seconds"]["train"], "passes": near["passes"], "objective": near["objective"]},
        "scipy": {"seconds": trace[-1][0], "passes": len(trace), "objective": trace[-1][1]},
        "scipy_arrived": trace[-1][1] <= goal,
        "speedup": round(trace[-1][0] / near["seconds"]["train"], 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
