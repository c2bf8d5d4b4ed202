"""How time and memory grow: python scale.py BINARIES SCRATCH_DIR EXPERIMENT...

BINARIES is the folder of a release build. Data are written under SCRATCH_DIR, and removed. Prints JSON lines.

  rows=SCALE      `retail` at that scale under --memory 2GiB; 35.26 is 1.1 billion sales
  shuffled=SCALE  the same, with the sales in no order
  threads         each workload on one thread and on two, beside what the machine gains from two separate runs at once
  threads=SCALE   the same, for `retail` at that scale
  vectors         each workload with AVX2 and with AVX-512, on one thread
  lines=SCALE     `baskets` at that scale under --memory 1GiB; 10 is 200M order lines
  loss=SCALE      `baskets` on two workers, and again with one killed halfway and replaced
  series=STEPS    smoothing of one series under --memory 512MiB and with no limit, keyed by itself and as a cross
  skew            the shards' sizes when one key has half of all observations
  small           a whole run on 1,000 rows, beside `import jax`
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median, quantiles
from subprocess import DEVNULL, PIPE, Popen
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).resolve().parent
WEEKS = 156
Figures = dict[str, Any]


class Bench:
    def __init__(self, binaries: Path, folder: Path) -> None:
        self.binaries, self.folder = binaries, folder

    def command(self, job: Path, *flags: str) -> list[str]:
        store = tempfile.mkdtemp(dir=self.folder)
        return [str(self.binaries / "adsl-coordinator"), "--config", str(job), "--store", store, "--json", *flags]

    def train(self, job: Path, *flags: str) -> Figures:
        """The manifest, with the process's wall time and peak memory."""
        started = time.perf_counter()
        with Popen(self.command(job, *flags), stdout=PIPE, stderr=DEVNULL) as run:
            assert run.stdout
            manifest: Figures = json.load(run.stdout)
            usage = os.wait4(run.pid, 0)[2]
        return manifest | {"wall": time.perf_counter() - started, "peak_mib": usage.ru_maxrss // 1024}

    def workload(self, name: str, *flags: str) -> Figures:
        return self.train(HERE / name / "job.toml", "--set", f"vars.data={self.folder}", *flags)

    def script(self, name: str, *arguments: str) -> None:
        # In a process of its own, as a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, HERE / name, self.folder, *arguments], check=True)
        os.sync()

    def keyed_job(self, keys: np.ndarray, key_count: int) -> Path:
        """A mean for each of `key_count` keys, with an observation for each of `keys`."""
        pq.write_table(pa.table({"key": np.arange(key_count)}), self.folder / "keys.parquet")
        rows = {"id": np.arange(len(keys)), "key": keys, "y": np.random.default_rng(0).normal(keys % 7)}
        pq.write_table(pa.table(rows), self.folder / "rows.parquet")
        (self.folder / "model.adsl").write_text("observe Rows\nparam Keys.mean = 0\nminimize (Keys.mean - Rows.y)^2\n")
        (self.folder / "job.toml").write_text(
            'model = "model.adsl"\n'
            'tables.Rows = { path = "rows.parquet", key = ["id"] }\n'
            'tables.Keys = { path = "keys.parquet", key = ["key"] }\n'
        )
        return self.folder / "job.toml"


def rows(bench: Bench, scale: str, is_shuffled: bool = False) -> Iterator[Figures]:
    bench.script("make_data.py", scale, "retail")
    if is_shuffled:
        bench.script("shuffle_sales.py")
    runs = [bench.workload("retail", "--memory", "2GiB") for _ in range(math.ceil(min(5, 25 / float(scale))))]
    sales, wall = runs[0]["observations"] * WEEKS, median(run["wall"] for run in runs)
    phases = {phase: round(median(run["seconds"][phase] for run in runs), 2) for phase in ("load", "train")}
    yield {
        "sales": sales,
        "seconds": phases | {"wall": round(wall, 2)},
        "ns_per_sale": round(wall * 1e9 / sales, 1),
        "peak_mib": max(run["peak_mib"] for run in runs),
        "loss_per_term": round(runs[0]["loss"][-1] / WEEKS, 4),
        "fingerprint": runs[0]["fingerprint"][:12],
    }


def shuffled(bench: Bench, scale: str) -> Iterator[Figures]:
    return rows(bench, scale, is_shuffled=True)


def threads(bench: Bench, scale: str | None = None) -> Iterator[Figures]:
    bench.script("make_data.py", *([scale, "retail"] if scale else ["1", "retail", "taxi"]))

    def train(name: str, count: str = "1") -> float:
        return float(bench.workload(name, "--threads", count)["seconds"]["train"])

    for name in ["retail"] if scale else ["retail", "smooth", "taxi"]:
        with ThreadPoolExecutor(2) as pool:
            turns = [(train(name), train(name, "2"), max(pool.map(train, [name] * 2))) for _ in range(15)]
        ones, twos, _ = zip(*turns, strict=True)
        yield {
            "workload": name,
            "best_seconds": [round(min(ones), 3), round(min(twos), 3)],
            "speedup_of_best": round(min(ones) / min(twos), 2),
            "speedup_quartiles": [round(speedup, 2) for speedup in quantiles(one / two for one, two, _ in turns)],
            "speedup_of_separate_runs": round(median(2 * one / both for one, _, both in turns), 2),
        }


def vectors(bench: Bench) -> Iterator[Figures]:
    if "avx512vl" not in Path("/proc/cpuinfo").read_text():
        sys.exit("this machine has no AVX-512")
    bench.script("make_data.py")

    def train(name: str, simd: str) -> Figures:
        with patch.dict(os.environ, ADSL_SIMD=simd):
            return bench.workload(name, "--threads", "1")

    for name in ["retail", "smooth", "taxi", "baskets", "orders"]:
        turns = [[train(name, simd) for simd in ("avx2", "avx512")] for _ in range(9)]
        seconds = [[run["seconds"]["train"] for run in turn] for turn in turns]
        yield {
            "workload": name,
            "seconds": [round(median(times), 3) for times in zip(*seconds, strict=True)],
            "speedup_quartiles": [round(speedup, 2) for speedup in quantiles(old / new for old, new in seconds)],
            "fingerprints": len({run["fingerprint"] for turn in turns for run in turn}),
        }


def lines(bench: Bench, scale: str) -> Iterator[Figures]:
    bench.script("make_data.py", scale, "baskets")
    run = bench.workload("baskets", "--memory", "1GiB")
    yield {
        "lines": run["observations"],
        "seconds": {phase: round(seconds, 1) for phase, seconds in run["seconds"].items()},
        "ns_per_line": round(run["wall"] * 1e9 / run["observations"]),
        "peak_mib": run["peak_mib"],
    }


def loss(bench: Bench, scale: str) -> Iterator[Figures]:
    bench.script("make_data.py", scale, "baskets")
    flags = ["--set", f"vars.data={bench.folder}", "--listen", "127.0.0.1:0", "--workers", "2"]
    for kills in (False, True):
        with ExitStack() as stack:
            command = bench.command(HERE / "baskets" / "job.toml", *flags)
            run = stack.enter_context(Popen(command, stdout=PIPE, stderr=PIPE, text=True))
            assert run.stdout and run.stderr
            address = next(line for line in run.stderr if "listening on " in line).split()[4].rstrip(",")
            join = [str(bench.binaries / "adsl-worker"), "--coordinator", address, "--threads", "1"]
            workers = [stack.enter_context(Popen(join, stderr=DEVNULL)) for _ in range(2)]
            if kills:
                next(line for line in run.stderr if "epoch 5 of" in line)
                workers[0].kill()
                workers.append(stack.enter_context(Popen(join, stderr=DEVNULL)))
            for worker in workers:
                stack.callback(worker.kill)
            manifest = json.load(run.stdout)
        seconds = {phase: round(seconds, 1) for phase, seconds in manifest["seconds"].items()}
        yield {"killed": kills, "seconds": seconds, "fingerprint": manifest["fingerprint"][:12]}


def series(bench: Bench, steps: str) -> Iterator[Figures]:
    bench.script("make_series.py", steps)
    for table in ("Readings", "Grid"):
        model = (HERE / "series" / "model.adsl").read_text()
        if table == "Grid":
            model = model.replace("scan Readings", "scan Step").replace("Readings", table)
        (bench.folder / "model.adsl").write_text(model)
        for memory in ("512MiB", "1TiB"):
            run = bench.workload("series", "--set", f"model={bench.folder / 'model.adsl'}", "--memory", memory)
            seconds = {phase: round(seconds, 1) for phase, seconds in run["seconds"].items()}
            figures = {name: run[name] for name in ("peak_mib", "converged")} | {"fingerprint": run["fingerprint"][:12]}
            yield {"table": table, "memory": memory, "seconds": seconds} | figures


def skew(bench: Bench) -> Iterator[Figures]:
    random = np.random.default_rng(0)
    keys = random.integers(1, 10_000, 10_000_000) * random.integers(0, 2, 10_000_000)
    shards = bench.train(bench.keyed_job(keys, 10_000), "--set", "train.epochs=1")["shards"]
    sizes = [shard["observations"] for shard in shards]
    yield {"shards": len(sizes), "largest_over_mean": round(max(sizes) / mean(sizes), 3)}


def small(bench: Bench) -> Iterator[Figures]:
    job = bench.keyed_job(np.arange(1000) % 50, 50)

    def import_jax() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import jax"], check=True)
        return time.perf_counter() - started

    ours, theirs = zip(*((bench.train(job)["wall"], import_jax()) for _ in range(7)), strict=True)
    yield {"run_seconds": round(median(ours), 3), "import_jax_seconds": round(median(theirs), 3)}


EXPERIMENTS: list[Callable[..., Iterator[Figures]]] = [
    rows,
    shuffled,
    threads,
    vectors,
    lines,
    loss,
    series,
    skew,
    small,
]

if __name__ == "__main__":
    by_name = {experiment.__name__: experiment for experiment in EXPERIMENTS}
    if len(sys.argv) < 4 or any(wanted.split("=")[0] not in by_name for wanted in sys.argv[3:]):
        sys.exit(__doc__)
    for wanted in sys.argv[3:]:
        name, *arguments = wanted.split("=")
        with tempfile.TemporaryDirectory(dir=sys.argv[2]) as scratch:
            for figures in by_name[name](Bench(Path(sys.argv[1]).resolve(), Path(scratch).resolve()), *arguments):
                print(json.dumps({"experiment": wanted} | figures), flush=True)
