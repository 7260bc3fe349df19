"""`make demo`: real commands and real workers, on an embedded server in a temporary folder."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.text import Text

REQUESTS = {"ana": "january", "ben": "february", "cho": "yearly"}
WORK = "work --processes 2 --stop-when-empty"

console = Console(highlight=False, markup=False)
signals: list[int] = []


def tell_story() -> None:
    write_sales("january", 300)
    write_sales("yearly", 5000)
    Path("short-of-memory").touch()

    chapter(
        "1. Three users ask for a report",
        "February's figures are missing, and the yearly report needs more memory than there is. "
        "No Redis is configured, so qworker starts one of its own.",
    )
    for user, period in REQUESTS.items():
        show(f"dispatch report user={user} period={period}")

    chapter(
        "2. A worker runs them",
        "One succeeds, one raises, and one is killed outright. For both failures, the job's "
        "failure hook runs.",
    )
    show(WORK)

    chapter("3. Nobody is left looking at “in progress”", "This is what each user sees.")
    show_statuses()

    chapter("4. The failures are kept", "Each has its arguments and its own cause.")
    show("failed list")

    write_sales("february", 280)
    Path("short-of-memory").unlink()
    chapter("5. Mend the causes, and retry", "February's figures have come, and so has memory.")
    show("failed retry all")
    show(WORK)

    chapter("6. Every user has a report", "The whole application is examples/demo/reports.py.")
    show_statuses()


def write_sales(period: str, count: int) -> None:
    Path(f"{period}.csv").write_text("".join(f"{10 + n % 90}\n" for n in range(count)))


def chapter(title: str, text: str) -> None:
    pause(1.5)
    console.print()
    console.rule(Text(title, "bold"), align="left", style="dim")
    console.print(text + "\n")
    pause(1)


def pause(seconds: float) -> None:
    """Gives a reader time. The story ends early only here, never with a process half started."""
    end = time.monotonic() + (seconds if console.is_terminal else 0)
    while not signals and time.monotonic() < end:
        time.sleep(0.05)
    if signals:
        raise SystemExit(128 + signals[0])


def show(command: str) -> None:
    pause(0)
    console.print(f"$ qworker {command}", style="bold cyan", soft_wrap=True)
    qworker(command)


def show_statuses() -> None:
    for user in REQUESTS:
        status = Path(f"{user}.status").read_text()
        colour = "green" if status.startswith("done") else "red"
        console.print(Text.assemble(f"  {user}  ", (status, colour)), soft_wrap=True)


def qworker(command: str, stdout: int | None = None) -> None:
    # In its own session, so that Ctrl-C reaches only the story, which then cleans up.
    done = subprocess.run(
        [sys.executable, "-m", "qworker", *command.split()],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        start_new_session=True,
    )
    if done.returncode:
        pause(0)  # Ctrl-C may have reached it just before it had that session.
        raise SystemExit(f"`qworker {command}` exited with {done.returncode}")


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    # The user's own settings, above all QWORKER_URL, are for their own queue.
    for name in [name for name in os.environ if name.startswith("QWORKER_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="qworker-demo-") as folder:
        shutil.copy(Path(__file__).with_name("reports.py"), folder)
        os.chdir(folder)
        os.environ.update(QWORKER_APP="reports", QWORKER_HOME=folder)
        try:
            tell_story()
        finally:
            qworker("server stop", stdout=subprocess.DEVNULL)
    console.print("\nThe demo's server is stopped, and its folder is removed.", style="dim")


if __name__ == "__main__":
    main()
