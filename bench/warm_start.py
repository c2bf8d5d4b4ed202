"""Replay a job's last weeks, fitting each one cold and from the week before: python warm_start.py BINARY JOB

The job runs without its `[evaluate]`, so every row is fitted. Its table of sales is one Parquet file, which each
week of the replay cuts short. The week before the first is fitted cold, and starts the chain of warm runs.

A pass is an epoch or a pass of the finish, and "near" is at most 0.1% above the cold fit's final objective. Only the
finish measures the objective, so a fit is never counted as near before its epochs have ended. Exits with 1 unless
each warm run comes near in at most a third of the cold fit's passes.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

TOLERANCE = 0.001
Manifest = dict[str, Any]


class Passes(NamedTuple):
    cold: float
    cold_near: float
    warm_near: float
    warm: float


def passes_until_near(manifest: Manifest, goal: float) -> float:
    """Infinite if the fit never came near."""
    limit = goal + TOLERANCE * abs(goal)
    numbered = enumerate(manifest["objectives"], start=len(manifest["loss"]) + 1)
    return next((number for number, objective in numbered if objective <= limit), float("inf"))


def compare(cold: Manifest, warm: Manifest) -> Passes:
    goal = cold["objective"]
    return Passes(cold["passes"], passes_until_near(cold, goal), passes_until_near(warm, goal), warm["passes"])


def copy_job(job: Path, folder: Path) -> list[str]:
    """The flags that run a copy of the job without `[evaluate]`, on the original's files."""
    text = re.sub(r"^\[evaluate\].*?(?=^\[|\Z)", "", job.read_text(), flags=re.MULTILINE | re.DOTALL)
    (folder / job.name).write_text(text)
    settings = tomllib.loads(text)
    paths = {f"tables.{name}.path": table["path"] for name, table in settings["tables"].items() if "path" in table}
    paths["model"] = settings["model"]
    return ["--config", str(folder / job.name), *(f"--set={key}={job.parent / path}" for key, path in paths.items())]


def train(command: list[str], store: Path) -> Manifest:
    """The manifest of one run, which is warm if the store has a run already."""
    flags = ["--set=retrain.warm_start=true", "--store", str(store), "--json"]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    manifest: Manifest = json.loads(result.stdout)
    if "objectives" not in manifest:
        sys.exit("the job has no finish, so its objective is not measured")
    return manifest


def print_row(*cells: object) -> None:
    print("".join(f"{cell!s:>12}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="adsl-coordinator")
    parser.add_argument("job", type=Path, help="a job file")
    parser.add_argument("--table", default="Sales", help="the table of sales (default: %(default)s)")
    parser.add_argument("--time", default="week", help="its column of weeks (default: %(default)s)")
    parser.add_argument("--weeks", type=int, default=20, help="how many to replay (default: %(default)s)")
    parser.add_argument("--threads", type=int, default=1, help="for each fit (default: %(default)s)")
    options = parser.parse_args()

    job = options.job.resolve()
    sales = job.parent / tomllib.loads(job.read_text())["tables"][options.table]["path"]
    weeks = sorted(pq.read_table(sales)[options.time].unique().to_pylist())
    if not 0 < options.weeks < len(weeks):
        parser.error(f"--weeks must be from 1 to {len(weeks) - 1}")

    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        feed = folder / "feed.parquet"
        command = [str(options.binary.resolve()), *copy_job(job, folder), f"--threads={options.threads}"]
        command.append(f"--set=tables.{options.table}.path={feed}")

        def fit(week: object, store: str) -> Manifest:
            pq.write_table(pq.read_table(sales, filters=[(options.time, "<=", week)]), feed)
            return train(command, folder / store)

        fit(weeks[-options.weeks - 1], "warm")
        print_row("week", *Passes._fields, "final_gap")
        for week in weeks[-options.weeks :]:
            cold, warm = fit(week, f"cold-{week}"), fit(week, "warm")
            rows.append(compare(cold, warm))
            print_row(week, *rows[-1], f"{(warm['objective'] - cold['objective']) / abs(cold['objective']):+.1e}")

    total = Passes(*map(sum, zip(*rows, strict=True)))
    print_row("total", *total)
    print(f"warm_near / cold      = {total.warm_near / total.cold:.3f}")
    print(f"warm_near / cold_near = {total.warm_near / total.cold_near:.3f}")
    print(f"warm / cold           = {total.warm / total.cold:.3f}")
    met = sum(3 * row.warm_near <= row.cold for row in rows)
    print(f"near within a third of the cold fit's passes in {met} of {len(rows)} weeks")
    sys.exit(met < len(rows))


if __name__ == "__main__":
    main()
