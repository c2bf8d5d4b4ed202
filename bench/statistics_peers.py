"""CPU time beside pyfixest, glum and lme4, for the same digits: python statistics_peers.py BINARY DATA_DIR [CASE…]

The folder has `gravity`, `insurance` and `ratings`, each with its Parquet file, `job.toml` and models. The data are not
ours to ship. It needs `pip install pyfixest glum pyarrow`, and an `Rscript` that has lme4 and nanoparquet.

Adsl's time is that of its whole process, from the file to a published run. A peer's is that of reading the file and
fitting, after its imports and one fit to warm it up. All have one thread. Prints one JSON line for each case, with the
medians of five turns and the largest relative difference between the two sides' figures.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

for variable in ("OMP", "OPENBLAS", "NUMBA", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

TURNS = 5
SLOPES = ["ldist", "cntg", "lang", "clny", "rta", "intl"]
LME4 = """
suppressMessages(library(lme4))
fit <- function() {
  lmer(y ~ service + (1 | s) + (1 | d), nanoparquet::read_parquet(commandArgs(TRUE)[1]), REML = FALSE)
}
invisible(lmer(Reaction ~ Days + (1 | Subject), sleepstudy))
seconds <- sum(system.time({ model <- fit(); error <- sqrt(vcov(model)[2, 2]) })[1:2])
cat(seconds, as.data.frame(VarCorr(model))$sdcor, fixef(model)[2], error)
"""

# The seconds, and the figures to compare.
Turn = tuple[float, list[float]]


def adsl(binary: str, job: Path, figures: Callable[[Path], list[float]], *settings: str) -> Turn:
    with tempfile.TemporaryDirectory() as store:
        flags = [word for setting in settings for word in ("--set", setting)]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [binary, "--config", str(job), "--store", store, "--threads", "1", "--json", *flags]
        manifest = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return seconds, figures(Path(store, "runs", manifest["run"], "parameters"))


def bare(*names: str) -> Callable[[Path], list[float]]:
    return lambda folder: [pd.read_parquet(folder / "scalar.parquet")[name][0] for name in names]


def timed(fit: Callable[[], list[float]]) -> Turn:
    started = time.process_time()
    figures = fit()
    return time.process_time() - started, figures


def gravity(binary: str, folder: Path) -> tuple[Turn, Turn]:
    import pyfixest

    def peer() -> list[float]:
        trade = pd.read_parquet(folder / "trade.parquet")
        trade = trade.assign(ldist=np.log(trade.dist), intl=(trade.exporter != trade.importer).astype(float))
        formula = f"trade ~ {' + '.join(SLOPES)} | exporter^year + importer^year"
        exact = pyfixest.ssc(k_adj=False, G_adj=False)
        fit = pyfixest.fepois(formula, trade, vcov={"CRV1": "pair_id"}, ssc=exact)
        return [*fit.coef()[SLOPES], *fit.se()[SLOPES]]

    figures = bare(*[f"b_{name}{suffix}" for suffix in ("", "_se") for name in SLOPES])
    settings = ("model=twoway.adsl", "infer.errors=clustered", "infer.cluster=T.pair_id")
    return adsl(binary, folder / "job.toml", figures, *settings), timed(peer)


def insurance(binary: str, folder: Path) -> tuple[Turn, Turn]:
    import glum

    def peer() -> list[float]:
        rows = pd.read_parquet(folder / "policies.parquet")
        columns = {name: rows[name] for name in ("bm", "power", "agec", "fleet")}
        for name, value in [("sex", "male"), ("fuel", "diesel"), ("use", "work")]:
            columns[value] = rows[name] == value
        columns |= {cover: rows.coverage == cover for cover in ("TPL+", "TPL++")}
        effects = {name: rows[name].astype("category") for name in ("agebin", "postcode")}
        levels = sum(len(effect.cat.categories) for effect in effects.values())
        # glum minimises the mean loss. At its default tolerance it has three digits.
        penalties = np.r_[np.zeros(len(columns)), np.ones(levels)]
        model = glum.GeneralizedLinearRegressor(
            family="poisson", alpha=10 / len(rows), l1_ratio=1, P1=penalties, gradient_tol=1e-6
        )
        model.fit(pd.DataFrame(columns).astype(float).assign(**effects), rows.nclaims, offset=np.log(rows.expo))
        return [*model.coef_[:4], np.sum(model.coef_[len(columns) :] == 0)]

    def figures(parameters: Path) -> list[float]:
        effects = [pd.read_parquet(parameters / f"{table}.parquet")[table[0]] for table in ("age", "zip")]
        return [*bare("bm", "power", "agec", "fleet")(parameters), sum((effect == 0).sum() for effect in effects)]

    return adsl(binary, folder / "job.toml", figures, "model=lasso.adsl"), timed(peer)


def ratings(binary: str, folder: Path) -> tuple[Turn, Turn]:
    text = (folder / "model.adsl").read_text()
    for scale, effect in [("sd_s", "S.u"), ("sd_d", "D.v")]:
        text = text.replace(f"penalize -loglik.normal(0, {scale}, {effect})", f"prior {effect} ~ normal(0, {scale})")
    with tempfile.TemporaryDirectory() as scratch:
        model, script = Path(scratch, "model.adsl"), Path(scratch, "fit.R")
        model.write_text(text)
        script.write_text(LME4)
        figures = bare("sd_s", "sd_d", "sd", "b", "b_se")
        ours = adsl(binary, folder / "job.toml", figures, f"model={model}", "infer.errors=model")
        printed = subprocess.check_output(["Rscript", script, folder / "insteval.parquet"])
    seconds, *theirs = map(float, printed.split())
    return ours, (seconds, theirs)


def main() -> None:
    binary, folder, *wanted = sys.argv[1:]
    for case in (gravity, insurance, ratings):
        if wanted and case.__name__ not in wanted:
            continue
        ours, theirs = zip(*[case(binary, Path(folder, case.__name__)) for _ in range(1 + TURNS)][1:], strict=True)
        adsl_seconds, peer_seconds = (statistics.median(seconds for seconds, _ in side) for side in (ours, theirs))
        difference = max(abs(own / other - 1) for own, other in zip(ours[0][1], theirs[0][1], strict=True))
        result = {"case": case.__name__, "adsl": adsl_seconds, "peer": peer_seconds, "difference": difference}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
