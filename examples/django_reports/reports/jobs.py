import os
import signal
import time

from mysite.queue import app

from qworker import Failure
from reports.models import Report


@app.job(queue="reports")
def build_report(report_id: int, fault: str = "") -> None:
    report = Report.objects.filter(id=report_id)
    report.update(status=Report.Status.BUILDING, error="")
    go_wrong(fault)
    rows = "".join(f"{month},{month * 100}\n" for month in range(1, 13))
    report.update(status=Report.Status.DONE, content=f"month,sales\n{rows}")


@build_report.on_failure
def report_failed(failure: Failure, report_id: int) -> None:
    # A runner may die just after its last update.
    unfinished = Report.objects.filter(id=report_id).exclude(status=Report.Status.DONE)
    unfinished.update(status=Report.Status.FAILED, error=failure.cause)


def go_wrong(fault: str) -> None:
    """Stands in for a bug, a query that never returns, and the out-of-memory killer."""
    if fault == "raise":
        raise ValueError("the figures do not add up")
    if fault == "hang":
        time.sleep(3600)
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
