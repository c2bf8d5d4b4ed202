"""Measures `serve`: python bench/serving.py PATH/TO/adsl-coordinator [--rows N]

Needs pyarrow, numpy and adbc-driver-flightsql. Prints JSON, and exits 1 if a client saw an error or a mixed result.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from adbc_driver_flightsql import dbapi
from pyarrow import flight

WEEKS = 100
CLIENTS = 64
PUBLISHES = 20
ONE_RUN = """
    select min(value), max(value), count(*) from (
        select level as value from parameters.items union all select mean from outputs.sales
        union all select loss from runs where latest)
"""


def publish(store: Path, number: int, tables: dict[str, pa.Table]) -> Path:
    """Writes a run as the store's layout asks, and removes the one before, as `keep = 1` does."""
    run, draft = f"{number:04}", store / "draft"
    for name, table in tables.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, draft / f"{name}.parquet")
    (draft / "manifest.json").write_text(json.dumps({"format": 1, "run": run, "loss": [number]}))
    (store / "runs").mkdir(exist_ok=True)
    old = list((store / "runs").iterdir())
    draft.rename(store / "runs" / run)
    (store / "next.json").write_text(json.dumps({"run": run}))
    (store / "next.json").replace(store / "latest.json")
    for folder in old:
        shutil.rmtree(folder.rename(store / "removed"))
    return store / "runs" / run


@contextmanager
def adsl_server(binary: str, store: Path, *flags: str) -> Iterator[str]:
    command = [binary, "serve", "--store", str(store), "--listen", "127.0.0.1:0", *flags]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ADSL_")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert server.stderr
            yield "grpc://" + next(line for line in server.stderr if "Flight SQL on" in line).split()[-1]
        finally:
            server.terminate()


class DatasetServer(flight.FlightServerBase):
    """Streams the file that a ticket names. No Python runs per batch."""

    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.RecordBatchStream:
        return flight.RecordBatchStream(ds.dataset(ticket.ticket.decode()).scanner().to_reader())


class GeneratorServer(flight.FlightServerBase):
    """Streams the file that a ticket names, as the Arrow cookbook does."""

    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.GeneratorStream:
        file = pq.ParquetFile(ticket.ticket.decode())
        return flight.GeneratorStream(file.schema_arrow, file.iter_batches())


def run_server(kind: type[flight.FlightServerBase], ports: Connection) -> None:
    server = kind("grpc://127.0.0.1:0")
    ports.send(server.port)
    server.serve()


@contextmanager
def pyarrow_server(kind: type[flight.FlightServerBase]) -> Iterator[str]:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=run_server, args=(kind, theirs))
    server.start()
    try:
        yield f"grpc://127.0.0.1:{ours.recv()}"
    finally:
        server.kill()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(repeats: int, works: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Takes turns, so that a noisy machine slows all alike."""
    rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(repeats)]
    return {name: statistics.median(times[name] for times in rounds) for name in works}


def measure_do_get(uri: str, uncached: str, file: Path, rows: int) -> dict[str, float]:
    def download(uri: str, ticket: str) -> Callable[[], None]:
        client = flight.connect(uri)

        def work() -> None:
            assert sum(chunk.data.num_rows for chunk in client.do_get(flight.Ticket(ticket))) == rows

        return work

    with pyarrow_server(DatasetServer) as dataset, pyarrow_server(GeneratorServer) as generator:
        peers = {"pyarrow_dataset": download(dataset, str(file)), "pyarrow_generator": download(generator, str(file))}
        adsl = download(uri, "outputs.sales")
        # The first download streams from the file, the second fills the cache, and the rest come from the cache.
        cold = {"adsl_first": seconds(adsl), "adsl_second": seconds(adsl)}
        times = medians(9, {"adsl": adsl, "adsl_no_cache": download(uncached, "outputs.sales"), **peers})
    best = min(times[name] for name in peers)
    return {**cold, **times, "ratio": times["adsl"] / best, "ratio_no_cache": times["adsl_no_cache"] / best}


def measure_look_up(uri: str, rows: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:

        def one_row(sql: str) -> None:
            cursor.execute(sql)
            assert cursor.fetch_arrow_table().num_rows == 1

        def look_up() -> None:
            item, week = divmod(int(random.integers(rows)), WEEKS)
            one_row(f"select * from outputs.sales where item = {item} and week = {week}")

        first = seconds(look_up)
        # The text differs each time, as a look-up's does, so that the client prepares both anew.
        times = medians(300, {"look_up": look_up, "select_1": lambda: one_row(f"select 1 -- {random.random()}")})
    return {"first_look_up": first, **times, "ratio": times["look_up"] / times["select_1"]}


def measure_publishing(uri: str, store: Path) -> dict[str, int]:
    size = 20_000
    done = threading.Event()

    def publish_constant(number: int) -> None:
        keys, values = np.arange(size), np.full(size, float(number))
        tables = {"parameters/items": {"item": keys, "level": values}, "outputs/sales": {"item": keys, "mean": values}}
        publish(store, number, {name: pa.table(columns) for name, columns in tables.items()})

    def client() -> list[float | str]:
        """The run that each query saw, or what was wrong."""
        seen: list[float | str] = []
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            while not done.is_set():
                try:
                    cursor.execute(ONE_RUN)
                    ((low, high, count),) = cursor.fetchall()
                    seen.append(low if (low, count) == (high, 2 * size + 1) else "mixed")
                except (dbapi.Error, OSError) as error:
                    print(error, file=sys.stderr)
                    seen.append("error")
        return seen

    publish_constant(1)
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            for number in range(2, PUBLISHES + 2):
                time.sleep(0.5)
                publish_constant(number)
        finally:
            done.set()
    seen = [outcome for future in clients for outcome in future.result()]
    runs = len(set(seen) - {"mixed", "error"})
    return {"queries": len(seen), "runs_seen": runs, "errors": seen.count("error"), "mixed": seen.count("mixed")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()

    item, week = np.divmod(np.arange(arguments.rows), WEEKS)
    mean = np.random.default_rng(0).gamma(2, 3, arguments.rows).astype(np.float32)
    sales = pa.table({"item": item, "week": week, "mean": mean, "p90": 2 * mean})
    with tempfile.TemporaryDirectory() as folder, adsl_server(arguments.binary, Path(folder)) as uri:
        run = publish(Path(folder), 0, {"outputs/sales": sales})
        with adsl_server(arguments.binary, Path(folder), "--cache", "0") as uncached:
            do_get = measure_do_get(uri, uncached, run / "outputs/sales.parquet", arguments.rows)
        look_up = measure_look_up(uri, arguments.rows)
        publishing = measure_publishing(uri, Path(folder))
    results = {"rows": arguments.rows, "do_get_seconds": do_get, "look_up_seconds": look_up, "publishing": publishing}
    print(json.dumps(results, indent=2))
    return int(publishing["errors"] + publishing["mixed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
