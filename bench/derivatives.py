"""Times `gradient` and `derivative` against hand-derived SQL: python bench/derivatives.py PATH/TO/adsl-coordinator

The models are those of the Umbra and LingoDB papers on automatic differentiation in SQL, and a network with a hidden
layer. Each time is that of a whole `query` process, so planning is included. Needs pyarrow and numpy. Prints JSON, and
exits 1 if the gradients differ.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

INPUTS = range(4)
HIDDEN = range(3)


@dataclass
class Model:
    function: str
    # Each layer of subexpressions is a subquery, so that the hand-derived SQL computes nothing twice.
    layers: list[dict[str, str]]
    partials: dict[str, str]


def sigmoid(z: str) -> str:
    return f"(1 / (1 + exp(-({z}))))"


def weighted(weight: str, bias: str) -> str:
    return " + ".join([*(f"x{i} * {weight}{i}" for i in INPUTS), bias])


def regression() -> Model:
    return Model("power(a * x0 + b - y, 2)", [{"d": "2 * (a * x0 + b - y)"}], {"a": "d * x0", "b": "d"})


def log_error() -> Model:
    z = "x0 * w0 + x1 * w1 + b + 1"
    layers = [{"z": z}, {"d": "signum(ln(z) - ln(y + 1)) / z"}]
    return Model(f"sqrt(power(ln({z}) - ln(y + 1), 2))", layers, {"w0": "d * x0", "w1": "d * x1", "b": "d"})


def neuron() -> Model:
    function = sigmoid(weighted("w", "b"))
    return Model(function, [{"s": function}, {"d": "s * (1 - s)"}], {f"w{i}": f"d * x{i}" for i in INPUTS} | {"b": "d"})


def network() -> Model:
    hidden = {f"h{j}": sigmoid(weighted(f"w{j}", f"b{j}")) for j in HIDDEN}
    output = sigmoid(" + ".join(f"v{j} * {hidden[f'h{j}']}" for j in HIDDEN) + " + b")
    layers = [
        hidden,
        {"s": sigmoid(" + ".join(f"v{j} * h{j}" for j in HIDDEN) + " + b")},
        {"d": "2 * (s - y) * s * (1 - s)"},
        {f"d{j}": f"d * v{j} * h{j} * (1 - h{j})" for j in HIDDEN},
    ]
    partials = {f"w{j}{i}": f"d{j} * x{i}" for j in HIDDEN for i in INPUTS}
    partials |= {f"b{j}": f"d{j}" for j in HIDDEN} | {f"v{j}": f"d * h{j}" for j in HIDDEN} | {"b": "d"}
    return Model(f"power({output} - y, 2)", layers, partials)


MODELS = {"regression": regression(), "log_error": log_error(), "sigmoid": neuron(), "network": network()}


def queries(model: Model) -> dict[str, str]:
    def means(partials: dict[str, str], source: str) -> str:
        return f"select {', '.join(f'avg({value}) as {name}' for name, value in partials.items())} from {source}"

    layered = rows = "weights, points"
    for layer in model.layers:
        layered = f"(select *, {', '.join(f'{value} as {name}' for name, value in layer.items())} from {layered})"
    gradients = f"(select gradient({model.function}, {', '.join(model.partials)}) as g from {rows})"
    return {
        "by_hand": means(model.partials, layered),
        "gradient": means({name: f"g['{name}']" for name in model.partials}, gradients),
        "derivative": means({name: f"derivative({model.function}, {name})" for name in model.partials}, rows),
    }


def write_job(folder: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    points = {name: random.random(rows) for name in ["y", *(f"x{i}" for i in INPUTS)]}
    weights = {name: random.random(1) for model in MODELS.values() for name in model.partials}
    pq.write_table(pa.table(points), folder / "points.parquet", use_dictionary=False, compression="none")
    pq.write_table(pa.table(weights), folder / "weights.parquet")
    tables = "".join(f'tables.{name}.path = "{name}.parquet"\n' for name in ["points", "weights"])
    (folder / "job.toml").write_text(f'model = "unused.adsl"\n{tables}')
    return folder / "job.toml"


def run(binary: str, job: Path, sql: str) -> tuple[float, dict[str, float]]:
    start = time.perf_counter()
    printed = subprocess.check_output([binary, "query", "--config", str(job), "--format", "json", sql])
    return time.perf_counter() - start, json.loads(printed)[0]


def measure(binary: str, job: Path, model: Model, repeats: int) -> dict[str, float | bool]:
    # Taking turns, so that a noisy machine slows all alike.
    rounds = [{name: run(binary, job, sql) for name, sql in queries(model).items()} for _ in range(repeats)]
    times = {name: statistics.median(runs[name][0] for runs in rounds) for name in rounds[0]}
    expected = rounds[0]["by_hand"][1]
    agree = all(math.isclose(got[name], expected[name], rel_tol=1e-9) for _, got in rounds[0].values() for name in got)
    ratios = {f"{name}_ratio": times[name] / times["by_hand"] for name in ["gradient", "derivative"]}
    return {**{f"{name}_seconds": value for name, value in times.items()}, **ratios, "agree": agree}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder), arguments.rows)
        results = {name: measure(arguments.binary, job, model, arguments.repeats) for name, model in MODELS.items()}
    print(json.dumps({"rows": arguments.rows, **results}, indent=2))
    return int(not all(result["agree"] for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
