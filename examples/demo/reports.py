"""The demo's application. Whatever becomes of a report, its user is told."""

import os
import signal
from pathlib import Path

from qworker import App, Failure

app = App("demo")


@app.job(name="report", queue="reports")
def build_report(user: str, period: str) -> None:
    tell(user, "in progress")
    with open(f"{period}.csv") as file:
        sales = [int(line) for line in file]
    if len(sales) > 1000 and Path("short-of-memory").exists():
        # What the kernel's out-of-memory killer does. No `except` or `finally` will run.
        os.kill(os.getpid(), signal.SIGKILL)
    tell(user, f"done: {len(sales):,} sales, worth ${sum(sales):,}")


@build_report.on_failure
def report_failed(failure: Failure, user: str, period: str) -> None:
    tell(user, f"failed: sorry, we could not build your {period} report ({failure.cause})")


def tell(user: str, status: str) -> None:
    Path(f"{user}.status").write_text(status)
