"""Reruns the comparisons of Paul Peseux's thesis: python bench/thesis.py PATH/TO/adsl-coordinator

Prints the tables of docs/thesis.md. The jobs and models are in bench/thesis, and every run is seeded.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBS = Path(__file__).resolve().with_suffix("")

GROUPS = {"Flight number": ["carrier", "flight"], "Destination": ["dest"]}
# The thesis's Table III.3: RMSE with Adam, and with Adam and GCE.
THEIR_ERRORS = {"Chicago taxis": ["35.58 ± 1.11", "9.45 ± 1.63"], "Used cars": ["0.0130 ± 0.0003", "0.0110 ± 0.0007"]}

METHODS = {
    "Exact": ["train.paths=all"],
    "RAD": ["train.paths=rad"],
    "SPAD 5": ["train.paths=spad", "train.path_steps=5"],
    "SPAD 50": ["train.paths=spad", "train.path_steps=50"],
}
# The thesis's Tables IV.1 and IV.2: for each tolerance and function, the percentage of successes of each method.
THEIR_SUCCESSES = {
    0.05: {
        "Ackley": [12.2, 0.1, 2.1, 1.6],
        "Beale": [70.8, 65.2, 67.0, 75.2],
        "Levi": [0.0, 0.7, 2.2, 1.4],
        "Schaffer": [14.2, 8.8, 10.1, 11.4],
    },
    0.01: {
        "Ackley": [12.2, 0.1, 2.1, 1.6],
        "Beale": [65.4, 58.2, 62.7, 70.5],
        "Levi": [0.0, 0.2, 1.7, 1.1],
        "Schaffer": [13.9, 8.8, 10.0, 11.3],
    },
}


@dataclass
class Job:
    binary: Path
    name: str
    stores: Path

    def run(self, *arguments: str) -> str:
        place = [f"--config={JOBS / self.name}.toml", f"--store={self.stores / self.name}"]
        done = subprocess.run([self.binary, *arguments, *place], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return done.stdout

    def train(self, *settings: str) -> Any:
        overrides = [f"--set={setting}" for setting in [*settings, "publish.keep=1"]]
        return json.loads(self.run("--threads=1", "--json", *overrides))

    def column(self, sql: str) -> list[float]:
        _, *rows = csv.reader(self.run("query", "--format=csv", sql).splitlines())
        return [float(cell) for (cell,) in rows]


def table(heading: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    print(lines[0], "|---" * len(heading) + "|", *lines[1:], "", sep="\n", flush=True)


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def estimators(job: Job, seeds: range) -> None:
    def error(*settings: str) -> str:
        return spread([job.train(*settings, f"train.seed={seed}")["metrics"]["rmse"] for seed in seeds])

    rows = [[f"Thesis: {data}", "default", *errors] for data, errors in THEIR_ERRORS.items()]
    for group, key in GROUPS.items():
        for rate in [0.001, 0.01]:
            settings = [f"tables.Group.key={json.dumps(key)}", f"train.rate={rate}"]
            errors = [error(*settings, f"train.estimator={estimator}") for estimator in ["plain", "gce"]]
            rows.append([f"Ours: {group}", str(rate), *errors])
    table(["RMSE", "Rate", "Adam", "Adam and GCE"], rows)


def starts(job: Job, seeds: range) -> None:
    monthly = "select sqrt(avg(error * error)) from outputs.Traffic"
    matrix = "select sqrt(avg(e * e)) from (select avg(error) as e from outputs.Traffic group by origin, dest)"

    def error(sql: str, *settings: str) -> float:
        job.train(*settings)
        return job.column(sql)[0]

    stages = {"Matrix of means, at the start": (matrix, ["train.epochs=0"])}
    stages |= {f"Months, after epoch {epochs}": (monthly, [f"train.epochs={epochs}"]) for epochs in [1, 3, 10]}
    stages |= {"Months, default training": (monthly, [])}
    rows = []
    for stage, (sql, settings) in stages.items():
        randoms = [error(sql, *settings, "model=random.adsl", f"train.seed={seed}") for seed in seeds]
        rows.append([stage, f"{error(sql, *settings):.2f}", spread(randoms), f"{min(randoms):.2f}"])
    table(["RMSE", "SVD", "Random", "Best random"], rows)


def paths(job: Job, trials: int, reach: float) -> None:
    ends = {}
    for function in THEIR_SUCCESSES[0.05]:
        for method, settings in METHODS.items():
            job.train(f"model={function.lower()}.adsl", f"vars.trials={trials}", f"vars.reach={reach}", *settings)
            ends[function, method] = job.column("select f from outputs.Trial")
    for tolerance, functions in THEIR_SUCCESSES.items():
        rows = []
        for function, theirs in functions.items():
            ours = [100 * statistics.mean(end < tolerance for end in ends[function, method]) for method in METHODS]
            rows.append([function, *(f"{our:.1f} ({their:.1f})" for our, their in zip(ours, theirs, strict=True))])
        table([f"ε = {tolerance}", *METHODS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", choices=["gce", "starts", "paths"], help="run one comparison")
    parser.add_argument("--seeds", type=int, default=20, help="runs behind each mean, at least 2")
    parser.add_argument("--trials", type=int, default=1000, help="starts for each test function")
    parser.add_argument("--reach", type=float, default=5, help="how far from 0 each coordinate may start")
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("a standard deviation needs at least 2 seeds")
    comparisons = {
        "gce": lambda job: estimators(job, range(arguments.seeds)),
        "starts": lambda job: starts(job, range(arguments.seeds)),
        "paths": lambda job: paths(job, arguments.trials, arguments.reach),
    }
    with tempfile.TemporaryDirectory() as stores:
        for name, compare in comparisons.items():
            if arguments.only in [None, name]:
                compare(Job(arguments.binary.resolve(), name, Path(stores)))


if __name__ == "__main__":
    main()
