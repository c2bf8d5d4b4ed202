"""Rewrite the sales that make_data.py wrote in a random order: python shuffle_sales.py DATA_DIR"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

WEEKS = 156
CHUNK = 1_000_000


def shuffle(path: Path) -> None:
    sales = pq.read_table(path, columns=["units"])["units"].to_numpy()
    order = np.arange(len(sales), dtype=np.uint32)
    np.random.default_rng(0).shuffle(order)
    schema = pq.read_schema(path)
    with pq.ParquetWriter(path, schema) as writer:
        for rows in np.array_split(order, max(1, len(order) // CHUNK)):
            writer.write_table(pa.table([rows // WEEKS, rows % WEEKS, sales[rows]], schema=schema))


if __name__ == "__main__":
    shuffle(Path(sys.argv[1]) / "sales.parquet")
