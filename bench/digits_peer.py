"""Time two classifiers of 8 x 8 digits beside scikit-learn's: python digits_peer.py BINARY SCRATCH_DIR

The images come with scikit-learn (Alpaydin and Kaynak, UCI). Prints one JSON line of medians for each model. Times are
CPU seconds on one thread: Adsl's whole process, and the peer's reading and fitting after its imports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

JOB = Path(__file__).resolve().parent / "digits/job.toml"


def write(folder: Path) -> None:
    """Unless the folder has the tables already."""
    if (folder / "images.csv").exists():
        return
    pixels, labels = load_digits(return_X_y=True)
    folder.mkdir(parents=True, exist_ok=True)
    images = pd.DataFrame({"label": labels, "test": np.random.default_rng(0).random(len(labels)) < 0.25})
    images.to_csv(folder / "images.csv", index_label="image")
    long = pd.DataFrame(pixels / 16).stack().rename_axis(["image", "pixel"]).rename("x").reset_index()
    long.to_parquet(folder / "pixels.parquet")


def peer(folder: Path, model: str) -> dict[str, float]:
    started = time.process_time()
    images = pd.read_csv(folder / "images.csv")
    pixels = pd.read_parquet(folder / "pixels.parquet").pivot(index="image", columns="pixel", values="x").to_numpy()
    labels, test = images["label"].to_numpy(), images["test"].to_numpy(bool)
    softmax = LogisticRegression(tol=1e-6, max_iter=1000)
    network = MLPClassifier((32,), "tanh", alpha=0.1, random_state=0)
    fitted = (softmax if model == "softmax" else network).fit(pixels[~test], labels[~test])
    figures = {"peer_s": time.process_time() - started, "peer_right": fitted.score(pixels[test], labels[test])}
    if model == "softmax":
        loss = log_loss(labels[~test], fitted.predict_proba(pixels[~test]), normalize=False)
        figures["peer_objective"] = loss + (fitted.coef_**2).sum() / 2
    return figures


def ours(binary: str, folder: Path, model: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as store:
        words = [binary, "--config", str(JOB), "--store", store, "--threads", "1", "--json"]
        words += ["--set", f"vars.data={folder}", "--set", f"model={model}.adsl"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        manifest = json.loads(subprocess.run(words, check=True, capture_output=True).stdout)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        chances = pd.read_parquet(Path(store, "runs", manifest["run"], "outputs/ic.parquet"))
    images = pd.read_csv(folder / "images.csv", index_col="image")
    is_right = chances.pivot(index="image", columns="c", values="p").idxmax(axis=1) == images["label"]
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    right = is_right[images["test"].astype(bool)].mean()
    return {"s": seconds, "right": right} | {name: manifest[name] for name in ("objective", "converged", "passes")}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scratch = Path(sys.argv[2]).resolve()
    write(scratch)
    for name in ("softmax", "network"):
        with threadpool_limits(1):
            turns = [ours(sys.argv[1], scratch, name) | peer(scratch, name) for _ in range(5)]
        print(json.dumps({"model": name} | {key: round(median(it[key] for it in turns), 4) for key in turns[0]}))
