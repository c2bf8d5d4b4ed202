"""Time a job embedded, on one worker and on two: python cluster.py BINARIES DATA_DIR [WORKLOAD] [-- FLAGS]

BINARIES is the folder of a release build, and DATA_DIR the one that make_data.py wrote. Every worker has one thread,
and the embedded run two. Runs the three in turn, five times, and prints one JSON line of medians.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
REPEATS = 5
WORKERS = {"embedded": 0, "one_worker": 1, "two_workers": 2}


def train(binaries: Path, flags: list[str], workers: int) -> dict[str, Any]:
    """The manifest of one run, on workers that start cold."""
    with ExitStack() as stack:
        store = stack.enter_context(tempfile.TemporaryDirectory())
        where = ["--listen", "127.0.0.1:0", "--workers", str(workers)] if workers else ["--threads", "2"]
        command = [str(binaries / "adsl-coordinator"), *flags, *where, "--store", store, "--json"]
        output = stack.enter_context(tempfile.TemporaryFile("w+"))
        coordinator = stack.enter_context(
            subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True),
        )
        assert coordinator.stderr is not None
        said = ""
        for line in coordinator.stderr:
            said += line
            if "listening on " in line:
                address = line.split("listening on ")[1].split(",")[0]
                for _ in range(workers):
                    join = [str(binaries / "adsl-worker"), "--coordinator", address, "--threads", "1"]
                    worker = stack.enter_context(subprocess.Popen(join, stderr=subprocess.DEVNULL))
                    stack.callback(worker.terminate)
        if coordinator.wait() != 0:
            sys.exit(said)
        output.seek(0)
        manifest: dict[str, Any] = json.load(output)
        return manifest


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    if split not in (2, 3):
        sys.exit(__doc__)
    binaries, data = (Path(folder).resolve() for folder in arguments[:2])
    workload = arguments[2] if split == 3 else "retail"
    flags = ["--config", str(HERE / workload / "job.toml"), "--set", f"vars.data={data}", *arguments[split + 1 :]]
    runs = [{name: train(binaries, flags, count) for name, count in WORKERS.items()} for _ in range(REPEATS)]

    def seconds(phase: str) -> dict[str, float]:
        return {name: round(median(run[name]["seconds"][phase] for run in runs), 3) for name in WORKERS}

    training = seconds("train")
    figures = {
        "workload": workload,
        "train_seconds": training,
        "total_seconds": seconds("total"),
        "speedup_of_two_workers_over_one": round(training["one_worker"] / training["two_workers"], 2),
        "time_of_two_workers_over_embedded": round(training["two_workers"] / training["embedded"], 2),
        "same_fingerprint": len({manifest["fingerprint"] for run in runs for manifest in run.values()}) == 1,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1:])
