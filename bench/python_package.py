"""Time the installed Python package: python python_package.py BINARY DATA_DIR

DATA_DIR has `taxi`, from make_data.py. Prints one JSON line for each measure.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import adsl
import numpy as np
import pandas as pd

TAXI = Path(__file__).resolve().parent / "taxi/job.toml"
JOB = {"tables": {"Sales": {"key": ["id"]}, "Shop": {"by": "Sales", "key": ["shop"]}}}
MODEL = """
observe Sales
target Sales.units
param Shop.level = 0
param slope = 0
predict Sales.mean = exp(Shop.level + slope * Sales.price)
minimize -loglik.poisson(Sales.mean, Sales.units)
"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def importing() -> dict[str, float]:
    script = "import time, pyarrow; t = time.perf_counter(); import adsl; print(time.perf_counter() - t)"
    return {"import_s": median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9))}


def small_fits() -> dict[str, float]:
    random = np.random.default_rng(0)
    shops, prices = random.integers(20, size=1000), random.random(1000)
    units = random.poisson(np.exp(1 + shops / 10 - prices))
    frame = pd.DataFrame(
        {"id": range(1000), "shop": [f"shop {shop}" for shop in shops], "price": prices, "units": units}
    )
    times, sizes = [], []
    for _ in range(1100):
        times.append(seconds(lambda: adsl.fit(JOB, MODEL, {"Sales": frame}).parameters["Shop"]))
        sizes.append(resident_mib())
    return {
        "first_fit_s": times[0],
        "fit_s": median(times),
        "slowest_of_99_percent_s": float(np.quantile(times, 0.99)),
        "mib_after_100": median(sizes[50:150]),
        "mib_after_1100": median(sizes[-100:]),
    }


def taxi(binary: str, data: Path) -> dict[str, float]:
    job = adsl.Job(TAXI, set={"vars.data": data})
    frame = pd.read_parquet(data / "trips.parquet")

    def command() -> None:
        with tempfile.TemporaryDirectory() as store:
            words = [binary, "--config", str(TAXI), "--set", f"vars.data={data}", "--store", store]
            subprocess.run(words, check=True, capture_output=True)

    def two_at_once() -> None:
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda _: adsl.fit(job, threads=1), range(2)))

    ways: dict[str, Callable[[], object]] = {
        "frame_s": partial(adsl.fit, job, data={"Trips": frame}),
        "parquet_s": partial(adsl.fit, job),
        "command_s": command,
        "one_thread_s": partial(adsl.fit, job, threads=1),
        "two_at_once_s": two_at_once,
    }
    turns = [{name: seconds(way) for name, way in ways.items()} for _ in range(5)]
    return {name: median(turn[name] for turn in turns) for name in ways}


def interrupting(data: Path) -> dict[str, float]:
    """From the signal to the exception, at moments all through loading and training."""
    job, delays = adsl.Job(TAXI, set={"vars.data": data, "train.epochs": 1000}), []
    for moment in np.arange(0.1, 3, 0.2):
        started = time.perf_counter()
        threading.Timer(moment, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            adsl.fit(job)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - started - moment)
    return {"longest_stop_s": max(delays)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", adsl.FitWarning)
    folder = Path(sys.argv[2]).resolve()
    measures: list[Callable[[], dict[str, float]]] = [
        importing,
        small_fits,
        partial(taxi, sys.argv[1], folder),
        partial(interrupting, folder),
    ]
    for measure in measures:
        print(json.dumps({name: round(value, 4) for name, value in measure().items()}), flush=True)
