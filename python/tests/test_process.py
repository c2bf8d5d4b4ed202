"""Threads, signals, child processes, terminals and notebooks."""

import multiprocessing
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import adsl
import nbformat
import pytest
from conftest import JOB, MODEL, weekly_sales
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

PATIENCE = 120
# It does not end by itself.
ENDLESS = f"""
import logging, adsl, numpy as np, pandas as pd
sales = pd.DataFrame({{"id": np.arange(20_000), "shop": np.arange(20_000) % 7, "units": 1.0}})
job = adsl.Job({JOB!r}, {MODEL!r}, {{"Sales": sales}}, set={{"train.epochs": 10**9}})
"""


def fingerprint(sales):
    return adsl.fit(JOB, MODEL, {"Sales": sales}).fingerprint


def test_two_fits_run_at_once_and_keep_their_logs_apart(sales, caplog):
    class Stop(Exception):
        pass

    first_has_begun, second_has_ended, seen = threading.Event(), threading.Event(), []

    def note(record):
        seen.append((record.threadName, record.getMessage()))
        if record.threadName == "first" and "fitting" in record.getMessage():
            first_has_begun.set()
            assert second_has_ended.wait(PATIENCE)
            raise Stop

    def first():
        threading.current_thread().name = "first"
        adsl.fit(JOB, MODEL, {"Sales": sales.iloc[:2]}, set={"train.epochs": 10**9})

    caplog.set_level("INFO", "adsl")
    with caplog.filtering(note), ThreadPoolExecutor() as threads:
        endless = threads.submit(first)
        assert first_has_begun.wait(PATIENCE)
        assert fingerprint(sales)
        second_has_ended.set()
        assert isinstance(endless.exception(PATIENCE), Stop)
    begun = [(thread, message[:9]) for thread, message in seen if message.startswith("fitting")]
    assert begun == [("first", "fitting 2"), ("MainThread", "fitting 3")]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_fit_works_in_a_child_process(sales, method):
    own = fingerprint(sales)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(fingerprint, [sales] * 2).get(PATIENCE) == [own] * 2


def test_no_thread_outlives_a_call():
    frame = weekly_sales(30)

    script = f"""
import os, sys, time, warnings, adsl, pyarrow.feather
warnings.simplefilter("ignore")
frame = pyarrow.feather.read_table("sales.arrow", use_threads=False)
threads = lambda: set(os.listdir("/proc/self/task"))
before = threads()
job = adsl.init(frame, series=["store", "item"], time="week", target="units", horizon=2)
run = adsl.fit(job, set={{"train.epochs": 2}}, publish="store")
run.predict(), adsl.open("store").outputs["Sales"], adsl.explain(job, workers=2), adsl.check(job)
deadline = time.monotonic() + {PATIENCE}
while threads() - before and time.monotonic() < deadline:
    time.sleep(0.01)
sys.exit(len(threads() - before))
"""
    frame.to_feather("sales.arrow")
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_ctrl_c_stops_a_fit_and_leaves_a_checkpoint_and_a_working_interpreter():
    script = f"""{ENDLESS}
try:
    adsl.fit(job, publish="store", progress=True)
except KeyboardInterrupt:
    print(adsl.check(job).observations)
    raise
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        shown = b""
        while b"loss" not in shown:
            shown += child.stderr.read1()
            assert child.poll() is None, shown
        child.send_signal(signal.SIGINT)
        printed, shown = child.communicate(timeout=PATIENCE)
    assert (printed, child.returncode) == (b"20000\n", -signal.SIGINT), shown
    assert list(Path("store/checkpoints").iterdir())


def test_a_terminal_shows_progress_by_itself():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with subprocess.Popen([sys.executable, "-c", ENDLESS + "adsl.fit(job)"], stderr=terminal) as child:
        os.close(terminal)
        try:
            shown, deadline = b"", time.monotonic() + PATIENCE
            while b"of 1000000000: loss" not in shown:
                shown += os.read(screen, 4096)
                assert time.monotonic() < deadline, shown
        finally:
            child.kill()
    os.close(screen)


def test_a_notebook_shows_progress_and_then_the_report_with_users_text_as_text():
    hostile = '"><script>document.title = 1</script>'
    cells = [
        ENDLESS + "import os, signal, threading\nfrom IPython.display import display",
        # The bar shows after half a second.
        "threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()\ntry: adsl.fit(job)\nexcept KeyboardInterrupt: pass",
        f"adsl.fit(job, set={{'train.epochs': None, 'name': {hostile!r}}}, progress=False)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        NotebookClient(notebook, timeout=PATIENCE, kernel_name="python3").execute()
    assert "00:0" in str(notebook.cells[1].outputs)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(notebook.cells[2].outputs[0]["data"]["text/html"])
        assert page.frame_locator("iframe").locator("h1").inner_text().startswith(hostile)
        assert page.locator("script").count() == 0
